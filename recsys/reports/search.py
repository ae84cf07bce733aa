"""The page of `recsys tune`: the search, then the winner's training report."""

from collections.abc import Callable
from itertools import accumulate

from recsys.reports.charts import Chart, Colour, Series
from recsys.reports.findings import Attempt, Search, Stage
from recsys.reports.page import Cell, Page, Section
from recsys.reports.training import TONES, training_figures, training_sections, training_tiles
from recsys.reports.verdict import assess
from recsys.runs.record import Record

COLOURS: dict[Stage, Colour] = {"defaults": "green", "wide": "blue", "fine": "orange", "ramp": "blue"}
LOG_SCALED = ("learning_rate", "weight_decay", "l1", "batch_size", "dim")
# The verdict's "default options" are another model: they leave out the given options too.
FIRST = "The first trial has only the options that you gave."
COLLAPSED = 3  # times as far from the best as the median trial is


def search_outcome(search: Search) -> tuple[str, str]:
    """A headline, and the margin that it rests on."""
    best, against = search.best, search.against_first
    score = f"The best of {len(search.trials)} trials has a {_label(search)} of {best.validation:.4f}"
    if best.stage == "defaults":
        return "No trial beat the first", f"{score}. {FIRST}"
    if against is None:
        return f"Trial {best.number} did best", f"{score}. The first has no score to compare it with."
    headline = (
        f"Trial {best.number} beat the first" if against.verdict == "better" else "A tie with the first trial"
    )
    return headline, f"{score}. {FIRST} Beside it, the best has {against}."


def search_report(search: Search, record: Record) -> dict[str, str]:
    best, verdict, (headline, margin) = search.best, assess(record), search_outcome(search)
    tiles = {name: value for name, value in training_tiles(record).items() if "validation" not in name}
    table: list[dict[str, Cell]] = [
        {
            "trial": trial.number,
            "stage": _name(trial.stage),
            "state": trial.state,
            _label(search): trial.validation,
            "command": search.setup.command(trial.options),
        }
        for trial in search.trials
    ]
    page = Page(
        command="tune",
        headline=headline,
        summary=[margin, str(search.setup)],
        tone="bad" if verdict.label not in TONES else "neutral",
        tiles={_label(search): best.validation} | tiles,
        sections=[
            Section(
                "The saved model",
                f"It is trial {best.number}. This command trains it again.",
                command=search.setup.command(best.options),
            ),
            Section(f"Verdict on the saved model: {verdict.label}", verdict.reason),
            Section(
                "The search",
                "Each dot is a trial that ran to its end, unless it is far behind the others. "
                "The best one was picked for its score, which is therefore a little optimistic.",
                _charts(search),
            ),
            *training_sections(record),
            Section(
                "Every trial",
                "The highlighted one was saved.",
                table=table,
                highlight=search.trials.index(best),
            ),
        ],
    )
    return page.files({"search": search.model_dump(mode="json")} | training_figures(record))


def _name(stage: Stage) -> str:
    return "first" if stage == "defaults" else stage


def _label(search: Search) -> str:
    return f"{search.folds}-fold {search.measure}" if search.folds else f"validation {search.measure}"


def _charts(search: Search) -> list[Chart]:
    label, shown = _label(search), _not_collapsed(search)

    def dots(position: Callable[[Attempt], float | None]) -> list[Series]:
        placed = [(t.stage, x, score) for t, score in shown if (x := position(t)) is not None]
        return [
            Series(_name(stage), [(x, y) for its_stage, x, y in placed if its_stage == stage], colour, "dots")
            for stage, colour in COLOURS.items()
        ]

    def against(option: str) -> Chart:
        log_x, name = option in LOG_SCALED, option.replace("_", " ")
        # A penalty of zero has no place on a log axis.
        series = dots(lambda t: t.options.get(option) or None if log_x else t.options.get(option))
        return Chart(name, name, label, series, log_x=log_x)

    leaders = accumulate((score for _, score in shown), lambda *pair: min(pair, key=search.measure.error))
    best_so_far = Series("best so far", list(zip((t.number for t, _ in shown), leaders, strict=True)), "grey")
    charts = [Chart("Progress", "trial", label, [best_so_far, *dots(lambda trial: trial.number)])]
    if search.strategy == "ramp":
        neurons = dots(lambda trial: sum(trial.options["hidden"]))
        charts.append(Chart("Capacity", "hidden neurons", label, neurons, log_x=True))
    else:
        charts += map(against, sorted({name for trial, _ in shown for name in trial.options} - {"epochs"}))
    return [chart for chart in charts if sum(len(series.points) for series in chart.series) > 1]


def _not_collapsed(search: Search) -> list[tuple[Attempt, float]]:
    """Trials with their scores. One that collapsed would flatten all the differences that matter."""
    scored = [(trial, trial.validation) for trial in search.trials if trial.validation is not None]
    best = search.best.validation or 0
    limit = COLLAPSED * sorted(abs(score - best) for _, score in scored)[len(scored) // 2]
    return [(t, score) for t, score in scored if abs(score - best) <= limit or t.stage == "defaults"]
