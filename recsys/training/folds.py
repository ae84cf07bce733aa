"""Which ratings the MLP learns from, and how much of the user's history each of them gets to see."""

import math
from typing import NamedTuple

import torch
from torch import Tensor

from recsys.compute.histories import Histories
from recsys.compute.rows import locate
from recsys.rating import mood
from recsys.rating.scale import Scale
from recsys.training.problem import Problem

FOLDS = 5
ENOUGH_EXAMPLES = 350_000
MOST_EXAMPLES = 600_000
STRANGERS = 0.02  # the share of examples that see none of their user's history
REPLAYED = 0.15  # the share that see only the earlier part of it, as a question in service does
# Each replayed example costs a pass over its history, so a fold's may have only so many events in all.
REPLAYED_EVENTS, MOST_REPLAYED_EVENTS = 300_000, 4_000_000
MOST_VALIDATION = 200_000  # more would tell no more about an epoch


class Fold(NamedTuple):
    """Rated training events, by their positions, and a mask of the other training events."""

    rest: Tensor
    whole: Tensor
    """These see all of the rest."""
    replayed: Tensor
    earlier: Histories
    """What each of the replayed events sees."""


def is_timed(problem: Problem) -> bool:
    """Whether ratings have times that a mood can be learned from."""
    return problem.count(int((problem.rated & problem.histories.times.isfinite()).sum())) > 0


def validation_ratings(problem: Problem) -> Tensor:
    """The positions of the validation ratings that the MLP is scored on: all, or an even sample."""
    events = problem.rated_validation
    return events[:: problem.count(len(events)) // MOST_VALIDATION + 1]


def draw_folds(problem: Problem, seed: int, *, cover_all: bool = False) -> list[Fold]:
    """Unless they must `cover_all` of the ratings, large data gets fewer and smaller folds."""
    share = 1 / FOLDS if cover_all else min(1 / FOLDS, MOST_EXAMPLES / problem.rating_count)
    count = FOLDS if cover_all else min(FOLDS, math.ceil(ENOUGH_EXAMPLES / (share * problem.rating_count)))
    generator = torch.Generator().manual_seed(seed + problem.own_users.start)
    numbers = (torch.rand(len(problem.targets), generator=generator) / share).int().to(problem.device)
    return [
        _fold(problem, problem.training & problem.rated & (numbers == n), generator) for n in range(count)
    ]


def moods_of(
    problem: Problem,
    scale: Scale | None,
    events: Tensor,
    histories: Histories,
    residuals: Tensor,
    owners: Tensor,
) -> Tensor:
    """The mood at each event's own time. Without a `scale`, for a model that has no moods, no columns."""
    if scale is None:
        return residuals.new_zeros(len(events), 0)
    return mood.moods(histories, residuals, owners, problem.histories.times[events], scale)


def _fold(problem: Problem, held: Tensor, generator: torch.Generator) -> Fold:
    histories, rest, events = problem.histories, problem.training & ~held, held.nonzero()[:, 0]
    users, moments = problem.users[events], histories.times[events]
    lengths = events - histories.starts[users]  # of the history before each event
    chances = REPLAYED * moments.isfinite()
    budget = min(max(len(held) // 2, REPLAYED_EVENTS), MOST_REPLAYED_EVENTS)
    chances *= (budget / (chances * lengths).sum()).clamp(max=1)
    draws = torch.rand(len(events), generator=generator).to(problem.device)
    strangers, replayed = draws < STRANGERS, draws < STRANGERS + chances

    starts, before = locate(histories.starts, users[replayed], lengths.masked_fill(strangers, 0)[replayed])
    earlier = histories.gather(starts, before)
    at_the_same_time = earlier.times == moments[replayed][earlier.owners()]
    return Fold(
        rest,
        events[~replayed],
        events[replayed],
        earlier.where((rest & problem.distinct)[before] & ~at_the_same_time),
    )
