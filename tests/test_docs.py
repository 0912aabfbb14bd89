"""The manual's code runs, its links resolve, and it covers every public name."""

import contextlib
import json
import re
import shutil
import tomllib
from itertools import pairwise
from pathlib import Path

import pytest
from markdown_it import MarkdownIt

import crossblock as cb
from tests.io.test_workbooks import write_workbook
from tests.shell import run_in_process, run_shell

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", ROOT / "CONTRIBUTING.md", *sorted((ROOT / "docs").rglob("*.md"))]
DEMO = "crossblock demo --out demo\n"
parametrize_pages = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)


def parse_code_blocks(page):
    return [token for token in MarkdownIt().parse(page.read_text()) if token.type == "fence"]


def is_executable(block):
    """Shell blocks that do not call crossblock install, test or time it, which is make's work."""
    if re.match(r"# Not run: \w", block.content):
        return False
    calls = re.search(r"(^|\| *)crossblock ", block.content, re.MULTILINE)
    return block.info == "python" or (block.info == "sh" and bool(calls))


@pytest.fixture(scope="module")
def demo(tmp_path_factory):
    """Several pages start with the demo. It is run once, and each gets a copy of its results."""
    directory = tmp_path_factory.mktemp("manual")
    with contextlib.chdir(directory):
        run_in_process(DEMO)
    return directory / "demo"


def test_demo_writes_two_reports(demo):
    for command in ("plsda", "plsca"):
        page = (demo / command / "report.html").read_text()
        text = (demo / command / "summary.json").read_text()
        verdict = json.loads(text, parse_constant=pytest.fail)["verdict"]
        assert verdict["beats_chance"]
        assert verdict["headline"] in page
        assert f"crossblock {command} demo/data/" in page
        assert list((demo / command / "figures").glob("*.svg"))
    levels = cb.load(demo / "plsca" / "model.npz").x_levels_["party"]
    expected = cb.datasets.load_election()["party"].cat.categories
    assert [level[3:] for level in levels] == list(expected)


@pytest.mark.parametrize(
    "page",
    # test_studies.py runs studies.md, on smaller data.
    [p for p in PAGES if p.stem != "studies" and any(map(is_executable, parse_code_blocks(p)))],
    ids=lambda page: page.name,
)
def test_page_code_runs_in_order(page, demo, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copytree(demo, "demo")
    cells = {"A1": "id", "B1": "urea", "A2": "a", "B2": 4.1, "A3": "b", "B3": "&lt;LOD"}
    write_workbook("plasma.xlsx", **{"Batch 2": cells})
    names, printed = {"__name__": "__main__"}, ""
    # The README's commands also test the installed entry point.
    run_commands = run_shell if page.name == "README.md" else run_in_process
    for block in parse_code_blocks(page):
        if block.info == "text" and printed:
            assert block.content in printed, "The command above prints something else."
        printed = ""
        if is_executable(block) and block.info == "sh":
            printed = run_commands(block.content.removeprefix(DEMO))
        elif is_executable(block):
            # The blank lines make a traceback give the page's own line numbers.
            exec(compile("\n" * (block.map[0] + 1) + block.content, page, "exec"), names)


@parametrize_pages
def test_code_blocks_use_tested_languages(page):
    assert {block.info for block in parse_code_blocks(page)} <= {"python", "sh", "text"}


@parametrize_pages
def test_link_targets_exist(page):
    targets = re.findall(r"\]\(([^):#]+)[#)]", page.read_text())
    assert [target for target in targets if not (page.parent / target).exists()] == []


def list_anchors(page):
    tokens = MarkdownIt().parse(page.read_text())
    headings = [text.content for tag, text in pairwise(tokens) if tag.type == "heading_open"]
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@parametrize_pages
def test_link_anchors_exist(page):
    for target, anchor in re.findall(r"\]\(([^):#]*)#([^)]+)\)", page.read_text()):
        assert anchor in list_anchors(page.parent / target if target else page), target


@pytest.mark.parametrize("listing", ["README.md", "zensical.toml"])
def test_every_page_is_listed(listing):
    text = (ROOT / listing).read_text()
    assert [page.name for page in PAGES[2:] if page.name not in text] == []


def test_reference_lists_every_public_name():
    listed = re.findall(r"^::: .*\.(\w+)$", (ROOT / "docs" / "api.md").read_text(), re.MULTILINE)
    assert set(cb.__all__) <= set(listed)


def test_version_is_consistent_across_files():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    assert project["version"] == cb.__version__
    assert f"\nversion: {cb.__version__}\n" in (ROOT / "CITATION.cff").read_text()
    assert f"\n## {cb.__version__} (" in (ROOT / "CHANGELOG.md").read_text()
