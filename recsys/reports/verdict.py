"""Is the model overfitting? Judged without the test rows, since the advice leads to new settings."""

from typing import Literal

from pydantic import BaseModel

from recsys.metrics import Curves

CLEAR = 0.02  # the share by which two validation errors must differ to count
MEMORISED = 0.5  # a training error below this share of the validation error

REGULARISE = "Raise --weight-decay or --dropout, or let `recsys ablate` find the remedy that helps most."
LOOSEN = "Try weaker regularisers, a larger --dim or more --epochs."


class Verdict(BaseModel):
    label: Literal["overfitting", "underfitting", "fine", "unknown"]
    reason: str

    def __str__(self) -> str:
        return f"{self.label.capitalize()}. {self.reason}"


def judge(history: Curves, train: float, validation: float, baseline: float) -> Verdict:
    """From the learning curves, the kept model's two MSEs, and the bias baseline's on the validation rows."""
    curve = [epoch.validation for epoch in history.epochs if epoch.validation is not None]
    if curve and curve[-1] > (1 + CLEAR) * min(curve):
        best = history.epochs[curve.index(min(curve))]
        if history.epochs[-1].train < best.train:
            rescue = " Early stopping kept that epoch." if history.kept_epoch == best.number else ""
            return Verdict(
                label="overfitting",
                reason=f"While training error fell, validation MSE rose to {curve[-1]:.3f} from "
                f"{min(curve):.3f} in epoch {best.number}.{rescue} {REGULARISE}",
            )

    beats_baseline = validation < (1 - CLEAR / 2) * baseline
    errors = f"Validation MSE is {validation:.3f}, against {baseline:.3f} for biases alone"
    if train < MEMORISED * validation or (validation > (1 + CLEAR) * baseline and train < 0.8 * validation):
        return Verdict(label="overfitting", reason=f"{errors} and {train:.3f} in training. {REGULARISE}")
    if not beats_baseline and baseline > 0:
        return Verdict(
            label="underfitting",
            reason=f"{errors}. {LOOSEN} If none helps, these ratings may hold no more to learn.",
        )
    if len(curve) > 1 and curve[-1] < (1 - CLEAR) * curve[-2]:
        return Verdict(
            label="underfitting", reason=f"{errors}, and was still falling at the end. Raise --epochs."
        )
    return Verdict(label="fine", reason=f"{errors}, and training shows no sign of overfitting.")
