"""A user's mood at a moment: how they rated, and how far from their predictions, in the time around it."""

import math
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from recsys.compute.compiled import Array, compiled
from recsys.compute.histories import Histories
from recsys.rating.scale import Scale

DAY = 86_400
WINDOWS = (0, 4, 15, 45, 150, 600, DAY // 4, 7 * DAY, 60 * DAY, 365 * DAY)  # seconds each side of the moment
HABIT_WINDOWS = (0, 2, 5)  # of the above: within one sitting, people repeat the very same level
DAMPING = 3  # ratings' worth of belief that there is no mood
# These bring each kind of input to about the size of the others.
RESIDUAL_GAIN, RATING_GAIN, LOG_GAIN = 3.0, 1.5, 0.5


class Moods(NamedTuple):
    """A row of `moods`, cut into its parts. All of it is zero where no rating lies in any window."""

    summary: Tensor  # [questions, SUMMARY]: mean residuals, log counts, and log counts of the later ratings
    ratings: Tensor  # [questions, windows]: damped mean ratings
    shares: Tensor  # [questions, windows]: how much of each mean is left after damping
    habits: Tensor  # [questions, habit windows, levels]: log of each level's share, against the average

    @classmethod
    def split(cls, moods: Tensor) -> "Moods":
        habits = moods.shape[1] - SUMMARY - 2 * len(WINDOWS)
        *parts, habits = moods.split([SUMMARY, len(WINDOWS), len(WINDOWS), habits], 1)
        return cls(*parts, habits.unflatten(1, (len(HABIT_WINDOWS), -1)))  # type: ignore[call-arg]

    def inputs(self, dot: Tensor) -> Tensor:
        """For the MLP [questions, INPUTS]. The nearby ratings are set against this pair's prediction."""
        contrast = self.ratings - self.shares * dot[:, None]
        return torch.cat([self.summary, RATING_GAIN * contrast], 1)

    @property
    def present(self) -> Tensor:
        return self.shares[:, -1] > 0


SUMMARY = 3 * len(WINDOWS) - 1
INPUTS = SUMMARY + len(WINDOWS)


def width(scale: Scale) -> int:
    return SUMMARY + 2 * len(WINDOWS) + len(HABIT_WINDOWS) * len(scale.levels)


def any_recent(histories: Histories, owners: Tensor, moments: Tensor) -> bool:
    """False where every mood is sure to be zero, as for questions that come long after the data."""
    if not len(histories.times):
        return False
    newest = histories.times.numpy()[histories.starts.numpy()[owners.numpy() + 1] - 1]
    return bool((newest + (WINDOWS[-1] + 1) >= moments.numpy()).any())


def moods(histories: Histories, residuals: Tensor, owners: Tensor, moments: Tensor, scale: Scale) -> Tensor:
    """The mood [questions, width] of history `owners[q]` at `moments[q]`. A moment of NaN has none.

    Only events with a time and a residual count, so a NaN in `residuals` [events] hides its event.
    """
    levels = np.array(scale.levels)
    found = np.zeros((len(owners), width(scale)), np.float32)
    owners_here, moments_here = owners.cpu().long().numpy(), moments.cpu().contiguous().numpy()
    events = (column.cpu() for column in (histories.starts, histories.times, histories.ratings, residuals))
    scale_parts = scale.mean, scale.deviation, (levels[1:] + levels[:-1]) / 2, np.array(scale.shares)
    _fill(
        found, owners_here.argsort(kind="stable"), owners_here, moments_here, *events, *scale_parts, DAMPING
    )
    return torch.from_numpy(found).to(residuals.device)


@compiled
def _fill(
    found: Array, by_owner: Array, owners: Array, moments: Array,
    starts: Array, times: Array, ratings: Array, residuals: Array,
    mean: float, deviation: float, between_levels: Array, level_shares: Array, damping: float,
) -> None:  # fmt: skip
    """Each window's sums are the difference of two running sums along the owner's history."""
    windows, levels = len(WINDOWS), len(level_shares)
    longest = 0
    for owner in owners:
        longest = max(longest, starts[owner + 1] - starts[owner])
    seconds, running = np.zeros(longest), np.zeros((longest + 1, 2 + levels))  # residuals, ratings, levels
    count, previous = 0, -1

    def events_before(second: float, low: int, high: int) -> int:
        while low < high:  # `np.searchsorted` would double the time to compile this
            middle = (low + high) // 2
            low, high = (middle + 1, high) if seconds[middle] < second else (low, middle)
        return low

    for question in by_owner:
        if math.isnan(moments[question]):
            continue
        owner, moment, row = owners[question], np.floor(moments[question]), found[question]
        if previous >= 0 and owner == owners[previous] and moments[question] == moments[previous]:
            for column in range(len(row)):  # as for the items of one list
                row[column] = found[previous, column]
            continue
        if previous < 0 or owner != owners[previous]:
            count = 0
            for event in range(starts[owner], starts[owner + 1]):
                if not (math.isnan(times[event]) or math.isnan(residuals[event])):
                    seconds[count], count = np.floor(times[event]), count + 1
                    running[count, 0] = running[count - 1, 0] + residuals[event]
                    running[count, 1] = running[count - 1, 1] + (ratings[event] - mean) / deviation
                    own_level = 0
                    for border in between_levels:
                        own_level += ratings[event] > border
                    for level in range(levels):
                        running[count, 2 + level] = running[count - 1, 2 + level] + (level == own_level)
        previous, until_now, habits = question, 0, SUMMARY + 2 * windows
        for window in range(windows):
            first = events_before(moment - WINDOWS[window], 0, count)
            end = events_before(moment + WINDOWS[window] + 1, first, count)
            damped = end - first + damping
            row[window] = RESIDUAL_GAIN * (running[end, 0] - running[first, 0]) / damped
            row[windows + window] = LOG_GAIN * math.log(1 + end - first)
            if window == 0:
                until_now = end
            else:
                row[2 * windows + window - 1] = LOG_GAIN * math.log(1 + end - until_now)
            row[SUMMARY + window] = (running[end, 1] - running[first, 1]) / damped
            row[SUMMARY + windows + window] = (end - first) / damped
            if window in HABIT_WINDOWS:
                for level in range(levels if end > first else 0):
                    votes = (running[end, 2 + level] - running[first, 2 + level]) / level_shares[level]
                    row[habits + level] = LOG_GAIN * math.log((votes + damping) / damped)
                habits += levels
