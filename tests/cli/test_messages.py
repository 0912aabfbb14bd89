"""The command renders the parameters in the library's messages as flags."""

import re
import shlex

import numpy as np
import pytest
from scipy import sparse

from crossblock import cli
from crossblock.core.pls import sparsity

ZERO_COUNTS = "--repeats 1 --permutations 0 --bootstraps 0"
PLSDA = "plsda study.csv samples.csv --target treatment"
REGRESS = "regress study.csv samples.csv --target dose,age"
POLE = "plsca odd.csv --y-columns one,depth --y-coding counts --components 1"

CASES = {
    f"{PLSDA} --keep 13": "--keep is 13",
    f"{PLSDA} --keep 2 --components 2": "different --keep usually",
    "plsda centred.csv samples.csv --target treatment --impute minimum": "Use --impute mean",
    "plsca odd.csv --x-columns age --y-columns one,depth": "Set --y-coding to",
    "plsca odd.csv --y-columns age --x-columns one,depth": "Set --x-coding to",
    "plsca study.csv --x-columns v0 --supplementary odd.csv --supplementary-columns depth,count": (
        "In the supplementary table, all values are non-negative integers.* Set "
        "--supplementary-coding to"
    ),
    "plsca odd.csv --x-columns one,depth --x-coding counts --y-columns age": "--y-coding to 'ord",
    f"{POLE} --x-columns age": "Set --x-coding to 'ordinal'",
    f"{POLE} --x-columns site --supplementary-columns age": (
        "In the supplementary table, .* Set --supplementary-coding to 'ordinal'"
    ),
    f"{PLSDA} --orthogonal 1": "but the target has .* no --orthogonal",
    f"{REGRESS} --orthogonal 1": "PLS regression .* without --orthogonal",
    f"{PLSDA} --drop-samples S03:S35": "has only 1 sample.* with --classes or --drop-samples",
    f"{PLSDA} --within-subject --groups treatment": "Keep --groups, but",
    "plsca x.npz samples.csv": "Use --x-coding counts",
    "plsca samples.csv x.npz": "Use --y-coding counts",
    f"{PLSDA} --folds 37": "Set --folds to a number from 2 to 36",
    f"{PLSDA} --max-components 2 --distance max": "Raise --max-components",
    f"{REGRESS} --keep 2 --keep-y 3": "--keep-y is 3",
}


def test_library_messages_name_flags(study, capsys, monkeypatch):
    x, samples = study
    (x - 20).to_csv("centred.csv")
    sparse.save_npz("x.npz", sparse.csr_array(x))
    invalid_columns = samples[["site", "age"]].assign(one=1, depth=np.arange(36) % 12 + 1)
    invalid_columns["count"] = np.arange(36) % 13 * 3
    invalid_columns.loc["S00", ["age", "depth"]] = 300, 5000
    invalid_columns.to_csv("odd.csv")
    for line, expected_text in CASES.items():
        with monkeypatch.context() as patch:
            if "usually" in expected_text:
                patch.setattr(
                    sparsity,
                    "FIT_CONVERGENCE",
                    sparsity.FIT_CONVERGENCE._replace(tolerance=0, max_iterations=1),
                )
            cli.run_command_line(f"{line} {ZERO_COUNTS}".split())
        stderr = capsys.readouterr().err
        assert re.search(expected_text, stderr), stderr


PHRASES = [
    "x_coding",
    "my keep_y run",
    "keep is 3",
    "impute='mean'",
    "a, but y has b",
    "In V, 2020",
    "Raise max_components to look further.",
    "Set x_coding to 'counts' or not",
    "Code it as 'ordinal'.",
    r"\1 \g<0>",
]


@pytest.mark.parametrize("name", PHRASES)
def test_paths_and_column_names_are_not_rewritten(name, study, run_rejected):
    study[1].to_csv(f"{name}.csv")
    assert name in run_rejected(f"plsda {shlex.quote(name)} --target treatment")
    message = run_rejected(f"plsda {shlex.quote(f'{name}.csv')} --target {shlex.quote(name)}")
    assert f"{name}.csv" in message
    assert f"'{name.partition(',')[0]}'" in message
