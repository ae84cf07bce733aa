"""Questions for the ranker: a history, the trends of the moment, and the liked items that were hidden."""

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional as F

from recsys.model.histories import Histories
from recsys.model.lists.ranker import pass_size
from recsys.model.lists.trends import Liking, Seen, Trends

TRAINING, VALIDATION = 3000, 600  # the most questions of each kind
LATE_SHARE = 0.2  # with times: the part of the events that is replayed
AHEAD, AHEAD_FADE = 3, 0.7  # the next few events are all right answers, the nearest most of all
MOMENTS_PER_PASS = 64  # they share the trends of the first
HIDDEN_SHARE = 0.15  # without times: the part of a history that is to be guessed
SHORT_SHARE, SHORT = 0.15, 5  # some histories are cut to a few liked items, as a newcomer would give
ANSWER_POWER = 0.5


class Questions(NamedTuple):
    histories: Histories
    trends: Trends
    answers: Histories  # the weights say how right each is
    validation: Tensor  # [questions]


def questions(histories: Histories, validation: Tensor, trends: Trends) -> tuple[Tensor, Iterator[Questions]]:
    """A mask of the events that links may be drawn from, and the questions in passes."""
    times = trends.latest.times
    late = min(int(LATE_SHARE * len(histories.items)), len(times) // 2)
    if late:
        replayed = histories.times >= times[-late]
        if 2 * histories.times.isnan().sum() < len(replayed) and 2 * replayed.sum() < len(replayed):
            return ~replayed, _what_comes_next(histories, validation, trends, replayed)
    users = _sample(histories.lengths > 0, TRAINING + VALIDATION)
    asked = torch.zeros(len(histories), dtype=torch.bool).index_fill_(0, users, True)
    hidden = asked.repeat_interleave(histories.lengths) & (
        validation | (torch.rand(len(validation)) < HIDDEN_SHARE)
    )
    trends = trends.minus(Seen.of(histories, hidden))
    return ~hidden, _what_is_missing(histories, validation, trends, hidden)


def _what_comes_next(
    histories: Histories, validation: Tensor, trends: Trends, replayed: Tensor
) -> Iterator[Questions]:
    """Each question is asked just before a liked event."""
    liked = trends.liking.likes(histories.ratings)
    taught = liked & ~validation
    events = torch.cat(
        [_sample(replayed & taught, TRAINING), _sample(replayed & liked & validation, VALIDATION)]
    )
    events = events[histories.times[events].argsort(stable=True)]
    for asked in events.split(min(MOMENTS_PER_PASS, pass_size(len(trends.counts)))) if len(events) else ():
        users, scored = torch.searchsorted(histories.starts, asked, right=True) - 1, validation[asked]
        before = histories.take(users, (asked - histories.starts[users]).int())

        steps = torch.arange(AHEAD)
        ahead = (asked[:, None] + steps).clamp(max=len(liked) - 1)
        own = asked[:, None] + steps < histories.starts[users + 1, None]
        right = (steps == 0) | (own & taught[ahead] & ~scored[:, None])
        ahead, weights = ahead[right], (AHEAD_FADE**steps).expand_as(right)[right]
        starts = F.pad(right.sum(1).cumsum(0), (1, 0)).int()
        answers = Histories(starts, *Seen.of(histories, ahead), weights)

        then, _ = next(trends.as_of(histories.times[asked[:1]].numpy()))
        short = ~scored & (torch.rand(len(asked)) < SHORT_SHARE)
        yield Questions(_shortened(before, short, trends.liking), then, answers, scored)


def _what_is_missing(
    histories: Histories, validation: Tensor, trends: Trends, hidden: Tensor
) -> Iterator[Questions]:
    """Each question gives most of a history, and asks for the liked part of the rest."""
    wanted = hidden & trends.liking.likes(histories.ratings)
    marked = replace(histories, weights=histories.weights.masked_fill(hidden, -1))
    for scored, most in ((False, TRAINING), (True, VALIDATION)):
        answers = histories.where(wanted & (validation == scored))
        users = _sample(answers.lengths > 0, most)
        short = torch.zeros(len(users), dtype=torch.bool)
        if not scored:  # each short history is a question of its own, so that no whole one is lost
            again = users[torch.rand(len(users)) < SHORT_SHARE]
            users, short = torch.cat([users, again]), F.pad(short, (0, len(again)), value=True)
        size = pass_size(len(trends.counts))
        for first in range(0, len(users), size):
            asked = users[first : first + size]
            given, right = marked.take(asked), answers.take(asked)
            given = _shortened(given.where(given.weights >= 0), short[first : first + size], trends.liking)
            right = replace(right, weights=right.lengths[right.owners()] ** -ANSWER_POWER)
            yield Questions(given, trends, right, torch.full((len(asked),), scored))


def _shortened(histories: Histories, short: Tensor, liking: Liking) -> Histories:
    """Cuts the histories under a mask to their last few liked events."""
    owners, liked = histories.owners(), liking.likes(histories.ratings)
    so_far = F.pad(liked.cumsum(0), (1, 0))
    liked_later = so_far[histories.starts[1:]][owners] - so_far[1:]
    sizes = torch.randint(1, SHORT + 1, (len(histories),))
    return histories.where(~short[owners] | (liked & (liked_later < sizes[owners])))


def _sample(mask: Tensor, most: int) -> Tensor:
    positions = mask.nonzero()[:, 0]
    return positions[torch.randperm(len(positions))[:most]]
