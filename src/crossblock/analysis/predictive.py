"""The steps of an analysis by a classifier or a regression."""

import pandas as pd
from sklearn.base import clone

from crossblock.analysis import new_samples, steps
from crossblock.analysis.adjustment import compare_unadjusted
from crossblock.analysis.defaults import is_large, resolve_parameters
from crossblock.analysis.findings import summarize_findings
from crossblock.analysis.notes import suppress_notes
from crossblock.analysis.prediction import tabulate_scores
from crossblock.analysis.result import AnalysisResult, Section, Step
from crossblock.analysis.scoring import find_class
from crossblock.data.selectors import deduplicate_names
from crossblock.errors import InputError, Parameter, format_count
from crossblock.models.base import Model
from crossblock.models.opls import OrthogonalModel
from crossblock.models.plsda import Classifier
from crossblock.models.predictive import PredictiveModel
from crossblock.models.sparse import SparseModel
from crossblock.validation.external import RATES, format_rates
from crossblock.validation.results import Classified, Regressed
from crossblock.validation.variables.table import variable_table

type PredictiveResult = AnalysisResult[PredictiveModel]

LEADING_VARIABLE_COUNT = 10
CURVE_CAVEAT = (
    "For comparing models only. It is not the headline estimate: the best of these figures "
    "is optimistically biased."
)


def fit_model(result: PredictiveResult) -> None:
    model, dataset = result.model, result.dataset
    if model.within_subject and dataset.new is not None:
        raise InputError(
            Parameter("new"),
            " cannot be combined with ",
            Parameter("within_subject", True),
            ", as its rows need subjects too. Fit without it, then predict them with ",
            Parameter("groups"),
            ".",
        )
    resolve_parameters(model, dataset)
    model.fit(dataset.X, dataset.y, groups=dataset.groups, covariates=dataset.adjusted_covariates)
    if isinstance(model, Classifier):
        find_class(result.options.positive, model.classes_)  # raises before the slow steps


def add_training_tables(result: AnalysisResult) -> None:
    model, targets = result.model, result.model.y_weights_.index.rename("target")
    result.summary["training_not_held_out"] = training = model.summary()
    result.tables |= {
        "coef": pd.DataFrame(model.coef_.T, model.variables_.rename("variable"), targets),
        "intercept": pd.Series(model.intercept_, targets, name="intercept"),
        "training_summary": training,
    }


def add_model(result: PredictiveResult) -> None:
    model = result.model
    names = [name for name in ("n_orthogonal", "distance", "keep") if name in model.get_params()]
    result.summary |= {name: getattr(model, f"{name}_") for name in [*names, "impute"]}
    add_training_tables(result)
    if model.outlier_limits:
        result.tables["diagnostics"] = model.diagnostics().rename_axis("id")
    if isinstance(model, SparseModel):
        result.tables["selected"] = model.selected_.set_index("variable")
    lines = [_describe_model(model), "Shares explained in the training samples, not held-out:"]
    result.sections.append(Section("Model", lines, model.summary()))


def _describe_model(model: PredictiveModel) -> str:
    parts = {"n_components": format_count(model.n_components_, "component")}
    if isinstance(model, OrthogonalModel):
        parts = {"n_orthogonal": f"1 predictive and {model.n_orthogonal_} orthogonal components"}
    if isinstance(model, SparseModel):
        unit = "variables" if model.variable_groups is None else "groups"
        parts["keep"] = f"{' + '.join(map(str, model.keep_))} {unit} kept"
    if isinstance(model, Classifier):
        parts["distance"] = f"the {model.distance_} rule"
    if model.impute_ == "minimum":
        parts["impute"] = "half-minimum imputation"
    parameters = model.get_params()
    phrases = (text + " (auto)" * (str(parameters[name]) == "auto") for name, text in parts.items())
    return f"{model.description.name} with {', '.join(phrases)}."


def run_curve(result: PredictiveResult) -> None:
    """Cross-validate every number of components, with the other parameters fixed."""
    if result.cross_validation is None:
        return
    model = result.model
    count = max(model.max_components, model.n_components_)
    fixed = _fix_parameters(model, count, calibrated=not is_large(model, result.dataset.X))
    with suppress_notes():
        result.curve = steps.cross_validate_model(result, fixed)
    result.tables["curve_not_nested"] = scores = result.curve.scores
    if "distance" in scores.index.names:
        name, table = "balanced error", scores["balanced_error"].unstack("distance", sort=False)
    elif "response" in scores.index.names:
        name, table = "Q2", scores["q2"].unstack("response", sort=False)
    else:
        name, table = "Q2", scores[["q2", "rmse"]]
    title = f"Held-out {name} by number of components"
    result.sections.append(Section(title, [CURVE_CAVEAT], table.rename_axis("components")))


def run_bootstrap(result: PredictiveResult) -> None:
    add_bootstrap(result, _fix_parameters(result.model, result.model.n_components_))


def add_bootstrap(result: AnalysisResult, model: Model) -> None:
    steps.run_bootstrap(result, model)
    if (boot := result.bootstrap) is not None:
        for name in ("coef", "x_weights"):
            table = boot[name].to_frame().rename_axis("variable")
            if boot.caveat:  # The bounds would cover too rarely.
                table = table.drop(columns=["low", "high"], level=0)
            result.tables[f"bootstrap_{name}"] = table


