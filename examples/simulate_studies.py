"""Write the files of the three studies in docs/studies.md to the current directory.

Everything is simulated, and each study's `truth.csv` gives every variable's role. The
questionnaire needs the extra `spss`.
"""

import argparse
from pathlib import Path

import numpy as np
import pandas as pd
import pyreadstat


def create_directory(name):
    Path(name).mkdir(exist_ok=True)
    return Path(name)


def assign_roles(variables, **counts):
    """Return each variable's role: `counts` of each in order, and "none" for the rest."""
    roles = pd.Series(np.repeat(list(counts), list(counts.values())))
    return (
        roles.reindex(range(len(variables)), fill_value="none").set_axis(variables).rename("role")
    )


def simulate_metabolomics(rng, variable_count):
    """Write an MS-DIAL alignment of 200 people and 18 pooled QC samples, and a sample sheet.

    Cases are older and more frequent in batch 3. Every injection has its own dilution, and small
    peaks are undetected, which MS-DIAL writes as 0.
    """
    directory = create_directory("metabolomics")
    roles = assign_roles(range(variable_count), disease=15, age=20, imprecise=variable_count // 10)
    is_case = rng.permutation(200) % 2
    people = pd.DataFrame(
        {
            "diagnosis": np.where(is_case, "case", "control"),
            "age": rng.normal(52 + 8 * is_case, 10).round().astype(int),
            "batch": 1 + rng.binomial(2, 0.4 + 0.2 * is_case),
            "cohort": np.where(np.arange(200) < 140, "discovery", "validation"),
        },
        pd.Index([f"P{i:03}" for i in range(200)], name="sample"),
    )
    disease_effects = np.log(1.5) * (roles == "disease") * np.resize([1, -1], variable_count)
    biology = rng.normal(0, 0.35, (200, variable_count))
    biology += rng.normal(size=(200, 5)) @ rng.normal(0, 0.1, (5, variable_count))
    biology += (
        np.outer(is_case, disease_effects) + np.outer(people["age"] - 56, roles == "age") / 25
    )

    batch = np.r_[people["batch"], np.repeat([1, 2, 3], 6)]
    logs = np.vstack([biology, np.zeros((18, variable_count))]) + rng.normal(
        11, 1.2, variable_count
    )
    logs += rng.normal(0, 0.1, (3, variable_count))[batch - 1]
    logs += rng.normal(0, np.where(roles == "imprecise", 0.7, 0.08), logs.shape)
    logs += rng.normal(0, np.repeat([0.3, 0.03], [200, 18]))[:, None]
    areas = np.where(logs > 8.5, np.exp(logs), 0).astype(int)

    ids = [*people.index, *(f"QC{i:02}" for i in range(18))]
    file_types = ["Sample"] * 200 + ["QC"] * 18
    is_identified = (roles == "disease") | (rng.random(variable_count) < 0.4)
    features = pd.DataFrame(
        {
            "Alignment ID": roles.index,
            "Average Rt(min)": rng.uniform(0.5, 15, variable_count).round(2),
            "Average Mz": rng.uniform(80, 900, variable_count).round(4),
            "Metabolite name": np.where(is_identified, roles.index.map(name_lipid), "Unknown"),
            "Adduct type": "[M+H]+",
        }
    )
    header = {
        "Class": file_types,
        "File type": file_types,
        "Injection order": 1 + np.argsort(np.lexsort([rng.random(218), batch])),
        "Batch ID": batch,
    }
    with (directory / "alignment.txt").open("w", newline="") as file:
        for name, values in header.items():
            print(*[""] * 4, name, *values, sep="\t", file=file)
        features.join(pd.DataFrame(areas.T, columns=ids)).to_csv(file, sep="\t", index=False)
    people.sort_values("age").to_csv(directory / "samples.csv")
    roles.to_csv(directory / "truth.csv")


def name_lipid(index):
    lipid_class = ["PC", "PE", "SM", "TG", "DG", "Cer", "PI", "PS"][index % 8]
    return f"{lipid_class} {30 + index // 64}:{index // 8 % 8}"


def simulate_questionnaire(rng, respondent_count=400):
    """Write an SPSS file of ratings of work (`w1` to `w12`) and symptoms (`s1` to `s10`).

    Strain links four items of each. Age links three others of each, which is not a finding.
    """
    directory = create_directory("questionnaire")
    work = assign_roles([f"w{j + 1}" for j in range(12)], strain=4, age=3)
    symptoms = assign_roles([f"s{j + 1}" for j in range(10)], strain=4, age=3)
    roles = pd.concat([work, symptoms])
    job, age = rng.integers(1, 4, respondent_count), rng.integers(20, 66, respondent_count)
    strain = rng.normal(0.7 * (2 - job), 0.8)
    latent = np.outer(strain, roles == "strain") + np.outer(age - 43, roles == "age") / 13
    ratings = 1 + np.digitize(latent + rng.normal(size=latent.shape), [-1.3, -0.45, 0.45, 1.3])
    ratings[rng.random(ratings.shape) < 0.02] = 9
    survey = pd.DataFrame(
        {
            "id": 1001 + np.arange(respondent_count),
            "age": age,
            "sex": rng.integers(1, 3, respondent_count),
            "job": job,
            "sick_leave": (strain + rng.normal(0, 0.7, respondent_count) > 0.6).astype(int),
        }
    ).join(pd.DataFrame(ratings, columns=roles.index))
    scale = dict(enumerate(["never", "rarely", "sometimes", "often", "always"], 1)) | {9: "refused"}
    value_labels = dict.fromkeys(roles.index, scale) | {
        "sex": {1: "female", 2: "male"},
        "job": {1: "nurse", 2: "teacher", 3: "clerk"},
        "sick_leave": {0: "no", 1: "yes"},
    }
    pyreadstat.write_sav(
        survey,
        directory / "survey.sav",
        variable_value_labels=value_labels,
        missing_ranges={item: [9] for item in roles.index},
        variable_measure=dict.fromkeys(roles.index, "ordinal"),
    )
    roles.to_csv(directory / "truth.csv")


def simulate_multiomics(rng, variable_count):
    """Write RNA counts, protein and lipid intensities of 150 tumours, each in its own row order.

    RNA marks one subtype and protein another, so neither suffices. Lipids differ only by site.
    """
    directory = create_directory("multiomics")
    subtype = rng.permutation(150) % 3
    site = rng.binomial(1, 0.35 + 0.15 * subtype)
    tumours = pd.DataFrame(
        {
            "subtype": np.array(["basal", "her2", "luminal"])[subtype],
            "site": np.array(["north", "south"])[site],
        },
        pd.Index([f"T{i:03}" for i in range(150)], name="tumour"),
    )
    tumours.to_csv(directory / "tumours.csv")
    truth = {}
    for name, size, marked in [("rna", 1, 0), ("protein", 0.5, 1), ("lipid", 0.25, None)]:
        variables = [f"{name[0].upper()}{j + 1}" for j in range(int(size * variable_count))]
        roles = assign_roles(variables, subtype=0 if marked is None else 10, site=10)
        logs = rng.normal(rng.normal(6, 1, len(roles)), 0.5, (150, len(roles)))
        logs += 0.7 * (
            np.outer(subtype == marked, roles == "subtype") + np.outer(site, roles == "site")
        )
        values = np.exp(logs + rng.normal(0, 0.3, (150, 1)))
        if name == "rna":
            values = rng.poisson(values / 10)
        else:
            values = np.where(rng.random(values.shape) < 0.03, np.nan, values.round(1))
        table = pd.DataFrame(values, tumours.index, variables)
        table.sample(frac=1, random_state=rng).to_csv(directory / f"{name}.csv")
        truth[name] = roles.add_prefix(f"{name}:")
    pd.concat(truth.values()).to_csv(directory / "truth.csv")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--size", type=int, default=2000, help="the number of features and genes")
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    simulate_metabolomics(np.random.default_rng(arguments.seed), arguments.size)
    simulate_questionnaire(np.random.default_rng(arguments.seed))
    simulate_multiomics(np.random.default_rng(arguments.seed), arguments.size)
