"""The layouts of the MovieLens folders, and of their files that have no header."""

from dataclasses import dataclass, replace
from typing import cast

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from recsys.data.options import ReadOptions
from recsys.data.reader.files import File, contents, is_folder
from recsys.data.reader.formats import read_table
from recsys.data.reader.table import Table

_RATINGS = ("u.data", "ratings.dat", "ratings.csv")
_ITEMS = ("u.item", "movies.dat", "movies.csv")
_USERS = ("u.user", "users.dat")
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


@dataclass(frozen=True)
class Tables:
    """Where a source keeps its ratings, and its side tables if it has any."""

    ratings: File | pd.DataFrame
    items: File | pd.DataFrame | None = None
    users: File | pd.DataFrame | None = None


def find_tables(path: File) -> Tables | None:
    """A file is its own ratings. A folder or zip has a MovieLens layout, or holds just one file."""
    if not is_folder(path):
        return Tables(path)
    files = {name.removesuffix(".gz"): file for name, file in contents(path).items()}
    ratings, items, users = (
        next((files[name] for name in names if name in files), None) for names in (_RATINGS, _ITEMS, _USERS)
    )
    if ratings is not None:
        return Tables(ratings, items, users)
    return Tables(*files.values()) if len(files) == 1 and path.is_file() else None


def read_side(source: File | pd.DataFrame, options: ReadOptions) -> Table:
    """Reads a table of items or users, by its MovieLens layout if it has the name of one."""
    if (
        isinstance(source, pd.DataFrame)
        or (name := source.name.lower().removesuffix(".gz")) not in _HEADERLESS
    ):
        return read_table(source, options)
    # 10M has a movies.dat too, in UTF-8. Only 1M has a users.dat.
    if options.encoding is None and (name.startswith("u.") or _has_sibling(source, "users.dat")):
        options = options.model_copy(update={"encoding": "latin-1"})
    separator, names = _HEADERLESS[name]
    table = read_table(source, options, separator=separator, names=names)
    return _with_genres_joined(table) if name == "u.item" else table


def _has_sibling(file: File, name: str) -> bool:
    folder = cast(File, file.parent)
    return (folder / name).exists()


def _with_genres_joined(table: Table) -> Table:
    """100K has a 0/1 column for each genre, where later sets have one column of `Action|Comedy`."""
    flags = zip(_GENRES_100K, table.columns[-len(_GENRES_100K) :], strict=True)
    genres = [pc.if_else(pc.equal(flag, "1"), genre, pa.scalar("")) for genre, flag in flags]
    joined = pc.binary_join_element_wise(*genres, "|")
    return replace(table, names=["id", "title", "genres"], columns=[*table.columns[:2], joined])
