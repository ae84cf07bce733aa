"""The page of `recsys ablate`."""

from recsys.metrics import Measure, RankingScores, Scores
from recsys.reports.charts import Chart, Series, learning_curves
from recsys.reports.findings import Ablation, AblationRow
from recsys.reports.page import Cell, Page, Section
from recsys.reports.training import OUT_OF_FOLD, train_label
from recsys.significance import paired


def ablation_table(ablation: Ablation) -> list[dict[str, Cell]]:
    return [
        {"regulariser": f"{row.name} {_strength(row):g}" if _strength(row) else row.name}
        | ({"training MSE": row.train.mse} if row.train else {})
        | {
            f"validation {ablation.measure}": _score(row.validation),
            f"test {ablation.measure}": _score(row.test) if row.test else None,
            "command": row.command,
        }
        for row in ablation.rows
    ]


def ablation_outcome(ablation: Ablation) -> list[str]:
    """A headline, then the comparisons that it rests on."""
    plain, ranked = ablation.rows[0], _best_first(ablation)
    alone, *rest = (row for row in ranked if row.name not in (plain.name, "all", "solved"))
    tied = [row.name for row in rest if not _beats(alone, row)]
    if not _beats(alone, plain):
        headline = "A tie: no remedy alone clearly helps"
    elif tied:
        headline = f"A tie for the remedy that helps most alone: {', '.join([alone.name, *tied])}"
    else:
        headline = f"The remedy that helps most alone: {alone.name}"
    best, second, *_ = ranked
    return [
        headline,
        f"On validation, “{alone.name}” beside “{plain.name}” has {paired(alone.by_row, plain.by_row)}.",
        f"The two best rows, “{best.name}” and “{second.name}”, have {paired(best.by_row, second.by_row)}.",
    ]


def ablation_report(ablation: Ablation) -> dict[str, str]:
    rows, (headline, *margins) = ablation.rows, ablation_outcome(ablation)
    (best, second, *_), measure = _best_first(ablation), ablation.measure
    wins, loss = _beats(best, second), "MSE" if measure is Measure.MSE else "cross-entropy"
    errors = [e for row in rows for epoch in row.history.epochs for e in (epoch.train, epoch.validation or 0)]
    shared = (min(errors), max(errors)) if errors else None
    page = Page(
        command="ablate",
        headline=headline,
        summary=[*margins, str(ablation.setup)],
        sections=[
            Section(
                "Each regulariser alone, then all",
                "Settings were chosen on validation; the test rows chose nothing. "
                "The command under a row trains its model. "
                + (
                    "The highlighted row beats the next best by more than luck."
                    if wins
                    else "The two best rows tie."
                ),
                table=ablation_table(ablation),
                highlight=rows.index(best) if wins else None,
            ),
            Section(
                "Learning curves",
                "Overfitting is validation error that rises while training error falls. All share one scale. "
                + (OUT_OF_FOLD if measure is Measure.MSE else ""),
                [
                    learning_curves(row.name, row.history, loss, train_label(row.embeddings), shared)
                    for row in rows
                    if row.history.epochs
                ],
            ),
            Section(
                "Strengths",
                "Each strength was moved up or down for as long as validation improved.",
                [_strengths(row, measure) for row in rows if len(row.candidates) > 1 and _strength(row)],
            ),
        ],
    )
    return page.files(ablation.model_dump(mode="json"))


def _score(scores: Scores | RankingScores) -> float:
    return scores.mse if isinstance(scores, Scores) else scores.ndcg_at_10


def _best_first(ablation: Ablation) -> list[AblationRow]:
    return sorted(ablation.rows, key=lambda row: ablation.measure.error(_score(row.validation)))


def _beats(row: AblationRow, other: AblationRow) -> bool:
    return paired(row.by_row, other.by_row).verdict == "better"


def _strength(row: AblationRow) -> float:
    """The chosen value, in a row that sets just one number. Otherwise 0."""
    values = list(row.options.values())
    return values[0] if len(values) == 1 and isinstance(values[0], float) else 0


def _strengths(row: AblationRow, measure: Measure) -> Chart:
    ((option, chosen),) = row.options.items()
    points = [(candidate.options[option], candidate.validation) for candidate in row.candidates]
    series, log_x = [Series("", points, "orange", "joined")], option in ("weight_decay", "l1")
    return Chart(
        row.name,
        "strength",
        f"validation {measure}",
        series,
        log_x=log_x,
        rule=(chosen, f"chosen: {chosen:g}"),
    )
