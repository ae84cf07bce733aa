"""The items as people know them: ids, titles, tags, and whether they can be had."""

import json
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from recsys.data.features import Encoder
from recsys.data.ids import Id, Ids, Vocabulary, canonical_id, canonical_ids, contiguous
from recsys.data.reader.table import Mask
from recsys.data.side import SideTable, changed_items
from recsys.errors import RecsysError

ITEM_FIELDS = ("item_id", "title", "tags", "features", "available")


class Catalogue:
    """The rows are the fitted items, then the row `unknown`, then each item that has been added since.

    Any thread may read it while one changes it. `table` stays as it was in training, and is what is saved.
    `updates` holds the latest fields of each item that was changed, and `revision` counts those changes.
    """

    def __init__(self, table: pa.Table) -> None:
        self.table, self.fitted = table, Vocabulary(table["item_id"])
        self.unknown = len(self.fitted)
        self.ids: list[str] = [*self.fitted.ids.to_pylist(), ""]
        self.titles: list[str | None] = [*self._column("title", None), None]
        self.has_titles = "title" in table.column_names
        self.available: Mask = np.array([*self._column("available", True), False])
        self.updates: dict[str, dict[str, Any]] = {}
        self.revision = 0
        self._added: dict[str, int] = {}
        self._by_tag: dict[str, set[int]] | None = None

    @classmethod
    def of(cls, ids: Vocabulary, described: SideTable | None) -> "Catalogue":
        columns, notes = {"item_id": ids.ids}, {}
        if described is not None:
            rows = described.ids.rows(ids.ids)
            index = pa.array(rows, mask=rows == len(described))
            texts = {"title": described.titles, "tags": described.tags}
            columns |= {name: column.take(index) for name, column in texts.items() if column is not None}
            if described.available is not None:
                columns["available"] = pa.array(described.available).take(index).fill_null(True)
            if width := described.features.shape[1]:
                centre = described.features.mean(0)
                features = np.vstack([described.features, centre])[rows] - centre
                columns["features"] = pa.FixedSizeListArray.from_arrays(features.ravel(), width)
                notes = {
                    "encoder": described.encoder.model_dump_json(),
                    "centre": json.dumps(centre.tolist()),
                }
        return cls(pa.table(columns, metadata=notes))

    def __len__(self) -> int:
        return len(self.ids)

    def row(self, id: Id) -> int:
        row = self.fitted.row(id)
        return self._added.get(canonical_id(id), row) if row == self.unknown else row

    def rows(self, ids: Ids) -> NDArray[np.int64]:
        rows = self.fitted.rows(ids)
        if self._added and len(others := np.flatnonzero(rows == self.unknown)):
            spellings = canonical_ids(ids).take(others).to_pylist()
            rows[others] = [self._added.get(id, self.unknown) for id in spellings]
        return rows

    def known_rows(self, ids: Iterable[Id] | Id) -> NDArray[np.int64]:
        rows = self.rows([ids] if isinstance(ids, str) or not isinstance(ids, Iterable) else list(ids))
        return rows.compress(rows != self.unknown)

    def describe(self, rows: NDArray[Any]) -> dict[str, list[Any]]:
        """The columns that name these items in an answer."""
        positions = rows.tolist()
        titles = {"title": [self.titles[row] for row in positions]} if self.has_titles else {}
        return {"item_id": [self.ids[row] for row in positions], **titles}

    def tagged(self, tag: str) -> NDArray[np.int64]:
        """The rows of the items with a genre or tag, in any letter case."""
        if not (by_tag := self._tag_index()):
            raise RecsysError("this model has no genres or tags; train it with an item table that has them")
        if (rows := by_tag.get(_plain(tag))) is None:
            raise RecsysError(f"no item has the tag {tag!r}; some are: {', '.join(list(by_tag)[:20])}")
        return np.array(list(rows), np.int64)

    def features(self, rows: NDArray[np.int64]) -> NDArray[np.float32]:
        """These items' side features [rows, width] as they are now, less the average item's."""
        if "features" not in self.table.column_names:
            return np.zeros((len(rows), 0), np.float32)
        notes = self.table.schema.metadata
        centre = np.array(json.loads(notes[b"centre"]), np.float32)
        features, fitted = np.zeros((len(rows), len(centre)), np.float32), rows < self.unknown
        saved = contiguous(self.table["features"]).take(rows[fitted])
        features[fitted] = np.asarray(saved.flatten()).reshape(-1, len(centre))
        updates = self.updates
        if changed := [n for n, row in enumerate(rows.tolist()) if self.ids[row] in updates]:
            items = [updates[self.ids[rows[n]]] for n in changed]
            encoder = Encoder.model_validate_json(notes[b"encoder"])
            features[changed] = encoder.encode_all(items, before=features[changed] + centre) - centre
        return features

    def add(self, ids: list[str]) -> NDArray[np.int64]:
        """The rows of distinct, canonical ids. Each id that is new gets a row, and is not yet available."""
        rows = self.rows(ids)
        if len(new := np.flatnonzero(rows == self.unknown)):
            rows[new] = len(self) + np.arange(len(new))
            # A reader finds a row through `_added`, so that comes last.
            self.available = np.pad(self.available, (0, len(new)))
            self.titles += [None] * len(new)
            self.ids += [ids[position] for position in new]
            self._added.update(zip(self.ids[-len(new) :], rows[new].tolist(), strict=True))
        return rows

    def offer_while_used(self, rows: NDArray[Any], counts: NDArray[np.int64]) -> None:
        """An item that only events have named is available for as long as it has any. `counts` are by row."""
        for row in set(rows[rows > self.unknown].tolist()):
            if self.ids[row] not in self.updates:
                self.available[row] = counts[row] > 0

    def update(self, changes: Iterable[Mapping[str, Any]]) -> NDArray[np.int64]:
        """Adds or changes items, and returns their rows. A field that is absent or None stays as it is."""
        merged = changed_items(self.updates, map(_checked, changes))
        rows, tags = self.add(list(merged)), {}
        for row, item in zip(rows.tolist(), merged.values(), strict=True):
            self.titles[row] = item.get("title", self.titles[row])
            self.has_titles |= "title" in item
            self.available[row] = item.get("available", row > self.unknown or self.available[row])
            if "tags" in item:
                tags[row] = item["tags"]
        if tags:
            self._by_tag = _retagged(self._tag_index(), tags)
        self.updates = self.updates | merged
        self.revision += 1
        return rows

    def _tag_index(self) -> dict[str, set[int]]:
        if self._by_tag is None:
            fitted = _retagged({}, dict(enumerate(self._column("tags", None))))
            self._by_tag = self._by_tag or fitted  # a change may have come meanwhile
        return self._by_tag

    def _column(self, name: str, absent: Any) -> list[Any]:
        values = self.table[name].to_pylist() if name in self.table.column_names else [absent] * self.unknown
        return list(values)


def _checked(change: Mapping[str, Any]) -> Mapping[str, Any]:
    """The change, with its tags as a list."""
    if "item_id" not in change or not set(change) <= set(ITEM_FIELDS):
        raise RecsysError(f"an item is a dict with item_id, and any of {', '.join(ITEM_FIELDS[1:])}")
    tags = change.get("tags")
    return {**change, "tags": tags.split("|")} if isinstance(tags, str) else change


def _retagged(by_tag: dict[str, set[int]], tags: Mapping[int, Iterable[str] | None]) -> dict[str, set[int]]:
    """A new index, in which these rows have these tags and no others."""
    changed = set(tags)
    index = {tag: rows if rows.isdisjoint(changed) else rows - changed for tag, rows in by_tag.items()}
    additions: dict[str, set[int]] = {}
    for row, own in tags.items():
        for tag in own or ():
            additions.setdefault(_plain(tag), set()).add(row)
    return index | {tag: index.get(tag, set()) | rows for tag, rows in additions.items()}


def _plain(tag: str) -> str:
    return tag.strip().casefold()
