"""`run_analysis`, the figures and the report of a multiblock model."""

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from numpy.testing import assert_allclose, assert_array_equal

import crossblock as cb
from tests.multiblock import textbook

BLOCKS, y = textbook.generate_blocks()


def test_analysis_equals_its_parts_and_reports_them(tmp_path):
    model = cb.MultiblockPLSDA(keep=3, preprocess={"rna": "log"})
    new = {"lipid": BLOCKS["lipid"][:5].to_numpy(), "rna": BLOCKS["rna"][:5].to_numpy()}
    result = cb.run_analysis(model, BLOCKS, y, new=new, repeats=1, n_resamples=19)
    cv = cb.cross_validate(model, BLOCKS, y, repeats=1)
    assert_allclose(result.cross_validation.scores, cv.scores)
    assert_allclose(result.block_comparison.scores, cb.compare_blocks(model, BLOCKS, y, cv).scores)
    assert_array_equal(result.tables["new_predictions"]["prediction"], result.model.predict(new))
    assert result.variables.loc["lipid:v2", "vip"] == result.model.vip_["lipid"]["v2"]
    assert result.variables.loc["lipid:v2", "coef_b"] == result.model.coef_[1, 22]

    directory = result.save(tmp_path / "results")
    page = (directory / "report.html").read_text()
    assert "Does combining beat the best single block?" in page
    assert "In blocks protein (8 variables) and lipid (5 variables), variables were centred" in page
    figures = {path.stem for path in (directory / "figures").iterdir()}
    assert {"block_scores_3", "block_agreement_1", "block_correlations"} <= figures


def test_analysis_leaves_out_a_copy_of_the_target():
    blocks = BLOCKS | {"rna": BLOCKS["rna"].assign(code=pd.factorize(y)[0])}
    with pytest.warns(cb.CrossblockWarning, match="'rna:code' is left out"):
        result = cb.run_analysis(cb.MultiblockPLSDA(), blocks, y, repeats=0, n_resamples=0)
    assert result.model.x_weights_["rna"].index.equals(BLOCKS["rna"].columns)


def test_agreement_of_two_blocks_fills_the_axes():
    model = cb.MultiblockPLSDA(1).fit({name: BLOCKS[name] for name in ("rna", "lipid")}, y)
    ax = cb.plot.block_agreement(model, Figure().subplots())
    assert (ax.get_xlabel(), ax.get_ylabel(), ax.child_axes) == ("rna", "lipid", [])
    correlation = model.x_scores_["rna"][1].corr(model.x_scores_["lipid"][1])
    assert ax.get_title("left").endswith(f"r = {correlation:.2f}")


def test_figures_show_the_correlations_of_scores_and_of_selected_variables():
    model = cb.MultiblockPLSDA(1, keep=2, preprocess="log").fit(BLOCKS, y)
    ax = cb.plot.block_agreement(model, Figure().subplots())
    correlation = model.x_scores_["rna"][1].corr(model.x_scores_["protein"][1])
    assert [text.get_text() for text in ax.texts[:2]] == ["rna", f"r = {correlation:.2f}"]

    ax = cb.plot.block_correlations(model, BLOCKS, Figure().subplots())
    labels = [label.get_text().split(":") for label in ax.get_yticklabels()]
    assert all(model.vip_[name][variable] > 0 for name, variable in labels)
    expected = np.corrcoef([np.log(BLOCKS[name][variable]) for name, variable in labels])
    assert_allclose(ax.images[0].get_array(), expected)


def test_figure_of_one_table_asks_for_a_block():
    with pytest.raises(cb.InputError, match="Pass one block"):
        cb.plot.loadings(cb.MultiblockPLSDA().fit(BLOCKS, y))
