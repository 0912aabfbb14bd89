"""Designs in `run_analysis`, the report and the figure."""

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from numpy.testing import assert_allclose

import crossblock as cb
from tests.cells.designs import generate_design

X, Y, CELLS, SUBJECTS = generate_design((9, 10))
COUNTS = {"n_resamples": 19, "repeats": 1, "groups": SUBJECTS}


def test_behavioural_analysis_projects_new_samples_in_their_cells():
    result = cb.run_analysis(cb.PLSC(), X, Y, cells=CELLS[::-1], new=X.join(CELLS)[:5], **COUNTS)
    expected = cb.PLSC().fit(X, Y, cells=CELLS)
    assert_allclose(result.tables["y_correlations"], expected.y_correlations_)
    assert_allclose(result.tables["new_x_scores"], expected.x_scores_[:5])
    assert result.permutation_test.scheme == "of whole groups and within them within cells"
    assert "g1.c1.y0" in result.tables["variables"].index
    with pytest.raises(cb.InputError, match="pass new_cells"):
        cb.run_analysis(cb.PLSC(), X, Y, cells=CELLS, new=X[:5], **COUNTS)


def test_mean_centred_analysis_leaves_out_a_recoded_group(tmp_path):
    contrasts = pd.DataFrame({"time": [1, -1, 1, -1]}, ["g1.c1", "g1.c2", "g2.c1", "g2.c2"])
    x = X.assign(code=np.where(CELLS["group"] == "g1", 1, 2))
    with pytest.warns(cb.CrossblockWarning, match="'code' is left out"):
        result = cb.run_analysis(cb.MeanCenteredPLSC(contrasts=contrasts), x, CELLS, **COUNTS)
    assert sorted(result.tables["variables"].index) == sorted(X.columns)
    page = (result.save(tmp_path / "out") / "report.html").read_text()
    assert "The cells on component 1" in page
    assert "Each planned contrast" in page


def test_cell_profile_draws_each_correlation():
    model = cb.PLSC().fit(X, Y, cells=CELLS)
    ax = cb.plot.cell_profile(model, Figure().subplots(), component=2)
    assert_allclose([bar.get_width() for bar in ax.patches], model.y_correlations_[2])
    with pytest.raises(cb.InputError, match="fitted with cells"):
        cb.plot.cell_profile(cb.PLSC().fit(X, Y))
