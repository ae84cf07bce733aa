"""What is known of items or users besides their ratings."""

import logging
from dataclasses import dataclass
from typing import Literal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from recsys.data.features import as_labels, as_numbers, feature_matrix, has_bars
from recsys.data.ids import Vocabulary
from recsys.data.options import ReadOptions
from recsys.data.reader.cells import to_ids, to_numbers
from recsys.data.reader.columns import by_name
from recsys.data.reader.names import TAGS, TITLES, normal
from recsys.data.reader.table import Table, counted

log = logging.getLogger(__name__)

Side = Literal["item", "user"]
_YEAR_IN_TITLE = r"\((?P<year>(?:18|19|20)\d\d)\)[^()]*$"


@dataclass(frozen=True, eq=False)
class SideTable:
    """Row `n` of each field belongs to row `n` of `ids`. A missing title is null; missing tags are []."""

    ids: Vocabulary
    titles: pa.Array | None
    tags: pa.Array | None
    features: NDArray[np.float32]
    feature_names: list[str]
    available: NDArray[np.bool_] | None = None

    def __len__(self) -> int:
        return len(self.ids)


def to_side_table(table: Table, side: Side, options: ReadOptions) -> SideTable:
    id_column = _find_ids(table, side, options)
    ids, rows = _last_row_of_each_id(table, id_column, options)
    # A pandas index is saved without a name, or under the one that pandas makes up.
    names = table.names or [f"column {n + 1}" for n in range(len(table.columns))]
    columns = {
        name: _as_text(table.columns[n].take(rows).combine_chunks())
        for n, name in enumerate(names)
        if n != id_column and normal(name) not in ("", "unnamed0", "index")
    }
    titles = columns.pop(name) if (name := _find_titles(columns, table.names is not None)) else None

    numbers = {name: found for name, text in columns.items() if (found := as_numbers(name, text)) is not None}
    if titles is not None and not any("year" in normal(name) for name in numbers):
        numbers["year"] = to_numbers(pc.extract_regex(titles, _YEAR_IN_TITLE).flatten()[0])
    labels = {name: as_labels(name, text) for name, text in columns.items() if name not in numbers}
    named_tags = (name for wanted in TAGS for name in labels if normal(name) == wanted)
    tags = next(named_tags, None) or next((name for name in labels if has_bars(columns[name])), None)
    return SideTable(ids, titles, labels[tags] if tags else None, *feature_matrix(len(ids), numbers, labels))


def _find_ids(table: Table, side: Side, options: ReadOptions) -> int:
    """The column named as in the ratings, or as such ids usually are, or else the first."""
    if table.names is None:
        return 0
    names = [normal(name) for name in table.names]
    chosen = normal(getattr(options, f"{side}_column") or "")
    if chosen and chosen in names:
        return names.index(chosen)
    usual = by_name(table, side, [n for n, name in enumerate(names) if name not in TITLES])
    if "id" in names and (usual is None or names[usual] != f"{side}id"):
        # Beside `id`, an `artist_id` or an `isbn` is only a fact about the item.
        return names.index("id") if usual is None or names.index("id") < usual else usual
    return next((n for n, name in enumerate(names) if name), 0) if usual is None else usual


def _last_row_of_each_id(
    table: Table, position: int, options: ReadOptions
) -> tuple[Vocabulary, NDArray[np.int64]]:
    ids, faults = to_ids(table, position)
    good = np.flatnonzero(table.good_rows(faults, options.skip_bad_rows))
    vocabulary, id_rows = Vocabulary.encode(ids.take(good))
    last = np.zeros(len(vocabulary), np.int64)
    np.maximum.at(last, id_rows, good)
    if len(good) < len(table):
        log.warning("Skipped %s of %s", counted(len(table) - len(good), "bad row"), table.origin)
    if len(last) < len(good):
        log.warning("%s repeats ids; dropped %s", table.origin, counted(len(good) - len(last), "earlier row"))
    return vocabulary, last


def _find_titles(columns: dict[str, pa.Array], named: bool) -> str | None:
    """Without a header, titles are the first column after the ids, if it is text that seldom repeats."""
    if named:
        return next((name for wanted in TITLES for name in columns if normal(name) == wanted), None)
    for name, text in list(columns.items())[:1]:
        if as_numbers(name, text) is None and pc.count_distinct(text).as_py() > 0.9 * len(text):
            return name
    return None


def _as_text(column: pa.Array) -> pa.Array:
    """Any type as text, so that a table gives the same features from every format. Empty is null."""
    try:
        if pa.types.is_list(column.type) or pa.types.is_large_list(column.type):
            column = pc.binary_join(column.cast(pa.list_(pa.string())), "|")
        text = pc.utf8_normalize(column.cast(pa.string()), "NFC")
    except pa.ArrowException:  # nested records and raw bytes describe nothing that we can use
        return pa.nulls(len(column), pa.string())
    # Control characters go too, since titles are shown in terminals.
    text = pc.utf8_trim(pc.replace_substring_regex(text, r"[\pZ\p{Cc}]+", " "), " ")
    return pc.if_else(pc.equal(text, ""), None, text)
