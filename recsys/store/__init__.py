"""What arrives after training, kept in SQLite or PostgreSQL."""

from recsys.store.database import RatingStore

__all__ = ["RatingStore"]
