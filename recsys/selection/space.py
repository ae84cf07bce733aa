"""Which options a search varies, and over what ranges."""

import logging
import math
import random
from dataclasses import dataclass
from typing import Any, Literal

import optuna

from recsys.config import Config
from recsys.metrics import ENOUGH_VALIDATION
from recsys.training.loop import default_batch_size, default_weight_decay

log = logging.getLogger(__name__)

WINDOW = 1 / 3  # the share of a range that the fine search covers
MOVES = 3

RANKER_DECAY = 1e-3  # about the default of the lists' ranker


@dataclass(frozen=True)
class Range:
    low: float
    high: float
    scale: Literal["linear", "log", "powers of two"]

    @property
    def middle(self) -> float:
        return (self.low + self.high) / 2 if self.scale == "linear" else math.sqrt(self.low * self.high)

    def draw(self, trial: optuna.Trial, name: str, around: float | None = None) -> float:
        """A value from the whole range, or from a window around a given value."""
        low, high = self._position(self.low), self._position(self.high)
        # Powers of two are rounded, so their ranges are wider by nearly half a step.
        slack = 0.49 if self.scale == "powers of two" else 0
        if around is not None:
            centre = self._position(min(max(around, self.low), self.high))
            reach = max((high - low) * WINDOW / 2, slack / 2)
            low, high = max(low, centre - reach), min(high, centre + reach)
        if self.scale == "powers of two":
            return int(2 ** round(trial.suggest_float(f"log2_{name}", low - slack, high + slack)))
        if self.scale == "log":
            return float(f"{trial.suggest_float(name, 2**low, 2**high, log=True):.2g}")
        return round(trial.suggest_float(name, low, high), 2)

    def _position(self, value: float) -> float:
        return value if self.scale == "linear" else math.log2(value)


def given(config: Config) -> set[str]:
    """The options that the user chose."""
    return {name for name in config.model_fields_set if getattr(config, name) is not None}


def warn_of_an_unused_mlp(config: Config, validation_rows: int) -> None:
    if config.embeddings == "solved" and config.epochs != 0 and validation_rows < ENOUGH_VALIDATION:
        log.warning(
            "With under %d validation ratings, solved embeddings predict without the MLP, so its options "
            "will hardly differ: raise --validation-fraction, or use --embeddings learned",
            ENOUGH_VALIDATION,
        )


def search_space(config: Config, examples: int, dim: int | None) -> dict[str, Range]:
    """The range of each option that applies and was left open, around the defaults for this data.

    Without a `dim` there are no ratings, and the options are those of the networks of the lists.
    """
    learned = config.embeddings == "learned"
    penalty = RANKER_DECAY if dim is None and not learned else default_weight_decay(examples)
    space = {
        "learning_rate": Range(2e-3, 5e-2, "log") if config.optimizer == "adam" else Range(1e-2, 1, "log"),
        "weight_decay": Range(penalty / 10, penalty * 10, "log"),
        "l1": Range(penalty / 10_000, penalty / 2, "log"),
        "dropout": Range(0, 0.8, "linear"),
        "noise": Range(0, 0.4, "linear"),
    }
    if dim is not None:
        # Tied to the data's size, so that no trial takes many times as long as the others.
        batch = 2 ** round(math.log2(default_batch_size(examples, config)))
        space["batch_size"] = Range(batch // 2 if learned else batch, batch * 4, "powers of two")
        # Each size of solved table costs a solve of its own.
        space["dim"] = Range(dim // 2, dim * 2 if learned else dim, "powers of two")
    return {
        name: span for name, span in space.items() if name not in {*given(config), *config.inapplicable()}
    }


def draw_wide(space: dict[str, Range], trial: optuna.Trial) -> dict[str, Any]:
    return {name: span.draw(trial, name) for name, span in space.items()}


def draw_fine(space: dict[str, Range], trial: optuna.Trial, best: dict[str, Any]) -> dict[str, Any]:
    """The best options with a few moved a little. Were all moved, one would nearly always hurt."""
    moved = random.Random(trial.number).sample(list(space), min(MOVES, len(space)))
    return best | {name: space[name].draw(trial, name, best.get(name, space[name].middle)) for name in moved}
