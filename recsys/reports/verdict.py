"""Is the saved model as good as it could be? Judged without the test rows, since advice leads to new fits."""

from typing import Any, Literal, NamedTuple

from pydantic import BaseModel

from recsys.config import GRADIENT_OPTIONS, Config
from recsys.metrics import ENOUGH_VALIDATION, Curves
from recsys.reports.commands import as_flags
from recsys.reports.margin import Margin, Measure
from recsys.runs.record import Record
from recsys.training.loop import default_weight_decay
from recsys.training.optimizer import default_rate
from recsys.training.ranking import WEIGHT_DECAY

Label = Literal["fine", "overfitting", "underfitting", "unstable", "behind", "unknown"]

MATTERS = 0.02  # a smaller share of a score is not worth a warning, on however many rows
MODEL_OPTIONS = ("dim", "sweeps", "epochs", *GRADIENT_OPTIONS)


class Verdict(BaseModel):
    label: Label
    reason: str
    leave_out: list[str] = []
    """The advice: options to return to their defaults."""

    def __str__(self) -> str:
        return f"{self.label.capitalize()}. {self.reason}"


class Standing(NamedTuple):
    """The model's score on the validation rows, beside that of a simple baseline."""

    measure: Measure
    score: float
    rows: int
    baseline: float
    curves: Curves

    @classmethod
    def of(cls, record: Record) -> "Standing | None":
        if (found := record.validation) and record.validation_baseline:
            return cls(Measure.MSE, found.mse, found.count, record.validation_baseline.mse, record.history)
        if record.lists and (lists := record.lists.validation):
            popular = lists.popularity.ndcg_at_10
            return cls(Measure.NDCG, lists.ndcg_at_10, lists.ranked_users, popular, record.lists.curves)
        return None


class Cause(NamedTuple):
    label: Label
    explanation: str
    options: list[str]


def assess(record: Record) -> Verdict:
    standing = Standing.of(record)
    if standing is None or standing.rows < ENOUGH_VALIDATION:
        rows = "rows" if record.validation is None else "ratings"
        return Verdict(
            label="unknown", reason=f"It takes {ENOUGH_VALIDATION} validation {rows} to judge a fit."
        )
    measure, score, count, baseline, curves = standing
    simple = "biases alone" if measure is Measure.MSE else "the most popular items"
    figures = f"Validation {measure} is {score:.3f}, against {baseline:.3f} for {simple}"

    lead = Margin(measure, score, baseline, count).gain
    learned_little = lead < MATTERS / 2 * baseline
    falls_short = learned_little
    if record.default_error is not None:
        defaults = measure.score(record.default_error)
        figures += f" and {defaults:.3f} with the default options"
        falls_short = _matters(Margin(measure, defaults, score, count))

    chosen = chosen_options(record)
    causes = [_late_stop(record, standing)]
    if falls_short:
        causes = [_wild_steps(chosen), *causes, _too_tight(record), _too_loose(record, curves)]
        causes.append(Cause("behind", "The options that were given do not suit this data.", list(chosen)))
    for label, explanation, options in causes:
        if blamed := {name: chosen[name] for name in options if name in chosen}:
            reason = f"{figures}. {explanation} Train again without {as_flags(blamed)}"
            return Verdict(label=label, reason=reason, leave_out=list(blamed))
    if learned_little:
        return Verdict(label="underfitting", reason=f"{figures}. This data may hold no more to learn.")
    return Verdict(label="fine", reason=f"{figures}.")


def chosen_options(record: Record, names: tuple[str, ...] = MODEL_OPTIONS) -> dict[str, Any]:
    """Those among `names` that differ from their defaults, and the embeddings if they are learned."""
    mode = record.options["embeddings"]
    defaults = Config(embeddings=mode).options()
    chosen = {name: v for name, v in record.options.items() if name in names and v != defaults.get(name)}
    return chosen if mode == "solved" else {"embeddings": mode} | chosen


def _matters(margin: Margin) -> bool:
    return margin.clear and margin.gain > MATTERS * margin.other


def _usual_rate(options: dict[str, Any]) -> float:
    return default_rate(options.get("optimizer", "adam"))


def _usual_penalty(record: Record) -> float:
    return WEIGHT_DECAY if record.scale is None else default_weight_decay(record.counts.ratings)


def _wild_steps(chosen: dict[str, Any]) -> Cause:
    wild = chosen.get("learning_rate", 0) >= 10 * _usual_rate(chosen)
    return Cause("unstable", "The learning rate is too high to settle.", ["learning_rate"] if wild else [])


def _late_stop(record: Record, standing: Standing) -> Cause:
    errors = {e.number: e.validation for e in standing.curves.epochs if e.validation is not None}
    best, kept = min(errors, key=errors.__getitem__, default=0), standing.curves.kept_epoch
    # A solved model is drawn back towards its dot product, so it can be better than its last epoch.
    saved = record.validation.mse if record.validation else errors.get(kept, 0)
    late = bool(errors) and _matters(Margin(Measure.MSE, errors[best], saved, standing.rows))
    explanation = f"Epoch {best} was better, but early stopping is off, so epoch {kept} was saved."
    return Cause("overfitting", explanation, ["early_stopping"] if late else [])


def _too_tight(record: Record) -> Cause:
    """The limits are about the ends of the ranges that `tune` searches."""
    options, penalty = record.options, _usual_penalty(record)
    tight = {
        "dim": record.dim < 16,
        "sweeps": record.sweeps < 5,
        "hidden": max(record.hidden) < 8,
        "epochs": options.get("epochs", 0) < (10 if options["embeddings"] == "learned" else 2),
        "learning_rate": options.get("learning_rate", 0) < _usual_rate(options) / 5,
        "weight_decay": options.get("weight_decay", 0) > 10 * penalty,
        "l1": options.get("l1", 0) > penalty / 2,
        "dropout": options.get("dropout", 0) > 0.8,
        "noise": options.get("noise", 0) > 0.4,
    }
    explanation = "The model is too small, too strongly regularised or too little trained."
    return Cause("underfitting", explanation, [name for name in tight if tight[name]])


def _too_loose(record: Record, curves: Curves) -> Cause:
    errors = [epoch.validation for epoch in curves.epochs if epoch.validation is not None]
    turned = bool(errors) and errors[-1] > (1 + MATTERS) * min(errors)
    loose = {
        "weight_decay": record.options.get("weight_decay", 0) < _usual_penalty(record),
        "noise": record.options.get("noise") == 0,
    }
    explanation = "With regularisers this weak, validation error turns upwards before much is learned."
    return Cause("overfitting", explanation, [name for name in loose if turned and loose[name]])
