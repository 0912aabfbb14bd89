import json
import shlex
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from crossblock import cli

MINIMAL_COUNTS = {"--repeats": 1, "--permutations": 39, "--bootstraps": 10}


@dataclass
class CommandResult:
    status: int
    out: str
    err: str
    output_directory: Path = Path("out")

    @property
    def summary(self):
        def reject_constant(constant):
            raise AssertionError(f"{constant} is not JSON")

        return json.loads(
            (self.output_directory / "summary.json").read_text(), parse_constant=reject_constant
        )

    def read_table(self, name):
        """A result table, with its labels as text."""
        options = {"keep_default_na": False, "na_values": [""]}
        path = self.output_directory / "tables" / f"{name}.csv"
        return pd.read_csv(path, index_col=0, dtype={0: str}, **options)


@pytest.fixture(autouse=True)
def _change_to_temporary_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def run_command(capsys):
    """Run a command line that must end with that `status`."""

    def run_command(line, status=0):
        result = CommandResult(cli.run_command_line(shlex.split(line)), *capsys.readouterr())
        assert result.status == status, result.err
        return result

    return run_command


@pytest.fixture
def run_fit(run_command):
    """Run an analysis into `out`, with `MINIMAL_COUNTS` unless the line overrides them."""

    def run_fit(line, out="out", status=0):
        added = " ".join(
            f"{name} {value}" for name, value in MINIMAL_COUNTS.items() if name not in line
        )
        result = run_command(f"{line} {added} --no-report --out {out}", status)
        result.output_directory = Path(out)
        return result

    return run_fit


@pytest.fixture
def run_rejected(run_command):
    """Run a command line that must fail without writing a file, and return its error message."""

    def run_rejected(line):
        before = set(Path().rglob("*"))
        result = run_command(line, status=2)
        assert result.err.startswith("Error: ")
        assert result.err.count("\n") == 1
        assert set(Path().rglob("*")) == before
        return result.err

    return run_rejected


@pytest.fixture
def study():
    """12 subjects under each of three treatments, in study.csv and samples.csv."""
    random, ids = np.random.default_rng(0), pd.Index([f"S{i:02}" for i in range(36)], name="id")
    treatment = np.arange(36) % 3
    values = random.normal(20, 1, (36, 12))
    values[:, :6] += 4 * (treatment[:, None] == np.arange(6) // 2)
    x = pd.DataFrame(values.round(3), ids, [f"v{j}" for j in range(12)])
    samples = pd.DataFrame(
        {
            "treatment": np.array(["a", "b", "c"])[treatment],
            "subject": np.repeat(list("ABCDEFGHIJKL"), 3),
            "site": np.repeat(["north", "south"], 18),
            "dose": (x["v0"] + random.normal(0, 0.3, 36)).round(2),
            "yield": (x["v2"] + random.normal(0, 0.3, 36)).round(2),
            "age": random.uniform(20, 70, 36).round(1),
        },
        ids,
    )
    x.to_csv("study.csv")
    samples.to_csv("samples.csv")
    return x, samples


@pytest.fixture
def tasting():
    """Two nominal columns, three ratings that follow the first, and a price, in tasting.csv."""
    random, red = np.random.default_rng(0), np.arange(30) % 2
    table = pd.DataFrame(
        {
            "color": np.array(["white", "red"])[red],
            "origin": np.array(["Chile", "Italy", "Spain"])[np.arange(30) % 3],
            "fruity": random.integers(1, 4, 30) + 3 * red,
            "woody": random.integers(1, 4, 30) + 2 * red,
            "sweet": random.integers(1, 6, 30),
            "price": random.uniform(5, 50, 30).round(2),
        },
        pd.Index([f"W{i}" for i in range(30)], name="id"),
    )
    table.to_csv("tasting.csv")
    return table
