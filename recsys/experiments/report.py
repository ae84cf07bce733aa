"""The results in words, and as a page."""

from collections.abc import Mapping
from datetime import date
from typing import Any

from recsys.reports.charts import Chart, Series
from recsys.reports.page import Page, Section, Tone

_VERDICTS: dict[str, tuple[str, Tone]] = {
    "better": ("The challenger is better", "good"),
    "worse": ("The challenger is worse", "bad"),
    "tie": ("A tie: the data shows no difference so far", "neutral"),
}
_MEANING = (
    "A rate is the share of users' lists that were followed within a day by an event on a listed item. "
    "Open lists are less than a day old, and may yet be followed. Coverage is the share of the available "
    "items that were listed."
)


def results_page(found: Mapping[str, Any]) -> Page:
    shown = sum(row["lists"] for row in found["placements"])
    headline, tone = _VERDICTS.get(found["verdict"], (f"{shown:,} lists were shown", "neutral"))
    summary = [_MEANING if shown else "A list is recorded only if it is asked for with a placement."]
    sections = []
    if experiment := found["experiment"]:
        summary.insert(0, _experiment(experiment, found))
        sections.append(Section("The experiment's arms", table=list(map(_row, found["arms"]))))
    if shown:
        sections.append(Section("Each version and placement", table=list(map(_row, found["placements"]))))
    if found["days"]:
        sections.append(Section("Over time", charts=[_over_time(found["days"])]))
    return Page("results", headline, [*found["warnings"], *summary], sections, tone)


def _experiment(experiment: Mapping[str, Any], found: Mapping[str, Any]) -> str:
    text = (
        f"The challenger {experiment['challenger']} {'served' if experiment['ended'] else 'serves'} "
        f"{100 * experiment['share']:g}% of the users, and {experiment['control']} the others."
    )
    if found["interval"] is None:
        return f"{text} One of them has shown no list."
    low, high = found["interval"]
    return (
        f"{text} The challenger's rate differs by {found['difference']:+.4f} "
        f"(95% interval {low:+.4f} to {high:+.4f}). The interval holds however often you look."
    )


def _row(summary: Mapping[str, Any]) -> dict[str, Any]:
    row = {name: value for name, value in summary.items() if name != "rates"}
    return row | {f"{kind} rate": rate for kind, rate in summary["rates"].items()}


def _over_time(days: list[dict[str, Any]]) -> Chart:
    """A nightly job makes more versions than there are colours, so only the newest few have their own."""
    first = date.fromisoformat(days[0]["day"])
    series = []
    for age, version in enumerate(sorted({day["version"] for day in days}, reverse=True)):
        own = [day for day in days if day["version"] == version]
        points = [((date.fromisoformat(day["day"]) - first).days, day["rate"]) for day in own]
        if age < len(Chart.PALETTE):
            series.append(Series(version, points, Chart.PALETTE[age], "joined"))
        else:
            series.append(Series("", points, "grey", "joined"))
    return Chart("The rate of each day's lists", f"days since {first}", "rate", series)
