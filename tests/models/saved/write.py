"""Save one small model of each kind, with its outputs, in a directory named after this release.

Run `python -m tests.models.saved.write` before each release. Never rewrite `format_1` or the
directories of earlier releases: the tests load them to show that users' files still work.
"""

import json
import warnings
from pathlib import Path

import numpy as np
import pandas as pd

import crossblock as cb

SAVED_DIRECTORY = Path(__file__).parent
GENOTYPE_PATH = SAVED_DIRECTORY / "format_1" / "inputs" / "snps_new.bed"
METHODS = ("transform", "predict", "predict_proba", "diagnostics")


def serialize_output(value):
    """A result as its labels in text, and its values as a flat list."""
    if isinstance(value, dict):
        return serialize_output(
            pd.Series({key: repr(levels) for key, levels in value.items()}, dtype=str)
        )
    axes = [[str(label) for label in axis] for axis in getattr(value, "axes", [])]
    return {"labels": axes, "values": np.ravel(np.asarray(value, object)).tolist()}


def collect_outputs(model, new):
    """Every fitted attribute, and the model's outputs for the `new` rows."""
    outputs = {"summary": model.summary()}
    if isinstance(model, cb.MultiblockPLSDA):
        blocks = split_blocks(new)
        outputs |= {"x_weights": pd.concat(model.x_weights_), "y_scores": model.y_scores_}
        outputs["decision_function"] = model.decision_function(blocks)
        outputs["predict_indicators"] = model.predict_indicators({"late": blocks["late"]})
        return {name: serialize_output(value) for name, value in outputs.items()}
    if not set(model.variables_) <= set(new):
        outputs |= {"x_weights": model.x_weights_, "x_levels": model.x_levels_}
        outputs["transform"] = model.transform(cb.read_plink(GENOTYPE_PATH))
        return {name: serialize_output(value) for name, value in outputs.items()}
    if isinstance(model, cb.PLSRegression) and model._fitted.interval_half_widths is not None:
        outputs["predict_interval"] = model.predict_interval(new)
    for name in dir(type(model)):
        skipped = name == "outlier_limits_" and not model.outlier_limits
        skipped |= name == "y_correlations_" and model.cells_.empty
        if name.endswith("_") and not name.startswith("_") and not skipped:
            outputs[name] = getattr(model, name)
    groups = {"groups": new["subject"]} if getattr(model, "within_subject", False) else {}
    covariates = {"covariates": new} if len(model.covariates_) else {}
    has_cells = isinstance(model, cb.PLSC | cb.MeanCenteredPLSC) and not model.cells_.empty
    if has_cells and isinstance(model, cb.PLSC):
        covariates["cells"] = new["sick"]
    for name in METHODS:
        if hasattr(model, name) and (name != "diagnostics" or model.outlier_limits):
            outputs[name] = getattr(model, name)(new, **groups, **covariates)
    if hasattr(model, "supplementary_variables") and not has_cells:
        order = np.arange(len(model.x_scores_)) ** 0.5
        outputs["supplementary"] = model.supplementary_variables(order).x_factor_scores
        outputs["transform_y"], outputs["outside"] = (
            model.transform_y(new, **covariates),
            model.outside_range(new),
        )
    return {name: serialize_output(value) for name, value in outputs.items()}


def split_blocks(table):
    return {"early": table[list("abc")], "late": table[list("def")]}


def generate_dataset(n, seed):
    rng = np.random.default_rng(seed)
    level = np.arange(n) % 3
    table = pd.DataFrame(rng.gamma(9, size=(n, 6)) + 3 * np.eye(6)[level], columns=list("abcdef"))
    table.iloc[1, 2] = np.nan
    return table.set_axis([f"s{i}" for i in range(n)]).assign(
        subject=np.arange(n) // 3,
        diet=np.array(["lean", "mixed", "rich"])[level],
        sick=level == 0,
        dose=level + rng.normal(size=n),
        age=rng.normal(50, 9, n),
        rating=rng.integers(1, 6, n),
        visits=rng.poisson(5, n),
    )


def fit_genotypes():
    genotypes = cb.read_plink(GENOTYPE_PATH)
    # One SNP of that file is monomorphic.
    with warnings.catch_warnings(action="ignore", category=cb.CrossblockWarning):
        return cb.PLSCA(1).fit(genotypes, np.arange(genotypes.shape[0]) % 2)


