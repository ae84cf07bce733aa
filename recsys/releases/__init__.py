"""Deciding whether a trained model goes live, and looking after the versions of a run."""

from recsys.releases.upkeep import forget, versions
from recsys.runs.folder import promote, prune, rollback

__all__ = ["forget", "promote", "prune", "rollback", "versions"]
