"""Answers as DataFrames, for Python and the command line."""

from collections.abc import Iterator, Mapping, Sized
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from recsys.answers.lists import ON_REQUEST, ListRequest, recommend
from recsys.answers.predictions import Pairs, estimate
from recsys.answers.requests import ListOptions, OwnEvents
from recsys.answers.users import user_ids, user_of
from recsys.compute.compiled import Array
from recsys.compute.threads import side_by_side
from recsys.config import validated
from recsys.data.dataset import read_pairs
from recsys.data.ids import as_arrow, canonical_ids
from recsys.data.options import ReadOptions
from recsys.data.times import seconds
from recsys.errors import RecsysError
from recsys.state.snapshot import Snapshot

ROWS_PER_FRAME, FRAMES_AT_ONCE = 5000, 16  # of `all_lists`
TEXTS = {"user_id", "item_id", "title"}


def frame(columns: Mapping[str, Any], **attrs: Any) -> pd.DataFrame:
    typed = {name: pd.array(values, "str") if name in TEXTS else values for name, values in columns.items()}
    answer = pd.DataFrame(typed, copy=False)
    answer.attrs.update(attrs)
    return answer


def one_list(snapshot: Snapshot, request: ListRequest) -> pd.DataFrame:
    owners, _, columns = recommend(snapshot, [request])
    flagged = _with_known(columns, np.full(len(owners), request.user.known))
    return frame(flagged, unknown_items=request.user.unknown_items or [])


def all_lists(snapshot: Snapshot, options: ListOptions) -> Iterator[pd.DataFrame]:
    def lists_of(ids: list[str]) -> pd.DataFrame:
        requests = [ListRequest(snapshot.log.user(id), options) for id in ids]
        owners, places, columns = recommend(snapshot, requests)
        whose = {"user_id": pd.array(ids, "str").take(owners), "rank": places + 1}
        return frame(whose | _with_known(columns, np.array([user.known for user, _ in requests])[owners]))

    everyone, step = user_ids(snapshot), max(ROWS_PER_FRAME // options.n, 16)
    groups = [everyone[first : first + step] for first in range(0, len(everyone), step)]
    for first in range(0, len(groups), FRAMES_AT_ONCE):
        yield from side_by_side(lists_of, groups[first : first + FRAMES_AT_ONCE])


def _with_known(columns: dict[str, Any], known: Array) -> dict[str, Any]:
    """The columns that only some requests have come last."""
    always = {name: values for name, values in columns.items() if name not in ON_REQUEST}
    return always | {"user_known": known} | columns


def predictions(
    snapshot: Snapshot, users: Any, items: Any, times: Any, own: OwnEvents | None, distribution: bool,
    reading: Mapping[str, Any],
) -> pd.DataFrame:  # fmt: skip
    scale, index = snapshot.model.require_rater().network.scale, None
    if isinstance(users, pd.DataFrame) and items is None:
        index, (users, items, own_times) = users.index, _pairs_of(users, reading)
        times = own_times if times is None else times
    elif items is None or reading:
        raise RecsysError("give user ids and item ids, or else one DataFrame and any options for reading it")
    times = None if times is None else seconds(times)
    users, items = map(as_arrow, _paired("" if users is None else users, items, times))
    given, unknown_items = None, []
    if own is not None:
        if len(ids := canonical_ids(users).unique().to_pylist()) > 1:
            raise RecsysError("ratings belong to one user, but several user ids were given")
        user = user_of(snapshot, next(iter(ids), None), own)
        given, unknown_items = dict.fromkeys(range(len(users)), user), user.unknown_items or []

    found = estimate(snapshot, Pairs.of(snapshot, users, items, times, given))
    columns: dict[str, Any] = {"user_id": _echoed(users), "item_id": _echoed(items)}
    columns |= {name: getattr(found, name) for name in ("rating", "std", "user_known", "item_known")}
    if distribution:
        names = (np.format_float_positional(level, trim="-") for level in scale.levels)
        columns |= {f"p_{name}": p for name, p in zip(names, found.probabilities.T, strict=True)}
    answer = pd.DataFrame(columns, copy=False)
    if index is not None and len(index) == len(answer):
        answer.index = index
    answer.attrs["unknown_items"] = unknown_items
    return answer


def _pairs_of(frame: pd.DataFrame, reading: Mapping[str, Any]) -> tuple[Any, Any, Any]:
    """The reader gives ids as text. A column of integers with the same ids is used in its place."""
    if frame.empty:
        return [], [], None
    users, items, times = read_pairs(frame, validated(ReadOptions, reading))
    integers = [pa.array(column) for _, column in frame.select_dtypes("integer").items()]
    users, items = (
        next((column for column in integers if column.cast(pa.string()).equals(ids)), ids)
        for ids in (users, items)
    )
    return users, items, times


def _echoed(ids: pa.Array) -> Any:
    """Integers stay integers, so that an answer joins with the table that it came from."""
    if pa.types.is_integer(ids.type):
        return np.array(ids)
    return pd.array(ids if ids.type in (pa.string(), pa.large_string()) else canonical_ids(ids), "str")


def _paired(users: Any, items: Any, times: Any) -> tuple[Any, Any]:
    one_user, one_item = (isinstance(ids, str) or not isinstance(ids, Sized) for ids in (users, items))
    lengths = [
        len(ids) for ids, one in ((users, one_user), (items, one_item), (times, times is None)) if not one
    ]
    count = lengths[0] if lengths else 1
    return [users] * count if one_user else users, [items] * count if one_item else items
