"""This checkout beside another version: ``python -m benchmarks.baseline SOURCE_DIRECTORY [WORDS]``.

Each job runs in a fresh process for each version, with that version's default workers. GFLOP/s
counts only the products with X that the job cannot avoid.
"""

import json
import os
import subprocess
import sys
import tempfile
import warnings
from functools import partial
from pathlib import Path
from statistics import median

import numpy as np
import pandas as pd

import crossblock as cb
from benchmarks.timing import (
    compile_package,
    generate_classes,
    generate_genotypes,
    is_selected,
    measure_seconds,
    run_command,
)

SOURCE_DIRECTORY = Path(cb.__file__).parents[1]


def prepare_command(n, p, k, *options):
    X, y = generate_classes(n, p, k)
    directory = tempfile.TemporaryDirectory()
    frame = pd.DataFrame(X.round(4)).add_prefix("v").add_prefix("s", axis=0)
    frame.assign(group=np.array(list("ABCD"))[y]).to_csv(
        f"{directory.name}/X.csv", index_label="id"
    )
    compile_package()
    arguments = ["plsda", "X.csv", "--target", "group", *options]
    return lambda: run_command(arguments, directory.name)


def prepare_plsda(procedure, n, p, n_components, **keywords):
    return partial(procedure, cb.PLSDA(n_components), *generate_classes(n, p), **keywords)


def prepare_scores(n, p, **keywords):
    validate = prepare_plsda(cb.cross_validate, n, p, 5, **keywords)
    return lambda: validate().scores


def prepare_clr(procedure):
    X, y = generate_classes(150, 3000)
    X = np.where(np.random.default_rng(0).random(X.shape) < 0.05, np.nan, np.exp(X / 2))
    return partial(procedure, cb.PLSDA(5, impute="minimum", preprocess="clr"), X, y)


def prepare_plsc(procedure):
    X, Y = generate_classes(100, 50_000)[0], generate_classes(100, 10)[0]
    return partial(procedure, cb.PLSC(), X, Y)


def prepare_keep_search():
    X, y = generate_classes(63, 2308, 4)
    return partial(cb.permutation_test, cb.SparsePLSDA("auto"), X, y, n_resamples=99)


def prepare_genotypes(is_on_disk):
    X, Y = generate_genotypes(1000, 20_000)
    directory = tempfile.TemporaryDirectory()
    if not is_on_disk:
        return partial(cb.permutation_test, cb.PLSCA(), X, Y)
    from bed_reader import to_bed

    to_bed(f"{directory.name}/X.bed", X)
    return lambda: cb.permutation_test(cb.PLSCA(), cb.read_plink(f"{directory.name}/X.bed"), Y)


def prepare_levels():
    X, Y = np.random.default_rng(0).integers(0, 40, (2, 300, 25))
    model = cb.PLSCA(x_coding="nominal", y_coding="nominal")
    return lambda: [
        procedure(model, X, Y, n_resamples=200) for procedure in (cb.permutation_test, cb.bootstrap)
    ]


def prepare_prediction():
    X, y = generate_classes(100, 50)
    return partial(cb.PLSDA(5).fit(X, y).predict, X[:1])


