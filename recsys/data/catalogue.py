"""The items as people know them: ids, titles and tags."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from recsys.data.ids import Id, Vocabulary, contiguous
from recsys.data.side import SideTable
from recsys.errors import RecsysError

Mask = NDArray[np.bool_]


@dataclass(frozen=True)
class Catalogue:
    ids: Vocabulary
    titles: pa.Array | None
    tags: pa.Array | None

    @classmethod
    def of(cls, ids: Vocabulary, table: SideTable | None) -> "Catalogue":
        if table is None:
            return cls(ids, None, None)
        rows = table.ids.rows(ids.ids)
        index = pa.array(rows, mask=rows == len(table))
        titles, tags = (
            None if column is None else column.take(index) for column in (table.titles, table.tags)
        )
        return cls(ids, titles, tags)

    @classmethod
    def from_table(cls, table: pa.Table) -> "Catalogue":
        titles, tags = (contiguous(table[n]) if n in table.column_names else None for n in ("title", "tags"))
        return cls(Vocabulary(table["item_id"]), titles, tags)

    def to_table(self) -> pa.Table:
        columns = {"item_id": self.ids.ids, "title": self.titles, "tags": self.tags}
        return pa.table({name: column for name, column in columns.items() if column is not None})

    def describe(self, rows: NDArray[Any]) -> dict[str, pa.Array]:
        """The columns that name these items in an answer."""
        index = pa.array(rows)
        titles = {} if self.titles is None else {"title": self.titles.take(index)}
        return {"item_id": self.ids.ids.take(index), **titles}

    def known_rows(self, ids: Iterable[Id]) -> NDArray[np.int64]:
        rows = self.ids.rows([ids] if isinstance(ids, str) or not isinstance(ids, Iterable) else list(ids))
        return rows[rows < len(self.ids)]

    def among(self, ids: Iterable[Id]) -> Mask:
        return self._mask(self.known_rows(ids))

    def tagged(self, tag: str) -> Mask:
        """The items with a genre or tag, in any letter case."""
        if self.tags is None:
            raise RecsysError("this model has no genres or tags; train it with an item table that has them")
        if (rows := self._rows_by_tag.get(tag.strip().casefold())) is None:
            raise RecsysError(
                f"no item has the tag {tag!r}; some are: {', '.join(list(self._rows_by_tag)[:20])}"
            )
        return self._mask(rows)

    def matching(self, query: str) -> Mask:
        """The items whose title, or else id, has every word of the query, whatever its case and accents."""
        found = np.ones(len(self.ids), bool)
        for word in set(_plain(pa.array([query]))[0].as_py().split()):
            found &= np.asarray(pc.match_substring(self._names, word))
        return found

    @cached_property
    def _names(self) -> pa.Array:
        return _plain(self.ids.ids if self.titles is None else pc.coalesce(self.titles, self.ids.ids))

    @cached_property
    def _rows_by_tag(self) -> dict[str, list[int]]:
        rows: dict[str, list[int]] = {}
        for row, tags in enumerate([] if self.tags is None else self.tags.to_pylist()):
            for tag in tags or ():
                rows.setdefault(tag.casefold(), []).append(row)
        return rows

    def _mask(self, rows: NDArray[np.int64] | list[int]) -> Mask:
        mask = np.zeros(len(self.ids), bool)
        mask[rows] = True
        return mask


def _plain(text: pa.Array) -> pa.Array:
    return pc.replace_substring_regex(pc.utf8_lower(pc.utf8_normalize(text, "NFKD")), r"\p{Mn}", "")
