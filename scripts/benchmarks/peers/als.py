"""implicit's ALS as a peer in speed: exact, and behind an approximate index of faiss."""

import pickle
from pathlib import Path
from typing import Any, NamedTuple

import faiss  # type: ignore[import-not-found]
import numpy as np
import pandas as pd

from ..measuring import timed
from .rankers import Seen, fitted_als

FACTORS = 256
ASKED = 50  # of the index for each user, so that ten are left without their own
WANTED_RECALL, SAMPLED_USERS = 0.95, 200


class Als(NamedTuple):
    model: Any
    seen: Seen

    @classmethod
    def read(cls, file: str | Path) -> "Als":
        als: Als = pickle.loads(Path(file).read_bytes())
        return als

    def exact(self, rows: Any) -> tuple[Any, Any]:
        """Each user's ten items and their scores."""
        items, scores = self.model.recommend(rows, self.seen.matrix[rows], N=10)
        return items, scores

    def approximate(self, rows: Any, index: Any) -> tuple[Any, Any]:
        scores, items = index.search(self.model.user_factors[rows], ASKED)
        starts, own = self.seen.matrix.indptr, self.seen.matrix.indices
        is_seen = [
            (found[:, None] == own[starts[r] : starts[r + 1]]).any(1)
            for r, found in zip(rows, items, strict=True)
        ]
        kept = np.argsort(is_seen, axis=1, kind="stable")[:, :10]
        return np.take_along_axis(items, kept, 1), np.take_along_axis(scores, kept, 1)

    def recall(self, index: Any) -> float:
        """The share of the exact lists' items that the approximate lists hold."""
        rows = np.random.default_rng(0).integers(len(self.seen.users), size=SAMPLED_USERS)
        exact, approximate = self.exact(rows)[0], self.approximate(rows, index)[0]
        return float((exact[:, :, None] == approximate[:, None]).any(2).mean())


def save_model(events_file: Path, file: Path) -> None:
    """Its speed does not depend on how far the factors were trained, so one iteration is enough."""
    seen = Seen(pd.read_csv(events_file, usecols=[0, 1], header=0, names=["user", "item"]))
    file.write_bytes(pickle.dumps(Als(fitted_als(seen, factors=FACTORS, iterations=1), seen)))


def save_index(model_file: Path, file: Path) -> None:
    """It holds only the longest item vectors: just enough of them for `WANTED_RECALL`.

    A few long vectors fill ALS's lists. HNSW and inverted lists missed half of those, or more.
    """
    als, index = Als.read(model_file), faiss.index_factory(FACTORS, "IDMap,Flat", faiss.METRIC_INNER_PRODUCT)
    vectors = als.model.item_factors
    longest = np.argsort(-np.linalg.norm(vectors, axis=1))
    while index.ntotal < len(vectors) and (index.ntotal == 0 or als.recall(index) < WANTED_RECALL):
        more = longest[index.ntotal : 2 * max(index.ntotal, ASKED)]
        index.add_with_ids(vectors[more], more)
    faiss.write_index(index, str(file))


def read_index(file: str | Path) -> Any:
    return faiss.read_index(str(file))


def index_recall(model_file: Path, index_file: Path) -> float:
    return Als.read(model_file).recall(read_index(index_file))


def everyone_seconds(model_file: Path, rounds: int) -> float:
    als = Als.read(model_file)
    return timed(lambda: als.exact(np.arange(len(als.seen.users))), rounds)[1]
