"""What a caller may ask of a list's order: boosts, caps, places for new items, and variety."""

from collections.abc import Callable, Iterable, Iterator, Sequence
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
    """Those that it raises or, with a factor under 1, those that it spares. They get candidates of their own."""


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
            scores = np.where(boost.mask[items], scores * boost.factor, scores)
        return scores


def arranged(
    ranked: Iterator[Stretch], new: Iterator[Stretch], rules: Rules, length: int
) -> tuple[Array, ...]:
    """The first items of a list, their scores, and which of them explore.

    It goes place by place and never looks at `length`, so a longer list starts with a shorter one.
    """
    counts, listed = [dict[int, int]() for _ in rules.caps], dict[int, tuple[float, bool]]()

    def allowed(stretches: Iterable[Stretch]) -> Iterator[tuple[int, float]]:
        for items, scores in stretches:
            labels = [cap.labels(items) for cap in rules.caps]
            for at in _with_room(len(items), labels, counts, rules.caps).tolist():
                own = [set(codes[starts[at] : starts[at + 1]].tolist()) for starts, codes in labels]
                capped = zip(own, counts, rules.caps, strict=True)
                if int(items[at]) in listed or any(
                    c.get(k, 0) >= cap.most for ks, c, cap in capped for k in ks
                ):
                    continue
                for codes, count in zip(own, counts, strict=True):
                    count |= {code: count.get(code, 0) + 1 for code in codes}
                yield int(items[at]), float(scores[at])

    usual, unproven, score = allowed(_varied(ranked, rules)), allowed(new), 1.0
    while len(listed) < length:
        is_due = int((len(listed) + 1) * rules.explore + 1e-9) > int(len(listed) * rules.explore + 1e-9)
        if is_due and (entry := next(unproven, None)):
            listed[entry[0]] = (
                score,
                True,
            )  # it was ranked among other items, so it takes its neighbour's score
        elif entry := next(usual, None):
            listed[entry[0]] = (score := entry[1]), False
        else:
            break
    scores, explored = np.array(list(listed.values())).reshape(-1, 2).T
    return np.array(list(listed), np.int32), scores, explored.astype(bool)


def _with_room(
    count: int, labels: list[tuple[Array, Array]], counts: list[dict[int, int]], caps: Sequence[Cap]
) -> Array:
    """The positions whose labels are not full yet. It spares a list that cannot be filled a loop over all items."""
    has_room = np.ones(count, bool)
    for (starts, codes), used, cap in zip(labels, counts, caps, strict=True):
        full = np.isin(codes, [code for code, times in used.items() if times >= cap.most])
        has_room[np.arange(count).repeat(np.diff(starts))[full]] = False
    return np.flatnonzero(has_room)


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
