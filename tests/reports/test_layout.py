"""The pages as a browser lays them out."""

import shutil

import pytest
from playwright.sync_api import sync_playwright

from recsys.reports.ablation import ablation_report
from recsys.reports.search import search_report
from recsys.reports.training import training_report
from recsys.selection.ablation import ablate
from recsys.selection.tuning import tune

DATA, QUICK = "synthetic:ratings=2000", {"epochs": 3, "batch_size": 512, "time": False, "lists": False}
CUT_OFF = """() => [...document.querySelectorAll("html, .table, pre, p, dd")]
    .filter(box => box.scrollWidth > box.clientWidth).map(box => box.outerHTML.slice(0, 200))"""
# A label that lies on a chart's plot area is struck through by whatever is drawn there.
LABELS_ON_PLOTS = """() => [...document.querySelectorAll("figure > svg")].flatMap(chart => {
    const plot = chart.querySelector("svg").viewBox.baseVal;
    return [...chart.querySelectorAll("text:not([transform])")].filter(label => {
        const box = label.getBBox();
        return box.x + box.width > plot.x && box.y < plot.y + plot.height;
    }).map(label => label.textContent);
})"""


@pytest.fixture(scope="module")
def browser(unavailable):
    chromium = shutil.which("chromium") or unavailable("chromium is not installed")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium)


@pytest.fixture(scope="module")
def reports(learned):
    tuned = tune(DATA, trials=3, **QUICK)
    return {
        "train": training_report(learned.record),
        "tune": search_report(tuned.search, tuned.model.record),
        "ablate": ablation_report(ablate(DATA, **QUICK)),
    }


@pytest.mark.parametrize("width", [360, 390, 1280])
@pytest.mark.parametrize("command", ["train", "tune", "ablate"])
def test_nothing_is_cut_off_or_struck_through(browser, reports, command, width):
    with browser.new_page(viewport={"width": width, "height": 800}) as page:
        page.set_content(reports[command]["report.html"])
        assert page.evaluate(CUT_OFF) == []
        assert page.evaluate(LABELS_ON_PLOTS) == []
        assert page.get_by_text("best: epoch").first.is_visible()
        assert "`" not in page.inner_text("body")
