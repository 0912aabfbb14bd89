"""Held-out errors of the class rules and of tuned models."""

from functools import partial

import numpy as np
import pandas as pd
from sklearn.metrics import balanced_accuracy_score

import crossblock as cb
from benchmarks.calibration.permutation import simulate_classes, simulate_narrow_classes

FIXED_RULES = ("max", "centroid", "mahalanobis", "shrunk")


def measure_error_on_noise(rng, model, run_count):
    """The nested error of a tuned model where there is nothing to find. Chance is 0.5."""
    results = [
        cb.cross_validate(model, *simulate_narrow_classes(rng, 0)[:2], repeats=1)
        for _ in range(run_count)
    ]
    errors = [cv.model_scores["balanced_error"] for cv in results]
    return {"balanced error": np.mean(errors), "standard error": np.std(errors) / run_count**0.5}


def compute_balanced_error(model, X, y, **options):
    return 1 - balanced_accuracy_score(y, model.predict(X, **options))


def compare_rules_on_new_samples(rng, effect, run_count, p=5000):
    """100 samples with 25% cases, which are shifted in 2% of the variables."""
    simulate = partial(simulate_classes, rng, effect, p=p, shifted_count=p // 50)
    fresh, results = simulate(sizes=(500, 500))[:2], []
    for _ in range(run_count):
        model = cb.PLSDA(distance="auto").fit(*simulate(sizes=(75, 25))[:2])
        row = {rule: compute_balanced_error(model, *fresh, distance=rule) for rule in FIXED_RULES}
        results.append(row | {"auto": compute_balanced_error(model, *fresh)})
    return dict(pd.DataFrame(results).mean())


# Directory, X, the file and column of the class, and the components of every model.
PUBLIC_SETS = {
    "srbct": ("srbct", "genes.csv.gz", "class.csv", "class", 3),
    "breast_tcga": ("breast_tcga", "mrna_train.csv.gz", "subtype_train.csv", "subtype", 2),
    "sacurine": ("sacurine", "data_matrix.csv", "sample_metadata.csv", "gender", 3),
    "nutrimouse diet": ("nutrimouse", "lipid.csv", "diet.csv", "diet", 4),
    "nutrimouse genotype": ("nutrimouse", "gene.csv", "genotype.csv", "genotype", 2),
    "vac18": ("vac18", "genes.csv.gz", "stimulation.csv", "stimulation", 3),
}


def load_public_set(data_directory, name):
    directory, x_file, y_file, column, size = PUBLIC_SETS[name]

    def read_file(file):
        return pd.read_csv(data_directory / directory / file, index_col="id")

    groups = read_file("subject.csv")["subject"] if directory == "vac18" else None
    return read_file(x_file), read_file(y_file)[column], groups, size


def compare_rules_on_public_data(_, data_directory, name):
    """Held-out balanced errors on the same folds, and the standard error of the best one."""
    X, y, groups, size = load_public_set(data_directory, name)
    plain, auto = (
        cb.cross_validate(cb.PLSDA(size, distance=rule), X, y, groups=groups)
        for rule in ("shrunk", "auto")
    )
    errors = plain.scores["balanced_error"].xs(size, level="n_components")
    error_rates = plain.predictions(distance=errors.idxmin()).ne(y, axis=0).mean(axis=1).groupby(y)
    noise = np.sqrt((error_rates.var() / error_rates.size()).sum()) / y.nunique()
    return {**errors, "auto": auto.model_scores["balanced_error"], "standard error": noise}


def compare_sparse_on_public_data(_, data_directory, name):
    X, y, _, size = load_public_set(data_directory, name)
    sparse, dense = (
        cb.cross_validate(model, X, y, repeats=5).model_scores["balanced_error"]
        for model in (cb.SparsePLSDA(size), cb.PLSDA(size))
    )
    keep = cb.SparsePLSDA(size).fit(X, y).keep_
    return {"keep": keep, "nested error": sparse, "error with every variable": dense}


def list_experiments(data_directory):
    for name, model, run_count in [
        ("auto components and rule", cb.PLSDA("auto", distance="auto", max_components=5), 500),
        ("sparse, auto keep", cb.SparsePLSDA(1), 500),
    ]:
        yield "nested", name, partial(measure_error_on_noise, model=model, run_count=run_count)
    for effect in (0.4, 0.6, 0.8):
        yield (
            "fresh",
            f"shift {effect}",
            partial(compare_rules_on_new_samples, effect=effect, run_count=20),
        )
    if data_directory is not None:
        for name in PUBLIC_SETS:
            yield (
                "public",
                name,
                partial(compare_rules_on_public_data, data_directory=data_directory, name=name),
            )
        for name in ("srbct", "breast_tcga"):
            yield (
                "selection",
                name,
                partial(compare_sparse_on_public_data, data_directory=data_directory, name=name),
            )
