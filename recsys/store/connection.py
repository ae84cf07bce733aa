"""Transactions, and all that differs between SQLite and PostgreSQL."""

import json
import shutil
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import chain
from pathlib import Path
from time import monotonic, sleep
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
import sqlalchemy as sa

from recsys.errors import RecsysError
from recsys.store.address import database_url, without_secrets

TEXT, INTEGER, FLOAT = pa.string(), pa.int64(), pa.float64()
CONNECT_SECONDS = 3
LOCK_SECONDS = 2
_LONGEST_READ_SECONDS = 60
_ROWS_AT_ONCE = 50_000
_SQLITE_PARAMETERS = 32_766  # the most that one statement takes
_POSTGRESQL_TYPES = {INTEGER: "bigint", FLOAT: "float8"}


class StoreError(RecsysError):
    """The database cannot be reached, or is not a ratings store that this version can use."""


class MissingError(StoreError):
    """The database has no store's tables."""


class BusyError(StoreError):
    """Another writer has held the store for `LOCK_SECONDS`."""


@dataclass(frozen=True)
class _Dialect:
    begin: Mapping[str, tuple[str, ...]]
    """A `read` sees one moment throughout. Writes take turns, and so do `create`s."""
    joined_text: str
    json_array: str


_SQLITE_WRITE = ("PRAGMA synchronous = FULL", "PRAGMA secure_delete = ON", "BEGIN IMMEDIATE")
_SQLITE = _Dialect(
    {"read": ("BEGIN",), "write": _SQLITE_WRITE, "create": ("PRAGMA journal_mode = WAL", *_SQLITE_WRITE)},
    joined_text="group_concat({}, ',')",
    json_array="json_group_array({})",
)
# Each setting lasts for one transaction, because PgBouncer may give the next one another connection.
# A writer that has waited for its turn must see what the others wrote, whatever the server's default.
_READ_COMMITTED = "SET TRANSACTION ISOLATION LEVEL READ COMMITTED"
_POSTGRESQL = _Dialect(
    {
        "read": (
            "SET TRANSACTION ISOLATION LEVEL REPEATABLE READ READ ONLY; "
            "LOCK TABLE recsys_store IN ACCESS SHARE MODE",  # The moment is then after any migration.
        ),
        "write": (
            f"{_READ_COMMITTED}; SET LOCAL lock_timeout = '{LOCK_SECONDS}s'; "
            # A replica that freezes during its turn must not block the others for good.
            "SET LOCAL idle_in_transaction_session_timeout = '10s'; "
            # A plan that scans a small table for each row turns quadratic as the write makes it grow.
            "SET LOCAL enable_seqscan = off; SET LOCAL jit = off; "
            "SELECT 1 FROM recsys_store FOR UPDATE",
        ),
        "create": (_READ_COMMITTED, "SELECT pg_advisory_xact_lock(hashtext('recsys_store'))"),
    },
    joined_text="string_agg({}, ',')",
    json_array="CAST(json_agg({}) AS TEXT)",
)


@dataclass(frozen=True)
class Transaction:
    connection: sa.Connection
    _dialect: _Dialect

    def execute(self, sql: str, **values: Any) -> sa.CursorResult[*tuple[Any, ...]]:
        if values:
            return self.connection.execute(sa.text(sql), values)
        return self.connection.exec_driver_sql(sql)  # Compiling it would take longer than running it.

    def execute_over(self, columns: Mapping[str, Any], sql: str) -> None:
        """Runs `sql`, in which `{given}` is a table with these columns. NaN becomes NULL."""
        table = pa.table({name: pa.array(values, from_pandas=True) for name, values in columns.items()})
        size = _SQLITE_PARAMETERS // len(columns) if self._dialect is _SQLITE else _ROWS_AT_ONCE
        for batch in table.to_batches(size) if len(table) else ():
            values = tuple(column.to_pylist() for column in batch.columns)
            if self._dialect is _SQLITE:
                # `executemany` gives up the GIL at each row, which made it up to 50 times slower beside a
                # busy thread, while every other writer waited.
                names = ", ".join(f"column{n} AS {name}" for n, name in enumerate(columns, 1))
                row = f"({','.join('?' * len(columns))})"
                given = f"(SELECT {names} FROM (VALUES {','.join([row] * len(batch))})) AS given"
                values = tuple(chain.from_iterable(zip(*values, strict=True)))
            else:
                arrays = (f"%b::{_POSTGRESQL_TYPES.get(kind, 'text')}[]" for kind in batch.schema.types)
                given = f"unnest({', '.join(arrays)}) AS given ({', '.join(columns)})"
            self.connection.exec_driver_sql(sql.format(given=given), values)

    def table(self, types: Mapping[str, pa.DataType], source: str) -> pa.Table:
        """These columns of `source`, in any order of rows. A NULL float is NaN. An integer cannot be NULL.

        The database joins each column into one value. Fetching rows takes three to four times as long.
        """
        as_text = {
            TEXT: self._dialect.json_array,
            INTEGER: self._dialect.joined_text.format("CAST({} AS TEXT)"),
            FLOAT: self._dialect.joined_text.format("coalesce(CAST({} AS TEXT), 'nan')"),
        }
        selected = ", ".join(as_text[kind].format(name) for name, kind in types.items())
        row, columns = self.execute(f"SELECT {selected} FROM {source}").one(), {}
        for (name, kind), joined in zip(types.items(), row, strict=True):
            if kind == TEXT:
                columns[name] = pa.array(json.loads(joined or "[]"), TEXT)
            else:
                columns[name] = pc.split_pattern(pa.array([joined], TEXT), ",").flatten().cast(kind)
        return pa.table(columns)

    def indexed_by(self, index: str) -> str:
        """A clause that keeps SQLite from scanning a table that was small when it was last analysed."""
        return f"INDEXED BY {index}" if self._dialect is _SQLITE else ""

    def keep_no_statistics(self, table: str, column: str) -> None:
        """PostgreSQL copies samples of a column to pg_stats. Restating its type drops those that it has."""
        if self._dialect is _POSTGRESQL:
            self.execute(f"ALTER TABLE {table} ALTER {column} TYPE text, ALTER {column} SET STATISTICS 0")