def _fix_parameters(
    model: PredictiveModel, count: int, *, calibrated: bool = False
) -> PredictiveModel:
    """Return a clone with `count` components, no "auto" parameter and no outlier limits."""
    parameters = model.get_params()
    changes = {"outlier_limits": False, "impute": model.impute_}
    is_orthogonal = isinstance(model, OrthogonalModel)
    changes |= {"n_orthogonal": count - 1} if is_orthogonal else {"n_components": count}
    if isinstance(model, SparseModel):
        for name, counts in (("keep", model.keep_), ("keep_y", parameters.get("keep_y"))):
            if pd.api.types.is_list_like(counts):
                changes[name] = [*counts, *[counts[-1]] * count][:count]
    if isinstance(model, Classifier) and model.distance in ("auto", "calibrated"):
        changes["distance"] = "calibrated" if calibrated else type(model).distance
    return clone(model).set_params(**changes)


def add_variables(result: PredictiveResult) -> None:
    dataset, test = result.dataset, result.permutation_test
    validations = result.bootstrap, result.cross_validation
    result.variable_statistics = table = variable_table(
        result.model, dataset.X, *validations, test=test, stability=result.stability
    )
    result.sections.append(summarize_findings(result, _select_leading_variables(table)))
    annotations = [] if result.annotations is None else [result.annotations]
    if dataset.variable_groups is not None:
        annotations.append(dataset.variable_groups.rename("variable_group"))
    table = pd.concat([table, *(part.reindex(table.index) for part in annotations)], axis=1)
    result.tables["variables"] = table.set_axis(deduplicate_names(table.columns.tolist()), axis=1)


def _select_leading_variables(table: pd.DataFrame) -> pd.DataFrame:
    """The first rows, with their tests, or else with the model's importance measures."""
    table = table.head(LEADING_VARIABLE_COUNT)
    if "qvalue" in table:
        return table
    displayed = table.filter(["vip", "selection_frequency", "highest_in"])
    if table.columns.str.startswith("coef_").sum() == 1:
        displayed = displayed.join(table.filter(regex="^coef_").map("{:+.3g}".format))
    return displayed


def check_covariates(result: PredictiveResult) -> None:
    scores = tabulate_scores(result.model.x_scores_, result.tables.get("orthogonal_scores"))
    steps.check_covariates(result, scores)


def add_held_out_performance(result: PredictiveResult) -> None:
    cv, table = result.cross_validation, None
    if isinstance(cv, Classified | Regressed):
        by_target = cv.confidence_interval_by_target()
        result.summary["cross_validation"] |= {
            "nested": cv.nested,
            "held_out_scores": cv.model_scores,
            "intervals_by_target": new_samples.nest_by_target(by_target),
        }
        result.tables["held_out_intervals_by_target"] = by_target
        result.tables["held_out_predictions"] = _tabulate_held_out_predictions(cv)
        if cv.nested:
            result.tables["fold_choices"] = cv.choices
        metric = "balanced_error" if isinstance(cv, Classified) else "q2"
        result.summary = {metric: cv.model_scores[metric]} | result.summary
    if isinstance(cv, Classified):
        table = _add_class_rates(result, cv, by_target)
    elif isinstance(cv, Regressed):
        responses = cv.observed.columns.rename("response")
        table = cv.scores[["q2", "rmse", "bias"]].tail(len(responses)).set_axis(responses)
    if lines := steps.describe_validation(result):
        result.sections.append(Section("Held-out performance", lines, table))


def _tabulate_held_out_predictions(cv: Classified | Regressed) -> pd.DataFrame:
    observed = pd.DataFrame(cv.observed)
    names = [f"observed {name}" for name in observed] if observed.shape[1] > 1 else ["observed"]
    parts = [observed.set_axis(names, axis=1), _label_repeats(cv.predictions())]
    return pd.concat(parts, axis=1).rename_axis("id")


def _label_repeats(table: pd.DataFrame) -> pd.DataFrame:
    table = table.rename(columns=lambda repeat: f"repeat {repeat}", level=0)
    return table.set_axis(table.columns.to_flat_index(), axis=1)


def _add_class_rates(
    result: PredictiveResult, cv: Classified, by_target: pd.DataFrame
) -> pd.DataFrame:
    confusion, rates = cv.confusion(), by_target["estimate"].unstack("score", sort=False)
    rates = rates.rename_axis(index="class", columns=None)
    rates.insert(0, "samples", confusion.sum(axis=1).round().astype(int))
    result.summary["cross_validation"] |= {"chance": cv.chance, "class_errors": cv.class_errors()}
    result.tables |= {
        "held_out_confusion": confusion,
        "held_out_classes": rates,
        "held_out_decision_scores": _label_repeats(cv.decision_scores()).rename_axis("id"),
    }
    if (positive := find_class(result.options.positive, rates.index)) is not None:
        result.summary |= {"positive": str(positive), **rates.loc[positive, list(RATES)]}
        result.conclusion.append(f"Held-out {format_rates(by_target, positive)}")
    return rates


FIT_STEPS: tuple[Step, ...] = (
    fit_model,
    steps.add_fitted_tables,
    add_model,
    new_samples.predict_samples,
)
VALIDATION_STEPS: tuple[Step, ...] = (
    steps.run_permutation_test,
    steps.run_cross_validation,
    run_bootstrap,
    steps.run_stability_selection,
    steps.add_verdict,
    add_variables,
    compare_unadjusted,
    check_covariates,
    run_curve,
    add_held_out_performance,
    new_samples.add_predictions,
    new_samples.add_test_set,
)
