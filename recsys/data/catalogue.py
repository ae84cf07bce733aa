"""The items as people know them: ids, titles, typed attributes, and whether they can be had."""

import json
from collections.abc import Iterable, Mapping
from copy import copy
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from recsys.data.ids import Id, Ids, Vocabulary, canonical_id, canonical_ids, contiguous
from recsys.data.reader.names import TAGS
from recsys.data.reader.table import Mask
from recsys.data.side import filters
from recsys.data.side.changes import Change, changed_items, check_changes
from recsys.data.side.columns import Column, Rows, as_lists, as_matrix, taken
from recsys.data.side.features import Encoder, Matrix
from recsys.data.side.fields import Field
from recsys.data.side.schema import ITEM_ID, STOCK, TITLE
from recsys.data.side.table import SideTable
from recsys.errors import RecsysError
from recsys.keywords import suggestion

_OWN = "column:"  # in the saved table, this keeps the user's names apart from ours
_NAMED_IN_ERRORS = 20


class Catalogue:
    """The rows are the fitted items, then the row `unknown`, then each item that has been added since.

    It never changes: `with_ids` and `updated` return another. `table` is as in training, and is saved.
    `updates` holds the merged fields of each item that was put.
    """

    def __init__(self, table: pa.Table) -> None:
        self.table, self.fitted = table, Vocabulary(table["item_id"])
        self.unknown = len(self.fitted)
        self.updates: dict[str, dict[str, Any]] = {}
        notes = table.schema.metadata or {}
        saved = {name: contiguous(table[name]) for name in table.column_names}
        self._encoder = Encoder.model_validate_json(notes.get(b"encoder", "{}"))
        self._centre = np.array(json.loads(notes.get(b"centre", "[]")), np.float32)
        self._modified = float(notes.get(b"modified", 0))
        self._has_item_table = len(saved) > 1 or b"encoder" in notes
        fields = _saved_fields(self._encoder)
        self._columns = {f.name: Column.of(f, saved[name]) for name, f in fields.items() if name in saved}
        self._matrices = {name: saved[name] for name in saved.keys() & {"features", "vectors"}}

        nothing = pa.nulls(self.unknown, pa.bool_())
        self.described: Mask = np.arange(self.unknown + 1) < self.unknown
        in_stock = saved.get("available", nothing).cast(pa.bool_()).fill_null(True)
        self.available: Mask = np.append(in_stock, False)
        # Every answer names its items, and Arrow is slow to fetch a few.
        self._ids = np.append(self.fitted.ids, np.array([""], object))
        self._titles = np.append(saved.get("title", nothing), np.array([None]))
        self._added: dict[str, int] = {}

    @classmethod
    def of(cls, ids: Vocabulary, described: SideTable | None) -> "Catalogue":
        if described is None:
            return cls(pa.table({"item_id": ids.ids}))
        rows, centre = described.ids.rows(ids.ids), described.features.mean(0)
        by_name = {column.field.name: column for column in described.columns.values()}
        posted = {name: column.field for name, column in by_name.items() if column.field.kind == "posted"}
        encoder = described.encoder.model_copy(update={"fields": described.encoder.fields | posted})
        columns = {"item_id": ids.ids}
        for name, field in _saved_fields(encoder).items():
            if field.name in by_name and name != "item_id":
                columns[name] = by_name[field.name].take(rows)
        for name, matrix in (("features", described.features - centre), ("vectors", described.vectors)):
            if width := matrix.shape[1]:
                cells = np.pad(matrix, ((0, 1), (0, 0)))[rows].ravel()
                columns[name] = pa.FixedSizeListArray.from_arrays(cells, width)
        notes = {"encoder": encoder.model_dump_json(), "centre": json.dumps(centre.tolist())}
        notes["modified"] = str(described.modified)
        return cls(pa.table(columns, metadata=notes))

    def __len__(self) -> int:
        return len(self._ids)

    @property
    def has_titles(self) -> bool:
        return "title" in self._columns

    @property
    def fields(self) -> list[str]:
        return [column.field.name for key, column in self._columns.items() if self._is_whole(key)]

    def row(self, id: Id) -> int:
        row = self.fitted.row(id)
        return self._added.get(canonical_id(id), row) if row == self.unknown else row

    def rows(self, ids: Ids) -> Rows:
        rows = self.fitted.rows(ids)
        if self._added and len(others := np.flatnonzero(rows == self.unknown)):
            spellings = canonical_ids(ids).take(others).to_pylist()
            rows[others] = [self._added.get(id, self.unknown) for id in spellings]
        return rows

    def known_rows(self, ids: Iterable[Id] | Id) -> Rows:
        rows = self.rows([ids] if isinstance(ids, str) or not isinstance(ids, Iterable) else list(ids))
        return rows.compress(rows != self.unknown)

    def describe(self, rows: NDArray[Any]) -> dict[str, list[Any]]:
        """The columns that name these items in an answer."""
        titles = {"title": self._titles[rows].tolist()} if self.has_titles else {}
        return {"item_id": self._ids[rows].tolist(), **titles}

    def features(self, rows: Rows) -> Matrix:
        """These items' side features [rows, width], less the average item's."""
        return self._matrix("features", rows, self._centre)

    def vectors(self, rows: Rows) -> Matrix:
        """The vectors that the user brought [rows, width], centred. An item without one has zeros."""
        return self._matrix("vectors", rows, 0)

    def texts(self, rows: Rows) -> pa.Array:
        """Each item's title and descriptions as one text."""
        keys = [key for key, column in self._columns.items() if column.field.is_description]
        keys.sort(key=lambda key: (key != "title", key))
        parts = [pc.binary_join(as_lists(self._columns[key].take(rows)), " ") for key in keys]
        parts = [pc.if_else(pc.equal(part, ""), None, part) for part in parts]
        # Arrow drops a row whose parts are all null, so an empty one comes last.
        joined = pc.binary_join_element_wise(*parts, pa.repeat("", len(rows)), " ", null_handling="skip")
        return pc.utf8_rtrim(joined, " ")

    def matching(self, where: Mapping[str, Any]) -> Mask:
        """Which rows pass a filter, whether they are available or not."""
        mask = filters.matching(where, len(self), self._column)
        mask[self.unknown] = False
        return mask

    def tagged(self, tag: str) -> Rows:
        """The rows of the items with a genre or tag, in any letter case."""
        if (key := self._tags_key()) and len(rows := np.flatnonzero(self.matching({key: tag}))):
            return rows
        if not (some := self.commonest_tags(_NAMED_IN_ERRORS)):
            raise RecsysError("this model has no genres or tags; train it with an item table that has them")
        raise RecsysError(f"no item has the tag {tag!r}; some are: {', '.join(map(str.casefold, some))}")

    def commonest_tags(self, n: int) -> list[str]:
        if (key := self._tags_key()) is None:
            return []
        counts = as_lists(self._columns[key].take(np.arange(len(self)))).flatten().value_counts()
        order = pc.sort_indices(counts, [("counts", "descending"), ("values", "ascending")])
        return list(counts.field("values").take(order[:n]).to_pylist())

    def labels(self, field: str, rows: Rows) -> tuple[Rows, Rows]:
        """A field's labels as numbers. The nth of these rows has codes[starts[n] : starts[n + 1]]."""
        return self._column(field).codes(rows)

    def with_ids(self, ids: list[str]) -> "Catalogue":
        """The catalogue with a row for each of these canonical ids."""
        new = list(dict.fromkeys(ids[n] for n in np.flatnonzero(self.rows(ids) == self.unknown)))
        if not new:
            return self
        other, rows = copy(self), len(self) + np.arange(len(new))
        other._added = self._added | dict(zip(new, rows.tolist(), strict=True))
        other._ids = np.append(self._ids, np.array(new, object))
        other._titles = np.append(self._titles, np.full(len(new), None))
        id_column = self._columns["item_id"].with_posts(rows, dict(zip(rows.tolist(), new, strict=True)))
        other._columns = self._columns | {"item_id": id_column}
        other.described = np.pad(self.described, (0, len(new)))
        # Where someone keeps a list of the items, an id that is not on it is probably a mistake.
        is_listed = self._has_item_table or bool(self.updates)
        other.available = np.append(self.available, np.full(len(new), not is_listed))
        return other

    def check(self, changes: Iterable[Change]) -> None:
        """Refuses a malformed change, and a feature whose name is nearly that of a field."""
        check_changes(changes, [*self._encoder.fields, *self.fields])

    def updated(self, changes: Iterable[Change]) -> "Catalogue":
        """The catalogue with items added or changed. A field that is absent or None stays as it is."""
        if not (merged := changed_items(self.updates, changes)):
            return self
        other = copy(self.with_ids(list(merged)))
        other.updates, rows = self.updates | merged, other.rows(list(merged))
        columns = self._encoder.with_posts(other._columns, rows, merged.values(), self._modified)
        other._columns = columns
        other.described = other.described.copy()
        other.described[rows] = True
        other.available = other.available & other.described
        other.available[rows] = np.asarray(columns.get(STOCK.name, Column.of(STOCK)).take(rows)) != 0
        if columns.get("title") is not self._columns.get("title"):
            other._titles = other._titles.copy()
            other._titles[rows] = columns["title"].take(rows).to_pylist()
        return other

    def _matrix(self, name: str, rows: Rows, centre: Matrix | int) -> Matrix:
        if name not in self._matrices:
            return np.zeros((len(rows), 0), np.float32)
        stored = as_matrix(taken(self._matrices[name], rows), 0)
        return self._encoder.revised(stored, rows, self._columns, name, centre) if self.updates else stored

    def _is_whole(self, key: str) -> bool:
        """Whether a column can be filtered. Where the run did not keep its cells, it has only posts."""
        is_lost = key in self._encoder.fields and not len(self._columns[key].stored.values)
        return key != STOCK.name and not is_lost

    def _tags_key(self) -> str | None:
        return next((key for key in (self._encoder.tags, *TAGS) if key in self._columns), None)

    def _column(self, name: str) -> Column:
        key = self._encoder.key(name)
        if key == "tags" and key not in self._columns:
            key = self._tags_key() or key
        if key in self._columns and self._is_whole(key):
            return self._columns[key]
        if key in self._encoder.fields:
            raise RecsysError(
                f"{name} cannot be used: it is a vector, or the model must be trained again to keep it"
            )
        names = self.fields
        hint = suggestion(name, names) or "."
        raise RecsysError(
            f"the items have no field {name!r}{hint} Some are: {', '.join(names[:_NAMED_IN_ERRORS])}"
        )


def _saved_fields(encoder: Encoder) -> dict[str, Field]:
    """By their names in the saved table."""
    own = {_OWN + name: field for name, field in encoder.kept.items() if name != encoder.tags}
    return own | {"item_id": ITEM_ID, "title": TITLE, "tags": encoder.tags_field, "available": STOCK}
