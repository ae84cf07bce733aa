"""What is asked of a run between trainings: a list of its versions, and the erasure of a user.

The command line imports this module as it starts, so the slow imports wait inside the functions.
"""

from contextlib import closing
from pathlib import Path
from typing import Any

from recsys.errors import RecsysError
from recsys.runs import folder as run_folder
from recsys.runs.folder import RunPath


def versions(run: RunPath) -> list[dict[str, Any]]:
    """Each version's name, size and test scores, newest first. `fault` says why one cannot be loaded."""
    current = run_folder.live_version(run)
    return [
        {"version": name, "current": name == current} | _facts(run, name) for name in run_folder.versions(run)
    ]


def forget(run: RunPath, user: str | int, *, store: str | None = None) -> str:
    """Erases a user in the store, by default the one beside the run, and returns the store's name."""
    from recsys.store import RatingStore, default_store

    run_folder.versions(run)  # a mistyped run would get a store of its own, and nobody would be erased
    with closing(RatingStore(store or default_store(Path(run)))) as opened:
        opened.create()
        opened.forget(user)
    return opened.name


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
