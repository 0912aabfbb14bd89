"""A metabolomics study whose classes and covariates are in a second file. The data are simulated.

After this script has written the files, the command does the same:

    crossblock plsda out/metabolomics/peaks.csv out/metabolomics/people.csv --target group \
        --impute minimum --preprocess log --orthogonal 1 --covariates age,bmi \
        --out out/metabolomics/command
"""

from pathlib import Path

import numpy as np
import pandas as pd

import crossblock as cb

output_directory = Path("out/metabolomics")
output_directory.mkdir(parents=True, exist_ok=True)

# M1 to M8 rise with the disease, and M9 to M40 with age. Patients are also heavier.
rng = np.random.default_rng(0)
ids = pd.Index([f"P{i + 1}" for i in range(120)], name="id")
is_patient, age = np.arange(120) % 2, rng.integers(20, 70, 120)
logs = rng.normal(10, 0.5, (120, 100))
logs[:, :8] += 0.6 * is_patient[:, None]
logs[:, 8:40] += 0.03 * (age[:, None] - 45)
peaks = pd.DataFrame(np.exp(logs).round(), ids, [f"M{j + 1}" for j in range(100)])
peaks.where(peaks > 7000).to_csv(output_directory / "peaks.csv")  # the smallest peaks go undetected
people = {
    "group": np.where(is_patient, "patient", "control"),
    "age": age,
    "bmi": rng.normal(24 + 2 * is_patient, 3),
}
pd.DataFrame(people, ids).sort_values("age").to_csv(output_directory / "people.csv")

# The files list people in different orders; `.loc` aligns them by ID.
X, people = (
    cb.read_table(output_directory / "peaks.csv"),
    cb.read_table(output_directory / "people.csv"),
)
people = people.loc[X.index]
y = people["group"]
model = cb.OPLSDA(1, impute="minimum", preprocess="log").fit(X, y)
cv, test = cb.cross_validate(model, X, y), cb.permutation_test(model, X, y)
boot = cb.bootstrap(model, X, y)
print(cv, test, test.variables.nsmallest(8, "pvalue"), sep="\n\n")

# Age lands on the orthogonal component. BMI goes with the group, so it could confound.
scores = pd.DataFrame({"predictive": model.x_scores_[1], "orthogonal": model.orthogonal_scores_[1]})
covariates = cb.covariate_table(people[["age", "bmi"]], scores, model.target_)
print(covariates.round(3))

cb.report(
    model, output_directory / "report.html", X=X, cv=cv, test=test, boot=boot, covariates=covariates
)
