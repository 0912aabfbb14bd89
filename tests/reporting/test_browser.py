"""The page in a real browser."""

import shutil

import numpy as np
import pandas as pd
import pytest
from playwright.sync_api import expect, sync_playwright

import crossblock as cb


@pytest.fixture(scope="module")
def browser():
    result = next(filter(None, map(shutil.which, ["chromium", "chromium-browser"])), None)
    if result is None:
        pytest.skip("needs Chromium on PATH (apt-get install chromium)")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=result)


@pytest.fixture
def open_page(browser):
    """Opens a file. Afterwards, there must have been no error and no request for anything else."""
    page, errors, requests, opened = browser.new_page(offline=True), [], [], []
    page.on("console", lambda message: errors.append(message.text))
    page.on("pageerror", lambda error: errors.append(error))
    page.on("request", lambda request: requests.append(request.url))

    def open_file(path):
        opened.append(path.as_uri())
        page.goto(opened[-1])
        return page

    yield open_file
    page.close()
    assert errors == []
    assert [url for url in requests if not url.startswith("data:")] == opened


def get_column(page, number):
    return page.locator(f".searchable td:nth-child({number})").all_inner_texts()


def test_markup_in_names_stays_text(open_page, markup_report):
    page = open_page(markup_report.path)
    assert page.evaluate("window.broken") is None
    assert (page.locator("script").count(), page.locator("img").count()) == (1, 0)
    assert page.title() == f"</title>{markup_report.sample}"
    assert page.locator("#read li").inner_text() == markup_report.sample
    assert page.locator("code").inner_text() == f"crossblock plsda {markup_report.sample} --out a"
    assert markup_report.variable in get_column(page, 1)
    assert "</svg>$3$" in page.locator("#scores text").all_text_contents()


def test_hover_shows_sample_tooltip(open_page, markup_report):
    page, classes = open_page(markup_report.path), markup_report.model.target_
    in_drawing_order = classes.sort_values(kind="stable").index
    markers, tooltip = page.locator("#scores g[clip-path] > use"), page.locator("#tooltip")
    assert markers.count() == len(classes)
    for name in (markup_report.sample, "wine 4", "wine 178"):
        markers.nth(in_drawing_order.get_loc(name)).hover(force=True)
        expect(tooltip).to_be_visible()
        assert tooltip.inner_text() == name
    page.locator("h1").hover()
    expect(tooltip).to_be_hidden()
    assert page.evaluate("window.broken") is None


def test_table_sorts_by_number_and_filters(open_page, markup_report):
    page = open_page(markup_report.path)
    expected = cb.variable_table(markup_report.model, test=markup_report.test).index.tolist()
    assert get_column(page, 1) == expected[:10]
    page.get_by_role("button", name="Show more").click()
    assert get_column(page, 1) == expected
    headings = page.locator(".searchable th").all_inner_texts()
    number = headings.index("Coefficient for cultivar 1") + 1
    values = [float(cell) for cell in get_column(page, number)]
    for descending in (True, False):
        page.get_by_role("button", name="Coefficient for cultivar 1").click()
        assert [float(cell) for cell in get_column(page, number)] == sorted(
            values, reverse=descending
        )
    page.get_by_role("button", name="m/z").click()
    assert get_column(page, 2) == ["180.06339"] * 11 + ["", ""]
    page.get_by_role("searchbox").fill("PHENOLS")
    assert sorted(get_column(page, 1)) == ["nonflavanoid_phenols", "total_phenols"]


def test_nothing_overflows_a_phone_or_a_printed_page(open_page, markup_report):
    page = open_page(markup_report.path)
    for media, width in (("screen", 380), ("print", 680)):
        page.emulate_media(media=media)
        page.set_viewport_size({"width": width, "height": 900})
        assert page.evaluate("document.documentElement.scrollWidth") <= width
    expect(page.get_by_role("searchbox")).to_be_hidden()


def test_variables_of_noise_are_collapsed_and_searchable(open_page, tmp_path):
    X = pd.DataFrame(np.random.default_rng(1).normal(size=(30, 400))).add_prefix("gene")
    data = cb.PLSDA(1), X, np.arange(30) % 2
    test = cb.permutation_test(*data, n_resamples=39)
    page = open_page(cb.report(data[0].fit(*data[1:]), tmp_path / "noise.html", test=test))
    assert page.locator("h2").first.inner_text().startswith("No better than chance")
    assert "gene" not in page.locator("body").inner_text()
    page.locator("summary").click()
    assert len(get_column(page, 1)) == 10
    page.get_by_role("button", name="Show more").click()
    assert len(get_column(page, 1)) == 260
    last = data[0].vip_.filter(regex=r"\d{3}").idxmin()
    page.get_by_role("searchbox").fill(last)
    assert get_column(page, 1) == [last]


def test_table_of_components_is_not_cut(open_page, tmp_path):
    X, _ = cb.datasets.load_wine()
    data = cb.PLSC(1), X.iloc[:, :3], X.iloc[:, 3:6]
    test = cb.permutation_test(*data, n_resamples=19)
    page = open_page(cb.report(data[0].fit(*data[1:]), tmp_path / "a.html", test=test))
    page.set_viewport_size({"width": 1000, "height": 900})
    assert page.locator("#samples .scroll").evaluate("box => box.scrollWidth <= box.clientWidth")


def test_no_text_is_cut_off_by_the_edge_of_its_figure(open_page, tmp_path):
    rng, codes = np.random.default_rng(0), np.arange(100) % 20
    X = pd.DataFrame(rng.normal(size=(100, 25))).add_prefix(
        "a metabolite with a very long name, no. "
    )
    y = pd.Series(codes, name="kind").map("a long name of class {}".format)
    model = cb.PLSDA(outlier_limits=True).fit(X, y)
    path = cb.report(model, tmp_path / "a.html", X=X, cv=cb.cross_validate(model, X, y, repeats=1))
    cut = """texts => texts.filter(text => {
        const [own, box] = [text, text.ownerSVGElement].map(item => item.getBoundingClientRect());
        return Math.min(own.left - box.left, box.right - own.right,
                        own.top - box.top, box.bottom - own.bottom) < -1;
    }).map(text => text.textContent)"""
    texts = open_page(path).locator("figure text")
    assert texts.count() > 500
    assert texts.evaluate_all(cut) == []


def test_long_covariate_table_shows_the_strongest_associations_first(open_page, tmp_path):
    X, y = cb.datasets.load_wine()
    model = cb.PLSDA(2).fit(X, y)
    covariates = cb.covariate_table(X, model.x_scores_, y)
    page = open_page(cb.report(model, tmp_path / "a.html", covariates=covariates))
    cells = page.locator("#read td:nth-child(4)")
    expected = covariates["association"].abs().nlargest(8).round(2).tolist()
    assert [abs(float(text)) for text in cells.all_inner_texts()] == expected
    page.locator("#read .more").click()
    assert cells.count() == len(covariates)
