"""A user's mood at a moment: how they rated, and how far from their predictions, in the time around it."""

from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional as F

from recsys.model.histories import Histories, timeline
from recsys.model.scale import Scale, nearest_levels

DAY = 86_400
WINDOWS = (0, 4, 15, 45, 150, 600, DAY // 4, 7 * DAY, 60 * DAY, 365 * DAY)  # seconds each side of the moment
HABIT_WINDOWS = (0, 2, 5)  # of the above: within one sitting, people repeat the very same level
DAMPING = 3  # ratings' worth of belief that there is no mood
# These bring each kind of input to about the size of the others.
RESIDUAL_GAIN, RATING_GAIN, LOG_GAIN = 3.0, 1.5, 0.5
QUESTIONS_PER_PASS = 8192  # bounds the memory of the running sums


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
    lasts = histories.starts.index_select(0, owners + 1).sub_(1).clamp_(min=0)
    return bool((histories.times.index_select(0, lasts) + (WINDOWS[-1] + 1) >= moments).any())


def moods(histories: Histories, residuals: Tensor, owners: Tensor, moments: Tensor, scale: Scale) -> Tensor:
    """The mood [questions, width] of history `owners[q]` at `moments[q]`. A moment of NaN has none.

    Only events with a time and a residual count, so a NaN in `residuals` [events] hides its event.
    """
    found = residuals.new_zeros(len(owners), width(scale))
    dated = moments.isfinite().nonzero()[:, 0]
    by_owner = dated[owners[dated].argsort()]
    for part in by_owner.split(QUESTIONS_PER_PASS) if len(dated) else ():
        found[part] = _moods(histories, residuals, owners[part], moments[part], scale)
    return found


def _moods(histories: Histories, residuals: Tensor, owners: Tensor, moments: Tensor, scale: Scale) -> Tensor:
    """Each window's sum is the difference of two running sums along the owner's history."""
    distinct, owners = owners.unique_consecutive(return_inverse=True)
    starts, events = histories.locate(distinct)
    times, residuals = histories.times.index_select(0, events), residuals.index_select(0, events)
    in_reach = times >= moments.min() - (WINDOWS[-1] + 1)
    counted = (in_reach & ~residuals.isnan()).nonzero()[:, 0]
    keys = timeline(torch.repeat_interleave(starts.diff()), times).index_select(0, counted)
    ratings = scale.standardise(histories.ratings.index_select(0, events.index_select(0, counted)))

    centres, reach = timeline(owners, moments)[:, None], owners.new_tensor(WINDOWS)
    first = torch.searchsorted(keys, centres - reach)  # [questions, windows]
    end = torch.searchsorted(keys, centres + reach, right=True)
    counts, later = (end - first).float(), (end[:, 1:] - end[:, :1]).float()
    damped = counts + DAMPING
    both = torch.stack([residuals.index_select(0, counted), ratings]).double()
    mean_residuals, mean_ratings = _sums(both, first, end) / damped
    summary = RESIDUAL_GAIN * mean_residuals, LOG_GAIN * counts.log1p(), LOG_GAIN * later.log1p()
    return torch.cat([*summary, mean_ratings, counts / damped, _habits(ratings, first, end, scale)], 1)


def _habits(ratings: Tensor, first: Tensor, end: Tensor, scale: Scale) -> Tensor:
    """The log of each level's share in each short window, against the average, side by side."""
    first, end = first[:, list(HABIT_WINDOWS)], end[:, list(HABIT_WINDOWS)]
    if first.equal(end):  # as for most questions in service, which saves a quarter of a mood's time
        return ratings.new_zeros(len(first), len(HABIT_WINDOWS) * len(scale.levels))
    levels = scale.standard_levels().to(ratings)
    is_level = nearest_levels(levels, ratings) == torch.arange(len(levels), device=levels.device)[:, None]
    votes = _sums(is_level.int(), first, end).permute(1, 2, 0)
    shares = (votes / votes.new_tensor(scale.shares) + DAMPING) / (end - first + DAMPING)[:, :, None]
    return LOG_GAIN * shares.log().flatten(1)


def _sums(values: Tensor, first: Tensor, end: Tensor) -> Tensor:
    """For values [kinds, events], the sum from each `first` up to its `end`: [kinds, *first.shape]."""
    running = F.pad(values.cumsum(1, dtype=values.dtype), (1, 0))
    after, before = (running.gather(1, at.view(1, -1).expand(len(values), -1)) for at in (end, first))
    return (after - before).float().view(len(values), *first.shape)
