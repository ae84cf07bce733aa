"""What arrives after training, kept in SQLite or PostgreSQL."""

from recsys.paths import default_store
from recsys.store.address import database_url
from recsys.store.connection import StoreError
from recsys.store.database import RatingStore
from recsys.store.erasures import Erasures
from recsys.store.lists import ShownList
from recsys.store.reading import Changes, Cursor

__all__ = [
    "Changes",
    "Cursor",
    "Erasures",
    "RatingStore",
    "ShownList",
    "StoreError",
    "database_url",
    "default_store",
]
