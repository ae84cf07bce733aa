"""Is the saved model as good as it could be? Judged without the test rows, since advice leads to new fits."""

from typing import Any, Literal, NamedTuple

from pydantic import BaseModel

from recsys.config import GRADIENT_OPTIONS, Config
from recsys.metrics import ENOUGH_VALIDATION, Curves, Measure
from recsys.reports.commands import as_flags
from recsys.runs.record import Record

Label = Literal["fine", "overfitting", "underfitting", "unstable", "behind", "unknown"]

MATTERS = 0.02  # a smaller share of a score is not worth a warning, on however many rows
FAR_BEHIND = 0.1  # this is never fine, even where luck could explain it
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
    "unknown": "The gap is wide, but there are too few users to tell it from luck.",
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

    @property
    def learned_little(self) -> bool:
        return self.trails(self.baseline, -MATTERS / 2)

    def rose_by(self, epoch: int) -> bool:
        """Whether validation error had turned upwards by an epoch, while training error went on falling."""
        scored = [(e.validation, e.train) for e in self.curves.epochs[:epoch] if e.validation is not None]
        if not scored:
            return False
        (best, train_then), (last, train_now) = min(scored), scored[-1]
        return last > (1 + MATTERS) * best and train_now < train_then


def assess(record: Record) -> Verdict:
    measured = Measured.of(record)
    if measured is None or measured.rows < ENOUGH_VALIDATION:
        return Verdict(label="unknown", reason=_too_few(record, measured))
    label, chosen = judge(measured), chosen_options(record)
    sentences = [_figures(measured)]
    if label != "fine":
        sentences.append(EXPLANATIONS[label])
    if record.blend < 0.5 and measured.rose_by(len(measured.curves.epochs)):
        sentences.append(f"The MLP overfitted and was mostly discarded: {record.blend:.0%} of it is used.")
    if chosen and measured.reference is None:
        sentences.append("No reference was fitted, so the default options may do better.")
    if not chosen and measured.learned_little:
        sentences.append("This data may hold no more to learn.")

    # The defaults are the one remedy that has been measured, so they are no advice where they do no better.
    if label == "fine" or not (measured.reference is None or measured.trails(measured.reference, 0)):
        chosen = {}
    if chosen:
        sentences.append(f"Train again without {as_flags(chosen)}")
    return Verdict(label=label, reason=" ".join(sentences), leave_out=list(chosen))


def judge(measured: Measured) -> Label:
    """The first rule that applies decides. docs/selection.md has them as a table."""
    score, reference, train, curves = measured.score, measured.reference, measured.train, measured.curves
    memorised = train is not None and train < MEMORISED * score
    # A solved model is drawn back towards its dot product, so it can be as good as its best epoch.
    best = min((epoch.validation for epoch in curves.epochs if epoch.validation is not None), default=None)
    if measured.rose_by(curves.kept_epoch) and (train is None or measured.trails(best, MATTERS)):
        return "overfitting"
    if reference is None and train and any(epoch.train < MEMORISED * score for epoch in curves.epochs):
        return "overfitting"  # and nothing shows that it does no harm
    if not measured.learned_little and (measured.tied or not measured.trails(reference, MATTERS)):
        return "unknown" if measured.trails(reference, FAR_BEHIND) else "fine"

    # From here on the model falls short, of the defaults or of the baseline.
    if memorised:
        return "overfitting"
    if curves.epochs and curves.epochs[-1].train > UNSETTLED * min(epoch.train for epoch in curves.epochs):
        return "unstable"
    if train is not None and train > UNLEARNED * min(reference or score, measured.baseline):
        return "underfitting"
    if measured.rose_by(len(curves.epochs)):
        return "overfitting"
    return "underfitting" if train is None else "behind"


def chosen_options(record: Record, names: tuple[str, ...] = MODEL_OPTIONS) -> dict[str, Any]:
    """Those among `names` that differ from their defaults, and the embeddings if they are learned."""
    mode = record.options["embeddings"]
    defaults = Config(embeddings=mode).options()
    chosen = {name: v for name, v in record.options.items() if name in names and v != defaults.get(name)}
    return chosen if mode == "solved" else {"embeddings": mode} | chosen


def _figures(measured: Measured) -> str:
    simple = "biases alone" if measured.measure is Measure.MSE else "the most popular items"
    text = (
        f"Validation {measured.measure} is {measured.score:.3f}, against {measured.baseline:.3f} for {simple}"
    )
    if measured.reference is not None:
        text += f" and {measured.reference:.3f} with the default options"
    return f"{text}." if measured.train is None else f"{text}. Training MSE fell to {measured.train:.3f}."


def _too_few(record: Record, measured: Measured | None) -> str:
    of_lists = measured.measure is Measure.NDCG if measured else record.scale is None
    unit = "users' lists" if of_lists else "ratings"
    text = f"It takes {ENOUGH_VALIDATION} {unit} in validation to judge a fit"
    text += f", and there are {measured.rows if measured else 0}."
    return f"{text} The data has {record.counts.users:,} users." if of_lists else text
