"""Is the saved model as good as it could be? Judged without the test rows, since advice leads to new fits."""

from typing import Any, Literal, NamedTuple

from pydantic import BaseModel

from recsys.config import GRADIENT_OPTIONS, Config
from recsys.metrics import ENOUGH_VALIDATION, Curves, Epoch, Measure
from recsys.reports.commands import as_flags
from recsys.runs.record import Record

Label = Literal["fine", "overfitting", "underfitting", "unstable", "behind", "unknown"]

MATTERS = 0.02  # a smaller share of a score is not worth a warning, on however many rows
FAR_BEHIND = 0.1  # and this share is, even where luck could explain it
MEMORISED = 0.5  # training error, as a share of validation error
UNLEARNED = 0.85  # training error, as a share of the validation error that is known to be within reach
UNSETTLED = 1.05  # the last training error, as a multiple of the least
MODEL_OPTIONS = ("dim", "sweeps", "epochs", *GRADIENT_OPTIONS)
EXPLANATIONS: dict[Label, str] = {
    "overfitting": "It learns its training rows at the cost of new ones: regularise more, or stop earlier.",
    "underfitting": "It fits even its training rows poorly: it is too small, too strongly regularised or "
    "badly trained.",
    "unstable": "Training error rose: the learning rate is too high, or the noise too strong.",
    "behind": "It falls short, with no clear sign of overfitting or of underfitting.",
}


class Verdict(BaseModel):
    label: Label
    reason: str
    leave_out: list[str] = []
    """The advice: options to return to their defaults."""

    def __str__(self) -> str:
        return f"{self.label.capitalize()}. {self.reason}"


class Measured(NamedTuple):
    """All that decides a verdict. It holds no option."""

    measure: Measure
    score: float
    rows: int
    baseline: float
    reference: float | None
    """The validation score of the default options."""
    tied: bool
    """Whether luck could explain the gap to the reference."""
    train: float | None
    """The least training MSE that was reached. Lists have none."""
    curves: Curves

    @classmethod
    def of(cls, record: Record) -> "Measured | None":
        if (found := record.validation) and record.validation_baseline:
            measure, score, rows, curves = Measure.MSE, found.mse, found.count, record.history
            baseline, errors = record.validation_baseline.mse, [epoch.train for epoch in curves.epochs]
            train = min(errors if record.fitted_mse is None else [record.fitted_mse, *errors], default=None)
        elif record.lists and (lists := record.lists.validation):
            measure, score, rows = Measure.NDCG, lists.ndcg_at_10, lists.ranked_users
            baseline, train, curves = lists.popularity.ndcg_at_10, None, record.lists.curves
        else:
            return None
        reference, tied = None if record.default_error is None else measure.score(record.default_error), False
        if against := record.against_defaults:
            reference, tied = against.against_score, against.verdict == "tie"
        return cls(measure, score, rows, baseline, reference, tied, train, curves)

    def trails(self, other: float | None, share: float) -> bool:
        """Whether the score is worse than another by more than a share of it."""
        error = self.measure.error
        return other is not None and error(self.score) - error(other) > share * other


def assess(record: Record) -> Verdict:
    measured, chosen = Measured.of(record), chosen_options(record)
    if measured is None or measured.rows < ENOUGH_VALIDATION:
        by_lists = measured.measure is Measure.NDCG if measured else record.scale is None
        reason = f"It takes {ENOUGH_VALIDATION} validation ratings to judge a fit."
        if by_lists:
            reason = f"It takes the validation lists of {ENOUGH_VALIDATION} users to judge a fit. "
            reason += (
                f"The data has {record.counts.users:,} users, and {measured.rows if measured else 0} lists."
            )
            reason += " A larger --validation-fraction gives more."
        return Verdict(label="unknown", reason=reason)
    label = judge(measured)
    sentences = [_figures(measured)] if label == "fine" else [_figures(measured), EXPLANATIONS[label]]
    if record.blend < 0.5 and _turned(measured.curves.epochs):
        sentences.append(f"The MLP overfitted and was mostly discarded: {record.blend:.0%} of it is used.")
    if chosen and measured.reference is None:
        sentences.append("No reference was fitted, so the default options may do better.")
    if label == "fine":
        return Verdict(label=label, reason=" ".join(sentences))
    if chosen and (measured.reference is None or measured.trails(measured.reference, 0)):
        advice = f"Train again without {as_flags(chosen)}"
        return Verdict(label=label, reason=" ".join([*sentences, advice]), leave_out=list(chosen))
    return Verdict(label=label, reason=" ".join([*sentences, "This data may hold no more to learn."]))


def judge(measured: Measured) -> Label:
    """The first rule that applies decides. docs/selection.md has them as a table."""
    score, reference = measured.score, measured.reference
    train, epochs = measured.train, measured.curves.epochs
    falls_short = measured.trails(reference, FAR_BEHIND if measured.tied else MATTERS)
    learned_little = measured.trails(measured.baseline, -MATTERS / 2)
    memorised = train is not None and train < MEMORISED * score
    if not (falls_short or learned_little):
        # Only a reference could show that memorising, or saving a late epoch, has done no harm.
        suspect = _turned(epochs if memorised else epochs[: measured.curves.kept_epoch])
        return "overfitting" if suspect and reference is None else "fine"
    if memorised or _turned(epochs):
        return "overfitting"
    if epochs and epochs[-1].train > UNSETTLED * min(epoch.train for epoch in epochs):
        return "unstable"
    if train is None or train > UNLEARNED * min(reference or score, measured.baseline):
        return "underfitting"
    return "behind"


def chosen_options(record: Record, names: tuple[str, ...] = MODEL_OPTIONS) -> dict[str, Any]:
    """Those among `names` that differ from their defaults, and the embeddings if they are learned."""
    mode = record.options["embeddings"]
    defaults = Config(embeddings=mode).options()
    chosen = {name: v for name, v in record.options.items() if name in names and v != defaults.get(name)}
    if record.own_network:
        chosen["network"] = "MODULE:NAME"
    return chosen if mode == "solved" else {"embeddings": mode} | chosen


def _figures(measured: Measured) -> str:
    simple = "biases alone" if measured.measure is Measure.MSE else "the most popular items"
    text = (
        f"Validation {measured.measure} is {measured.score:.3f}, against {measured.baseline:.3f} for {simple}"
    )
    if measured.reference is not None:
        text += f" and {measured.reference:.3f} with the default options"
    return f"{text}." if measured.train is None else f"{text}. Training MSE fell to {measured.train:.3f}."


def _turned(epochs: list[Epoch]) -> bool:
    """Whether validation error rose after its best epoch, while training error went on falling."""
    scored = [(epoch.validation, epoch.train) for epoch in epochs if epoch.validation is not None]
    if not scored:
        return False
    (best, train_then), (last, train_now) = min(scored), scored[-1]
    return last > (1 + MATTERS) * best and train_now < train_then
