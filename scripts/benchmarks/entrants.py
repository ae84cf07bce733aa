"""The peers: where each search starts, the ladders that it climbs, and the models that are only timed."""

from pathlib import Path
from typing import Any, NamedTuple

from .bench import Bench
from .datasets import Shape
from .measuring import Lists, Split, ndcg_at_10


class Peer(NamedTuple):
    environment: str
    method: str
    start: dict[str, Any]
    ladders: dict[str, list[Any]]

    def also(self, switch: str) -> "Peer":
        """The same peer, with one more setting to turn on or off."""
        return self._replace(
            start=self.start | {switch: True}, ladders={switch: [True, False]} | self.ladders
        )

    def fixed(self, **settings: Any) -> "Peer":
        return self._replace(start=self.start | settings, ladders={})

    def answer(self, bench: Bench, split: Split) -> tuple[Any, str]:
        """Its ratings or lists for the test rows, and its chosen settings."""
        ladders = dict(list(self.ladders.items())[:1]) if bench.quick else self.ladders
        arguments = self.method, *split, self.start, ladders
        found: tuple[Any, str] = bench.call("peers.search:tuned", *arguments, peer=self.environment)
        return found


RATING_PEERS = {
    "myFM": Peer("myfm", "myfm_probit:fit", {"rank": 10, "iterations": 200}, {"rank": [2, 5, 10, 20, 40]}),
    "cmfrec": Peer(
        "cmfrec",
        "cmfrec_cmf:fit",
        {"k": 50, "lambda_": 10, "add_implicit_features": True, "w_implicit": 0.5},
        {"lambda_": [2, 5, 10, 15, 25, 40, 80, 160], "w_implicit": [0.1, 0.25, 0.5, 1, 2, 4, 8]},
    ),
    "Surprise SVD": Peer(
        "surprise",
        "surprise_svd:fit",
        {"reg_all": 0.1, "n_epochs": 40, "lr_all": 0.01},
        {"reg_all": [0.02, 0.05, 0.1, 0.2, 0.4, 0.8], "n_epochs": [5, 10, 20, 40, 80, 160]},
    ),
}
LIST_PEERS = {
    "EASE": Peer(
        "implicit",
        "rankers:ease",
        {"regularization": 200},
        {"regularization": [3, 6, 12, 25, 50, 100, 200, 400, 800, 1600, 3200]},
    ),
    "implicit ALS": Peer(
        "implicit",
        "rankers:als",
        {"regularization": 20, "alpha": 4, "factors": 128},
        {
            "regularization": [0.3, 1, 3, 10, 20, 30, 60, 100, 200, 400],
            "alpha": [0.5, 1, 2, 4, 8, 16, 32, 64, 128, 256],
            "factors": [16, 32, 64, 128, 256, 512, 1024],
        },
    ),
    "popularity": Peer("implicit", "rankers:popularity", {}, {}),
}


# The events that SASRec looks back over, and the epochs between its checkpoints.
SASREC = {"ML-100K": (100, 10), "MovieTweetings": (20, 2)}


def rating_peer(name: str, data: str, split: Split) -> Peer:
    peer = RATING_PEERS[name]
    if name == "myFM" and data == "ML-1M":  # one fit takes minutes
        return peer.fixed(rank=32)
    return peer.also("days") if name == "myFM" and "time" in split.train else peer


def list_answer(name: str, bench: Bench, split: Split) -> tuple[Lists, str]:
    """With ratings, one search gives it all events and one the liked. The test rows pick, which flatters it.

    Validation rows would pick the weaker of the two on u1, whose test users have far more targets.
    """
    peer = LIST_PEERS[name]
    if "rating" not in split.train:
        return peer.answer(bench, split)
    both = [
        peer._replace(start=peer.start | {"liked_only": only}).answer(bench, split) for only in (True, False)
    ]
    return max(both, key=lambda answer: ndcg_at_10(answer[0], split.test))


def sasrec(bench: Bench, data: str, split: Split) -> tuple[Lists, str]:
    """Its lists for the last events, and the epochs that they took."""
    settings = (5, 1, 2) if bench.quick else (*SASREC[data], 500)
    lists, epochs = bench.call("peers.sasrec:best_checkpoint", *split, *settings, peer="rectools")
    return lists, f"{epochs} epochs"


def als_model(bench: Bench, clicks: Shape | None) -> Path:
    """The file of an ALS model to time: of synthetic clicks, or else of ML-1M."""
    if clicks is None:
        train = bench.split("ML-1M").train
        events = bench.made(f"als/ML-1M-{len(train)}.csv", lambda to: train.to_csv(to, index=False))
    else:
        events = bench.synthetic(clicks)
    return bench.made(
        f"als/{events.stem}.pickle",
        lambda to: bench.call("peers.als:save_model", events, to, peer="implicit"),
    )


def als_index(bench: Bench, model: Path) -> Path:
    return bench.made(
        f"als/{model.stem}.faiss", lambda to: bench.call("peers.als:save_index", model, to, peer="implicit")
    )
