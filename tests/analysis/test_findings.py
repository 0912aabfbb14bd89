"""The variable tests in the digest, the tables and the report."""

import html

import numpy as np
import pandas as pd

import crossblock as cb

COUNTS = {"repeats": 1, "permutations": 99, "bootstraps": 0, "n_jobs": 1}


def simulate_study(effect):
    rng, y = np.random.default_rng(1), pd.Series(["a", "b"] * 20, name="group")
    X = pd.DataFrame(rng.normal(size=(40, 30))).add_prefix("v")
    X.loc[y == "b", ["v7", "v9"]] += [effect, -effect]
    return X, y


def get_section(result):
    return next(section for section in result.sections if section.title == "Leading variables")


def test_sparse_analysis_leads_with_the_same_findings_everywhere():
    result = cb.run_analysis(cb.SparsePLSDA(1, keep=10), *simulate_study(3), **COUNTS)
    section, table, page = get_section(result), result.variables, result._repr_html_()
    assert section.lines[0].startswith("2 variables at q <= 0.05;")
    assert section.table["direction"].to_dict() == {"v7": "higher in b", "v9": "lower in b"}
    assert set(table.index[:2]) == set(table.index[table["stable"]]) == {"v7", "v9"}
    assert result.summary["variable_tests"]["by_qvalue"] == {"x": 2}
    page = html.unescape(html.unescape(page))
    assert all(line in page for line in section.lines)
    assert page.index('id="volcano"') < page.index('id="vip"')


def test_noise_lists_no_variable():
    section = get_section(cb.run_analysis(cb.PLSDA(), *simulate_study(0), **COUNTS))
    assert (section.lines[0], section.table) == ("0 variables at q <= 0.05.", None)


def test_each_coded_column_has_the_test_of_its_variable():
    X, y = simulate_study(3)
    result = cb.run_analysis(cb.PLSCA(1), X[["v1", "v7"]], y.to_frame(), **COUNTS)
    table, test = result.variables, result.permutation_test
    assert table["source"].tolist() == ["v7", "v7", "v1", "v1", "group", "group"]
    expected = pd.concat([test.variables, test.y_variables])["qvalue"][table["source"]]
    assert table["qvalue"].tolist() == expected.tolist()
