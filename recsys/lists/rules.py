"""What a caller may ask of a list's order: boosts, caps, places for new items, and variety."""

from collections import Counter
from collections.abc import Callable, Container, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np

from recsys.compute.compiled import Array
from recsys.lists.candidates import Eligible

Seen = Literal["exclude", "allow", "only"]
Stretch = tuple[Array, Array]
"""A part of a list: items, and their scores."""
VARIED = 100  # the places that a varied list is picked from


class Boost(NamedTuple):
    mask: Array  # [items]
    factor: float
    favoured: Eligible
    """Those that it raises or, with a factor under 1, spares. They get candidates of their own."""


class Cap(NamedTuple):
    labels: Callable[[Array], tuple[Array, Array]]
    """The numbers of some items' labels, after where each item's start."""
    most: int


@dataclass(frozen=True)
class Rules:
    eligible: Eligible
    seen: Seen | None = None
    """By default as the model was trained, and then nothing that the user has rejected."""
    rank_all: bool = False
    """Whether every eligible item is a candidate, however many they are."""
    boosts: Sequence[Boost] = ()
    caps: Sequence[Cap] = ()
    explore: float = 0.0
    new: Eligible | None = None
    """The eligible items with few events, for `explore`."""
    diversity: float = 0.0
    vectors: Callable[[Array], Array] | None = None
    """Of items, for `diversity`."""

    @property
    def rearranges(self) -> bool:
        return bool(self.caps or self.explore or self.diversity)

    def boosted(self, items: Array, scores: Array) -> Array:
        for boost in self.boosts:
            # A predicted rating may be negative, and then rises by division.
            scores = np.where(boost.mask[items], scores * boost.factor ** np.sign(scores), scores)
        return scores


def arranged(
    ranked: Iterator[Stretch], new: Iterator[Stretch], rules: Rules, length: int
) -> tuple[Array, ...]:
    """The first items of a list, their scores, and which of them explore.

    It goes place by place and never looks at `length`, so a longer list starts with a shorter one.
    """
    tallies, listed = [_Tally(cap) for cap in rules.caps], dict[int, tuple[float, bool]]()
    usual, unproven = (_allowed(each, tallies, listed) for each in (_varied(ranked, rules), new))
    score = 1.0
    while len(listed) < length:
        is_due = _explored_among(len(listed) + 1, rules) > _explored_among(len(listed), rules)
        if is_due and (entry := next(unproven, None)):
            # It was ranked among other items, so it takes its neighbour's score.
            listed[entry[0]] = score, True
        elif entry := next(usual, None):
            item, score = entry
            listed[item] = score, False
        else:
            break
    scores, explored = np.array(list(listed.values())).reshape(-1, 2).T
    return np.array(list(listed), np.int32), scores, explored.astype(bool)


def _explored_among(places: int, rules: Rules) -> int:
    return int(places * rules.explore + 1e-9)  # 100 times 0.29 falls just short of 29


class _Tally:
    """How often a list has each label of one capped field."""

    def __init__(self, cap: Cap) -> None:
        self.cap, self.counts, self.full = cap, Counter[int](), set[int]()

    def add(self, labels: set[int]) -> None:
        self.counts.update(labels)
        self.full.update(label for label in labels if self.counts[label] >= self.cap.most)


def _allowed(
    stretches: Iterable[Stretch], tallies: list[_Tally], listed: Container[int]
) -> Iterator[tuple[int, float]]:
    """The items that are not listed yet and break no cap. Each is tallied as it is taken."""
    for items, scores in stretches:
        labels = [tally.cap.labels(items) for tally in tallies]
        has_room = np.ones(len(items), bool)  # spares a list that cannot be filled a loop over all items
        for tally, (starts, codes) in zip(tallies, labels, strict=True):
            owners = np.arange(len(items)).repeat(np.diff(starts))
            has_room[owners[np.isin(codes, list(tally.full))]] = False
        for at in np.flatnonzero(has_room).tolist():
            own = [set(codes[starts[at] : starts[at + 1]].tolist()) for starts, codes in labels]
            item, pairs = int(items[at]), list(zip(tallies, own, strict=True))
            if item not in listed and not any(tally.full & its for tally, its in pairs):
                for tally, its in pairs:
                    tally.add(its)
                yield item, float(scores[at])


def _varied(ranked: Iterator[Stretch], rules: Rules) -> Iterator[Stretch]:
    """Picks each place for how high its item stands, and how unlike the earlier picks it is.

    This is maximal marginal relevance (Carbonell and Goldstein 1998).
    """
    if rules.diversity and rules.vectors and (first := next(ranked, None)):
        items, scores = first
        vectors = rules.vectors(items[:VARIED])
        likeness, closest = vectors @ vectors.T, np.zeros(len(vectors))
        merit = -max(1 - rules.diversity, 1e-6) * np.log1p(np.arange(len(vectors))) / np.log(len(vectors) + 1)
        for _ in range(len(vectors)):
            pick = int((merit - rules.diversity * closest).argmax())
            merit[pick], closest = -np.inf, np.maximum(closest, likeness[pick])
            yield items[pick : pick + 1], scores[pick : pick + 1]
        yield items[VARIED:], scores[VARIED:]
    yield from ranked
