"""Which rows are trained on, validated on and tested on. No rule here looks at a rating's value.

Chance comes from a hash of the ids, so neither the order of the rows nor the other rows change a pair's draw.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal, get_args

import numpy as np
from numpy.typing import NDArray
from pandas.util import hash_array

from recsys.data.events import Events, id_hashes
from recsys.errors import RecsysError

SplitKind = Literal["random", "user", "time", "last"]
Index = NDArray[np.int64]
Mask = NDArray[np.bool_]
Hashes = NDArray[np.uint64]
Boundary = Callable[[NDArray[np.float64], float], float]

_PAIRS_PER_PASS = 2**16  # so that hashing needs little memory, and stays in the processor's cache


@dataclass(frozen=True)
class Split:
    """Masks over the events. Each event is in exactly one part."""

    train: Mask
    validation: Mask
    test: Mask


def split(
    events: Events,
    kind: SplitKind,
    validation_fraction: float,
    test_fraction: float,
    seed: int,
    boundary: Boundary | None = None,
    repeats: bool = False,
) -> Split:
    """Holds out about `test_fraction` of all rows, then `validation_fraction` of the rest by the same rule.

    `random` draws pairs or, with `repeats`, single events. `user` takes each user's latest, `last` their very
    last, and `time` the latest of all. Where these events are not all there are, `boundary` stands in for
    `time_boundary`.
    """
    if kind not in get_args(SplitKind):
        raise RecsysError(f"the split must be random, user, time or last, not {kind!r}")
    if not (0 <= validation_fraction < 1 and 0 <= test_fraction < 1):
        raise RecsysError("the validation and test fractions must be at least 0 and below 1")
    if not len(events):
        raise RecsysError("there are no events to split")
    times = np.empty(0) if kind == "random" else _times(events, kind)
    users, items = id_hashes(events.users, f"user{seed:012}"), id_hashes(events.items, f"item{seed:012}")
    copies = np.where(events.rated, 0, events.fingerprints()) if repeats else None

    def hold_out(rows: Mask, fraction: float, users: Hashes) -> Mask:
        if fraction == 0:
            return np.zeros_like(rows)
        if kind == "random":
            held = rows & (_pair_draws(events, users, items, copies) < fraction)
        elif kind == "time":
            held = rows & (times >= (boundary or time_boundary)(times[rows], fraction))
        else:
            held, ties = np.zeros_like(rows), _pair_draws(events, users, items, copies)[rows]
            share = None if kind == "last" else fraction
            held[rows] = _latest_of_each_user(events.user_rows[rows], times[rows], ties, share, users)
            held[rows] = _whole_baskets(events.take(rows), held[rows], times[rows], by_session=kind == "last")
        return np.zeros_like(rows) if np.array_equal(held, rows) else held

    test = hold_out(np.ones(len(events), bool), test_fraction, users)
    validation = hold_out(~test, validation_fraction, hash_array(users))  # hashed again, for new draws
    return Split(~(test | validation), validation, test)


def k_folds(count: int, folds: int, seed: int) -> list[tuple[Index, Index]]:
    """Each fold's training and held-out positions. Every position is held out once."""
    if not 2 <= folds <= count:
        raise RecsysError(f"cannot cut {count:,} rows into {folds} folds; use 2 or more, each with a row")
    fold_of = np.random.default_rng(seed).permutation(count) % folds
    return [(np.flatnonzero(fold_of != fold), np.flatnonzero(fold_of == fold)) for fold in range(folds)]


def _times(events: Events, kind: SplitKind) -> NDArray[np.float64]:
    """An event without a time counts as the oldest, as it does in a history."""
    if events.times is None:
        raise RecsysError(
            f"a {kind} split needs the time of each event; name its column with --time-column, "
            "or use --split random"
        )
    times = np.where(np.isnan(events.times), -np.inf, events.times)
    if times.min() == times.max():
        raise RecsysError(f"a {kind} split needs times that differ, but all are equal; use --split random")
    return times


def _pair_draws(events: Events, users: Hashes, items: Hashes, copies: Hashes | None) -> NDArray[np.float32]:
    draws = np.empty(len(events), np.float32)
    for first in range(0, len(events), _PAIRS_PER_PASS):
        part = slice(first, first + _PAIRS_PER_PASS)
        pairs = users[events.user_rows[part]] + items[events.item_rows[part]]
        draws[part] = _draws(hash_array(pairs if copies is None else pairs + copies[part]))
    return draws


def _draws(hashes: Hashes) -> NDArray[np.float32]:
    """Numbers that are uniform in [0, 1), from the 24 bits of each hash that a float32 can hold."""
    return np.asarray((hashes >> 40) / 2**24, np.float32)


def time_boundary(times: NDArray[np.float64], fraction: float) -> float:
    """The earliest time to hold out. Rows of one time stay together, on the side that is nearer the count."""
    count = min(round(fraction * len(times)), len(times) - 1)
    if count == 0:
        return np.inf
    time = np.partition(times, -count)[-count]
    after, from_time = np.count_nonzero(times > time), np.count_nonzero(times >= time)
    leave_out = from_time == len(times) or 0 < after > 2 * count - from_time
    return float(np.nextafter(time, np.inf) if leave_out else time)


def _latest_of_each_user(
    users: NDArray[np.int32], times: NDArray[np.float64], ties: NDArray[np.float32], fraction: float | None,
    hashes: Hashes,
) -> Mask:  # fmt: skip
    """Each user keeps an event. Shares round by chance, so that light users are held out at the same rate."""
    counts = np.bincount(users, minlength=len(hashes))
    wanted = 1 if fraction is None else (fraction * counts + _draws(hashes)).astype(np.int64)
    quota = np.minimum(wanted, counts - 1)
    # Files are often sorted by rating or by item, so ties in time must not fall in file order.
    order = np.lexsort((ties, times, users))
    held = np.empty(len(users), bool)
    held[order] = np.arange(len(users)) >= np.repeat(np.cumsum(counts) - quota, counts)
    return held


def _whole_baskets(events: Events, held: Mask, times: NDArray[np.float64], by_session: bool) -> Mask:
    """Unrated events of one time are held out together, unless they are all that their user has.

    Leave-one-out takes a single event, as papers do, so there only an order with a session id is a basket.
    """
    in_basket = ~events.rated
    if by_session:
        in_basket &= events.sessions is not None and events.sessions != 0
    first, first_held = np.full((2, len(events.users)), np.inf)
    np.minimum.at(first, events.user_rows, times)
    np.minimum.at(first_held, events.user_rows[held], times[held])
    with_basket = (times >= first_held[events.user_rows]) & (times > first[events.user_rows])
    return np.where(in_basket, with_basket, held)
