"""The rows of a SQL query. The source is a database URL, then `#`, then a query or the name of a table."""

import re
from collections.abc import Sequence
from typing import Any
from urllib.parse import quote

import pyarrow as pa

from recsys.data.ids import canonical_id
from recsys.data.reader.formats import to_arrow
from recsys.data.reader.parts import joined
from recsys.data.reader.table import HEAD_ROWS, Table
from recsys.errors import RecsysError

_SOURCE = re.compile(r"(?P<url>\w[\w+]*://(?:[^\s/]*@)?[^#]*)#?(?P<query>.*)", re.DOTALL)
_TABLE = re.compile(r'(?:(?P<schema>\w+|"[^"]+")\.)?(?P<name>\w+|"[^"]+")')
_BATCH = 10_000


def is_url(source: str) -> bool:
    return bool(_SOURCE.match(source))


def name_of(source: str) -> str:
    """Only the kind of database, since a mistyped URL can have its password anywhere."""
    return f"the {re.split(r'[+:]', source)[0]} query"


def read_query(source: str, encoding: str | None) -> Table:
    import sqlalchemy  # slow to import

    found, origin = _SOURCE.match(source), name_of(source)
    if not (found and (query := found["query"].strip())):
        raise RecsysError(
            "a URL must name a database and then a table or a query, as in "
            "'sqlite:///shop.db#SELECT * FROM ratings'; download any other file first"
        )
    try:
        url = sqlalchemy.make_url(found["url"].replace("postgres://", "postgresql://", 1))
        if url.get_backend_name() == "sqlite":  # read only, or SQLite would create a file that is missing
            path = url.database or ""
            url = url.set(database=path if path.startswith("file:") else f"file:{quote(path)}")
            url = url.update_query_dict({"uri": "true", "mode": "ro"})
        elif url.get_backend_name() == "postgresql":  # a SQL_ASCII database has no encoding of its own
            charset = (encoding or "utf8").replace("cp", "win")
            url = url.update_query_dict({"client_encoding": charset, **url.query})
        with sqlalchemy.create_engine(url, poolclass=sqlalchemy.NullPool).connect() as connection:
            if table := _TABLE.fullmatch(query):
                schema, name = (part and part.strip('"') for part in table.groups())
                if sqlalchemy.inspect(connection).has_table(name, schema):  # with its capitals
                    quoting = connection.dialect.identifier_preparer
                    query = quoting.format_table(sqlalchemy.table(name, schema=schema))
                query = f"SELECT * FROM {query}"
            streaming = connection.execution_options(no_parameters=True, stream_results=True)
            rows = streaming.exec_driver_sql(query)
            names = list(rows.keys())
            batches = [list(map(_column, zip(*batch, strict=True))) for batch in rows.partitions(_BATCH)]
    except (sqlalchemy.exc.DBAPIError, ImportError, OSError) as error:
        cause = str(getattr(error, "orig", error)).partition("\n")[0]
        raise RecsysError(f"cannot run {origin}: {cause}") from None
    except (sqlalchemy.exc.SQLAlchemyError, ValueError):  # these may quote the URL
        raise RecsysError(f"cannot run {origin}: check the URL, and that the query gives rows") from None
    columns = [joined(pieces) for pieces in zip(*batches, strict=True)]
    head = [cells[:HEAD_ROWS] for cells in columns]
    return Table(origin, names, head, lambda _: (dict(enumerate(columns)), []))


def _column(cells: Sequence[Any]) -> pa.ChunkedArray:
    """Binary ids are spelled one by one, so that an id is the same in every batch."""
    return to_arrow([canonical_id(cell) if type(cell) is bytes else cell for cell in cells])
