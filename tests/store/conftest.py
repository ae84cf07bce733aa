from contextlib import closing

import pytest
import sqlalchemy as sa

from recsys.data.events import Events
from recsys.store import RatingStore, database_url


@pytest.fixture
def url(new_store_url):
    return new_store_url()


@pytest.fixture
def store(url):
    with closing(RatingStore(url)) as store:
        store.create()
        yield store


@pytest.fixture(scope="session")
def events():
    """Makes Events of (user, item, rating, time, weight) tuples, whose last entries may be left out."""

    def make(*rows):
        defaults = (None, None, None, None, 1)
        columns = zip(*((*row, *defaults[len(row) :]) for row in rows), strict=True)
        users, items, *values = map(list, columns)
        numbers = ([float("nan") if value is None else value for value in column] for column in values)
        return Events.from_ids(users, items, *numbers)

    return make


@pytest.fixture(scope="session")
def contents():
    """Events as {(user, item): (rating, time, weight)}, with None for what is missing."""

    def as_dict(events):
        found = {}
        for row in events.to_table().to_pylist():
            values = row["rating"], row.get("time"), row.get("weight", 1)
            found[row["user_id"], row["item_id"]] = tuple(None if v != v else v for v in values)
        assert len(found) == len(events)
        return found

    return as_dict


@pytest.fixture(scope="session")
def sql():
    """Runs statements behind the store's back, and returns the rows of the last."""

    def run(url, *statements):
        with sa.create_engine(database_url(url), poolclass=sa.NullPool).begin() as connection:
            *_, result = [connection.exec_driver_sql(statement) for statement in statements]
            return result.all() if result.returns_rows else None

    return run
