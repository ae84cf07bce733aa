"""Ratings that arrive after training, kept in SQLite or PostgreSQL.

Every write first increments one counter, and holds that row's lock until it commits. Revisions therefore
become visible in order, which a PostgreSQL sequence does not promise, and a reader that asks for "everything
after revision r" misses nothing. The revision is recorded for the user, not the rating, so a deleted rating
leaves no tombstone: readers fetch the changed user's whole set again.
"""

import re
from collections.abc import Iterable, Iterator, Mapping
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd
import sqlalchemy as sa
from sqlalchemy.dialects import postgresql, sqlite

from recsys.errors import RecsysError

FORMAT_VERSION = 1
TIMEOUT_SECONDS = 3

# Includes mistyped ones, which would otherwise become a file with a password in its name.
_CONNECTION_STRING = re.compile(r"://|password=|^[\w+]{2,}:.*@")

_schema = sa.MetaData()
_state = sa.Table(
    "recsys_store",
    _schema,
    sa.Column("format_version", sa.Integer, nullable=False),
    sa.Column("revision", sa.BigInteger, nullable=False),
)
_users = sa.Table(
    "recsys_users",
    _schema,
    sa.Column("user_id", sa.Text, primary_key=True),
    sa.Column("revision", sa.BigInteger, nullable=False, index=True),
)
_ratings = sa.Table(
    "recsys_ratings",
    _schema,
    sa.Column("user_id", sa.Text, primary_key=True),
    sa.Column("item_id", sa.Text, primary_key=True),
    sa.Column("rating", sa.Double, nullable=False),
)


@dataclass(frozen=True)
class _Dialect:
    """All that differs between the two databases."""

    insert: Any
    before_create: tuple[str, ...]  # lets one process at a time look for the tables and make them
    before_write: tuple[str, ...]


_DIALECTS = {
    "sqlite": _Dialect(
        sqlite.insert,
        before_create=("PRAGMA journal_mode = WAL", "BEGIN IMMEDIATE"),
        before_write=("PRAGMA synchronous = FULL", "PRAGMA secure_delete = ON"),
    ),
    "postgresql": _Dialect(
        postgresql.insert,
        before_create=("SELECT pg_advisory_xact_lock(hashtext('recsys_store'))",),
        # A replica that freezes while it holds the counter must not block the others for good.
        before_write=(
            f"SET LOCAL lock_timeout = '{TIMEOUT_SECONDS}s'",
            "SET LOCAL idle_in_transaction_session_timeout = '10s'",
        ),
    ),
}


class StoreError(RecsysError):
    """The database cannot be reached, or is not a ratings store that this version can use."""


@dataclass(frozen=True)
class Changes:
    """The whole set of ratings, possibly empty, of each user who has changed."""

    revision: int
    users: dict[str, dict[str, float]]


