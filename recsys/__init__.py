"""Rating prediction with user and item embeddings and an MLP."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from recsys.errors import RecsysError, RefusedError

if TYPE_CHECKING:
    from recsys.config import Config
    from recsys.experiments.control import start_experiment, stop_experiment
    from recsys.experiments.measuring import results
    from recsys.recommender import Recommender, load
    from recsys.releases import forget, promote, prune, rollback, versions
    from recsys.releases.train import train

__all__ = [
    "Config",
    "Recommender",
    "RecsysError",
    "RefusedError",
    "forget",
    "load",
    "promote",
    "prune",
    "results",
    "rollback",
    "start_experiment",
    "stop_experiment",
    "train",
    "versions",
]

_HOMES = {
    "Config": "config",
    "Recommender": "recommender",
    "load": "recommender",
    "results": "experiments.measuring",
    "start_experiment": "experiments.control",
    "stop_experiment": "experiments.control",
    "train": "releases.train",
    **dict.fromkeys(("forget", "promote", "prune", "rollback", "versions"), "releases"),
}


def __dir__() -> list[str]:
    return __all__


def __getattr__(name: str) -> Any:
    """Imports on first use, so that `recsys --help` does not wait for torch."""
    if name not in _HOMES:
        raise AttributeError(f"module 'recsys' has no attribute {name!r}")
    return getattr(import_module(f"recsys.{_HOMES[name]}"), name)
