"""The layouts of the MovieLens folders, and of their files that have no header."""

from dataclasses import replace
from typing import cast

import pyarrow as pa
import pyarrow.compute as pc

from recsys.data.options import ReadOptions
from recsys.data.reader.files import File, contents, family, is_hidden, read_bytes
from recsys.data.reader.formats import read_table
from recsys.data.reader.table import Table
from recsys.errors import RecsysError

_FILES = {
    "events": ("u.data", "ratings.dat", "ratings.csv"),
    "item": ("u.item", "movies.dat", "movies.csv"),
    "user": ("u.user", "users.dat"),
}
_GENRES_100K = [
    *("(no genres listed)", "Action", "Adventure", "Animation", "Children's", "Comedy", "Crime"),
    *("Documentary", "Drama", "Fantasy", "Film-Noir", "Horror", "Musical", "Mystery", "Romance", "Sci-Fi"),
    *("Thriller", "War", "Western"),
]
# File name: separator, and column names. A column without a name is not used.
_HEADERLESS = {
    "u.item": ("|", ["id", "title", "", "", "", *_GENRES_100K]),
    "u.user": ("|", ["id", "age", "gender", "occupation", ""]),
    "movies.dat": ("::", ["id", "title", "genres"]),
    "users.dat": ("::", ["id", "gender", "age", "occupation code", ""]),
}


def find_files(folder: File) -> dict[str, File]:
    """The files of events, items and users, if a folder or zip has them under MovieLens's names."""
    entries = [entry for entry in contents(folder) if not is_hidden(entry.name)]
    if len(entries) == 1 and entries[0].is_dir():  # a zip's wrapping folder
        return find_files(entries[0])
    files = {file.name.lower().removesuffix(".gz"): file for file in entries}
    found = {role: files[name] for role, names in _FILES.items() for name in reversed(names) if name in files}
    if "user" in found and not _layout(found["user"]):  # MovieTweetings lists Twitter ids there
        del found["user"]
    if "events" not in found:
        return {}
    siblings = [file for file in files.values() if family(file) == family(found["events"])]
    if len(siblings) > 1 and len(found) > 1:
        raise RecsysError(
            f"{folder} has several files of ratings beside its side tables. Name the one to read, or a "
            "pattern for all of them, and give the tables with --items and --users"
        )
    return found if len(siblings) == 1 else {}  # ratings.csv and ratings-2.csv are parts


def read_file(file: File, options: ReadOptions) -> Table:
    """Reads a table, by its MovieLens layout if it has the name and the shape of one."""
    if not (names := _layout(file)):
        return read_table(file, options)
    # 10M has a movies.dat too, in UTF-8. Only 1M has a users.dat like this.
    users = cast(File, file.parent) / "users.dat"
    is_latin_1 = file.name.lower().startswith("u.") or (users.exists() and _layout(users))
    if is_latin_1 and options.encoding is None:
        options = options.model_copy(update={"encoding": "latin-1"})
    table = read_table(file, options, names).whole()
    if names[-1] == _GENRES_100K[-1]:
        return _with_genres_joined(table)
    return table if names[-1] else replace(table, names=names[:-1], columns=table.columns[:-1])


def _layout(file: File) -> list[str] | None:
    separator, names = _HEADERLESS.get(file.name.lower().removesuffix(".gz"), ("", None))
    first_line = read_bytes(file)[:9999].lstrip().partition(b"\n")[0] if names else b""
    return names if names and first_line.count(separator.encode()) == len(names) - 1 else None


def _with_genres_joined(table: Table) -> Table:
    """100K has a 0/1 column for each genre, where later sets have one column of `Action|Comedy`."""
    flags = zip(_GENRES_100K, table.columns[-len(_GENRES_100K) :], strict=True)
    genres = [pc.if_else(pc.equal(flag, "1"), genre, pa.scalar("")) for genre, flag in flags]
    joined = pc.binary_join_element_wise(*genres, "|")
    return replace(table, names=["id", "title", "genres"], columns=[*table.columns[:2], joined])
