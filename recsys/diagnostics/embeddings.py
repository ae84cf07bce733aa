"""What an embedding is, and that it finds tastes that were planted in synthetic ratings."""

import copy
from typing import Any

import numpy as np
import torch
from pydantic import BaseModel
from torch import Tensor, nn
from torch.nn.functional import normalize, one_hot

from recsys.data.synthetic import planted_groups, synthetic
from recsys.diagnostics.check import Check
from recsys.recommender import Recommender
from recsys.training.job import prepare
from recsys.training.pipeline import fit

GROUPS, USERS, ITEMS, RATINGS = 4, 300, 120, 15_000
AGREEMENT = 0.75  # three times what chance would give
ROUNDING = 1e-4

MODES: dict[str, dict[str, Any]] = {
    "solved": {"dim": 8},
    "learned": {"dim": 8, "epochs": 20, "batch_size": 256, "learning_rate": 0.01, "weight_decay": 3e-4}
    | {"l1": 0, "dropout": 0, "noise": 0, "hidden": (16,)},
}


class TasteMap(BaseModel):
    embeddings: str
    agreement: float
    """The share of users whose nearest neighbour has the same planted taste."""
    lookup_gap: float
    """The most that a predicted rating changes when one-hot linear layers replace the lookups."""
    points: list[tuple[float, float, int]]
    """Each user's first two principal components, and planted taste."""

    def checks(self) -> list[Check]:
        return [
            Check(
                name=f"embeddings: a {self.embeddings} lookup is a one-hot linear layer",
                passed=self.lookup_gap < ROUNDING,
                detail=f"predicted ratings differ by at most {self.lookup_gap:.1g} (needs < {ROUNDING:g})",
            ),
            Check(
                name=f"embeddings: {self.embeddings} users cluster by taste",
                passed=self.agreement >= AGREEMENT,
                detail=f"{self.agreement:.0%} of nearest neighbours share it "
                f"(needs {AGREEMENT:.0%}; chance is {1 / GROUPS:.0%})",
            ),
        ]


def map_tastes(embeddings: str) -> TasteMap:
    """Trains a recommender on ids and ratings alone, and inspects its user table."""
    frame = synthetic(RATINGS, USERS, ITEMS, groups=GROUPS).events.to_table().to_pandas()
    plain: dict[str, Any] = {"test_fraction": 0, "refit": False, "time": False, "lists": False}
    model = Recommender(fit(prepare(frame, embeddings=embeddings, **plain, **MODES[embeddings])))
    network = model.module()
    factors = normalize(network.head.layout.factors(network.users.weight[:-1]))
    groups = torch.from_numpy(planted_groups(model.users, GROUPS))
    centred = factors - factors.mean(0)
    plane = centred @ torch.linalg.svd(centred, full_matrices=False).Vh[:2].T
    return TasteMap(
        embeddings=embeddings,
        agreement=neighbour_agreement(factors, groups),
        lookup_gap=lookup_gap(model),
        points=[
            (round(x, 3), round(y, 3), k) for (x, y), k in zip(plane.tolist(), groups.tolist(), strict=True)
        ],
    )


def neighbour_agreement(vectors: Tensor, groups: Tensor) -> float:
    nearest = torch.cdist(vectors, vectors).fill_diagonal_(torch.inf).argmin(1)
    return float((groups[nearest] == groups).float().mean())


class OneHotLinear(nn.Module):
    """The textbook's embedding: a one-hot row, through a linear layer without a bias."""

    def __init__(self, table: Tensor) -> None:
        super().__init__()
        self.table = table

    def forward(self, rows: Tensor) -> Tensor:
        return one_hot(rows, len(self.table)).float() @ self.table


@torch.no_grad()
def lookup_gap(model: Recommender) -> float:
    """Beside `predict` on ids, for every user and item, and for an unknown one of each."""
    network: Any = copy.deepcopy(model.module())
    network.users, network.items = OneHotLinear(network.users.weight), OneHotLinear(network.items.weight)
    user_ids, item_ids = (np.array([*side.ids.to_pylist(), "unknown"]) for side in (model.users, model.items))
    users = torch.arange(len(user_ids))
    items = users % len(item_ids)
    predicted = model.predict(user_ids.tolist(), item_ids[items].tolist())["rating"].to_numpy()
    return float(np.abs(network(users, items).numpy() - predicted).max())
