"""The fields of a side table, the names that they go by, and where each part of a post goes."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from functools import cached_property
from typing import Any

from pydantic import BaseModel

from recsys.data.reader.names import normal
from recsys.data.side.changes import Change, without_stock
from recsys.data.side.columns import Column, Rows, taken
from recsys.data.side.fields import Field, years_in

ITEM_ID, TITLE = Field("item_id", "id"), Field("title", "text")
STOCK = Field("?", "number")  # whether an item can be had, under a name that no other column can have
Columns = dict[str, Column]


class Schema(BaseModel, frozen=True):
    fields: dict[str, Field] = {}
    tags_column: str | None = None
    title_column: str | None = None
    id_column: str = ""
    year_from_title: bool = False

    @property
    def tags(self) -> str:
        return self.tags_column or "tags"

    @property
    def tags_field(self) -> Field:
        return self.fields.get(self.tags, Field(self.tags, "labels"))

    def key(self, name: str) -> str:
        """The one name of a field. That of a field that the table lacks is its normal form."""
        return name if name in self.fields else self._keys.get(normal(name), normal(name))

    @cached_property
    def _keys(self) -> dict[str, str]:
        titles = dict.fromkeys(("title", normal(self.title_column or "title")), "title")
        ids = dict.fromkeys(("itemid", normal(self.id_column or "itemid")), "item_id")
        tags = dict.fromkeys(("tags", normal(self.tags)), self.tags)
        return titles | ids | tags | {normal(name): name for name in self.fields}

    def with_posts(self, columns: Columns, rows: Rows, items: Iterable[Change], modified: float) -> Columns:
        """The columns, by key, after posts for these rows. Their table was written at the time `modified`.

        Each item has all the fields that it was ever given, so the order of posts leaves no trace.
        """
        fields = self.fields | {field.name: field for field in (self.tags_field, TITLE, STOCK)}
        stated = taken(columns.get(STOCK.name, Column.of(STOCK)).stored.values, rows).is_valid().to_pylist()
        cells: dict[str, dict[int, Any]] = defaultdict(dict)
        for row, item, is_stated in zip(rows.tolist(), items, stated, strict=True):
            is_outdated = is_stated and item.get("available_at", modified) < modified
            for key, name, cell in self._cells(without_stock(item) if is_outdated else item):
                if key not in fields:
                    fields[key] = Field(name, "posted")
                cells[key][row] = cell
        if self.year_from_title and "year" in fields and (titles := cells.get("title")):
            years = zip(titles, years_in(TITLE.read(list(titles.values()))).to_pylist(), strict=True)
            cells["year"] = {row: year for row, year in years if year} | cells["year"]
        columns = columns | {key: Column.of(fields[key]) for key in cells if key not in columns}
        for key in columns.keys() - {ITEM_ID.name}:
            columns[key] = columns[key].with_posts(rows, cells[key])
        return columns

    def _cells(self, item: Change) -> Iterator[tuple[str, str, Any]]:
        """The key, the given name and the value of each of an item's fields."""
        for name, cell in item.get("features", {}).items():
            if (key := self.key(name)) != ITEM_ID.name:
                yield key, name, cell
        for key, name in ((TITLE.name, "title"), (self.tags, "tags"), (STOCK.name, "available")):
            if name in item:
                yield key, name, item[name]
