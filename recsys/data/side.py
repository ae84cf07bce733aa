"""What is known of items or users besides their events."""

import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from recsys.data.attributes import as_labels, as_text, is_list
from recsys.data.changes import Change, unless_outdated
from recsys.data.changes import changed_items as changed_items
from recsys.data.columns import Column
from recsys.data.features import Encoder, Matrix
from recsys.data.fields import Field, untyped, years_in
from recsys.data.ids import Vocabulary, contiguous
from recsys.data.reader.names import INDEX, TAGS, TITLES, normal
from recsys.data.schema import Schema
from recsys.data.stock import in_stock, is_stock


@dataclass(frozen=True, eq=False)
class SideTable:
    """Row `n` of each array belongs to row `n` of `ids`. A missing title is null; missing tags are []."""

    ids: Vocabulary
    titles: pa.Array | None
    tags: pa.Array | None
    features: Matrix
    encoder: Encoder
    stock: pa.Array | None = None
    """Whether each item can be had. Null where the table does not say."""
    id_column: str = ""
    unused: dict[str, str] = field(default_factory=dict)
    """Each column that gives no feature, and why."""
    columns: dict[str, pa.Array] = field(default_factory=dict)
    """The typed columns other than titles, tags and vectors."""
    vectors: Matrix | None = None
    modified: float = field(default_factory=time.time)

    def __len__(self) -> int:
        return len(self.ids)

    @property
    def available(self) -> NDArray[np.bool_] | None:
        return None if self.stock is None else np.asarray(self.stock.fill_null(True))

    def take(self, keep: NDArray[np.bool_]) -> "SideTable":
        return replace(
            self,
            ids=Vocabulary(self.ids.ids.filter(keep)),
            titles=None if self.titles is None else self.titles.filter(keep),
            tags=None if self.tags is None else self.tags.filter(keep),
            features=self.features[keep],
            stock=None if self.stock is None else self.stock.filter(keep),
            columns={name: column.filter(keep) for name, column in self.columns.items()},
            vectors=None if self.vectors is None else self.vectors[keep],
        )


def describe(
    ids: Vocabulary, cells: Mapping[str, pa.ChunkedArray], *, named: bool = True, id_column: str = ""
) -> SideTable:
    """Gives each column of a table its type, and finds the titles, tags, stock and features among them."""
    columns = {name: contiguous(column) for name, column in cells.items() if normal(name) not in INDEX}
    unused = {name or "(no name)": "row numbers, or unnamed" for name in cells.keys() - columns.keys()}
    title = _first_named(columns, TITLES) if named else _unnamed_titles(columns)
    titles = as_text(columns.pop(title)) if title else None
    stocks = {name: found for name in columns if (found := _stock(name, columns[name])) is not None}
    stock = pc.min_element_wise(*stocks.values()).cast(pa.bool_()) if stocks else None  # one "no" is enough
    listed = (name for name, column in columns.items() if name not in stocks and is_list(name, column))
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
    features = encoder.transform(len(ids), typed)
    vectors = encoder.transform(len(ids), typed, vectors=True) if encoder.vectors else None
    labels = typed[tags] if tags else None
    apart = {tags, *(name for group in encoder.vectors for name in group.columns)}
    others = {name: typed[name] for name in typed if name not in apart and fields[name].kind != "vector"}
    return SideTable(ids, titles, labels, features, encoder, stock, id_column, unused, others, vectors)


