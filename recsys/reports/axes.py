"""Where a value falls along a chart's axis, and which values get a label."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

TICKS = 5


@dataclass(frozen=True)
class Axis:
    """Maps `low` to `high`, which are logarithms on a log axis, onto the pixels `start` to `end`."""

    low: float
    high: float
    start: float
    end: float
    ticks: Sequence[tuple[float, str]]
    log: bool = False

    def __call__(self, value: float) -> float:
        share = ((math.log10(value) if self.log else value) - self.low) / (self.high - self.low)
        return round(self.start + share * (self.end - self.start), 1)


def linear_axis(values: Sequence[float], start: float, end: float, whole: bool = False) -> Axis:
    """Covers the values, with ticks at round numbers; with `whole`, only at integers."""
    low, high = min(values, default=0), max(values, default=1)
    span = high - low if not math.isclose(low, high) else abs(high) or 1
    low, high = low - 0.04 * span, high + 0.04 * span
    power = 10 ** math.floor(math.log10((high - low) / TICKS))
    step = min((power * factor for factor in (1, 2, 5, 10)), key=lambda s: abs((high - low) / s - TICKS))
    if whole:
        step = max(step, 1)
    ticks = [step * n for n in range(math.ceil(low / step), math.floor(high / step) + 1)]
    return Axis(low, high, start, end, [(tick, f"{tick:g}") for tick in ticks])


def log_axis(values: Sequence[float], start: float, end: float) -> Axis:
    """Covers positive values, with ticks at powers of ten where they span several, else at the ends."""
    low, high = math.log10(min(values)), math.log10(max(values))
    powers = range(math.ceil(low), math.floor(high) + 1, 1 + int(high - low) // TICKS)
    ticks = [10.0**power for power in powers] if len(powers) > 1 else sorted({min(values), max(values)})
    margin = 0.04 * (high - low) or 1
    return Axis(low - margin, high + margin, start, end, [(tick, f"{tick:g}") for tick in ticks], log=True)


def category_axis(names: Sequence[str], start: float, end: float) -> Axis:
    """Puts the names at 0, 1, 2 and so on."""
    return Axis(-0.5, len(names) - 0.5, start, end, list(enumerate(names)))
