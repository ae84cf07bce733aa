"""A table that lies in several files: a folder of parts or of days, a zip of them, or a pattern's matches."""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path, PurePath
from typing import cast
from urllib.parse import unquote

import numpy as np
import pyarrow as pa

from recsys.data.ids import plain
from recsys.data.options import ReadOptions
from recsys.data.reader.files import File, contents, family, is_folder, is_hidden, modified, shown, suffix
from recsys.data.reader.formats import to_arrow
from recsys.data.reader.movielens import read_file
from recsys.data.reader.table import BadRows, Cells, Table
from recsys.errors import RecsysError

Part = Callable[[ReadOptions], Table]
"""Opens one file, when its turn comes."""
_TRANSACTION_LOGS = {"_delta_log": "Delta", ".hoodie": "Hudi", "metadata/version-hint.text": "Iceberg"}


def parts_of(root: File, matches: Sequence[Path] = ()) -> list[Part]:
    """A file, the files in a folder, or the matches of a pattern below `root`, with 9 before 10."""
    if not is_folder(root):
        return [partial(_read_part, root, PurePath())]
    wanted = [match for match in matches if not _is_passed_over(match.relative_to(str(root)))]
    entries: Sequence[File] = wanted if matches else [root]
    for folder in {above for entry in entries for above in Path(str(entry)).absolute().parents}:
        _refuse_a_table_with_history(folder)
    files = list({str(file): file for entry in entries for file in _files_in(entry)}.values())
    files.sort(key=lambda file: re.sub(r"\d+", lambda number: number[0].zfill(20), str(file)))
    if not files:
        raise RecsysError(f"{shown(root)} holds no files of data")
    families = list({family(file): file.name for file in files}.values())
    if len(families) > 1 and not matches and suffix(root) != ".parquet":  # train.csv and test.csv stay apart
        raise RecsysError(
            f"{shown(root)} holds files that do not look like parts of one table, such as "
            f"{families[0]!r} and {families[1]!r}; name one, or a pattern such as '*.csv'"
        )
    filled = [file for file in files if not isinstance(file, Path) or file.stat().st_size]
    return [partial(_read_part, file, PurePath(str(file)).relative_to(str(root))) for file in filled or files]


def tables(parts: Sequence[Part], options: ReadOptions) -> Iterator[Table]:
    """The parts that have rows, opened one at a time."""
    origins, empty = [], True
    for part in parts:
        table = part(options)
        origins.append(table.origin)
        if len(table):
            empty = False
            yield table
    if empty:
        raise RecsysError(f"{origins[0]} has no rows of data")


def one_table(parts: Iterable[Table], skip_bad_rows: bool) -> Table:
    """Every column of every part, in the first part's order."""
    first, *others = whole = [part.whole() for part in parts]
    if not others:
        return first
    good = [np.flatnonzero(part.good_rows([], skip_bad_rows)[0]) for part in whole]
    alike = (_columns_like(first, part) for part in whole)
    kept = [[column.take(rows) for column in part] for part, rows in zip(alike, good, strict=True)]
    owners, places = np.repeat(range(len(whole)), list(map(len, good))), np.concatenate(good)

    def in_parts(row: int) -> str:
        return whole[int(owners[row])].where(int(places[row]))

    columns = [joined(pieces) for pieces in zip(*kept, strict=True)]
    origin, newest = f"{first.origin} and {len(others):,} more", max(part.modified for part in whole)
    return Table(origin, first.names, columns, in_parts=in_parts, modified=newest)


def joined(pieces: Sequence[pa.Array | pa.ChunkedArray]) -> pa.ChunkedArray:
    """One column of several parts. Where they disagree on its type, it is text."""
    kinds = {piece.type for piece in pieces}
    if len(kinds) > 1 and any(map(pa.types.is_nested, kinds)):  # such as lists, and a part with only nulls
        return to_arrow([cell for piece in pieces for cell in piece.to_pylist()])
    alike = pieces if len(kinds) == 1 else [piece.cast(pa.string()) for piece in pieces]
    return pa.concat_tables([pa.table({"": piece}) for piece in alike])[0]


def _columns_like(first: Table, part: Table) -> list[pa.ChunkedArray]:
    """Columns are matched by name. Those that share a name, or have none, keep their order."""
    wanted, names = (table.names or [""] * len(table.columns) for table in (first, part))
    if sorted(names) != sorted(wanted):
        raise RecsysError(f"{part.origin} does not have the same columns as {first.origin}")
    by_name: dict[str, list[pa.ChunkedArray]] = {}
    for name, column in zip(names, part.columns, strict=True):
        by_name.setdefault(name, []).append(column)
    return [by_name[name].pop(0) for name in wanted]


def _files_in(entry: File) -> Iterator[File]:
    if not is_folder(entry):
        yield entry
        return
    if entries := contents(entry):
        _refuse_a_table_with_history(cast(File, entries[0].parent))  # inside it, if it is a zip
    for inner in entries:
        if inner.is_dir() and not is_hidden(inner.name):
            yield from _files_in(inner)
        elif not inner.name.lower().startswith((".", "_", "readme", "license")):
            yield inner


def _is_passed_over(match: Path) -> bool:
    """A pattern may ask for `_draft.csv`, but never means `_temporary/` or `_metadata`."""
    return any(map(is_hidden, match.parts[:-1] if match.suffix else match.parts))


def _refuse_a_table_with_history(folder: File) -> None:
    for log, kind in _TRANSACTION_LOGS.items():
        if (folder / log).exists():
            raise RecsysError(
                f"{shown(folder)} is a {kind} table, whose files include deleted rows; export it"
            )


def _read_part(file: File, below_root: PurePath, options: ReadOptions) -> Table:
    """Folders such as `user=001` hold a column that the files leave out. It is text, so 001 stays 001."""
    head = replace(read_file(file, options), modified=modified(file))
    folders = (folder.split("=", 1) for folder in below_root.parts[:-1] if "=" in folder)
    keys = {key: unquote(value) for key, value in folders if head.names and key not in head.names}
    values = [None if value == "__HIVE_DEFAULT_PARTITION__" else value for value in keys.values()]

    def with_keys(table: Table) -> list[pa.ChunkedArray]:
        constants = (pa.repeat(pa.scalar(value, pa.string()), len(table)) for value in values)
        return [*table.columns, *map(plain, constants)]

    def read(wanted: list[int]) -> tuple[Cells, Sequence[BadRows]]:
        whole = head.whole(n for n in {0, *wanted} if n < len(head.columns))
        return dict(enumerate(with_keys(whole))), whole.bad

    if not (head.names and keys):
        return head
    return replace(head, names=[*head.names, *keys], columns=with_keys(head), read=read)
