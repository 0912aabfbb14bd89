"""PLSCA with supplementary variables and a new respondent, on the 1996 US election study.

After this script has written the files, the command does the same:

    crossblock plsca out/survey/voters.csv --x-columns education,party \
        --y-columns '*_placement' --supplementary-columns vote,age --components 2 \
        --new out/survey/new.csv --color-by vote --out out/survey/command
"""

from pathlib import Path

import pandas as pd

import crossblock as cb

output_directory = Path("out/survey")
output_directory.mkdir(parents=True, exist_ok=True)

survey = cb.datasets.load_election()
voters, new_respondent = survey[1:], survey[:1].drop(columns="vote")
voters.to_csv(output_directory / "voters.csv")
new_respondent.to_csv(output_directory / "new.csv")

# Who people are, against where they put themselves and the candidates.
X, Y = voters[["education", "party"]], voters.filter(like="_placement")
model = cb.PLSCA(2).fit(X, Y)
cv, test = cb.cross_validate(model, X, Y), cb.permutation_test(model, X, Y)
print(cv, test, sep="\n\n")

# The vote and age took no part in the fit, yet the first component follows the vote.
supplementary = model.supplementary_variables(voters[["vote", "age"]])
print(supplementary.x_correlations.round(2))

# Whose voters does the new respondent resemble?
new = pd.DataFrame(model.transform(new_respondent), new_respondent.index, model.x_scores_.columns)
centres = model.x_scores_[1].groupby(voters["vote"]).mean()
nearest = (centres - new[1].item()).abs().idxmin()
print(f"The new respondent is nearest to {nearest}'s voters.")

displayed = {"supplementary": supplementary, "new": new, "color_by": voters["vote"]}
cb.report(model, output_directory / "report.html", cv=cv, test=test, **displayed)