class Database:
    def __init__(self, address: str) -> None:
        url = database_url(address)
        self.file = Path(url.database or "") if url.get_backend_name() == "sqlite" else None
        self.name = str(self.file or without_secrets(url))
        self._dialect = _SQLITE if self.file else _POSTGRESQL
        self._engine = _sqlite_engine(self.file) if self.file else _postgresql_engine(url)

    def create_file(self) -> None:
        if self.file and not self.file.exists():
            try:
                self.file.parent.mkdir(parents=True, exist_ok=True)
                self.file.touch()
            except OSError as error:
                raise StoreError(f"Cannot create the ratings store {self.name}: {error.strerror}.") from None

    @contextmanager
    def transaction(self, purpose: str) -> Iterator[Transaction]:
        """`purpose` is "read", "write" or "create"."""
        with self._connection(self._dialect.begin[purpose]) as connection:
            yield Transaction(connection, self._dialect)
            connection.commit()

    def empty_log(self) -> None:
        """Empties SQLite's write-ahead log, which holds earlier copies of pages, once its readers let go."""
        deadline = monotonic() + _LONGEST_READ_SECONDS
        while self.file:
            # Writers are kept out while a checkpoint waits, so each try is short.
            with self._connection(["PRAGMA busy_timeout = 50"]) as connection:
                if not connection.exec_driver_sql("PRAGMA wal_checkpoint(TRUNCATE)").scalar():
                    return
            if monotonic() > deadline:
                raise StoreError(f"A long read keeps erased data in {self.name}-wal. Erase the user again.")
            sleep(0.1)

    def has_room(self, size: int) -> bool:
        """Whether SQLite's disk has `size` bytes free. PostgreSQL cannot be asked."""
        return self.file is None or shutil.disk_usage(self.file).free >= size

    def close(self) -> None:
        self._engine.dispose()

    @contextmanager
    def _connection(self, setup: Iterable[str]) -> Iterator[sa.Connection]:
        if self.file and not self.file.exists():
            raise StoreError(f"The ratings store {self.name} does not exist.")
        try:
            with self._engine.connect() as connection:
                for statement in setup:
                    connection.exec_driver_sql(statement)
                yield connection
        except sa.exc.DBAPIError as error:
            # SQLAlchemy's own message would quote the statement's values, which are personal data.
            cause = str(error.orig).partition("\n")[0]
            if isinstance(error, sa.exc.DataError):
                raise RecsysError(f"The ratings store cannot hold one of these values: {cause}") from None
            code = getattr(error.orig, "sqlstate", None)
            if "recsys_store" in cause and (code == "42P01" or cause.startswith("no such table")):
                raise MissingError(f"{self.name} holds no ratings store. `recsys serve` makes one.") from None
            kind = BusyError if code == "55P03" or cause == "database is locked" else StoreError
            raise kind(f"Cannot use the ratings store {self.name}: {cause}") from None


def _sqlite_engine(file: Path) -> sa.Engine:
    if str(file) in (".", ":memory:"):
        raise StoreError("A SQLite store needs a file's name: in memory, its ratings would be lost.")
    # Without a pool, a file that was deleted or replaced cannot go on taking writes through an old handle.
    return sa.create_engine(
        sa.URL.create("sqlite", database=str(file.absolute())),
        poolclass=sa.NullPool,
        connect_args={"timeout": LOCK_SECONDS},
    )


def _postgresql_engine(url: sa.URL) -> sa.Engine:
    defaults: dict[str, Any] = {
        "connect_timeout": CONNECT_SECONDS,
        "tcp_user_timeout": 10_000,
        "keepalives_idle": 10,
    }
    if "," in str(url.query.get("host")):
        defaults["target_session_attrs"] = "read-write"  # passes over the standbys
    unset = {name: value for name, value in defaults.items() if name not in url.query}
    try:
        # PgBouncer loses prepared statements between transactions.
        return sa.create_engine(url, pool_pre_ping=True, connect_args=unset | {"prepare_threshold": None})
    except ImportError:
        raise StoreError("PostgreSQL needs its driver: pip install 'psycopg[binary]'") from None
    except sa.exc.ArgumentError:
        raise StoreError("The hosts and ports in the database's URL cannot be read.") from None
