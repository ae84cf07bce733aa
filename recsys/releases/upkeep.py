"""What is asked of a run between trainings: a list of its versions, and the erasure of a user.

The command line imports this module as it starts, so the slow imports wait inside the functions.
"""

import logging
import os
from contextlib import closing
from pathlib import Path
from typing import Any

from recsys.errors import RecsysError
from recsys.runs import folder as run_folder
from recsys.runs.folder import RunPath

log = logging.getLogger(__name__)


def versions(run: RunPath) -> list[dict[str, Any]]:
    """Each version's name, status, size and test scores, newest first. `fault` says why one cannot load."""
    return [
        {"version": name, "current": status == "current", "status": status} | _facts(run, name)
        for name, status in run_folder.statuses(run).items()
    ]


def forget(run: RunPath, user: str | int, *, store: str | None = None) -> dict[str, Any]:
    """Erases a user in `store`, or in RECSYS_STORE, or else in the store beside the run.

    Returns the name of that `store`, and how many `events` of theirs it held.
    """
    from recsys.store import RatingStore, default_store

    run_folder.versions(run)  # a mistyped run would get a store of its own, and nobody would be erased
    if store is None:
        store = os.environ.get("RECSYS_STORE") or None
    with closing(RatingStore(default_store(Path(run)) if store is None else store)) as opened:
        if store is None:  # a named store must exist, for the same reason
            if not Path(opened.name).exists():
                log.warning("%s had no store beside it. If its servers use another, name that one.", run)
            opened.create()
        return {"store": opened.name, "events": opened.forget(user)}


def _facts(run: RunPath, version: str) -> dict[str, Any]:
    from recsys.releases.gates import events_of
    from recsys.runs import files as run_files

    facts: dict[str, Any] = dict.fromkeys(
        ("source", "users", "events", "test_mse", "test_ndcg_at_10", "fault")
    )
    try:
        folder = run_folder.verified_version(run, version)
    except RecsysError as error:
        return facts | {"fault": str(error)}
    record = run_files.read_record(folder)
    lists = record.lists
    return facts | {
        "source": record.source,
        "users": len(run_files.read_users(folder)),
        "events": events_of(record),
        "test_mse": record.test and record.test.mse,
        "test_ndcg_at_10": lists and lists.test and lists.test.ndcg_at_10,
    }
