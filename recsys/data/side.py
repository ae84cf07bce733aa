"""What is known of items or users besides their events."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from recsys.data.attributes import as_labels, as_numbers, as_text, is_list
from recsys.data.features import Encoder
from recsys.data.ids import Vocabulary, canonical_id, contiguous
from recsys.data.reader.cells import to_numbers
from recsys.data.reader.formats import to_arrow
from recsys.data.reader.names import AVAILABLE, INDEX, TAGS, TITLES, normal
from recsys.data.reader.table import is_blank

_TAG_LISTS = pa.list_(pa.string())


@dataclass(frozen=True, eq=False)
class SideTable:
    """Row `n` of each array belongs to row `n` of `ids`. A missing title is null; missing tags are []."""

    ids: Vocabulary
    titles: pa.Array | None
    tags: pa.Array | None
    features: NDArray[np.float32]
    encoder: Encoder
    available: NDArray[np.bool_] | None = None
    id_column: str = ""
    unused: dict[str, str] = field(default_factory=dict)
    """Each column that was left out, and why."""

    def __len__(self) -> int:
        return len(self.ids)

    def take(self, keep: NDArray[np.bool_]) -> "SideTable":
        return replace(
            self,
            ids=Vocabulary(self.ids.ids.filter(keep)),
            titles=None if self.titles is None else self.titles.filter(keep),
            tags=None if self.tags is None else self.tags.filter(keep),
            features=self.features[keep],
            available=None if self.available is None else self.available[keep],
        )


def describe(
    ids: Vocabulary, cells: Mapping[str, pa.ChunkedArray], *, named: bool = True, id_column: str = ""
) -> SideTable:
    """Finds the titles, tags, availability and features among the columns of a table."""
    columns = {name: contiguous(column) for name, column in cells.items() if normal(name) not in INDEX}
    unused = {name or "(no name)": "row numbers, or unnamed" for name in cells.keys() - columns.keys()}
    title = _first_named(columns, TITLES) if named else _unnamed_titles(columns)
    titles = as_text(columns.pop(title)) if title else None

    available = None
    if stock := _first_named(columns, AVAILABLE):
        flags = to_numbers(columns[stock], words=True)
        if (np.isfinite(flags) | is_blank(columns[stock])).mean() > 0.5:
            available = ~(flags <= 0)  # an item is available unless it is said not to be
            del columns[stock]

    listed = (name for name, column in columns.items() if is_list(name, column))
    tags = _first_named(columns, TAGS) or next(listed, None)
    encoder, reasons = Encoder.fit(columns, titles, tags)
    features = encoder.transform(len(ids), columns, titles)
    labels = as_labels(tags, columns[tags]) if tags else None
    unused |= {name: why for name, why in reasons.items() if name != tags}
    return SideTable(ids, titles, labels, features, encoder, available, id_column, unused)


def changed_items(
    items: Mapping[str, Mapping[str, Any]], changes: Iterable[Mapping[str, Any]]
) -> dict[str, dict[str, Any]]:
    """By id, each item that the changes name, with those changes laid over its fields in `items`.

    What a change leaves out, or gives as None, stays. So do the `features` that it does not name.
    """
    changed: dict[str, dict[str, Any]] = {}
    for change in changes:
        id = canonical_id(change["item_id"])
        before = changed.get(id, items.get(id, {}))
        given = {name: value for name, value in change.items() if value is not None}
        if "features" in given:
            given["features"] = {**before.get("features", {}), **given["features"]}
        changed[id] = {**before, **given, "item_id": id}
    return changed


def with_changes(table: SideTable | None, changes: Sequence[Mapping[str, Any]]) -> SideTable:
    """The table after changes of `item_id` and any of `title`, `tags`, `features` and `available`.

    New ids come last.
    """
    merged = changed_items({}, changes)
    changed, items = Vocabulary(pa.array(list(merged), pa.string())), list(merged.values())
    if table is None:
        flat = [
            item.get("features", {}) | {name: item.get(name) for name in ("title", "tags")} for item in items
        ]
        names = dict.fromkeys(name for item in flat for name, value in item.items() if value is not None)
        table = describe(changed, {name: to_arrow([item.get(name) for item in flat]) for name in names})

    ids = table.ids.extended(changed)
    rows, new = ids.rows(changed.ids), len(ids) - len(table)

    def updated(column: pa.Array | None, name: str, values: pa.Array, absent: Any) -> pa.Array | None:
        given = np.array([name in item for item in items], bool)
        if column is None and not given.any():
            return None
        old = pa.array([], values.type) if column is None else column
        choices = pa.concat_arrays([old, pa.array([absent], values.type), values])
        index = np.minimum(np.arange(len(ids)), len(old))
        index[rows[given]] = len(old) + 1 + np.flatnonzero(given)
        return choices.take(index)

    features = np.pad(table.features, ((0, new), (0, 0)))
    features[rows] = table.encoder.encode_all(items, features[rows])
    titles = as_text(pa.array([item.get("title") for item in items], pa.string()))
    tags = as_labels("tags", pa.array([item.get("tags") for item in items], _TAG_LISTS))
    flags = pa.array([item.get("available") for item in items], pa.bool_())
    old_flags = None if table.available is None else pa.array(table.available)
    available = updated(old_flags, "available", flags, True)
    return replace(
        table,
        ids=ids,
        titles=updated(table.titles, "title", titles, None),
        tags=updated(table.tags, "tags", tags, []),
        features=features,
        available=None if available is None else np.asarray(available),
    )


def _first_named(columns: Mapping[str, pa.Array], names: Sequence[str]) -> str | None:
    by_form = {normal(name): name for name in reversed(list(columns))}
    return next((by_form[name] for name in names if name in by_form), None)


def _unnamed_titles(columns: Mapping[str, pa.Array]) -> str | None:
    """Without a header, titles are the first column that is not numbers, if it seldom repeats."""
    name = next((name for name, column in columns.items() if as_numbers(name, column) is None), None)
    distinct = pc.count_distinct(as_text(columns[name])).as_py() if name else 0
    return name if name and distinct > 0.8 * len(columns[name]) else None
