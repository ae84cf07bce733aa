"""The items as people know them: ids, titles, typed attributes, and whether they can be had."""

import json
from collections.abc import Iterable, Mapping
from copy import copy
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from recsys.data import filters
from recsys.data.changes import Change, changed_items, check_changes, unless_outdated
from recsys.data.columns import Column, Rows, as_lists, as_matrix
from recsys.data.features import Encoder, Matrix
from recsys.data.fields import Field
from recsys.data.ids import Id, Ids, Vocabulary, canonical_id, canonical_ids, contiguous
from recsys.data.reader.names import TAGS
from recsys.data.reader.table import Mask
from recsys.data.schema import ITEM_ID, TITLE
from recsys.data.side import SideTable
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
        notes, saved = (
            table.schema.metadata or {},
            {name: contiguous(table[name]) for name in table.column_names},
        )
        self._encoder = encoder = Encoder.model_validate_json(notes.get(b"encoder", "{}"))
        self._centre = np.array(json.loads(notes.get(b"centre", "[]")), np.float32)
        self._modified = float(notes.get(b"modified", 0))
        self._has_item_table = len(saved) > 1 or b"encoder" in notes

        fields = {_OWN + name: field for name, field in encoder.fields.items()}
        fields |= {"item_id": ITEM_ID, "title": TITLE, "tags": Field(encoder.tags, "labels")}
        self._columns = {
            field.name: Column.of(field, saved[name]) for name, field in fields.items() if name in saved
        }
        matrices = saved.keys() & {"features", "vectors"}
        self._matrices = {name: Column.of(Field(name, "vector"), saved[name]) for name in matrices}

        nothing = pa.nulls(self.unknown, pa.bool_())
        self._stock = np.append(saved.get("available", nothing).cast(pa.float32()), np.nan)  # NaN: not stated
        self.described: Mask = np.arange(self.unknown + 1) < self.unknown
        self.available: Mask = self.described & (self._stock != 0)
        self._ids = np.append(self.fitted.ids, np.array([""], object))
        self._titles = np.append(saved.get("title", nothing), np.array([None]))
        self._added: dict[str, int] = {}

    @classmethod
    def of(cls, ids: Vocabulary, described: SideTable | None) -> "Catalogue":
        if described is None:
            return cls(pa.table({"item_id": ids.ids}))
        rows = described.ids.rows(ids.ids)
        index = pa.array(rows, mask=rows == len(described))
        given = {"title": described.titles, "tags": described.tags, "available": described.stock}
        given |= {_OWN + name: column for name, column in described.columns.items()}
        columns = {name: column.take(index) for name, column in given.items() if column is not None}
        centre = described.features.mean(0)
        for name, matrix in (("features", described.features - centre), ("vectors", described.vectors)):
            if matrix is not None and (width := matrix.shape[1]):
                columns[name] = pa.FixedSizeListArray.from_arrays(
                    np.pad(matrix, ((0, 1), (0, 0)))[rows].ravel(), width
                )
        notes = {"encoder": described.encoder.model_dump_json(), "centre": json.dumps(centre.tolist())}
        return cls(
            pa.table({"item_id": ids.ids, **columns}, metadata=notes | {"modified": str(described.modified)})
        )

    def __len__(self) -> int:
        return len(self._ids)

    @property
    def has_titles(self) -> bool:
        return "title" in self._columns

    @property
    def fields(self) -> list[str]:
        return [column.field.name for column in self._columns.values()]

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
        return self._matrix("features", rows)

    def vectors(self, rows: Rows) -> Matrix:
        """The vectors that the user brought [rows, width], centred. An item without one has zeros."""
        return self._matrix("vectors", rows)

    def texts(self, rows: Rows) -> pa.Array:
        """Each item's title and descriptions as one text."""
        parts = [pa.repeat("", len(rows))]
        for key in sorted(self._columns, key=lambda key: (key != "title", key)):
            if (field := self._columns[key].field).is_description and field.kind in (
                "text",
                "labels",
                "posted",
            ):
                parts.append(pc.binary_join(as_lists(self._columns[key].take(rows)), " "))
        parts = [pc.if_else(pc.equal(part, ""), None, part) for part in parts[1:]] + parts[:1]
        return pc.utf8_rtrim(pc.binary_join_element_wise(*parts, " ", null_handling="skip"), " ")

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
        other._columns = self._columns | {"item_id": self._columns["item_id"].overlaid(rows, pa.array(new))}
        other.described = np.pad(self.described, (0, len(new)))
        # Where someone keeps a list of the items, an id that is not on it is probably a mistake.
        other.available = np.append(
            self.available, np.full(len(new), not (self._has_item_table or self.updates))
        )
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
        stock = self._stock[np.minimum(rows, self.unknown)]
        items = [
            unless_outdated(*each, self._modified)
            for each in zip(merged.values(), ~np.isnan(stock), strict=True)
        ]
        other.described = other.described.copy()
        other.described[rows] = True
        other.available = other.available & other.described
        other.available[rows] = [
            item.get("available", held != 0) for item, held in zip(items, stock, strict=True)
        ]

        # Each item is read again from all its merged fields, so the order of changes leaves no trace.
        posted = self._encoder.read(items, rows)
        other._columns = {
            key: c if key == "item_id" else c.without(rows) for key, c in other._columns.items()
        }
        for key, new in posted.items():
            if key in other._columns:
                other._columns[key] = other._columns[key].overlaid(new.posted_rows, new.posted.values)
            elif new.field.kind != "vector" and key not in self._encoder.fields:
                other._columns[key] = new
        other._columns = {
            key: c for key, c in other._columns.items() if c.field.kind != "posted" or len(c.posted_rows)
        }
        if "title" in posted:
            other._titles = other._titles.copy()
            other._titles[posted["title"].posted_rows] = posted["title"].posted.values.to_pylist()
        other._matrices = {}
        for name, column in self._matrices.items():
            centre = self._centre if name == "features" else 0
            before = as_matrix(Column.of(column.field, column.stored.values).take(rows), 0) + centre
            after = self._encoder.revised(before, rows, posted, vectors=name == "vectors") - centre
            other._matrices[name] = column.overlaid(
                rows, pa.FixedSizeListArray.from_arrays(after.ravel(), after.shape[1])
            )
        return other

    def _matrix(self, name: str, rows: Rows) -> Matrix:
        if name not in self._matrices:
            return np.zeros((len(rows), 0), np.float32)
        return as_matrix(self._matrices[name].take(rows), 0)

    def _tags_key(self) -> str | None:
        return next((key for key in (self._encoder.tags, *TAGS) if key in self._columns), None)

    def _column(self, name: str) -> Column:
        key = self._encoder.key(name)
        if key == "tags" and key not in self._columns:
            key = self._tags_key() or key
        if key in self._columns:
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
