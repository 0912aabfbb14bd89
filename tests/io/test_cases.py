"""Each example in inputs/ gives the clean table, or an error with the listed words."""

import json
from pathlib import Path

import pytest
from pandas.testing import assert_frame_equal, assert_series_equal

from crossblock.errors import InputError
from crossblock.io import load_dataset

CASES = json.loads((Path(__file__).parent / "inputs" / "cases.json").read_text())
VALID_CASES = [name for name, case in CASES.items() if case["expect"] == "same"]


@pytest.fixture
def files(inputs, name):
    return [inputs / file for file in CASES[name]["files"]]


@pytest.mark.parametrize("name", VALID_CASES)
def test_case_loads_as_classification(files, clean):
    dataset = load_dataset(files, target="group")
    assert_frame_equal(dataset.X, clean.drop(columns="group"), check_exact=True)
    assert_series_equal(dataset.y, clean["group"], check_names=False)
    assert dataset.log.facts["classes"] == {"None": 6, "control": 6, "treated": 6}


@pytest.mark.parametrize("name", VALID_CASES)
def test_case_loads_as_association(files, clean):
    y_path = files[1] if files[1:] else None
    dataset = load_dataset(files[0], y=y_path, y_columns="group")
    assert_frame_equal(dataset.X, clean.drop(columns="group"))
    assert dataset.y.iloc[:, 0].tolist() == clean["group"].tolist()


@pytest.mark.parametrize("name", VALID_CASES)
def test_case_loads_as_y_block(files, clean, write_file):
    ages = write_file(clean[[]].assign(age=range(20, 38)))
    dataset = load_dataset(ages, y=files[0], y_columns="citrate:urea")
    assert_frame_equal(dataset.y, clean.drop(columns="group"))


@pytest.mark.parametrize("name", VALID_CASES)
def test_case_loads_as_new_samples(files, clean):
    variables = list(clean.columns[:0:-1])
    assert_frame_equal(load_dataset(files[0], variables=variables).X, clean[variables])


@pytest.mark.parametrize("name", [name for name in CASES if name not in VALID_CASES])
def test_invalid_case_raises_expected_message(files, name):
    with pytest.raises(InputError) as error:
        load_dataset(files, target="group")
    assert "\n" not in str(error.value)
    for word in CASES[name]["expect"]:
        assert word in str(error.value)
