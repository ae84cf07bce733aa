"""Fits each rating predictor on a named split, once however many tables show it."""

import sys
from collections.abc import Callable
from functools import cache
from typing import Any

from numpy.typing import ArrayLike

import recsys

from . import datasets
from .environments import call
from .measuring import Fit

OURS, LEARNED = "recsys", "recsys, learned embeddings"
SURPRISE, CMFREC, CMFREC_IMPLICIT = "Surprise SVD", "cmfrec", "cmfrec, implicit features"
MYFM, MLP = "myFM ordered probit", "Plain PyTorch MLP"
FAST_PEERS = (SURPRISE, CMFREC, CMFREC_IMPLICIT)
PEERS = (*FAST_PEERS, MYFM, MLP)

_IMPLICIT_FEATURES = {
    "k": 50, "lambda_": 0.1, "scale_lam": True, "add_implicit_features": True, "w_implicit": 0.5, "niter": 15,
}  # fmt: skip


class Contest:
    """With `validation`, a method is fitted on nine tenths of the training rows and scored on the rest."""

    def __init__(self, quick: bool) -> None:
        self.quick, self.seeds = quick, range(2 if quick else 3)
        self.split, self.ours, self.peer = cache(self._split), cache(self._ours), cache(self._peer)
        recsys.train("synthetic:ratings=2000")  # so that no timed fit pays for imports

    def fits(self, method: str, name: str) -> list[Fit]:
        """One for each seed of ours, one for a peer, or none where the method is not run."""
        if method in (LEARNED, MLP) and name != "u1":
            return []
        if method in PEERS:
            return [self.peer(method, name)]
        options = {"embeddings": "learned"} if method == LEARNED else {}
        if method == LEARNED and self.quick:
            return [self.ours(name, epochs=1, **options)]
        return [self.ours(name, seed=seed, **options) for seed in self.seeds]

    def _split(self, name: str, validation: bool = False) -> datasets.Split:
        parts = datasets.load(name, self.quick)
        return datasets.validation_split(parts.train) if validation else parts

    def _ours(self, name: str, validation: bool = False, **options: Any) -> Fit:
        print(f"  {name}: {OURS} {options}", file=sys.stderr)
        train, test = self.split(name, validation)

        def fit() -> Callable[[], ArrayLike]:
            model = recsys.train(train, test_fraction=0, **options)
            return lambda: model.predict(test["user"], test["item"])["rating"]

        return Fit.of(fit, test, self._rounds(name, validation) if "sweeps" in options else 1)

    def _peer(self, method: str, name: str, validation: bool = False) -> Fit:
        print(f"  {name}: {method}", file=sys.stderr)
        recipes: dict[str, tuple[Any, ...]] = {
            SURPRISE: ("surprise_svd", "surprise"),
            CMFREC: ("cmfrec_cmf", "cmfrec", {}),
            CMFREC_IMPLICIT: ("cmfrec_cmf", "cmfrec", _IMPLICIT_FEATURES),
            MYFM: ("myfm_probit", "myfm", 32 if name == "ML-1M" else 10, 10 if self.quick else 200),
            MLP: ("plain_mlp", None, 1 if self.quick else 100),
        }
        module, environment, *settings = recipes[method]
        rounds = self._rounds(name, validation) if method in FAST_PEERS else 1
        fit: Fit = call(
            f"peers.{module}:measure", *self.split(name, validation), rounds, *settings, peer=environment
        )
        return fit

    def _rounds(self, name: str, validation: bool) -> int:
        """Quick fits are timed three times, ours and the peers' alike, where a ratio rests on them."""
        return 3 if name in ("u1", "ML-1M") and not (validation or self.quick) else 1
