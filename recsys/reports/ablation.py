"""The page of `recsys ablate`."""

from recsys.reports.charts import Chart, Series, learning_curves
from recsys.reports.findings import Ablation, AblationRow
from recsys.reports.flags import as_flags
from recsys.reports.page import Cell, Page, Section
from recsys.reports.training import OUT_OF_FOLD, train_label


def ablation_table(ablation: Ablation) -> list[dict[str, Cell]]:
    return [
        {
            "regulariser": row.name,
            "training MSE": row.train.mse,
            "validation MSE": row.validation.mse,
            "test MSE": row.test.mse if row.test else None,
            "settings": as_flags(row.options),
        }
        for row in ablation.rows
    ]


def ablation_report(ablation: Ablation) -> dict[str, str]:
    rows = ablation.rows
    plain, best = rows[0], min(rows, key=_validation)
    alone = min((row for row in rows[1:] if row.name not in ("all", "solved")), key=_validation)
    helps = _validation(alone) < 0.99 * _validation(plain)
    errors = [e for row in rows for epoch in row.history.epochs for e in (epoch.train, epoch.validation or 0)]
    shared = min(errors), max(errors)
    page = Page(
        command="ablate",
        headline=f"The remedy that helps most alone: {alone.name}"
        if helps
        else "No remedy alone helps by 1%",
        summary=f"Validation MSE is {_validation(plain):.4f} with no regulariser and "
        f"{_validation(alone):.4f} with {alone.name}. "
        f"The best row is “{best.name}”, at {_validation(best):.4f}.",
        sections=[
            Section(
                "Each regulariser alone, then all",
                f"Settings were chosen on validation; the test rows chose nothing. {OUT_OF_FOLD}",
                table=ablation_table(ablation),
                highlight=rows.index(best),
            ),
            Section(
                "Learning curves",
                "Overfitting is validation error that rises while training error falls. All share one scale.",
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


def _strengths(row: AblationRow) -> Chart:
    (option,) = row.options
    points = [(candidate.options[option], candidate.validation) for candidate in row.candidates]
    series = [Series("", points, "orange", "joined")]
    return Chart(row.name, "strength", "validation MSE", series, log_x=option in ("weight_decay", "l1"))
