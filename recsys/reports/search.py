"""The page of `recsys tune`: the search, then the winner's training report."""

from itertools import accumulate

from recsys.reports.charts import Chart, Colour, Series
from recsys.reports.findings import Attempt, Search, Stage
from recsys.reports.flags import as_flags, as_value
from recsys.reports.page import Cell, Page, Section
from recsys.reports.training import training_figures, training_sections, training_tiles
from recsys.runs.record import Record

COLOURS: dict[Stage, Colour] = {"defaults": "green", "wide": "blue", "fine": "orange", "ramp": "blue"}
SHOWN = 0.1
LOG_SCALED = ("learning_rate", "weight_decay", "l1", "batch_size", "dim")


def search_report(search: Search, record: Record) -> dict[str, str]:
    best, first = search.best, search.trials[0]
    scored_on = f"{search.folds} folds" if search.folds else "validation"
    summary = f"Best of {len(search.trials)} trials on {scored_on}: MSE {best.validation:.4f}"
    if first.validation is not None and first != best:
        summary += f", against {first.validation:.4f} with the defaults"
    page = Page(
        command="tune",
        headline="No trial beat the defaults" if best.stage == "defaults" else f"Trial {best.number} won",
        summary=f"{summary}. Its settings: {as_flags(best.options)}",
        tiles=training_tiles(record),
        sections=[
            Section(
                "The search",
                f"Each dot is a trial that ran to its end and came within {SHOWN:.0%} of the best. "
                "The winner was picked for its validation score, which is therefore a little optimistic.",
                _charts(search),
            ),
            *training_sections(record),
            Section("Every trial", table=_table(search.trials), highlight=search.trials.index(best)),
        ],
    )
    return page.files({"search": search.model_dump(mode="json")} | training_figures(record))


def _charts(search: Search) -> list[Chart]:
    # One collapsed trial would otherwise flatten all the differences that matter.
    limit = (1 + SHOWN) * (search.best.validation or 0)
    scored = [(t, t.validation) for t in search.trials if t.validation is not None and t.validation <= limit]

    def by_stage(x_values: list[float | None]) -> list[Series]:
        placed = [
            (x, trial.stage, score)
            for x, (trial, score) in zip(x_values, scored, strict=True)
            if x is not None
        ]
        return [
            Series(
                stage, [(x, score) for x, its_stage, score in placed if its_stage == stage], colour, "dots"
            )
            for stage, colour in COLOURS.items()
        ]

    numbers = [trial.number for trial, _ in scored]
    best_so_far = list(zip(numbers, accumulate((score for _, score in scored), min), strict=True))
    progress = [Series("best so far", best_so_far, "grey"), *by_stage([*numbers])]
    charts = [Chart("Progress", "trial", "validation MSE", progress)]
    if search.strategy == "ramp":
        neurons = by_stage([sum(trial.options["hidden"]) for trial, _ in scored])
        return [*charts, Chart("Capacity", "hidden neurons", "validation MSE", neurons, log_x=True)]
    for name in _varied(search.trials):
        log_x = name in LOG_SCALED
        # A penalty of zero has no place on a log axis.
        values = [
            trial.options.get(name) or None if log_x else trial.options.get(name) for trial, _ in scored
        ]
        if any(value is not None for value in values):
            label = name.replace("_", " ")
            charts.append(Chart(label, label, "validation MSE", by_stage(values), log_x=log_x))
    return charts


def _table(trials: list[Attempt]) -> list[dict[str, Cell]]:
    def setting(value: object) -> str:
        return "default" if value is None else as_value(value)

    return [
        {
            "trial": trial.number,
            "stage": trial.stage,
            "validation MSE": trial.validation,
            "state": trial.state,
        }
        | {name.replace("_", " "): setting(trial.options.get(name)) for name in _varied(trials)}
        for trial in trials
    ]


def _varied(trials: list[Attempt]) -> list[str]:
    return sorted({name for trial in trials for name in trial.options} - {"epochs"})