def fit_models():
    data = generate_dataset(18, seed=0)
    X, diet, dose = data[list("abcdef")], data["diet"], data["dose"]
    families = dict(zip("abcdef", "xxyyzz", strict=True))
    codings = {"rating": "ordinal", "visits": "counts", "a": "continuous"}
    steps = {"preprocess": "log,savgol:3:1", "band_starts": ["d"], "impute": "minimum"}
    counts = {"n_resamples": 0, "repeats": 1}
    return {
        "plsda": cb.PLSDA().fit(X, diet),
        "calibrated": cb.PLSDA(distance="calibrated").fit(X, diet),
        "preprocessing": cb.PLSDA(**steps).fit(X, diet),
        "within_subject": cb.PLSDA(within_subject=True).fit(X, diet, groups=data["subject"]),
        "limits": cb.PLSRegression(outlier_limits=True).fit(X, dose),
        "regression": cb.PLSRegression(scale="pareto").fit(X, data[["dose", "age"]]),
        "sparse_plsda": cb.SparsePLSDA(keep=[3, 2]).fit(X, diet),
        "groups": cb.SparsePLSDA(keep=2, variable_groups=families, l1_ratio=0.5).fit(X, diet),
        "sparse_regression": cb.SparsePLSRegression(keep=3, keep_y=1).fit(X, data[["dose", "age"]]),
        "oplsda": cb.OPLSDA().fit(X, data["sick"]),
        "opls_regression": cb.OPLSRegression(2).fit(X, dose),
        "adjusted": cb.PLSRegression().fit(X, dose, covariates=data[["age", "sick"]]),
        "adjusted_plsc": cb.PLSC(1).fit(X, data[["dose"]], covariates=data[["age", "sick"]]),
        "learned_steps": cb.PLSDA(
            preprocess="present:0.5,median,pqn,baseline:10,emsc:1,variance:4", impute="knn"
        ).fit(X, diet),
        "scatter_correction": cb.PLSRegression(preprocess="msc", impute="auto").fit(X, dose),
        "labels_and_interval": cb.run_analysis(
            cb.PLSRegression(), X, dose, annotations={"a": "urea"}, **counts
        ).model,
        "genotypes": fit_genotypes(),
        "bins": cb.PLSCA(
            x_coding="a=quantiles:3,rating=ordinal:0:9,visits=nominal", min_level_count=3
        ).fit(data[list(codings)], data[["diet", "age"]]),
        "multiblock": cb.MultiblockPLSDA(keep={"early": 2}, preprocess={"late": "log"}).fit(
            split_blocks(X), diet
        ),
        "canonical": cb.PLSCanonical(keep=[3, 2], keep_y=2, **steps).fit(X, data[["dose", "diet"]]),
        "plsca_regression": cb.PLSCARegression(x_coding=codings).fit(
            data[list(codings)], data[["diet", "dose"]], covariates=data[["age"]]
        ),
        "behavioural": cb.PLSC().fit(X, dose, cells=data["sick"], covariates=data["age"]),
        "mean_centred": cb.MeanCenteredPLSC(contrasts={"rich": [-1, -1, 2]}).fit(X, diet),
        "plsc": cb.PLSC(**steps).fit(X, data[["dose", "diet"]]),
        "plsca": cb.PLSCA(x_coding=codings).fit(data[[*codings, "sick"]], data[["diet", "age"]]),
    }


def main():
    directory = SAVED_DIRECTORY / cb.__version__
    directory.mkdir(exist_ok=True)
    generate_dataset(6, seed=1).round(3).to_csv(directory / "new.csv")
    new = pd.read_csv(directory / "new.csv", index_col=0)
    for name, model in fit_models().items():
        (directory / name).mkdir(exist_ok=True)
        model.save(directory / name / "model.npz", include_training_rows=True)
        lines = [
            f"{json.dumps(k)}: {json.dumps(v)}" for k, v in collect_outputs(model, new).items()
        ]
        (directory / name / "outputs.json").write_text("{\n" + ",\n".join(lines) + "\n}\n")


if __name__ == "__main__":
    main()
