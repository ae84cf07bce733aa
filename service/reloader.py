"""Follows the run folder's pointer, and loads each new version that proves sound."""

import logging
from collections.abc import Awaitable, Callable
from pathlib import Path
from time import monotonic

import numpy as np

from recsys.config import Network
from recsys.errors import RecsysError
from recsys.recommender import Recommender
from recsys.runs import files as run_files
from recsys.runs.folder import current_version
from recsys.state.following import Replica
from recsys.state.snapshot import Snapshot

from . import threads
from .metrics import Metrics

logger = logging.getLogger(__name__)

# A version may look damaged only because it is still being copied.
RETRY_SECONDS = 2


class Reloader:
    def __init__(self, run: Path, metrics: Metrics, network: Network | str | None = None) -> None:
        self._run, self._metrics, self._network = run, metrics, network
        self._failure: tuple[str | None, str] | None = None
        self._retry_at = 0.0

    @property
    def is_current(self) -> bool:
        return self._failure is None

    async def next_model(
        self, served: str, hand_over: Callable[[Snapshot], Awaitable[Replica]]
    ) -> Replica | None:
        """The current version, once it has been handed the stored events, unless it is the one `served`."""
        version, model = None, None
        try:
            version = await threads.loading(current_version, self._run)
            if self._failure and self._failure[0] == version and monotonic() < self._retry_at:
                return None
            if version != served:
                loaded = await threads.loading(load_checked, self._run, version, self._network)
                model = await hand_over(loaded)
        except Exception as error:  # Whatever is wrong with the new model, the old one keeps serving.
            if self._failure != (version, str(error)):
                logger.error("Still serving model %s: the new one was refused. %s", served, error)
                self._metrics.count_rejection()
            self._failure, self._retry_at = (version, str(error)), monotonic() + RETRY_SECONDS
            return None
        self._failure = None
        return model


def load_checked(run: Path, version: str | None, network: Network | str | None = None) -> Snapshot:
    """These questions also fill the model's lazy indexes and load its compiled loops, so no client waits."""
    model = Recommender(run_files.read(run, version, network))
    user_ids = model.users.labels(np.linspace(0, len(model.users) - 1, 100).astype(int)).to_pylist()
    item_ids = model.items.labels(np.linspace(0, len(model.items) - 1, 100).astype(int)).to_pylist()
    ratings = None if model.scale is None else {item_ids[0]: model.scale.high}
    answers = [
        model.recommend(user_ids[0], ratings=ratings, events=item_ids[-1:], reasons=1)["score"].to_numpy()
    ]
    if model.scale is not None:
        predicted = model.predict(user_ids, item_ids, times=0)  # so early that the moods are worked out
        answers.append(predicted[["rating", "std"]].to_numpy())
    if not all(np.isfinite(values).all() for values in answers):
        raise RecsysError(f"Model {model.version} in {run} is damaged: its predictions are not finite.")
    return model.snapshot
