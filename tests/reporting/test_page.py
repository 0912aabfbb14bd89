import re
from xml.etree import ElementTree

import matplotlib as mpl
import numpy as np
import pandas as pd
import pytest

import crossblock as cb
from crossblock.reporting import render_page, sections, tables, variable_tables
from crossblock.reporting.content import ReportContent
from crossblock.reporting.figures import render_figure
from crossblock.reporting.methods import describe_methods

X, y = cb.datasets.load_wine()


def list_figure_ids(path):
    return re.findall(r'<figure id="(\w+)"', path.read_text())


def test_report_is_callable_after_package_import():
    assert callable(cb.report)


def test_only_a_fitted_model_gets_a_report(tmp_path):
    with pytest.raises(ValueError, match="not fitted"):
        cb.report(cb.PLSDA(), tmp_path / "a.html")
    with pytest.raises(cb.InputError, match="not DataFrame"):
        cb.report(X, tmp_path / "a.html")
    assert not any(tmp_path.iterdir())


def test_sections_come_in_order(markup_report):
    section_ids = re.findall(r'<section id="(\w+)"', markup_report.path.read_text())
    expected = "verdict notes read validation samples variables methods command"
    assert " ".join(section_ids) == expected


def test_each_figure_is_saved_with_editable_text(markup_report):
    directory = markup_report.path.parent / "figures"
    assert {item.stem for item in directory.iterdir()} == set(list_figure_ids(markup_report.path))
    for file in directory.iterdir():
        assert ElementTree.parse(file).find(".//{*}text") is not None
    texts = [item.text for item in ElementTree.parse(directory / "vip.svg").iterfind(".//{*}text")]
    assert "alcohol" in texts


def test_ids_are_unique(markup_report):
    ids = re.findall(r'<\w+ [^<>]*?\bid="([^"]+)"', markup_report.path.read_text())
    assert len(ids) == len(set(ids))


def test_unvalidated_model_has_no_findings_and_the_page_ignores_the_users_style(tmp_path):
    model = cb.PLSRegression(1).fit(X.to_numpy()[:, 1:], X.to_numpy()[:, 0])
    page = cb.report(model, tmp_path / "new" / "a.html", read=None, notes=None).read_text()
    assert "<h2>Not validated.</h2>" in page
    assert "These are not findings." in page
    with mpl.rc_context({"axes.facecolor": "black", "svg.fonttype": "path"}):
        before = dict(mpl.rcParams)
        assert cb.report(model, tmp_path / "b.html").read_text() == page
        assert dict(mpl.rcParams) == before


@pytest.mark.parametrize(
    ("model", "target", "present", "absent"),
    [
        (cb.OPLSDA(), y == "cultivar 1", {"s_plot", "held_out_scores"}, {"decision_regions"}),
        (cb.SparsePLSDA(keep=3), y, {"selection_frequency"}, {"loadings_1", "s_plot"}),
        (cb.PLSDA(distance="auto"), y, {"roc"}, {"error_curve", "held_out_scores"}),
        (cb.PLSRegression(), X[["ash", "hue"]], {"predicted_2", "coefficients_2"}, {"roc"}),
        (cb.PLSC(1), y, {"scree", "factor_map_y", "bootstrap_ratios_x_1"}, {"vip"}),
    ],
    ids=["opls", "sparse", "nested", "regression", "plsc"],
)
def test_each_kind_of_model_gets_its_figures(tmp_path, model, target, present, absent):
    data = model, X.drop(columns=["ash", "hue"]), target
    cv, boot = cb.cross_validate(*data, repeats=1), cb.bootstrap(*data, n_resamples=10)
    path = cb.report(model.fit(*data[1:]), tmp_path / "a.html", X=data[1], cv=cv, boot=boot)
    assert present <= set(list_figure_ids(path))
    assert not absent & set(list_figure_ids(path))
    assert ("Importance for the predictive" in path.read_text()) == ("s_plot" in present)
    has_intervals = model.description.is_predictive and not boot.caveat
    assert ("95% confidence interval" in path.read_text()) == has_intervals


def test_supplementary_variables_get_figures_and_a_table(tmp_path):
    survey = cb.datasets.load_election()
    model = cb.PLSCA().fit(survey[["party"]], survey[["self_placement"]])
    extra = model.supplementary_variables(survey["vote"])
    path = cb.report(model, tmp_path / "a.html", supplementary=extra, color_by=survey["age"])
    assert "supplementary_correlations_y" in list_figure_ids(path)
    assert f"<td>vote.Dole<td>{extra.x_factor_scores.loc['vote.Dole', 1]:.3f}" in path.read_text()


def test_other_colours_come_beside_those_of_the_classes():
    content = ReportContent(
        cb.PLSDA().fit(X, y), color_by=X["hue"], new=pd.DataFrame(columns=[1, 2])
    )
    by_target, recoloured, _ = map(render_figure, sections.list_sample_figures(content))
    assert ">cultivar 3</text>" in by_target.svg
    assert ">hue</text>" in recoloured.svg
    assert "new samples" not in recoloured.svg


def test_curve_with_fewer_components_gives_no_held_out_scores():
    content = ReportContent(
        cb.PLSDA(3).fit(X, y), curve=cb.cross_validate(cb.PLSDA(2), X, y, repeats=1)
    )
    assert [spec.name for spec in sections.list_sample_figures(content)] == [
        "scores",
        "decision_regions",
    ]


