"""One user as one model sees them, and the events that a caller may give for them."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import pandas as pd
from numpy.typing import NDArray

from recsys.data.ids import Id, canonical_id
from recsys.data.times import seconds
from recsys.errors import RecsysError

GivenRatings = Mapping[Any, float] | Iterable[tuple[Id, float] | Mapping[str, Any]]
"""`{item_id: rating}`, a list of such pairs, or records or a DataFrame of `item_id`, `rating`, `time`."""
GivenEvents = Iterable[Id | Mapping[str, Any]]
"""Item ids, or records or a DataFrame with `item_id`, and perhaps `time` and `weight`."""


@dataclass(eq=False, slots=True)
class User:
    """A snapshot, which `model.user` makes. The first prediction folds it in, and keeps that as `taste`.

    `row` is the user's row of the tables. `observed` and `given` are packed entries: the events that the
    model has taken in since training, and those that the caller gave. `hidden` items have ratings that the
    model cannot use, and are only kept out of lists.
    """

    id: str | None
    row: int
    known: bool
    changed: bool
    """Whether their history differs from the one that the tables were fitted on."""
    model: object = field(repr=False)
    observed: bytes = field(default=b"", repr=False)
    given: bytes = field(default=b"", repr=False)
    hidden: list[int] = field(default_factory=list, repr=False)
    unknown_items: list[str] = field(default_factory=list)
    taste: tuple[NDArray[Any], ...] | None = field(default=None, repr=False)


class Given(NamedTuple):
    item_id: str
    rating: float
    time: Any
    weight: float


def given_events(ratings: GivenRatings | None, events: GivenEvents | None) -> list[Given]:
    """One for each item, with its time in seconds. The last wins, and a rating wins over an unrated event."""
    events = events.tolist() if isinstance(events, pd.Series) else events  # ids, whatever their index
    try:
        unrated = [_given(e if isinstance(e, Mapping) else {"item_id": e}, None) for e in _records(events)]
    except (KeyError, TypeError, ValueError) as error:
        raise RecsysError(f"events must be item ids, or records with an item_id: {error}") from None
    try:
        records = [
            e if isinstance(e, Mapping) else dict(zip(Given._fields[:2], e, strict=True))
            for e in _records(ratings)
        ]
        with_rating = [_given(record, float(record["rating"])) for record in records]
    except (KeyError, TypeError, ValueError) as error:
        raise RecsysError(
            f"ratings must be like {{item_id: rating}}, with a number for each: {error}"
        ) from None
    given = list({event.item_id: event for event in unrated + with_rating}.values())
    times = [event.time for event in given]
    times = [math.nan] * len(given) if all(time is None for time in times) else seconds(times).tolist()
    return [event._replace(time=time) for event, time in zip(given, times, strict=True)]


def _records(given: Any) -> Iterable[Any]:
    if isinstance(given, pd.DataFrame):
        return given.to_dict("records")
    if isinstance(given, str | int):
        return [given]
    return given.items() if isinstance(given, Mapping | pd.Series) else () if given is None else given


def _given(record: Mapping[str, Any], rating: float | None) -> Given:
    weight = 1.0 if record.get("weight") is None else float(record["weight"])
    if not 0 <= weight < 1e38:
        raise ValueError(f"a weight must be a number of 0 or more, not {weight:g}")
    if rating is not None and math.isnan(rating):
        raise ValueError("a rating must not be NaN")
    item_id = canonical_id(record["item_id"])
    return Given(item_id, math.nan if rating is None else rating, record.get("time"), weight)
