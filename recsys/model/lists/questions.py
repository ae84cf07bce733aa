"""Questions to learn from: a history, the trends of the moment, and the liked items that were hidden."""

import math
from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn import functional as F

from recsys.model.histories import Histories
from recsys.model.lists.ranker import Lists, pass_size
from recsys.model.lists.trends import Seen, Trends
from recsys.model.rows import locate, row_starts

MOST_MOMENTS, MOST_USERS = 4000, 8000  # the questions to train on, with times and without
MOST_CLICK_MOMENTS = 12_000  # without ratings, lists are the whole job, and get the time
# Each question scores the catalogue, so a vast one gets fewer.
MOST_CELLS, LEAST_QUESTIONS = 600_000_000, 2000
FEW = 512  # questions, which are enough to choose the rough score's weights
LATE_SHARE = 0.12  # with times: the part of the events that is replayed
AHEAD, AHEAD_FADE = 3, 0.7  # the next few events are all right answers, the nearest most of all
MOMENTS_PER_TREND = 64  # they share the trends of the first
HIDDEN_SHARE = 0.12  # without times: the part of a history that is to be guessed
SHORT_SHARE, SHORT = 0.2, 5  # some histories are cut to a few liked items, as a newcomer would give
# How strongly a short history is drawn towards its answer. Stronger costs accuracy on validation rows.
BY_AUDIENCE, BY_FEATURES = 2.0, 5.0
ANSWER_POWER = 0.5  # a user with many answers counts by the root of their number


class Questions(NamedTuple):
    users: Tensor
    histories: Histories
    trends: Trends
    clocks: NDArray[np.float64]  # [questions]
    answers: Histories  # the weights say how right each is
    validation: Tensor  # [questions]
    short: Tensor  # [questions]: which are to be shortened

    def shortened(self, lists: Lists, random: torch.Generator) -> "Questions":
        """Cuts the short histories to a few liked items of one taste, as a newcomer would give, or to none.

        One of the answers stands for that taste, and items that resemble it are the likeliest to stay.
        """
        histories, answers = self.histories, self.answers
        owners, of_answers = histories.owners(), answers.owners()
        drawn = answers.starts[:-1] + (torch.rand(len(answers), generator=random) * answers.lengths).int()
        events = (self.short[owners] & self.trends.liking.likes(histories.ratings)).nonzero()[:, 0]
        items, users, tastes = histories.items[events], owners[events], answers.items[drawn][owners[events]]
        audience, features = (
            F.cosine_similarity(t[items], t[tastes]) for t in (lists.links.directions, lists.features)
        )
        rates = torch.exp(BY_AUDIENCE * audience + BY_FEATURES * features)
        # Exponential clocks draw without replacement, in proportion to their rates.
        order = (torch.empty(len(events)).exponential_(generator=random) / rates).argsort()
        order = order[users[order].argsort(stable=True)]
        places = torch.arange(len(events)) - torch.searchsorted(users, users)
        sizes = torch.randint(SHORT + 1, (len(histories),), generator=random)
        keep = (~self.short[owners]).index_fill_(0, events[order[places < sizes[users]]], True)
        narrowed = self.short & (sizes > 0)  # an empty history shows no taste, so all of its answers stand
        weights = torch.where(narrowed[of_answers], 0, answers.weights)
        weights[drawn[narrowed]] = 1
        return self._replace(histories=histories.where(keep), answers=replace(answers, weights=weights))

    def rightness(self, items: Tensor) -> Tensor:
        """How right each of the items [questions, k] is as an answer."""
        owners = self.answers.owners()
        matches = items[owners] == self.answers.items[:, None]
        return torch.zeros(items.shape).index_add_(0, owners, matches * self.answers.weights[:, None])


