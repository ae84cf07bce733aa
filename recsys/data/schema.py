"""The fields of a side table, and the names that they go by."""

from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel

from recsys.data.columns import Column
from recsys.data.fields import Field, years_in
from recsys.data.reader.names import normal

ITEM_ID, TITLE = Field("item_id", "id"), Field("title", "text")


class Schema(BaseModel, frozen=True):
    fields: dict[str, Field] = {}
    tags_column: str | None = None
    title_column: str | None = None
    id_column: str = ""
    year_from_title: bool = False

    @property
    def tags(self) -> str:
        return self.tags_column or "tags"

    def key(self, name: str) -> str:
        """The one name of a field. That of a field that training never saw is its normal form."""
        return name if name in self.fields else self._keys.get(normal(name), normal(name))

    @cached_property
    def _keys(self) -> dict[str, str]:
        titles = dict.fromkeys(("title", normal(self.title_column or "title")), "title")
        ids = dict.fromkeys(("itemid", normal(self.id_column or "itemid")), "item_id")
        tags = dict.fromkeys(("tags", normal(self.tags)), self.tags)
        return titles | ids | tags | {normal(name): name for name in self.fields}

    def read(self, items: Sequence[Mapping[str, Any]], rows: NDArray[np.int64]) -> dict[str, Column]:
        """What was posted for the items at these rows, as typed columns by key."""
        fields = {self.tags: Field(self.tags, "labels"), **self.fields, "title": TITLE}
        cells: dict[str, dict[int, Any]] = {}
        for row, item in zip(rows.tolist(), items, strict=True):
            for name, cell in item.get("features", {}).items():
                if (key := self.key(name)) != "item_id":
                    fields.setdefault(key, Field(name, "posted"))
                    cells.setdefault(key, {})[row] = cell
            for name, key in (("title", "title"), ("tags", self.tags)):
                if name in item:
                    cells.setdefault(key, {})[row] = item[name]
        if self.year_from_title and "year" in fields and (titles := cells.get("title")):
            years = zip(titles, years_in(TITLE.read(list(titles.values()))).to_pylist(), strict=True)
            cells["year"] = {row: year for row, year in years if year} | cells.get("year", {})
        return {key: Column.of_posted(fields[key], by_row) for key, by_row in cells.items()}