def with_changes(table: SideTable | None, changes: Sequence[Change]) -> SideTable:
    """The table after changes of `item_id` and any of `title`, `tags`, `features` and `available`.

    New ids come last.
    """
    merged = changed_items({}, changes)
    changed, items = Vocabulary(pa.array(list(merged), pa.string())), list[Change](merged.values())
    if table is None:
        flat = [
            item.get("features", {}) | {n: item[n] for n in ("title", "tags") if n in item} for item in items
        ]
        names = dict.fromkeys(name for item in flat for name, value in item.items() if value is not None)
        table = describe(changed, {name: untyped([item.get(name) for item in flat]) for name in names})
        table = replace(table, modified=0)  # it says nothing that is newer than a change

    ids = table.ids.extended(changed)
    rows, every = ids.rows(changed.ids), np.arange(len(ids))
    flags = Column.of(
        Field("available", "number"), pa.array([], pa.bool_()) if table.stock is None else table.stock
    )
    stated = flags.take(rows).is_valid().to_pylist()
    items = [unless_outdated(*each, table.modified) for each in zip(items, stated, strict=True)]
    said = pa.array([item.get("available") for item in items], pa.bool_())
    stock = flags.overlaid(rows[np.asarray(said.is_valid())], said.drop_null()).take(every)

    encoder = _with_new_fields(table.encoder, items)
    posted = encoder.read(items, rows)
    stored = {**table.columns, "title": table.titles, encoder.tags: table.tags}
    columns = {name: posted[name].take(every) for name in posted.keys() - table.encoder.fields.keys()}
    for name, values in stored.items():
        if values is not None:
            column = Column.of(encoder.fields.get(name, Field(name, "labels")), values)
            if name in posted:
                column = column.overlaid(posted[name].posted_rows, posted[name].posted.values)
            columns[name] = column.take(every)
    titles, tags = columns.pop("title", None), columns.pop(encoder.tags, None)

    def revised(before: Matrix, *, vectors: bool) -> Matrix:
        after = np.pad(before, ((0, len(ids) - len(before)), (0, 0)))
        after[rows] = encoder.revised(after[rows], rows, posted, vectors=vectors)
        return after

    return replace(
        table,
        ids=ids,
        titles=titles,
        tags=None if tags is None else as_labels("tags", tags),
        features=revised(table.features, vectors=False),
        encoder=encoder,
        stock=stock if stock.null_count < len(stock) else None,
        columns={name: columns[name] for name in sorted(columns) if encoder.fields[name].kind != "vector"},
        vectors=None if table.vectors is None else revised(table.vectors, vectors=True),
    )


def _with_new_fields(encoder: Encoder, items: Sequence[Change]) -> Encoder:
    """Training gives a type to each field that only posts have named. They give no features."""
    cells: dict[str, list[object]] = {}
    names: dict[str, str] = {}
    known = {*encoder.fields, "item_id", "title", encoder.tags}
    for item in items:
        for name, cell in item.get("features", {}).items():
            if (key := encoder.key(name)) not in known:
                cells.setdefault(names.setdefault(key, name), []).append(cell)
    new = {name: Field.fit(name, untyped(cells[name]))[0] for name in cells}
    return Encoder(**{**dict(encoder), "fields": encoder.fields | new})


def _stock(name: str, column: pa.Array) -> pa.Array | None:
    """1, 0 or null for each item. None unless the column is named for stock, and most cells are about it."""
    if not is_stock(name):
        return None
    text = as_text(column).dictionary_encode()
    flags = pa.array([in_stock(name, cell) for cell in text.dictionary.to_pylist()], pa.bool_()).take(
        text.indices
    )
    return flags.cast(pa.int8()) if flags.null_count - text.null_count < len(column) / 2 else None


def _first_named(columns: Mapping[str, pa.Array], names: Sequence[str]) -> str | None:
    by_form = {normal(name): name for name in reversed(list(columns))}
    return next((by_form[name] for name in names if name in by_form), None)


def _unnamed_titles(columns: Mapping[str, pa.Array]) -> str | None:
    """Without a header, titles are the first column of words, if it seldom repeats."""
    name = next(
        (name for name in columns if Field.fit(name, columns[name])[0].kind in ("labels", "text")), None
    )
    distinct = pc.count_distinct(as_text(columns[name])).as_py() if name else 0
    return name if name and distinct > 0.8 * len(columns[name]) else None
