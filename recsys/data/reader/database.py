"""The rows of a SQL query. The source is a database URL, then `#`, then a query or the name of a table."""

import re
from pathlib import Path

import pandas as pd

from recsys.data.reader.formats import from_frame
from recsys.data.reader.table import Table
from recsys.errors import RecsysError

_SOURCE = re.compile(r"(?P<url>\w[\w+]*://(?:[^\s/]*@)?[^#]*)#?(?P<query>.*)", re.DOTALL)


def is_url(source: str) -> bool:
    return bool(_SOURCE.match(source))


def name_of(source: str) -> str:
    """Only the kind of database, since a mistyped URL can have its password anywhere."""
    return f"the {re.split(r'[+:]', source)[0]} query"


def read_query(source: str) -> Table:
    import sqlalchemy  # slow to import

    found, origin = _SOURCE.match(source), name_of(source)
    if not (found and (query := found["query"].strip())):
        raise RecsysError(
            "a URL must name a database and then a table or a query, as in "
            "'sqlite:///shop.db#SELECT * FROM ratings'; download any other file first"
        )
    if re.fullmatch(r"[\w.]+", query):
        query = f"SELECT * FROM {query}"
    try:
        url = sqlalchemy.make_url(found["url"].replace("postgres://", "postgresql://", 1))
        if url.get_backend_name() == "sqlite":
            Path(url.database or "").stat()  # SQLite would create a file that is missing
        with sqlalchemy.create_engine(url, poolclass=sqlalchemy.NullPool).connect() as connection:
            rows = connection.execution_options(no_parameters=True).exec_driver_sql(query)
            frame = pd.DataFrame(map(tuple, rows), columns=list(rows.keys()), dtype=object)
    except (sqlalchemy.exc.DBAPIError, ImportError, OSError) as error:
        cause = str(getattr(error, "orig", error)).partition("\n")[0]
        raise RecsysError(f"cannot run {origin}: {cause}") from None
    except (sqlalchemy.exc.SQLAlchemyError, ValueError):  # these may quote the URL
        raise RecsysError(f"cannot run {origin}: check the URL, and that the query gives rows") from None
    return from_frame(frame, origin)
