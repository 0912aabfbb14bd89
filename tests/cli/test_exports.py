from io import StringIO
from pathlib import Path

import pandas as pd

INPUTS = Path(__file__).parents[1] / "io" / "exports" / "inputs"


def test_saved_model_reads_its_own_quantity(run_fit, run_command):
    export = INPUTS / "progenesis.csv"
    line = f"plsda {export} --target Condition --components 2 --quantity raw --new {export}"
    expected = run_fit(line).read_table("new_predictions")
    predicted = run_command(f"predict out {export}")
    actual = pd.read_csv(StringIO(predicted.out), index_col=0)
    pd.testing.assert_frame_equal(actual, expected[actual.columns])
    assert "Progenesis QI" in predicted.err