@pytest.mark.parametrize("shape", [(24, 50_000), (100_000, 5)], ids=["wide", "tall"])
def test_page_stays_under_3_mb(tmp_path, shape):
    table = pd.DataFrame(np.random.default_rng(0).normal(size=shape))
    table = table.add_prefix("a rather long name ").add_prefix("a rather long name ", axis=0)
    data = cb.PLSDA(4, outlier_limits=True), table, np.arange(shape[0]) % 4
    cv = cb.cross_validate(*data, repeats=1)
    path = cb.report(data[0].fit(*data[1:]), tmp_path / "a.html", X=table, cv=cv)
    assert path.stat().st_size < 3e6
    assert ("of 50,000 rows" in path.read_text()) == (shape[1] == 50_000)


def test_tooltip_subsampling_keeps_isolated_points():
    table = np.random.default_rng(0).normal(size=(20_000, 2))
    table[12_345] = 9
    content = ReportContent(cb.PLSRegression().fit(table, table[:, 0] + table[:, 1] ** 3))
    (figure,) = map(render_figure, sections.list_sample_figures(content))
    assert 1000 < len(figure.tooltips) < 5000
    assert "12345" in [name for *_, name in figure.tooltips]


def test_saved_figures_carry_the_warning_unless_the_model_beats_chance(tmp_path, markup_report):
    noise = np.random.default_rng(1).normal(size=(30, 20))
    data = cb.PLSDA(1), noise, np.arange(30) % 2
    test = cb.permutation_test(*data, n_resamples=39)
    page = cb.report(data[0].fit(*data[1:]), tmp_path / "a.html", test=test, figures=tmp_path)
    warning = "Not a finding: the model is no better than chance"
    plain = {file.stem for file in tmp_path.glob("*.svg") if warning not in file.read_text()}
    assert plain == {"permutation"}
    assert {"vip", "scores"} <= set(list_figure_ids(page))
    assert "The model was no better than chance." in page.read_text()
    assert "Not a finding" not in markup_report.path.read_text()


def test_page_explains_a_relation_that_depends_on_an_outlier():
    x_block, y_block = np.random.default_rng(0).normal(size=(2, 40, 6))
    x_block[3] = y_block[3] = 40
    test = cb.permutation_test(cb.PLSC(1), x_block, y_block, n_resamples=199)
    assert test.pvalue_with_outliers <= 0.05 < test.pvalue
    page = render_page(ReportContent(cb.PLSC(1).fit(x_block, y_block), test=test))
    assert "related beyond chance" not in page
    assert "a finding must also hold without the outliers" in page
    assert f"with outliers, {test.pvalue:.3g} without" in page
    assert f"without 1 gross outlier ({test.pvalue:.3g})" in page


def test_float_class_labels_have_no_decimals_in_tables():
    model = cb.PLSDA().fit(X, y.str[-1].astype(float))
    (table,) = variable_tables.format_variables(ReportContent(model, X))
    assert {"Mean in 1", "Coefficient for 3"} <= set(table.headings)
    assert {row[table.headings.index("Highest in")] for row in table.rows} == {"1", "3"}


def test_raw_covariates_raise(tmp_path):
    with pytest.raises(cb.InputError, match=r"cb\.covariate_table"):
        cb.report(cb.PLSDA().fit(X, y), tmp_path / "a.html", covariates=X[["ash"]])
    assert not any(tmp_path.iterdir())


def test_tables_of_opls_use_the_names_of_its_figures():
    model = cb.OPLSDA().fit(X, y == "cultivar 1")
    scores = {"component_1": model.x_scores_[1], "orthogonal_1": model.orthogonal_scores_[1]}
    result = cb.covariate_table(X[["proline"]], pd.DataFrame(scores))
    content = ReportContent(model, covariates=result.assign(age=61))
    names, table = (
        ["Predictive component", "Orthogonal component 1"],
        tables.format_covariates(content),
    )
    r = X["proline"].corr(model.x_scores_[1])
    assert table.rows[0] == ["proline", names[0], "r", f"{r:.2f}", "< 0.001", "178"]
    assert (
        [row[1] for row in table.rows]
        == [row[0] for row in tables.format_components(content).rows]
        == names
    )
    assert (
        "proline for confounding by Pearson's r, but did not adjust" in describe_methods(content)[0]
    )
    assert [
        item
        for item in variable_tables.format_variables(content)[0].headings
        if "Coefficient" in item
    ] == ["Coefficient for True"]


def test_many_supplementary_columns_get_a_map_of_their_own_and_new_samples_are_in_y_too():
    survey = cb.datasets.load_election()
    model = cb.PLSCA().fit(survey[["party"]], survey[["self_placement"]])
    extra = model.supplementary_variables(survey[["education", "vote"]])
    content = ReportContent(
        model, supplementary=extra, new_y=pd.DataFrame([[0.1, 0.1]], ["new_sample"])
    )
    expected = {"factor_map_x", "supplementary_map_x", "scores_y"}
    specs = [*sections.list_variable_figures(content), *sections.list_sample_figures(content)]
    active, supplement, samples = (render_figure(spec) for spec in specs if spec.name in expected)
    assert "vote.Dole" not in active.svg
    assert "vote.Dole" in supplement.svg
    assert ">new_sample</text>" in samples.svg
