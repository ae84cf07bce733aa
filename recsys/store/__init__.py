"""What arrives after training, kept in SQLite or PostgreSQL."""

from recsys.store.address import database_url, default_store
from recsys.store.connection import StoreError
from recsys.store.database import RatingStore
from recsys.store.erasures import Erasures

__all__ = ["Erasures", "RatingStore", "StoreError", "database_url", "default_store"]