class RatingStore:
    """At most one rating for each (user, item). Each method is one transaction."""

    def __init__(self, url: str) -> None:
        """`url` is a SQLite file's path, or a `sqlite:///` or `postgresql://` URL. Nothing connects yet."""
        address = database_url(url)
        self._dialect = _DIALECTS[address.get_backend_name()]
        self._file = Path(address.database or "") if address.get_backend_name() == "sqlite" else None
        self._engine = _sqlite_engine(self._file) if self._file else _postgresql_engine(address)
        # A password may also be given in the query.
        self.name = str(self._file or address.set(query={}))

    def create(self) -> None:
        """Makes the tables unless they are there, and checks their format."""
        if self._file and not self._file.exists():
            try:
                self._file.parent.mkdir(parents=True, exist_ok=True)
                self._file.touch()
            except OSError as error:
                raise StoreError(f"Cannot create the ratings store {self.name}: {error.strerror}.") from None
        with self._transaction(self._dialect.before_create) as connection:
            if not sa.inspect(connection).has_table(_state.name):
                _schema.create_all(connection)
                connection.execute(_state.insert().values(format_version=FORMAT_VERSION, revision=0))
            self._revision(connection)

    def put(self, ratings: Mapping[tuple[str, str], float]) -> None:
        """Stores every (user, item) -> rating, or none. They are on disk when this returns."""
        if not ratings:
            return
        rows = [{"user_id": user, "item_id": item, "rating": r} for (user, item), r in ratings.items()]
        with self._transaction(self._dialect.before_write) as connection:
            self._mark_changed(connection, {user for user, _ in ratings})
            self._upsert(connection, _ratings, "rating", rows)

    def delete(self, user_id: str, item_id: str | None = None) -> int:
        """Deletes one rating, or all of a user's, and returns how many there were."""
        statement = _ratings.delete().where(_ratings.c.user_id == user_id)
        if item_id is not None:
            statement = statement.where(_ratings.c.item_id == item_id)
        with self._transaction(self._dialect.before_write) as connection:
            self._mark_changed(connection, [user_id])
            deleted = connection.execute(statement).rowcount
            if not deleted:
                connection.rollback()
        return deleted

    def changes(self, since: int = 0) -> Changes:
        """What was written after revision `since`. A write that commits meanwhile may be reported twice."""
        changed = (
            sa.select(_users.c.user_id, _ratings.c.item_id, _ratings.c.rating)
            .outerjoin(_ratings, _ratings.c.user_id == _users.c.user_id)
            .where(_users.c.revision > since)
        )
        users: dict[str, dict[str, float]] = {}
        with self._transaction() as connection:
            revision = self._revision(connection)
            for user_id, item_id, rating in connection.execute(changed) if revision > since else ():
                ratings = users.setdefault(user_id, {})
                if item_id is not None:
                    ratings[item_id] = rating
        return Changes(revision, users)

    def read(self) -> pd.DataFrame:
        """Every rating, sorted here so that no database's collation changes what a seed trains."""
        with self._transaction() as connection:
            if not sa.inspect(connection).has_table(_state.name):
                raise StoreError(f"{self.name} holds no ratings store. `recsys serve` makes one.")
            self._revision(connection)
            frame = pd.read_sql(_ratings.select(), connection)
        frame = frame.astype({"user_id": "str", "item_id": "str", "rating": "float64"})
        return frame.sort_values(["user_id", "item_id"], ignore_index=True)

    def close(self) -> None:
        self._engine.dispose()

    @contextmanager
    def _transaction(self, setup: Iterable[str] = ()) -> Iterator[sa.Connection]:
        if self._file and not self._file.exists():
            raise StoreError(f"The ratings store {self.name} does not exist.")
        try:
            with self._engine.connect() as connection:
                for statement in setup:
                    connection.exec_driver_sql(statement)
                yield connection
                connection.commit()
        except sa.exc.DBAPIError as error:
            # SQLAlchemy's own message would quote the statement's values, which are personal data.
            cause = str(error.orig).partition("\n")[0]
            raise StoreError(f"Cannot use the ratings store {self.name}: {cause}") from None

    def _revision(self, connection: sa.Connection) -> int:
        state = connection.execute(_state.select()).first()
        if state is None:
            raise StoreError(f"The ratings store {self.name} is damaged: {_state.name} is empty.")
        if state.format_version != FORMAT_VERSION:
            raise StoreError(
                f"The ratings store {self.name} has format {state.format_version}, "
                f"and this version of recsys reads format {FORMAT_VERSION}. Upgrade recsys."
            )
        return int(state.revision)

    def _mark_changed(self, connection: sa.Connection, user_ids: Iterable[str]) -> None:
        connection.execute(_state.update().values(revision=_state.c.revision + 1))
        revision = self._revision(connection)
        self._upsert(connection, _users, "revision", [{"user_id": u, "revision": revision} for u in user_ids])

    def _upsert(
        self, connection: sa.Connection, table: sa.Table, column: str, rows: list[dict[str, Any]]
    ) -> None:
        insert = self._dialect.insert(table)
        replace = {column: insert.excluded[column]}
        connection.execute(insert.on_conflict_do_update(index_elements=table.primary_key, set_=replace), rows)


def read_ratings(url: str) -> pd.DataFrame:
    """The stored ratings, as columns user_id, item_id and rating. Creates nothing."""
    with closing(RatingStore(url)) as store:
        return store.read()


def default_store(run: Path) -> Path:
    """The SQLite file beside a run folder, where no training writes."""
    run = run.resolve()
    return run.with_name(f"{run.name}.ratings.db")


def database_url(url: str) -> sa.URL:
    """A SQLite or PostgreSQL address. No message quotes `url`, whose password may be anywhere in it."""
    if not _CONNECTION_STRING.search(url):
        return sa.URL.create("sqlite", database=url)
    forms = "Give a SQLite file's path, or postgresql://USER:PASSWORD@HOST:PORT/DATABASE."
    try:
        address = sa.make_url(url)
    except (sa.exc.ArgumentError, ValueError):
        raise StoreError(f"The database's URL cannot be read. {forms}") from None
    if address.password and url.count("@") > 1:
        raise StoreError("The database's URL has more than one @. In a password, write it as %40.")
    if address.get_backend_name() in ("postgres", "postgresql"):
        return address.set(drivername="postgresql+psycopg")
    if address.get_backend_name() != "sqlite":
        raise StoreError(f"A {address.get_backend_name()} database is not supported. {forms}")
    return address


def _sqlite_engine(file: Path) -> sa.Engine:
    if str(file) in (".", ":memory:"):
        raise StoreError("A SQLite store needs a file's name: in memory, its ratings would be lost.")
    # Without a pool, a file that was deleted or replaced cannot go on taking writes through an old handle.
    return sa.create_engine(
        sa.URL.create("sqlite", database=str(file.absolute())),
        poolclass=sa.NullPool,
        connect_args={"timeout": TIMEOUT_SECONDS},
    )


def _postgresql_engine(address: sa.URL) -> sa.Engine:
    timeouts = {"connect_timeout": TIMEOUT_SECONDS, "tcp_user_timeout": 10_000, "keepalives_idle": 10}
    unset = {name: value for name, value in timeouts.items() if name not in address.query}
    try:
        return sa.create_engine(address, pool_pre_ping=True, connect_args=unset)
    except ImportError:
        raise StoreError("PostgreSQL needs its driver: pip install 'psycopg[binary]'") from None
