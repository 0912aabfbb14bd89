"""The HTML page of a report."""

from collections.abc import Iterable
from os import PathLike
from pathlib import Path

import jinja2
import pandas as pd
from sklearn.utils.validation import check_is_fitted
lazy from sklearn.pipeline import Pipeline

import crossblock
from crossblock.errors import format_count
from crossblock.models.descriptive import DescriptiveModel
from crossblock.models.multiblock.model import MultiblockPLSDA
from crossblock.models.pairs import SupplementaryVariables
from crossblock.models.plsda import Classifier
from crossblock.plot.accessors import FittedModel
from crossblock.plot.variable_labels import use_labels
from crossblock.reporting import methods, sections, tables, variable_tables
from crossblock.reporting.content import ReportContent
from crossblock.reporting.figures import render_figure
from crossblock.reporting.pipelines import label_last_step
from crossblock.validation.bootstrap import Bootstrap
from crossblock.validation.external import ExternalValidation
from crossblock.validation.latent.bootstrap import LatentVariables
from crossblock.validation.multiblock import BlockComparison
from crossblock.validation.permutation import PermutationTest
from crossblock.validation.pipeline import describe_steps, split_pipeline, transform_rows
from crossblock.validation.results import CrossValidation
from crossblock.validation.variables.findings import describe_findings