# Products with X in the nested and plain folds, in draws of six components, and in variable tests.
COMMAND_PRODUCT_COUNT = 850 * 26 + 1000 * 16 + 1000 * 2
# Each job's setup, and its operations.
JOBS = {
    "plsda 170 x 14,000": (
        partial(prepare_command, 170, 14_000, 3),
        COMMAND_PRODUCT_COUNT * 2 * 170 * 14_000,
    ),
    "plsda 700 x 900": (
        partial(prepare_command, 700, 900, 3),
        COMMAND_PRODUCT_COUNT * 2 * 700 * 900,
    ),
    "plsda 63 x 2,308": (
        partial(prepare_command, 63, 2308, 4),
        COMMAND_PRODUCT_COUNT * 2 * 63 * 2308,
    ),
    "plsda --keep auto": (
        partial(prepare_command, 63, 2308, 4, "--keep", "auto", "--permutations", "199"),
        0,
    ),
    "nested 10 x 5-fold, 170 x 14,000": (
        partial(prepare_plsda, cb.cross_validate, 170, 14_000, "auto"),
        800 * 26 * 2 * 170 * 14_000,
    ),
    "PLS-DA bootstrap, 170 x 14,000": (
        partial(prepare_plsda, cb.bootstrap, 170, 14_000, 3),
        1000 * 10 * 2 * 170 * 14_000,
    ),
    "PLSC bootstrap, 100 x 50,000": (
        partial(prepare_plsc, cb.bootstrap),
        1000 * 14 * 2 * 100 * 50_000,
    ),
    "PLSC permutations, 100 x 50,000": (
        partial(prepare_plsc, cb.permutation_test),
        100**2 * (50_000 + 1000 * 2 * 10),
    ),
    "PLSCA fit, 1,000 x 20,000": (
        lambda: partial(cb.PLSCA().fit, *generate_genotypes(1000, 20_000)),
        2 * 1000 * 40_000 * 80,
    ),
    "99 permutations of the search for keep": (prepare_keep_search, 0),
    "PLSCA permutations, in memory": (partial(prepare_genotypes, False), 1e6 * (40_000 + 160_000)),
    "PLSCA permutations, from PLINK": (partial(prepare_genotypes, True), 1e6 * (40_000 + 160_000)),
    "PLSCA with 40 levels, 200 resamples": (prepare_levels, 0),
    "clr with missing values: 10 x 5-fold": (
        partial(prepare_clr, cb.cross_validate),
        50 * 16 * 2 * 150 * 3000,
    ),
    "clr with missing values: permutations": (
        partial(prepare_clr, cb.permutation_test),
        5 * 150**2 * 3000 + 5000 * 2 * 120 * (2 * 150 + 5 * 30),
    ),
    "10 x 5-fold, 200 x 20,000": (partial(prepare_scores, 200, 20_000), 50 * 16 * 2 * 200 * 20_000),
    "10 x 5-fold, 63 x 2,308": (partial(prepare_scores, 63, 2308), 50 * 16 * 2 * 63 * 2308),
    "10 x 5-fold, 200 x 100": (partial(prepare_scores, 200, 100), 50 * 14 * 2 * 200 * 100),
    "10-fold, 100,000 x 300": (
        partial(prepare_scores, 100_000, 300, cv=10, repeats=1),
        100_000 * 300**2,
    ),
    "999 permutations, 200 x 5,000": (
        partial(prepare_plsda, cb.permutation_test, 200, 5000, 5),
        5 * 200**2 * 5000 + 5000 * 2 * 160 * (2 * 200 + 5 * 40),
    ),
    "999 permutations, 200 x 100": (
        partial(prepare_plsda, cb.permutation_test, 200, 100, 5),
        5000 * 2 * 100 * (2 * 200 + 5 * 40),
    ),
    "fit, 200 x 20,000": (
        lambda: partial(cb.PLSDA(10).fit, *generate_classes(200, 20_000)),
        24 * 2 * 200 * 20_000,
    ),
    "fit, 200,000 x 200": (
        lambda: partial(cb.PLSDA(20).fit, *generate_classes(200_000, 200)),
        200_000 * 200 * (200 + 2 * 20),
    ),
    "fit, 100 x 50": (lambda: partial(cb.PLSDA(5).fit, *generate_classes(100, 50)), 0),
    "predict, one row": (prepare_prediction, 0),
}


def measure_job(name):
    """The median of the runs that take two seconds, apart from a first, which imports modules."""
    warnings.simplefilter("ignore")
    job = JOBS[name][0]()
    times = [measure_seconds(job)]
    while sum(times[1:] or times) < 2:
        times.append(measure_seconds(job))
    return median(times[1:] or times)


def measure_version(source_directory, name, **variables):
    paths = [source_directory, Path.cwd(), os.environ.get("PYTHONPATH", "")]
    code = f"from benchmarks.baseline import measure_job; print(measure_job({name!r}))"
    environment = os.environ | variables | {"PYTHONPATH": os.pathsep.join(map(str, paths))}
    return json.loads(subprocess.check_output([sys.executable, "-P", "-c", code], env=environment))


def main():
    for dtype in (np.float64, np.float32):
        square = np.ones((2000, 2000), dtype)
        seconds = min(measure_seconds(partial(np.matmul, square, square.copy())) for _ in range(3))
        print(f"matrix product in {dtype.__name__}: {16 / seconds:.0f} GFLOP/s")
    directories = Path(sys.argv[1]).resolve(), SOURCE_DIRECTORY
    for name, (_, operation_count) in JOBS.items():
        if is_selected(name):
            before, after = (measure_version(directory, name) for directory in directories)
            rate = f", {operation_count / after / 1e9:.0f} GFLOP/s" * bool(operation_count)
            print(f"{name:<40} {before:9.3g} s, now {after:9.3g} s = {before / after:.1f}x{rate}")


if __name__ == "__main__":
    main()
