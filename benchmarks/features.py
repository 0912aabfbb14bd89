"""The whole analysis with each feature, through arrays, DataFrames and the command.

Each has 2 repeats, 99 permutations and 100 draws. Only the command reads files and writes a report.
"""

import tempfile
import warnings
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

import crossblock as cb
from benchmarks.timing import generate_classes, is_selected, measure_seconds, run_command

SHAPES = [(90, 700), (130, 9000), (2500, 60)]
COUNTS = {"repeats": 2, "permutations": 99, "bootstraps": 100}
PLSDA_COMMAND = "plsda {} samples.csv --target group"
PAIR_COMMAND = "{} {}.csv {}.csv --metadata samples.csv"


def create_plsda(**parameters):
    return cb.PLSDA("auto", outlier_limits=True, **{"impute": "auto"} | parameters)


def describe_step(steps, table="X", impute="auto"):
    command = f"{PLSDA_COMMAND.format(f'{table}.csv')} --preprocess {steps} --impute {impute}"
    return create_plsda(preprocess=steps, impute=impute), {"X": table, "y": "group"}, command


def describe_plsda(options="", model=None, **tables):
    command = f"{PLSDA_COMMAND.format(tables.get('X', 'X') + '.csv')} {options}"
    return model or create_plsda(), {"X": "X", "y": "group"} | tables, command


def describe_pair(model, options="", x="X", y="Y", **tables):
    name = "plsc" if x == "X" else "plsca"
    return model, {"X": x, "y": y} | tables, f"{PAIR_COMMAND.format(name, x, y)} {options}"


# Each feature's model, the tables that `run_analysis` takes, and its command line.
FEATURES = {
    "plsda": describe_plsda(),
    "missing values": describe_plsda(X="incomplete"),
    "covariates": describe_plsda("--adjust age,sex", covariates="covariates"),
    "groups": describe_plsda("--groups subject", groups="subject"),
    "test set": describe_plsda("--new new.csv", new="new", new_y="new_group"),
    "keep": describe_plsda("--keep auto", cb.SparsePLSDA("auto", outlier_limits=True)),
    "present,pqn,log": describe_step("present:0.8,pqn,log", "incomplete"),
    "clr": describe_step("clr", "incomplete"),
    "knn": describe_step("log", "incomplete", "knn"),
    "variance": describe_step("variance:50"),
    "msc": describe_step("msc"),
    "multiblock": (
        cb.MultiblockPLSDA(keep="auto"),
        {"X": "blocks", "y": "group"},
        "multiblock X.csv Y.csv --metadata samples.csv --target group",
    ),
    "plsc": describe_pair(cb.PLSC()),
    "plsc, covariates": describe_pair(cb.PLSC(), "--adjust age,sex", covariates="covariates"),
    "behavioural": describe_pair(cb.PLSC(), "--cells group", cells="group"),
    "mean-centred": (
        cb.MeanCenteredPLSC(),
        {"X": "X", "y": "group"},
        "plsc X.csv --metadata samples.csv --cells group",
    ),
    "sparse canonical": describe_pair(cb.PLSCanonical(keep=20), "--canonical --keep 20"),
    "plsca": describe_pair(cb.PLSCA(), "", "genotypes", "items"),
    "plsca regression": describe_pair(cb.PLSCARegression(), "--regression", "genotypes", "items"),
}


def generate_tables(n, p):
    """Peak areas, with everything that a study may hold beside them."""
    (values, y), rng = generate_classes(n + n // 3, p + 12), np.random.default_rng(0)
    rows = pd.DataFrame(np.exp(values / 3).round(4)).add_prefix("v").add_prefix("s", axis=0)
    classes = pd.Series(np.array(list("ABC"))[y], rows.index, name="group")
    X, Y, group = rows.iloc[:n, :p], rows.iloc[:n, p:], classes.iloc[:n]
    covariates = {"age": rng.uniform(20, 80, n).round(1), "sex": rng.choice(["f", "m"], n)}
    return {
        "X": X,
        "Y": Y,
        "group": group,
        "incomplete": X.mask(X * rng.uniform(0.5, 1.5, X.shape) < 0.4),
        "genotypes": (X > 0.9).astype(int) + (X > 1.5),
        "items": (2 * Y).clip(0, 4).astype(int) + 1,
        "covariates": pd.DataFrame(covariates, X.index),
        "subject": (group + (group.groupby(group).cumcount() // 2).astype(str)).rename("subject"),
        "new": rows.iloc[n:, :p],
        "new_group": classes.iloc[n:],
    }


def write_tables(tables, directory):
    files = {name: tables[name] for name in ("X", "Y", "incomplete", "genotypes", "items")}
    files["samples"] = pd.concat([tables[k] for k in ("group", "covariates", "subject")], axis=1)
    files["new"] = pd.concat([tables["new"], tables["new_group"]], axis=1)
    for name, table in files.items():
        table.to_csv(Path(directory, f"{name}.csv"), index_label="id")


def benchmark_shape(n, p):
    frames = generate_tables(n, p)
    arrays = {name: table.to_numpy() for name, table in frames.items()}
    arrays["covariates"] = (
        frames["covariates"].assign(sex=lambda t: t["sex"] == "f").to_numpy(float)
    )
    counts = [f"--{name}={count}" for name, count in COUNTS.items()]
    with tempfile.TemporaryDirectory() as directory:
        write_tables(frames, directory)
        for feature, (model, names, command) in FEATURES.items():
            if not is_selected(name := f"{feature}, {n} x {p}"):
                continue
            jobs = []
            for tables in (arrays, frames):
                tables["blocks"] = {"X": tables["X"], "Y": tables["Y"]}
                inputs = {key: tables[table] for key, table in names.items()}
                jobs.append(partial(cb.run_analysis, model, **inputs, **COUNTS))
            jobs.append(partial(run_command, [*command.split(), *counts], directory))
            print(f"{name:<34}", *(f"{measure_seconds(job):9.2f} s" for job in jobs), flush=True)


def main():
    warnings.simplefilter("ignore", cb.CrossblockWarning)
    print(f"{'':<34}{'arrays':>12}{'DataFrames':>12}{'command':>12}")
    for shape in SHAPES:
        benchmark_shape(*shape)
