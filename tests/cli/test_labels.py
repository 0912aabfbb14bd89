import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure

import crossblock as cb
from crossblock.errors import InputError
from crossblock.plot.points import get_points

INPUTS = Path(__file__).parents[1] / "io" / "exports" / "inputs"
WORKBOOK = "data_and_peak.xlsx data_and_peak.xlsx#Peak --target Class"
COUNTS = {"n_resamples": 39, "repeats": 1}


def create_line(arguments):
    return "plsda " + re.sub(r"\S+\.(txt|[ct]sv|xlsx)", lambda m: str(INPUTS / m[0]), arguments)


def list_point_labels(figure, *arguments, **options):
    return get_points(figure(*arguments, ax=Figure().subplots(), **options)).index.tolist()


@pytest.mark.parametrize(
    ("arguments", "prefix"),
    [
        ("proteinGroups.txt samples.csv --target group", "GENE"),
        ("msdial_alignment.txt --target Class", "Compound "),
        ("feature-table.tsv metadata.tsv taxonomy.tsv --target group", "Genus"),
        (WORKBOOK, "Compound "),
    ],
)
def test_labels_reach_the_screen_the_table_and_the_model(run_fit, arguments, prefix):
    result = run_fit(create_line(f"{arguments} --preprocess log --components 1"))
    expected, labels = (
        {f"{prefix}{j}" for j in range(1, 6)},
        result.read_table("variables").iloc[:, 0],
    )
    assert (labels.name, len(labels), set(labels[:5])) == ("label", 40, expected)
    assert all(label in result.out for label in expected)
    assert "not read" not in result.out
    assert cb.load("out/model.npz").variable_labels_.to_dict() == labels.to_dict()


def test_conditions_select_samples_and_variables(run_fit, run_rejected):
    line = create_line(f"{WORKBOOK} --components 1 --where Matrix=serum")
    summary = run_fit(f"{line} --variables-where QC_RSD<20 --label-by none").summary
    assert (summary["n_samples"], summary["n_variables"]) == (20, 30)
    assert "--where Age is not a condition" in run_rejected(f"{line} --where Age")


@pytest.mark.parametrize("model", [cb.SparsePLSDA(2, keep=4), cb.PLSCA(2)], ids=["sparse", "plsca"])
def test_no_figure_shows_an_id_and_labels_stay_text(study, model):
    x, samples = study[0].add_prefix("peak_"), study[1]
    labels = ["=1+1", "<b>bold</b>", "$\\x$ [red]", *(f"compound {j}" for j in range(9))]
    y = samples[["treatment"]] if isinstance(model, cb.PLSCA) else samples["treatment"]
    annotations = dict(zip(x, labels, strict=True))
    directory = cb.run_analysis(model, x, y, annotations=annotations, **COUNTS).save("out")
    figures = {path.stem: path.read_text() for path in (directory / "figures").iterdir()}
    assert [name for name, svg in figures.items() if "peak_" in svg] == []
    assert "&lt;b&gt;bold" in figures["volcano"]
    page = (directory / "report.html").read_text()
    assert "<b>bold" not in page
    assert "&lt;b&gt;bold" in page
    assert ",'=1+1" in (directory / "tables" / "variables.csv").read_text()


def test_labels_survive_saving_but_not_refitting(study):
    x, y = study[0], study[1]["treatment"]
    annotations = pd.DataFrame({"peak": x.columns, "note": x.columns.str.upper()})
    result = cb.run_analysis(cb.PLSDA(), x, y, annotations=annotations, label_by="note", **COUNTS)
    result.model.save("model.npz")
    model, expected = cb.load("model.npz"), set(annotations["note"])
    assert set(list_point_labels(cb.plot.vip, model)) == expected
    assert set(list_point_labels(cb.plot.volcano, result.permutation_test)) == expected
    assert set(list_point_labels(cb.plot.vip, model.fit(x, y))) == set(x)


def test_samples_with_the_ids_of_variables_are_not_labelled(study):
    x, y = study[0].to_numpy(), study[1]["dose"].to_numpy()
    labels = pd.Series(list("abcdefghijkl"))
    model = cb.run_analysis(cb.PLSRegression(), x, y, annotations=labels, **COUNTS).model
    assert sorted(list_point_labels(cb.plot.scores, model)) == list(range(36))
    assert sorted(list_point_labels(cb.plot.s_plot, model)) == labels.tolist()


def test_each_table_has_its_own_labels(study, run_fit):
    x = study[0]
    (x + np.random.default_rng(0).normal(0, 3, x.shape)).to_csv("y.csv")
    for side in "xy":
        pd.DataFrame({"id": x.columns, "name": f"{side}-" + x.columns}).to_csv(f"{side}_names.csv")
    table = run_fit(
        "plsc study.csv y.csv --metadata x_names.csv --metadata y_names.csv"
    ).read_table("variables")
    assert (table["label"] == table["table"].str.lower() + "-" + table.index).all()
    assert table["direction"].iloc[0].startswith("rises with y-v")
    labels = list_point_labels(cb.plot.factor_map, cb.load("out/model.npz"))
    assert sorted(labels) == sorted(table["label"])


def test_annotations_of_other_variables_are_rejected(study):
    with pytest.raises(InputError, match="Index it by variable"):
        cb.run_analysis(cb.PLSDA(), study[0], study[1]["treatment"], annotations={"w": "urea"})
