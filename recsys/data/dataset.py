"""From a source to events and side tables: the way into this package."""

from dataclasses import replace

import numpy as np
import pyarrow as pa

from recsys.data.options import ReadOptions
from recsys.data.reader.parts import Part, one_table, tables
from recsys.data.reader.reading import Keep, to_events, to_lists, to_pairs
from recsys.data.reader.sources import Source, locate, name_of
from recsys.data.side.joining import join
from recsys.data.side.table import SideTable
from recsys.data.summary import Dataset
from recsys.data.synthetic import from_name
from recsys.data.times import Seconds
from recsys.errors import RecsysError

__all__ = ["Dataset", "Source", "load_dataset", "name_of", "read_lists", "read_pairs"]

_DEFAULTS = ReadOptions()


def load_dataset(
    source: Source,
    options: ReadOptions = _DEFAULTS,
    *,
    items: Source | None = None,
    users: Source | None = None,
    keep: Keep | None = None,
) -> Dataset:
    """Reads files, a named set, a query or a DataFrame. `items` and `users` replace the source's own tables.

    `keep` takes user ids, as Arrow strings, and says whose rows to keep. It runs on each part as it is read.
    """
    if _is_synthetic(source):
        dataset, own = _synthetic(str(source), options, keep), {}
    else:
        own = locate(source)
        dataset = to_events(tables(own["events"], options), options, name_of(source), keep)
        if len(own) > 1:  # MovieLens's layout says what the order is
            dataset = replace(dataset, order_assumed=False)
    if parts := own.get("item") if items is None else _side_parts(items, "item"):
        dataset = replace(dataset, items=_load_side(parts, "item", dataset, options))
    if parts := own.get("user") if users is None else _side_parts(users, "user"):
        dataset = replace(dataset, users=_load_side(parts, "user", dataset, options))
    return dataset


def read_pairs(source: Source, options: ReadOptions = _DEFAULTS) -> tuple[pa.Array, pa.Array, Seconds | None]:
    """The user id, item id and time of each row, in order, repeats included."""
    if _is_synthetic(source):
        events = from_name(str(source)).events
        return events.users.labels(events.user_rows), events.items.labels(events.item_rows), events.times
    return to_pairs(tables(locate(source)["events"], options), options)


def read_lists(source: Source) -> tuple[list[str], list[str]]:
    """The user and the item of each row, best first: by a column `rank` or `score`, or else as they stand."""
    return to_lists(tables(locate(source)["events"], _DEFAULTS))


def _is_synthetic(source: Source) -> bool:
    return isinstance(source, str) and source.partition(":")[0] == "synthetic"


def _synthetic(name: str, options: ReadOptions, keep: Keep | None) -> Dataset:
    dataset = from_name(name)
    events = dataset.events
    if not options.ratings:
        events = replace(events, ratings=events.ratings * float("nan"))
    if keep is not None:
        events = events.take(np.asarray(keep(events.users.ids))[events.user_rows]).compact()
    return replace(dataset, events=events)


def _side_parts(source: Source, role: str) -> list[Part]:
    """A MovieLens folder or name stands for its own table of items or users."""
    found = locate(source)
    if len(found) > 1 and role not in found:
        raise RecsysError(f"{name_of(source)} has no table of {role}s")
    return found.get(role, found["events"])


def _load_side(parts: list[Part], role: str, dataset: Dataset, options: ReadOptions) -> SideTable:
    own_encoding = getattr(options, f"{role}s_encoding")
    options = options.model_copy(update={"encoding": own_encoding or options.encoding})
    try:
        table = one_table(tables(parts, options), options.skip_bad_rows)
        return replace(join(table, role, dataset, options), modified=table.modified)
    except RecsysError as error:
        message = error.args[0].replace("--encoding", f"--{role}s-encoding")
        if options.encoding and not own_encoding and "-encoding" not in message:
            message += (
                f". It was read as {options.encoding}; --{role}s-encoding gives it an encoding of its own"
            )
        raise RecsysError(message) from None
