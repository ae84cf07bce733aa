"""Where a run's default store is. Finding that out must not take the time to import SQLAlchemy."""

import logging
import os
from contextlib import suppress
from pathlib import Path

logger = logging.getLogger(__name__)


def default_store(run: Path) -> Path:
    """The SQLite file beside a run folder. If the run is a link, it is beside the link, which stays put."""
    target = run.resolve()
    beside_target = target.with_name(f"{target.name}.ratings.db")
    if not run.is_symlink():
        return beside_target
    beside_link = run.parent.resolve() / f"{run.name}.ratings.db"
    if beside_target.exists():
        if not beside_link.exists():
            # A link to that store keeps it in use after the run's link is repointed.
            with suppress(OSError):
                beside_link.symlink_to(os.path.relpath(beside_target, beside_link.parent))
            return beside_target
        if not beside_link.samefile(beside_target):
            logger.warning("The store of %s is %s, and not %s.", run, beside_link, beside_target)
    return beside_link.resolve()