_TEMPLATES = jinja2.Environment(
    loader=jinja2.PackageLoader("crossblock.reporting"),
    autoescape=True,
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
_TEMPLATES.policies["json.dumps_kwargs"] = {"separators": (",", ":")}
# The title of each figure of samples or variables, by `Verdict.beats_chance`.
_WARNINGS = {
    True: "",
    False: "Not a finding: the model is no better than chance",
    None: "Not a finding: not shown to beat chance",
}


def report(
    model: FittedModel | Pipeline,
    path: str | PathLike[str],
    *,
    X: object = None,
    cv: CrossValidation | None = None,
    curve: CrossValidation | None = None,
    unadjusted: CrossValidation | None = None,
    test: PermutationTest | None = None,
    boot: Bootstrap | None = None,
    test_set: ExternalValidation | None = None,
    stability: pd.DataFrame | None = None,
    block_comparison: BlockComparison | None = None,
    supplementary: SupplementaryVariables | None = None,
    new: pd.DataFrame | None = None,
    new_y: pd.DataFrame | None = None,
    color_by: pd.Series | None = None,
    latent: LatentVariables | None = None,
    qc: object = None,
    batches: pd.Series | None = None,
    annotations: pd.DataFrame | None = None,
    covariates: pd.DataFrame | None = None,
    read: Iterable[str] | None = (),
    notes: Iterable[str] | None = (),
    command: str | None = None,
    title: str | None = None,
    figures: str | PathLike[str] | None = None,
) -> Path:
    """Write one HTML page about a fitted model, which needs no network, and return its path.

    The page shows what it is given and runs no validation itself. It presents variables as
    findings only if `test`, and `cv` if there is one, show that the model beats chance.

    Parameters
    ----------
    model : a fitted crossblock model, or a fitted Pipeline that ends in one
    path : the file to write
    X : table, optional
        The training table, for its PCA, its spectra, the heat map and the class means.
    cv, test, boot : optional
        Results of `cross_validate`, `permutation_test` and `bootstrap`.
    test_set : optional
        The result of `evaluate_test_set`.
    curve : optional
        A cross-validation without ``"auto"``, for the error against components and the held-out
        scores. By default `cv`, unless that is nested.
    unadjusted : optional
        If `cv` was adjusted for covariates, the same cross-validation without them.
    stability : DataFrame, optional
        The result of `select_stable_variables`.
    block_comparison : optional
        The result of `compare_blocks`.
    supplementary : optional
        The result of ``model.supplementary_variables``.
    new, new_y : DataFrame, optional
        Scores of new samples, from ``model.transform`` and, for PLSC and PLSCA,
        ``model.transform_y``.
    color_by : Series by sample, optional
        Text or numbers to colour the samples by.
    latent : optional
        The result of `bootstrap_latent_variables`.
    qc : table, optional
        Pooled QC samples, with the columns of `X`, to mark in the PCA.
    batches : Series by sample, optional
        The batches, or the run order, which colour a second PCA.
    annotations : DataFrame by variable, optional
        Columns to add to the table of variables.
    covariates : DataFrame, optional
        The result of `covariate_table`.
    read, notes : sentences, optional
        What was read and excluded, and caveats for the reader.
    command : str, optional
        The shell line that repeats the run.
    title : str, optional
    figures : directory, optional
        Where to save each figure as SVG too, with editable text. Unless the model beats chance,
        those of samples and variables say that they are not findings.

    Examples
    --------
    >>> import tempfile
    >>> import crossblock as cb
    >>> X, y = cb.datasets.load_wine()
    >>> model = cb.PLSDA().fit(X, y)
    >>> cv, test = cb.cross_validate(model, X, y), cb.permutation_test(model, X, y)
    >>> with tempfile.TemporaryDirectory() as directory:
    ...     page = cb.report(model, f"{directory}/report.html", X=X, cv=cv, test=test)
    ...     "The model predicts better than chance" in page.read_text()
    True
    """
    arguments = {name: value for name, value in locals().items() if name not in ("path", "figures")}
    steps, model = split_pipeline(model, "A report")
    check_is_fitted(model)
    if steps is not None:
        model, X = label_last_step(model, steps, X)
        qc = None if qc is None else transform_rows(steps, qc)
        arguments |= {"X": X, "qc": qc, "preparation": [describe_steps(steps)]}
    arguments |= {"model": model, "read": _list_sentences(read), "notes": _list_sentences(notes)}
    content = ReportContent(**arguments)
    return _write_text(Path(path), render_page(content, figures))


def render_page(content: ReportContent, figure_directory: str | PathLike[str] | None = None) -> str:
    """The report as an HTML document. With `figure_directory`, also save each figure as SVG."""
    covariates = tables.format_covariates(content)  # validates its columns
    test, beats_chance = content.test, content.verdict.beats_chance
    warning = _WARNINGS[beats_chance]
    figures = {
        "data": [render_figure(spec) for spec in sections.list_data_figures(content)],
        "validation": [render_figure(spec) for spec in sections.list_validation_figures(content)],
        "samples": [render_figure(spec, warning) for spec in sections.list_sample_figures(content)],
    }
    with use_labels(content.model):
        for name, specs in [
            ("findings", sections.list_volcanoes(content)),
            ("variables", sections.list_variable_figures(content)),
        ]:
            figures[name] = [render_figure(spec, warning) for spec in specs]
    paragraph, references = methods.describe_methods(content)
    page = _TEMPLATES.get_template("report.html").render(
        content=content,
        subtitle=_format_subtitle(content.model),
        sections=figures,
        components=tables.format_components(content),
        covariates=covariates,
        adjustment=tables.format_adjustment(content),
        block_comparison=tables.format_block_comparison(content),
        test_set=tables.format_test_set(content),
        findings=describe_findings(test, beats_chance, content.stability) if test else [],
        finding_tables=variable_tables.format_findings(content),
        variable_tables=variable_tables.format_variables(content),
        methods=paragraph,
        references=references,
        version=crossblock.__version__,
    )
    if figure_directory is not None:
        for figure in (figure for section in figures.values() for figure in section):
            _write_text(Path(figure_directory) / f"{figure.spec.name}.svg", figure.svg)
    return page


def _format_subtitle(model: FittedModel) -> str:
    parts = [model.description.name, format_count(len(model.y_scores_), "sample")]
    parts.append(format_count(model.n_features_in_, "variable"))
    if isinstance(model, Classifier | MultiblockPLSDA):
        parts.append(format_count(len(model.classes_), "class", "classes"))
    elif isinstance(model, DescriptiveModel):
        parts[-1] += f" in X and {len(model.y_variables_):,} in Y"
    return " · ".join([*parts, format_count(model.n_components_, "component")])


def _list_sentences(sentences: Iterable[str] | None) -> list[str]:
    return [sentences] if isinstance(sentences, str) else list(sentences or ())


def _write_text(path: Path, text: str) -> Path:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text, encoding="utf-8", errors="replace")
    return path