@dataclass(frozen=True)
class Quiz(ABC):
    """Asks for the `hidden` events, which no link may be drawn from.

    The answers to a validation question are `validation` events, and answer no training question.
    """

    histories: Histories
    validation: Tensor
    trends: Trends
    hidden: Tensor
    most_scored: int  # validation questions
    random: torch.Generator

    @staticmethod
    def of(histories: Histories, validation: Tensor, trends: Trends, most_scored: int, seed: int) -> "Quiz":
        events, times, random = len(histories.items), trends.latest.times, torch.Generator().manual_seed(seed)
        late = min(int(LATE_SHARE * events), len(times) // 2)
        replayed = histories.times >= (times[-late] if late else torch.inf)
        if 0 < replayed.sum() < events / 2 and histories.times.isnan().sum() < events / 2:
            if (replayed & validation).sum() > late / 3:  # a split by time must leave something to train on
                validation = validation & (histories.times >= times[-late // 4])
            return _WhatComesNext(histories, validation, trends, replayed, most_scored, random)

        # What is hidden makes these links poorer than the final ones, so no more is than will be asked for.
        owners, liked = histories.owners(), trends.liking.likes(histories.ratings)
        drawn = (torch.rand(events, generator=random) < HIDDEN_SHARE) & ~validation
        hidden = torch.zeros_like(drawn)
        for kind, most in ((validation, most_scored), (drawn, _affordable(MOST_USERS, trends))):
            askable = owners[kind & liked].bincount(minlength=len(histories)) > 0
            asked = torch.zeros_like(askable).index_fill_(0, _sample(askable, most, random), True)
            hidden |= kind & asked[owners]
        trends = trends.minus(Seen.of(histories, hidden))
        return _WhatIsMissing(histories, validation, trends, hidden, most_scored, random)

    @abstractmethod
    def passes(self, *, few: bool = False) -> Iterator[Questions]:
        """With `few`, only a sample of the training questions."""

    @property
    def _wanted(self) -> Tensor:
        return self.hidden & self.trends.liking.likes(self.histories.ratings)


class _WhatComesNext(Quiz):
    """Each question is asked just before a liked event."""

    def passes(self, *, few: bool = False) -> Iterator[Questions]:
        histories, trends, taught = self.histories, self.trends, self._wanted & ~self.validation
        most = MOST_CLICK_MOMENTS if histories.ratings.isnan().all() else MOST_MOMENTS
        events = _sample(taught, _affordable(most, trends), self.random)
        if not few:
            events = torch.cat(
                [events, _sample(self._wanted & self.validation, self.most_scored, self.random)]
            )
        events = events[histories.times[events].argsort(stable=True)]
        step = max(len(events) // FEW, 1) if few else 1
        for first in range(0, len(events), step * MOMENTS_PER_TREND):
            moments = events[first : first + MOMENTS_PER_TREND]
            then, _ = next(trends.as_of(histories.times[moments[:1]].numpy()))
            for asked in moments.tensor_split(math.ceil(len(moments) / pass_size(len(trends.counts)))):
                users = torch.searchsorted(histories.starts, asked, right=True) - 1
                lengths, scored = (asked - histories.starts[users]).int(), self.validation[asked]
                before = histories.gather(*locate(histories.starts, users, lengths))
                short = ~scored & (torch.rand(len(asked), generator=self.random) < SHORT_SHARE)
                ends = torch.where(scored, asked + 1, histories.starts[users + 1])
                answers = _next_few(histories, asked, ends, taught)
                clocks = trends.clocks(histories.times[asked].numpy())
                yield Questions(users, before, then, clocks, answers, scored, short)


class _WhatIsMissing(Quiz):
    """Each question gives most of a history, and asks for the liked part of the rest."""

    def passes(self, *, few: bool = False) -> Iterator[Questions]:
        histories, size = self.histories, pass_size(len(self.trends.counts))
        for scored, most in [(False, FEW)] if few else [(False, MOST_USERS), (True, self.most_scored)]:
            answers = histories.where(self._wanted & (self.validation == scored))
            users = _sample(answers.lengths > 0, most, self.random)
            # A short history is a further question, so that no whole one is lost.
            again = users[: 0 if scored else int(SHORT_SHARE * len(users))]
            users, short = torch.cat([users, again]), torch.arange(len(users) + len(again)) >= len(users)
            for first in range(0, len(users), size):
                asked = users[first : first + size]
                starts, events = locate(histories.starts, asked)
                given = histories.gather(starts, events).where(~self.hidden[events])
                right = answers.take(asked)
                right = replace(right, weights=right.lengths[right.owners()] ** -ANSWER_POWER)
                clocks, kinds = np.full(len(asked), np.nan), torch.full((len(asked),), scored)
                yield Questions(asked, given, self.trends, clocks, right, kinds, short[first : first + size])


def _next_few(histories: Histories, firsts: Tensor, ends: Tensor, taught: Tensor) -> Histories:
    """Each of the events `firsts`, with those of the next few before its end that may be taught."""
    steps = torch.arange(AHEAD)
    events = firsts[:, None] + steps
    right = (events < ends[:, None]) & taught[events.clamp(max=len(taught) - 1)]
    right[:, 0] = True
    weights = (AHEAD_FADE**steps).expand_as(right)[right]
    return Histories(row_starts(right.sum(1)), *Seen.of(histories, events[right]), weights)


def _affordable(most: int, trends: Trends) -> int:
    return min(most, max(MOST_CELLS // len(trends.counts), LEAST_QUESTIONS))


def _sample(mask: Tensor, most: int, random: torch.Generator) -> Tensor:
    positions = mask.nonzero()[:, 0]
    return positions[torch.randperm(len(positions), generator=random)[:most]]
