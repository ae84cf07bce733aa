"""Values that are probably not ratings: slips, markers for "not rated", and counts."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from recsys.data.options import ReadOptions
from recsys.errors import RecsysError

_FEWEST_TO_JUDGE = 20
_RARE = 0.02  # of all ratings


def check_ratings(ratings: NDArray[np.float32], options: ReadOptions, origin: str) -> NDArray[np.bool_]:
    """Which events to keep, if `odd_values` lets them pass. NaN is an event without a rating."""
    return ~np.isin(ratings, odd_values(*tally(ratings), options, origin))


def odd_values(
    values: NDArray[np.float64], counts: NDArray[np.int64], options: ReadOptions, origin: str
) -> NDArray[np.float64]:
    """The ratings to skip. An odd one is an error, unless it makes a bad row and those may be skipped.

    A stated scale is believed, and only values outside it are odd.
    """
    if options.scale:
        low, high = np.array(options.scale, np.float32)
        odd = (values < low) | (values > high)
    elif counts.sum() < _FEWEST_TO_JUDGE:
        odd = np.zeros(len(values), bool)
    else:
        odd = _standing_apart(values, counts)
        if problem := _like_counts(values[~odd], counts[~odd], values[-1]) or _zero_marker(values, counts):
            raise RecsysError(f"{origin}: {problem}")
    if not odd.any() or (options.skip_bad_rows and not odd.all()):
        return np.asarray(values[odd])

    worst = int(np.argmax(counts * odd))
    low, high = options.scale or values[~odd][[0, -1]]
    wider = f"{min(low, values[0]):g},{max(high, values[-1]):g}"
    others = f", as {odd.sum() - 1:,} other values do" if odd.sum() > 2 else ""
    raise RecsysError(
        f"{origin}: the rating {values[worst]:g} occurs {_times(counts[worst])} and lies outside the scale "
        f'of {low:g} to {high:g}{others}. If it means "not rated", give --unrated {values[worst]:g}; if it '
        f"is a slip, --skip-bad-rows; if it is a rating, --scale {wider}"
    )


def tally(ratings: NDArray[np.float32]) -> tuple[NDArray[np.float64], NDArray[np.int64]]:
    """The distinct ratings in order, and how often each occurs."""
    values, counts = np.unique(ratings, return_counts=True)
    rated = ~np.isnan(values)
    return values[rated].astype(np.float64) + 0.0, counts[rated]  # -0 is 0


def _standing_apart(values: NDArray[np.float64], counts: NDArray[np.int64]) -> NDArray[np.bool_]:
    odd = values > _last_before_a_gap(values, counts)
    rest, rest_counts = values[~odd], counts[~odd]
    # A gap at the low end is usual: people who give 4 and 5 also give 1, and seldom 2.
    bottom = -_last_before_a_gap(-rest[::-1], rest_counts[::-1])
    odd |= (values < bottom) & (values < 0)
    negative = values[(values < 0) & ~odd]
    if len(negative) == 1 and negative[0].is_integer() and (rest > 0).sum() >= 3 and rest[-1] != -negative[0]:
        odd |= values < 0  # -1 under 0 to 10
    return odd


def _last_before_a_gap(values: NDArray[np.float64], counts: NDArray[np.int64]) -> float:
    """The top of the scale: the first value that a wide gap parts from the few or rare ones above it."""
    top, gap = values[:-1], np.diff(values)
    bottom = np.clip(-np.abs(top), values[0], values[:2][-1])  # the lowest value may be a marker too
    span = top - np.where(top > 0, bottom, values[0])
    below = np.arange(1, len(values))
    above = len(values) - below
    rare = counts.sum() - counts.cumsum()[:-1] <= max(1, _RARE * counts.sum())
    slips = rare & (gap >= span / 2) & (gap > 1.5 * span / np.maximum(below - 1, 1))
    markers = (above <= 3) & (above < below) & (gap >= np.where(below > 2, span, 5 * span))
    five_stars = (top >= 2) & (values[-1] == 5)
    found = np.flatnonzero((slips | markers) & (span > 0) & ~five_stars)
    return float(values[found[0] if len(found) else -1])


def _like_counts(values: NDArray[np.float64], counts: NDArray[np.int64], largest: float) -> str | None:
    """Counts and durations crowd at the bottom of their range, and thin out into a long tail."""
    if values[0] < 0 or (values > 0).sum() < 6 or largest <= 5:
        return None
    positive, running = values[values > 0], counts[values > 0].cumsum()
    median = positive[np.searchsorted(running, running[-1] / 2)]
    if median - positive[0] > (positive[-1] - positive[0]) / 6:
        return None
    return (
        f"the ratings look like counts: {values[counts.argmax()]:g} occurs {_times(counts.max())}, half are "
        f"{median:g} or less, and the largest is {largest:g}. If they are plays, purchases or durations, "
        f"name their column with --weight-column; if they are ratings, give --scale {values[0]:g},{largest:g}"
    )


def _zero_marker(values: NDArray[np.float64], counts: NDArray[np.int64]) -> str | None:
    zeros, others = counts[values == 0].sum(), values != 0
    if others.sum() < 2 or zeros < max(5, 0.05 * counts.sum()):
        return None
    # On a fine scale, people heap their ratings on round numbers, so a tenth of it counts as neighbours.
    distance = np.abs(values[others])
    neighbours = counts[others][distance <= max(np.diff(values[others]).min(), distance.max() / 10)].sum()
    if zeros < 3 * neighbours or (neighbours and len(values) == 3):  # "neutral" may well be the commonest
        return None
    return (
        f"the rating 0 occurs {_times(zeros)}, far more than those next to it ({_times(neighbours)}). If it "
        f'means "not rated", give --unrated 0; if it is a rating, --scale {values[0]:g},{values[-1]:g}'
    )


def _times(count: Any) -> str:
    return "once" if count == 1 else f"{count:,} times"
