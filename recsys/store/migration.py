"""Makes the tables, in an empty database or in place of those of an earlier format."""

import secrets

from recsys.store.connection import Transaction
from recsys.store.reading import Reader
from recsys.store.schema import FORMAT_VERSION, now_us, tables
from recsys.store.writing import Writer, event_rows


def create_tables(transaction: Transaction, key: str = "", event_count: int = 0) -> Writer:
    """Returns the writer of the first revision."""
    tables.create_all(transaction.connection)
    transaction.keep_no_statistics("recsys_users", "user_id")
    row = (FORMAT_VERSION, 0, key or secrets.token_hex(16), 0, now_us())
    transaction.connection.execute(tables.tables["recsys_store"].insert().values(row))
    return Writer(Reader(transaction, *row), event_count)


def migrate(old: Reader) -> None:
    old.transaction.execute("DROP TABLE recsys_store")  # first, to shut out servers of the old release
    if old.format_version == 1:
        _from_format_1(old.transaction, old)
    else:
        _from_format_2(old.transaction, old.digest_key)


def _from_format_1(transaction: Transaction, old: Reader) -> None:
    ratings = old.format_1_ratings()
    transaction.execute("DROP TABLE recsys_ratings")
    tables.drop_all(transaction.connection)
    create_tables(transaction, event_count=len(ratings)).put_events(event_rows(ratings))
    transaction.execute("UPDATE recsys_events SET time_us = NULL")


def _from_format_2(transaction: Transaction, key: str) -> None:
    """The events keep their revisions, so a cursor from before still tells which of them a model has."""
    transaction.execute("DROP TABLE recsys_revisions")
    transaction.execute("DROP TABLE recsys_probe")
    transaction.execute("ALTER TABLE recsys_items ADD COLUMN available_us BIGINT")
    transaction.execute("ALTER TABLE recsys_events RENAME TO recsys_old_events")
    create_tables(
        transaction, key, transaction.execute("SELECT count(*) FROM recsys_old_events").scalar_one()
    )
    transaction.execute(
        """INSERT INTO recsys_events
        SELECT row_number() OVER (ORDER BY revision, user_number, item_id) - 1, revision, user_number,
            item_id, rating, scale, time_us, nullif(weight, 1), NULL, 0, NULL
        FROM recsys_old_events"""
    )
    transaction.execute("DROP TABLE recsys_old_events")
