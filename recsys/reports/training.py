"""The page of `recsys train`."""

from typing import Any, Literal

from recsys.metrics import ENOUGH_VALIDATION, Evaluation, Group
from recsys.reports.charts import Chart, Series, learning_curves
from recsys.reports.flags import as_flags
from recsys.reports.page import Cell, Page, Section
from recsys.reports.verdict import Verdict, judge
from recsys.runs.record import Record

TONES: dict[str, Literal["good", "neutral"]] = {"fine": "good", "unknown": "neutral"}
OUT_OF_FOLD = (
    "With solved embeddings, training error is taken on out-of-fold rows. "
    "Those leak a little, so it is not a held-out score. The final validation MSE can be below these "
    "curves, since a prediction is then drawn part of the way back to the dot product."
)


def training_report(record: Record) -> dict[str, str]:
    """The text of report.html and report.json."""
    found, counts = assess(record), record.counts
    page = Page(
        command="train",
        headline=f"Verdict: {found.label}",
        summary=found.reason,
        tone=TONES.get(found.label, "bad"),
        tiles=training_tiles(record),
        sections=[
            *training_sections(record),
            Section(
                "Data and options",
                f"{counts.ratings:,} ratings by {counts.users:,} users of {counts.items:,} items, "
                f"from {record.source}, trained with {as_flags(record.options)}",
            ),
        ],
    )
    return page.files(training_figures(record))


def verdict(record: Record) -> str:
    """Overfitting, underfitting, fine or unknown, and why."""
    return str(assess(record))


def assess(record: Record) -> Verdict:
    validation, baseline = record.validation, record.validation_baseline
    if validation is None or baseline is None or validation.count < ENOUGH_VALIDATION:
        return Verdict(
            label="unknown", reason=f"It takes {ENOUGH_VALIDATION} validation ratings to judge the fit."
        )
    return judge(record.history, (record.train or validation).mse, validation.mse, baseline.mse)


def training_figures(record: Record) -> dict[str, Any]:
    return {"verdict": assess(record).model_dump()} | record.model_dump(mode="json")


def training_tiles(record: Record) -> dict[str, Cell]:
    tiles: dict[str, Cell] = {"validation MSE": record.validation.mse} if record.validation else {}
    if test := record.test:
        tiles |= {"test MSE": test.mse, "baseline test MSE": test.baseline_mse}
        tiles |= {"test RMSE": test.rmse, "test MAE": test.mae, "test ratings": test.count}
    return tiles


def training_sections(record: Record) -> list[Section]:
    if record.test is None:
        return [_learning(record), Section("Test error", "There are no test rows.")]
    return [_learning(record), _test_error(record.test)]


def train_label(embeddings: str) -> str:
    return "training (out of fold)" if embeddings == "solved" else "training"


def _learning(record: Record) -> Section:
    history, embeddings = record.history, record.options["embeddings"]
    if not history.epochs:
        return Section("Learning curves", "With 0 epochs the MLP is not trained; the dot product predicts.")
    text = f"The model keeps epoch {history.kept_epoch} of {len(history.epochs)}."
    charts = [learning_curves("Error by epoch", history, train_label=train_label(embeddings))]
    if record.validation:
        # On a scale shared with the training error, the turn of the validation curve can be too small to see.
        charts.append(learning_curves("Validation alone", history, train_label=None))
    return Section("Learning curves", f"{text} {OUT_OF_FOLD}" if embeddings == "solved" else text, charts)


def _test_error(test: Evaluation) -> Section:
    calibration = [
        Series("perfect", [(0.0, 0.0), (1.0, 1.0)], "grey", "dashed"),
        Series("model", [(b.predicted, b.observed) for b in test.calibration], "blue", "joined"),
    ]
    note = f"off by {test.calibration_error:.1%} on average"
    sides = {"user's ratings": test.by_user_activity, "item's ratings": test.by_item_popularity}
    return Section(
        "Test error",
        "Beside a baseline of user and item biases. A group with few test ratings is noisy.",
        [
            _bars("By user activity", "ratings by the user in training", test.by_user_activity),
            _bars("By item popularity", "ratings of the item in training", test.by_item_popularity),
            Chart("Calibration", "predicted chance of liking", "share liked", calibration, note),
        ],
        [
            {
                "group": f"{side}: {g.label}",
                "test ratings": g.count,
                "RMSE": g.rmse,
                "biases alone": g.baseline_rmse,
            }
            for side, groups in sides.items()
            for g in groups
        ],
    )


def _bars(title: str, x_label: str, groups: list[Group]) -> Chart:
    series = [
        Series("model", list(enumerate(group.rmse for group in groups)), "blue", "bars"),
        Series("biases alone", list(enumerate(group.baseline_rmse for group in groups)), "grey", "bars"),
    ]
    return Chart(title, x_label, "RMSE", series, categories=[group.label for group in groups])
