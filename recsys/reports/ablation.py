"""The page of `recsys ablate`."""

from recsys.reports.charts import Chart, Series, learning_curves
from recsys.reports.findings import Ablation, AblationRow
from recsys.reports.margin import Margin, Measure
from recsys.reports.page import Cell, Page, Section
from recsys.reports.training import OUT_OF_FOLD, train_label


def ablation_table(ablation: Ablation) -> list[dict[str, Cell]]:
    return [
        {
            "regulariser": row.name,
            "training MSE": row.train.mse,
            "validation MSE": row.validation.mse,
            "test MSE": row.test.mse if row.test else None,
            "command": row.command,
        }
        for row in ablation.rows
    ]


def ablation_outcome(ablation: Ablation) -> list[str]:
    """A headline, then the margins that it rests on."""
    plain, *others = ablation.rows
    alone, *rest = sorted((row for row in others if row.name not in ("all", "solved")), key=_validation)
    tied = [row.name for row in rest if not _margin(alone, row).clear]
    if not _margin(alone, plain).clear:
        headline = "A tie: no remedy alone clearly helps"
    elif tied:
        headline = f"A tie for the remedy that helps most alone: {', '.join([alone.name, *tied])}"
    else:
        headline = f"The remedy that helps most alone: {alone.name}"
    best, second, *_ = sorted(ablation.rows, key=_validation)
    return [
        headline,
        f"Validation MSE is {_validation(alone):.4f} with {alone.name} and {_validation(plain):.4f} with no "
        f"regulariser: {_margin(alone, plain)}.",
        f"The two best rows are “{best.name}” and “{second.name}”: {_margin(best, second)}.",
    ]


def ablation_report(ablation: Ablation) -> dict[str, str]:
    rows, (headline, *margins) = ablation.rows, ablation_outcome(ablation)
    best, second, *_ = sorted(rows, key=_validation)
    errors = [e for row in rows for epoch in row.history.epochs for e in (epoch.train, epoch.validation or 0)]
    shared = min(errors), max(errors)
    page = Page(
        command="ablate",
        headline=headline,
        summary=[*margins, str(ablation.setup)],
        sections=[
            Section(
                "Each regulariser alone, then all",
                "Settings were chosen on validation; the test rows chose nothing. "
                "The command under a row trains its model.",
                table=ablation_table(ablation),
                highlight=rows.index(best) if _margin(best, second).clear else None,
            ),
            Section(
                "Learning curves",
                "Overfitting is validation error that rises while training error falls. All share one scale. "
                + OUT_OF_FOLD,
                [
                    learning_curves(
                        row.name, row.history, train_label=train_label(row.embeddings), y_range=shared
                    )
                    for row in rows
                ],
            ),
            Section(
                "Strengths",
                "Each strength was moved up or down for as long as validation improved.",
                [_strengths(row) for row in rows if len(row.candidates) > 1 and len(row.options) == 1],
            ),
        ],
    )
    return page.files(ablation.model_dump(mode="json"))


def _validation(row: AblationRow) -> float:
    return row.validation.mse


def _margin(row: AblationRow, other: AblationRow) -> Margin:
    return Margin(Measure.MSE, row.validation.mse, other.validation.mse, row.validation.count)


def _strengths(row: AblationRow) -> Chart:
    (option,) = row.options
    points = [(candidate.options[option], candidate.validation) for candidate in row.candidates]
    series = [Series("", points, "orange", "joined")]
    return Chart(row.name, "strength", "validation MSE", series, log_x=option in ("weight_decay", "l1"))
