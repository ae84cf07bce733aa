"""Which rows are trained on, validated on and tested on. No rule here looks at a rating's value."""

from dataclasses import dataclass
from typing import Any, Literal, get_args

import numpy as np
from numpy.typing import NDArray

from recsys.data.events import Events
from recsys.errors import RecsysError

SplitKind = Literal["random", "user", "time"]
Index = NDArray[np.int64]


@dataclass(frozen=True)
class Split:
    """Sorted positions in the ratings. Each position is in exactly one part."""

    train: Index
    validation: Index
    test: Index


def split(
    ratings: Events, kind: SplitKind, validation_fraction: float, test_fraction: float, seed: int
) -> Split:
    """Holds out `test_fraction` of all rows, then `validation_fraction` of the rest by the same rule.

    `random` draws rows, `user` takes each user's latest, and `time` takes the latest of all.
    """
    if kind not in get_args(SplitKind):
        raise RecsysError(f"the split must be random, user or time, not {kind!r}")
    if not (0 <= validation_fraction < 1 and 0 <= test_fraction < 1):
        raise RecsysError("the validation and test fractions must be at least 0 and below 1")
    if not len(ratings):
        raise RecsysError("there are no ratings to split")
    instants = None if kind == "random" else _instants(ratings, kind)
    random = np.random.default_rng(seed)

    def cut(rows: Index, fraction: float) -> tuple[Index, Index]:
        count = min(round(fraction * len(rows)), len(rows) - 1)
        if count == 0:
            return rows, np.empty(0, np.int64)
        if instants is None:
            held = _draw(len(rows), count, random)
        elif kind == "time":
            held = _latest(instants[rows], count)
        else:
            held = _latest_of_each_user(ratings.user_rows[rows], instants[rows], fraction, random)
        return rows[~held], rows[held]

    rest, test = cut(np.arange(len(ratings)), test_fraction)
    return Split(*cut(rest, validation_fraction), test)


def k_folds(count: int, folds: int, seed: int) -> list[tuple[Index, Index]]:
    """Each fold's training and held-out positions. Every position is held out once."""
    if not 2 <= folds <= count:
        raise RecsysError(
            f"cannot cut {count:,} ratings into {folds} folds; use 2 or more, each with a rating"
        )
    fold_of = np.random.default_rng(seed).permutation(count) % folds
    return [(np.flatnonzero(fold_of != fold), np.flatnonzero(fold_of == fold)) for fold in range(folds)]


def _instants(ratings: Events, kind: SplitKind) -> NDArray[Any]:
    if ratings.times is None:
        raise RecsysError(
            f"a {kind} split needs the time of each rating; name its column with --time-column, "
            "or use --split random"
        )
    instants = ratings.times.instants()
    if instants.min() == instants.max():
        raise RecsysError(f"a {kind} split needs times that differ, but all are equal; use --split random")
    return instants


def _draw(size: int, count: int, random: np.random.Generator) -> NDArray[np.bool_]:
    held = np.zeros(size, bool)
    held[random.choice(size, count, replace=False, shuffle=False)] = True
    return held


def _latest(instants: NDArray[Any], count: int) -> NDArray[np.bool_]:
    """About `count` rows. Those of one instant stay together, on the side that keeps the count closer."""
    boundary = np.partition(instants, -count)[-count]
    after, from_boundary = instants > boundary, instants >= boundary
    if from_boundary.all() or 0 < after.sum() > 2 * count - from_boundary.sum():
        return np.asarray(after)
    return np.asarray(from_boundary)


def _latest_of_each_user(
    users: NDArray[np.int32], instants: NDArray[Any], fraction: float, random: np.random.Generator
) -> NDArray[np.bool_]:
    """Each user keeps a rating. Shares round at random, so that light users are held out at the same rate."""
    counts = np.bincount(users)
    quota = np.minimum((fraction * counts + random.random(len(counts))).astype(np.int64), counts - 1)
    # Files are often sorted by rating or by item, so ties in time must not fall in file order.
    shuffled = random.permutation(len(users))
    order = shuffled[np.lexsort((instants[shuffled], users[shuffled]))]
    held = np.empty(len(users), bool)
    held[order] = np.arange(len(users)) >= np.repeat(np.cumsum(counts) - quota, counts)
    return held
