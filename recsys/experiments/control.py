"""Starts and stops an experiment."""

from typing import Any

from recsys.errors import RecsysError
from recsys.runs import folder as run_folder
from recsys.runs.folder import RunPath


def start_experiment(run: RunPath, version: str, share: float = 0.5) -> dict[str, Any]:
    """Has the run's servers give `version` to a share of the users, and the current version to the others."""
    from recsys.runs.files import read_record  # stopping need not wait for torch

    scales = [read_record(run_folder.verified_version(run, name)).scale for name in (None, version)]
    if len({scale and (scale.low, scale.high) for scale in scales}) > 1:
        raise RecsysError(
            f"version {version} has another rating scale than the current one, so they cannot serve "
            "together: train both with the same --scale"
        )
    return run_folder.start_experiment(run, version, share).model_dump()


def stop_experiment(run: RunPath) -> dict[str, Any]:
    """Gives everybody the current version again."""
    return run_folder.stop_experiment(run).model_dump()
