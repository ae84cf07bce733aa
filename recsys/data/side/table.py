"""What is known of items or users besides their events."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from recsys.data.ids import Vocabulary, contiguous
from recsys.data.reader.names import INDEX, TAGS, TITLES, normal
from recsys.data.side.attributes import as_text, could_be_tags
from recsys.data.side.changes import Change, changed_items
from recsys.data.side.columns import Column
from recsys.data.side.features import Encoder, Matrix
from recsys.data.side.fields import Field, untyped, years_in
from recsys.data.side.schema import STOCK, TITLE, Columns, Schema
from recsys.data.side.stock import stock_of


@dataclass(frozen=True, eq=False)
class SideTable:
    """Row `n` of each column and matrix belongs to row `n` of `ids`."""

    ids: Vocabulary
    encoder: Encoder
    columns: Columns
    features: Matrix
    vectors: Matrix
    unused: dict[str, str] = field(default_factory=dict)
    """Each column that gives no feature, and why."""
    modified: float = 0
    """When it was written. What it says of stock overrides any post from before then."""

    def __len__(self) -> int:
        return len(self.ids)

    @property
    def titles(self) -> pa.Array | None:
        return self._cells(TITLE.name)

    @property
    def tags(self) -> pa.Array | None:
        return self._cells(self.encoder.tags)

    @property
    def available(self) -> NDArray[np.bool_] | None:
        return None if (stock := self._cells(STOCK.name)) is None else np.asarray(stock) != 0

    def take(self, keep: NDArray[np.bool_]) -> "SideTable":
        ids, rows = Vocabulary(self.ids.ids.filter(keep)), np.flatnonzero(keep)
        columns = {key: Column.of(column.field, column.take(rows)) for key, column in self.columns.items()}
        return replace(
            self, ids=ids, columns=columns, features=self.features[keep], vectors=self.vectors[keep]
        )

    def _cells(self, key: str) -> pa.Array | None:
        return self.columns[key].take(np.arange(len(self))) if key in self.columns else None


def describe(
    ids: Vocabulary, cells: Mapping[str, pa.ChunkedArray], *, named: bool = True, id_column: str = ""
) -> SideTable:
    """Gives each column of a table its type, and finds the titles, tags, stock and features among them."""
    columns = {name: contiguous(column) for name, column in cells.items() if normal(name) not in INDEX}
    unused = {name or "(no name)": "row numbers, or unnamed" for name in cells.keys() - columns.keys()}
    title = _first_named(columns, TITLES) if named else _unnamed_titles(columns)
    titles = as_text(columns.pop(title)) if title else None
    stocks = {name: found for name in columns if (found := stock_of(name, columns[name])) is not None}
    listed = (name for name, column in columns.items() if name not in stocks and could_be_tags(name, column))
    tags = _first_named(columns, TAGS) or next(listed, None)

    fields, typed = {}, {}
    for name, column in columns.items():
        fields[name], typed[name] = Field.fit(name, column, labels=name == tags)
    tags = tags if tags and fields[tags].kind == "labels" else None
    has_years = any("year" in normal(name) and fields[name].kind in ("number", "date") for name in fields)
    years = None if titles is None or has_years else years_in(titles)
    from_title = years is not None and years.null_count < len(years)
    if from_title:
        fields["year"], typed["year"] = Field("year", "number"), years
    schema = Schema(
        fields=fields, tags_column=tags, title_column=title, id_column=id_column, year_from_title=from_title
    )

    encoder, reasons = Encoder.fit(schema, {name: typed[name] for name in typed if name not in stocks})
    unused |= {name: why for name, why in reasons.items() if name != tags}
    kept = {name: Column.of(field, typed[name]) for name, field in encoder.kept.items()}
    if titles is not None:
        kept[TITLE.name] = Column.of(TITLE, titles)
    if stocks:  # one "no" is enough
        kept[STOCK.name] = Column.of(STOCK, pc.min_element_wise(*stocks.values()).cast(pa.bool_()))
    features, vectors = (encoder.transform(len(ids), typed, name) for name in ("features", "vectors"))
    return SideTable(ids, encoder, kept, features, vectors, unused)


def with_changes(table: SideTable | None, changes: Sequence[Change]) -> SideTable:
    """The table after changes of `item_id` and any of `title`, `tags`, `features` and `available`.

    New ids come last. Without a table, the changes alone decide the types and the features.
    """
    merged = changed_items({}, changes)
    changed, items = Vocabulary(pa.array(list(merged), pa.string())), merged.values()
    if table is None:
        flat = [i.get("features", {}) | {n: i[n] for n in ("title", "tags") if n in i} for i in items]
        names = dict.fromkeys(name for item in flat for name, value in item.items() if value is not None)
        table = describe(changed, {name: untyped([item.get(name) for item in flat]) for name in names})

    ids, encoder = table.ids.extended(changed), table.encoder
    columns = encoder.with_posts(table.columns, ids.rows(changed.ids), items, table.modified)
    every, new_rows = np.arange(len(ids)), ((0, len(ids) - len(table)), (0, 0))
    features = encoder.revised(np.pad(table.features, new_rows), every, columns, "features")
    vectors = encoder.revised(np.pad(table.vectors, new_rows), every, columns, "vectors")
    return replace(table, ids=ids, columns=columns, features=features, vectors=vectors)


def _first_named(columns: Mapping[str, pa.Array], names: Sequence[str]) -> str | None:
    by_form = {normal(name): name for name in reversed(list(columns))}
    return next((by_form[name] for name in names if name in by_form), None)


def _unnamed_titles(columns: Mapping[str, pa.Array]) -> str | None:
    """Without a header, titles are the first column of words, if it seldom repeats."""
    for name, column in columns.items():
        if Field.fit(name, column)[0].kind in ("labels", "text"):
            return name if pc.count_distinct(as_text(column)).as_py() > 0.8 * len(column) else None
    return None
