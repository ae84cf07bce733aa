"""The rates of each version and placement, and the verdict of the last experiment."""

import os
import time
from contextlib import closing
from pathlib import Path
from typing import Any

import pandas as pd

from recsys.errors import RecsysError
from recsys.experiments.outcomes import DAY, outcomes
from recsys.experiments.report import results_page
from recsys.keywords import suggestion
from recsys.reports.folder import ReportFolder
from recsys.runs import files as run_files
from recsys.runs import folder as run_folder
from recsys.runs.experiment import Experiment
from recsys.runs.folder import RunPath
from recsys.significance import RowScores, fits_share, unpaired
from recsys.store import RatingStore, default_store


def results(
    run: RunPath, placement: str | None = None, *, store: str | None = None, out: RunPath | None = None
) -> dict[str, Any]:
    """What followed the lists that were shown, as `recsys results --json` gives it. `out` gets the report.

    The store is `store`, or RECSYS_STORE, or else the one beside the run.
    """
    folder, experiment = run_folder.verified_version(run), run_folder.last_experiment(run)
    report = None if out is None else ReportFolder(out, "results")
    with closing(RatingStore(store or os.environ.get("RECSYS_STORE") or default_store(Path(run)))) as opened:
        lists, stored = _of_placement(opened.lists(), placement), opened.changes()
    assert stored is not None
    followed, by_kind = outcomes(lists, stored, run_files.read_record(folder).feedback)
    lists = lists.assign(followed=followed)
    catalogue = run_files.read_catalogue(folder).updated(stored.items)
    available = set(catalogue.describe(catalogue.available.nonzero()[0])["item_id"])

    def summary(some: pd.DataFrame) -> dict[str, Any]:
        named, items = _with_users(some), set[str]().union(*some["item_ids"])
        return {
            "lists": len(some),
            "users": named["user_digest"].nunique(),
            "rate": float(named["followed"].mean()) if len(named) else None,
            "rates": by_kind.loc[named.index].mean().dropna().to_dict(),
            "coverage": len(items & available) / max(len(available), 1),
            "anonymous": len(some) - len(named),
            "open": int((named["time"] > time.time() - DAY).sum()),
        }

    compared, versions = lists, sorted(lists["version"].unique())
    if experiment is not None and experiment.ended and not (lists["experiment"] == experiment.name).any():
        experiment = None  # its lists have expired
    if experiment is not None:
        compared = lists[lists["experiment"] == experiment.name]
        versions = [experiment.control, experiment.challenger]
    found: dict[str, Any] = {
        "placement": placement,
        "arms": [{"version": name} | summary(compared[compared["version"] == name]) for name in versions],
        **_verdict(experiment, compared),
        "placements": [
            {"version": version, "placement": name} | summary(some)
            for (version, name), some in lists.groupby(["version", "placement"])
        ],
        "days": _days(_with_users(lists)),
    }
    return found | {"report": report and str(report.write(results_page(found).files(found)))}


def _of_placement(lists: pd.DataFrame, placement: str | None) -> pd.DataFrame:
    if placement is None or lists.empty:
        return lists
    if placement not in (names := lists["placement"].unique().tolist()):
        raise RecsysError(f"no list was shown at the placement {placement!r}{suggestion(placement, names)}")
    return lists[lists["placement"] == placement]


def _with_users(lists: pd.DataFrame) -> pd.DataFrame:
    """No event can be traced to a list without a user, so such lists are in no rate."""
    return lists[lists["user_digest"].notna()]


def _verdict(experiment: Experiment | None, lists: pd.DataFrame) -> dict[str, Any]:
    """The challenger's rate less the control's."""
    found: dict[str, Any] = dict.fromkeys(["experiment", "difference", "interval", "verdict"])
    if experiment is None:
        return found | {"warnings": []}
    arms = [lists[lists["version"] == name] for name in (experiment.challenger, experiment.control)]
    found |= {"experiment": experiment.model_dump(), "verdict": "tie", "warnings": []}
    if all(map(len, arms)):
        scores = (
            RowScores("rate", arm["user_digest"].to_numpy(int), arm["followed"].to_numpy(float))
            for arm in arms
        )
        found |= unpaired(*scores).model_dump(mode="json", include={"difference", "interval", "verdict"})
    challenged, others = (arm["user_digest"].nunique() for arm in arms)
    if not fits_share(challenged, challenged + others, experiment.share):
        found["warnings"].append(
            f"The arms' sizes do not fit the share: the challenger has {challenged:,} of "
            f"{challenged + others:,} users, and should have about {experiment.share:.0%}. "
            "One arm is losing requests or records, so do not trust the verdict."
        )
    return found


def _days(lists: pd.DataFrame) -> list[dict[str, Any]]:
    """By the UTC day on which the lists were shown."""
    return [
        {"version": version, "day": time.strftime("%Y-%m-%d", time.gmtime(some["time"].min()))}
        | {"lists": len(some), "rate": float(some["followed"].mean())}
        for (_, version), some in lists.groupby([lists["time"] // DAY, "version"])
    ]
