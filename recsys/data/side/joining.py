"""Which column of a side table holds the ids of the events. The names suggest it, and the data decide."""

import logging

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from recsys.data.ids import Vocabulary
from recsys.data.options import ReadOptions
from recsys.data.reader.cells import to_ids
from recsys.data.reader.columns import position_of
from recsys.data.reader.names import INDEX, ROLE_OF, TITLES, is_code, normal
from recsys.data.reader.table import Table, counted
from recsys.data.side.table import SideTable, describe
from recsys.data.summary import Dataset
from recsys.errors import RecsysError

log = logging.getLogger(__name__)

TOTALS = ("total", "totals", "subtotal", "grand total")


def join(table: Table, role: str, dataset: Dataset, options: ReadOptions) -> SideTable:
    """The table of items or of users, with the last row of each id."""
    flag, chosen = f"--{role}s-id-column", getattr(options, f"{role}s_id_column")
    ours, _ = _vocabularies(dataset, role)
    position = position_of(table, chosen, flag) if chosen else _find_ids(table, role, dataset)
    cells, bad = to_ids(table, position)
    good, _ = table.good_rows(bad, options.skip_bad_rows)
    # A spreadsheet's row of sums is no item, and each part of a table may end in one.
    totals = np.flatnonzero(pc.is_in(pc.utf8_lower(cells.cast(pa.string())), pa.array(TOTALS)))
    good[totals[ours.rows(cells.take(totals).to_pylist()) == len(ours)]] = False
    ids, id_rows = Vocabulary.encode(cells.filter(good))
    if not getattr(options, f"{role}_column"):
        _refuse_a_better_match(table, position, role, dataset, ids)
    if len(ours) and not _shared(ids, ours):
        raise RecsysError(
            f"{table.origin} describes none of the {role}s in the ratings: its ids, in column "
            f"{table.label(position)}, are like {ids.ids[:1].to_pylist()} and theirs like "
            f"{ours.ids[:1].to_pylist()}. Name its column of ids with {flag}"
        )
    last = np.zeros(len(ids), np.int64)
    np.maximum.at(last, id_rows, np.flatnonzero(good))
    if repeats := len(id_rows) - len(ids):
        log.warning("%s repeats ids; dropped %s", table.origin, counted(repeats, "earlier row"))

    names = table.names or [str(n + 1) for n in range(len(table.columns))]
    columns = {}
    for n, name in enumerate(names):
        if n != position:
            columns[f"{name} {n + 1}" if name in columns else name] = table.columns[n].take(last)
    return describe(ids, columns, named=table.names is not None, id_column=names[position])


def _find_ids(table: Table, role: str, dataset: Dataset) -> int:
    """A column named as in the events, unless another matches more of their ids. Else the one that does."""
    if table.names is None:
        return 0
    names, (ours, theirs) = [normal(name) for name in table.names], _vocabularies(dataset, role)
    own_names = {f"{role}id", normal(dataset.columns.get(role, role))}
    usual = {name for name, its_role in ROLE_OF.items() if its_role == role}
    named = [n for n, name in enumerate(names) if name in own_names and not name.isdecimal()]
    first = next((n for n, name in enumerate(names) if name not in INDEX), 0)
    likely = [n for n, name in enumerate(names) if name in usual or is_code(table.names[n])]

    matches: dict[int, int] = {}
    cells = {}
    for n in dict.fromkeys([*named, *(likely or [first]), first]):
        try:
            cells[n] = to_ids(table, n)[0].cast("string")
        except RecsysError:  # lists, dates and the like are no ids
            continue
        distinct = Vocabulary(pc.unique(cells[n]))
        # An author_id repeats. The first column may be anything, so it counts only if nothing else does.
        if not matches or (2 * len(distinct) > len(table) and (n in likely or not any(matches.values()))):
            matches[n] = _shared(distinct, ours)
    if not (most := max(matches.values(), default=0)):
        swapped = [n for n in cells if dataset.order_assumed and _shared(Vocabulary(cells[n]), theirs)]
        usual_ids = [n for n in matches if names[n] in usual - set(TITLES)]
        return [*swapped, *named, *usual_ids, *matches, first][0]  # for `join` to refuse with the right cause
    best = next(n for n in matches if matches[n] == most)
    plausible = [n for n in matches if 2 * matches[n] > most or (n in named and is_code(table.names[n]))]
    rivals = [n for n in plausible if not cells[n].equals(cells[best])]
    if rivals and best not in named:
        raise RecsysError(
            f"{table.origin}: column {table.label(best)} matches {counted(most, role)} of the ratings and "
            f"column {table.label(rivals[0])} matches {matches[rivals[0]]:,}; say which holds their ids "
            f"with --{role}s-id-column"
        )
    return best


def _refuse_a_better_match(table: Table, position: int, role: str, dataset: Dataset, ids: Vocabulary) -> None:
    """A side table can show that the events' column was guessed wrongly."""
    key = normal(table.names[position]) if table.names else ""
    usual = key != "id" and is_code(table.names[position] if table.names else "")
    if usual and (twin := next((name for name in dataset.unused if normal(name) == key), None)):
        raise RecsysError(
            f"{table.origin} goes by {twin!r}, but the {role}s of {dataset.name} were taken from its column "
            f"{dataset.columns[role]!r}; choose one of the two with --{role}-column"
        )
    if dataset.order_assumed:
        ours, theirs = _vocabularies(dataset, role)
        own, other = _shared(ids, ours), _shared(ids, theirs)
        if other > own and other > 0.9 * len(theirs) > 0 and own < 0.9 * len(ours):
            raise RecsysError(
                f"{dataset.name} has no header, and {table.origin} describes its column "
                f"{dataset.columns['user' if role == 'item' else 'item']}, not {dataset.columns[role]}; "
                "give positions with --user-column and --item-column"
            )


def _vocabularies(dataset: Dataset, role: str) -> tuple[Vocabulary, Vocabulary]:
    """The ids that a table should describe, and those that it should not."""
    events = dataset.events
    return (events.items, events.users) if role == "item" else (events.users, events.items)


def _shared(ids: Vocabulary, others: Vocabulary) -> int:
    return int(pc.sum(pc.is_in(others.ids, ids.ids), min_count=0).as_py())
