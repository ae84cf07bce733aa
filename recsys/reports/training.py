"""The page of `recsys train`."""

from typing import Any

from recsys.config import Config
from recsys.metrics import Evaluation, Group
from recsys.reports.charts import Chart, Series, learning_curves
from recsys.reports.commands import as_flags
from recsys.reports.page import Cell, Page, Section, Tone
from recsys.reports.verdict import Label, Measured, assess, chosen_options
from recsys.runs.record import ListRecord, Record

TONES: dict[Label, Tone] = {"fine": "good", "unknown": "neutral", "behind": "neutral"}
OUT_OF_FOLD = (
    "With solved embeddings, training error is taken on out-of-fold rows. "
    "Those leak a little, so it is not a held-out score. The final validation MSE can be below these "
    "curves, since a prediction is then drawn part of the way back to the dot product."
)


def training_report(record: Record) -> dict[str, str]:
    """The text of report.html and report.json."""
    found, counts = assess(record), record.counts
    options = as_flags(chosen_options(record, tuple(Config.model_fields.keys() - {"split"})))
    page = Page(
        command="train",
        headline=f"Verdict: {found.label}",
        summary=[
            found.reason,
            f"The data is {record.source}, with {counts.users:,} users and {counts.items:,} items, "
            f"under --split {record.options['split']}. "
            + (f"Options other than the defaults: {options}" if options else "All options are the defaults."),
        ],
        tone=TONES.get(found.label, "bad"),
        tiles=training_tiles(record),
        sections=training_sections(record),
    )
    return page.files(training_figures(record))


def verdict(record: Record) -> str:
    """Whether the saved model is as good as it could be and, if not, the cause and the remedy."""
    return str(assess(record))


def training_figures(record: Record) -> dict[str, Any]:
    """A report is made to be passed on, so it has nothing that could tell who was erased."""
    figures = record.model_dump(mode="json", exclude={"erasure_key", "erasures"})
    return {"verdict": assess(record).model_dump()} | figures


def training_tiles(record: Record) -> dict[str, Cell]:
    measured = Measured.of(record)
    tiles: dict[str, Cell] = {f"validation {measured.measure}": measured.score} if measured else {}
    if test := record.test:
        tiles |= {"test MSE": test.mse, "baseline test MSE": test.baseline_mse}
        tiles |= {"test RMSE": test.rmse, "test MAE": test.mae, "test ratings": test.count}
    elif record.lists and (lists := record.lists.test):
        tiles |= {"test nDCG@10": lists.ndcg_at_10, "baseline test nDCG@10": lists.popularity.ndcg_at_10}
    return tiles


def training_sections(record: Record) -> list[Section]:
    sections = []
    if record.scale is not None:
        test = _test_error(record.test) if record.test else Section("Test error", "There are no test rows.")
        sections += [_learning(record), test]
    return [*sections, _lists(record.lists)] if record.lists else sections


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


def _lists(lists: ListRecord) -> Section:
    scored = {
        rows: found for rows, found in (("validation", lists.validation), ("test", lists.test)) if found
    }
    text = (
        "Beside a list of the most popular items. Coverage is the share of the items that are in some list."
    )
    return Section(
        "Top-10 lists",
        f"{text} {lists.test.users_covered}" if lists.test else text,
        [learning_curves("The ranker's error by epoch", lists.curves, "cross-entropy")]
        if lists.curves.epochs
        else [],
        [
            {
                "lists": f"{rows}: {name}",
                "nDCG@10": s.ndcg_at_10,
                "recall": s.recall_at_10,
                "coverage": s.coverage,
            }
            for rows, found in scored.items()
            for name, s in (("model", found), ("popular", found.popularity))
        ],
    )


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
