"""Follows the run folder's pointer, and swaps in each new version that proves sound."""

import logging
from pathlib import Path
from time import monotonic

import numpy as np

import recsys
from recsys.errors import RecsysError
from recsys.recommender import Recommender
from recsys.runs.folder import current_version

from . import metrics, threads
from .live_ratings import LiveRatings
from .served import ServedModel

logger = logging.getLogger(__name__)

# A version may look damaged only because it is still being copied.
RETRY_SECONDS = 2


class Reloader:
    def __init__(self, run: Path, scratch: Path, live: LiveRatings) -> None:
        self._run = run
        self._scratch = scratch
        self._live = live
        self._failure: tuple[str | None, str] | None = None
        self._retry_at = 0.0
        try:
            self._serve(_load_checked(run, None))
        except RecsysError:
            # A worker that replaces a dead one takes what the others serve. Failing would stop them all.
            if not (marks := sorted(scratch.glob("*.served"), key=lambda mark: mark.stat().st_mtime_ns)):
                raise
            self._serve(_load_checked(run, marks[-1].stem))

    @property
    def is_current(self) -> bool:
        return self._failure is None

    async def refresh(self) -> None:
        if (model := await threads.loading(self._load_if_new)) is not None:
            metrics.mark_serving(self.served.version, False)
            self._serve(model)
            logger.info("Now serving model %s.", model.version)

    def _serve(self, model: Recommender) -> None:
        self.served = ServedModel(model, self._live)
        metrics.mark_serving(model.version, True)
        (self._scratch / f"{model.version}.served").touch()

    def _load_if_new(self) -> Recommender | None:
        version = None
        try:
            version = current_version(self._run)
            if self._failure and self._failure[0] == version and monotonic() < self._retry_at:
                return None
            model = None if version == self.served.version else _load_checked(self._run, version)
        except Exception as error:  # Whatever is wrong with the new model, the old one keeps serving.
            if self._failure != (version, str(error)):
                logger.error(
                    "Still serving model %s: the new one was refused. %s", self.served.version, error
                )
                metrics.model_rejections.inc()
            self._failure, self._retry_at = (version, str(error)), monotonic() + RETRY_SECONDS
            return None
        self._failure = None
        return model


def _load_checked(run: Path, version: str | None) -> Recommender:
    """These questions also fill the model's lazy indexes, so that no client has to wait for them."""
    model = recsys.load(run, version)
    user_ids = model.users.labels(np.linspace(0, len(model.users) - 1, 100).astype(int)).to_pylist()
    item_ids = model.items.labels(np.linspace(0, len(model.items) - 1, 100).astype(int)).to_pylist()
    estimates = model.estimate(user_ids, item_ids)
    listed = model.recommend(user_ids[0], ratings={item_ids[0]: model.scale.high} if model.folds_in else None)
    if not all(np.isfinite(values).all() for values in (estimates.rating, estimates.std, listed["score"])):
        raise RecsysError(f"Model {model.version} in {run} is damaged: its predictions are not finite.")
    return model
