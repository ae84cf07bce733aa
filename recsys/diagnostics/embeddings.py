"""What an embedding is, and that it finds tastes that were planted in synthetic ratings."""

from typing import Any

import pandas as pd
import torch
from pydantic import BaseModel
from torch import Tensor, nn
from torch.nn.functional import normalize, one_hot

from recsys.data.synthetic import planted_groups, synthetic
from recsys.diagnostics.check import Check
from recsys.training.pipeline import train

GROUPS, USERS, ITEMS, RATINGS = 4, 300, 120, 15_000
AGREEMENT = 0.75  # three times what chance would give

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
    """The largest difference between a lookup and a one-hot row through a linear layer."""
    points: list[tuple[float, float, int]]
    """Each user's first two principal components, and planted taste."""

    def checks(self) -> list[Check]:
        return [
            Check(
                name=f"embeddings: a {self.embeddings} lookup is a one-hot linear layer",
                passed=self.lookup_gap < 1e-6,
                detail=f"they differ by at most {self.lookup_gap:.1g} (needs < 1e-06)",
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
    ratings = synthetic(RATINGS, USERS, ITEMS, groups=GROUPS).ratings
    frame = pd.DataFrame(ratings.to_table().to_pydict())
    model = train(frame, embeddings=embeddings, test_fraction=0, refit=False, **MODES[embeddings])
    network = model.fitted.network
    factors = normalize(network.users.weight[:-1, network.head.habits + 1 :])
    groups = torch.from_numpy(planted_groups(model.users, GROUPS))
    centred = factors - factors.mean(0)
    plane = centred @ torch.linalg.svd(centred, full_matrices=False).Vh[:2].T
    return TasteMap(
        embeddings=embeddings,
        agreement=neighbour_agreement(factors, groups),
        lookup_gap=lookup_gap(network.users),
        points=[
            (round(x, 3), round(y, 3), k) for (x, y), k in zip(plane.tolist(), groups.tolist(), strict=True)
        ],
    )


def neighbour_agreement(vectors: Tensor, groups: Tensor) -> float:
    nearest = torch.cdist(vectors, vectors).fill_diagonal_(torch.inf).argmin(1)
    return float((groups[nearest] == groups).float().mean())


@torch.no_grad()
def lookup_gap(table: nn.Embedding) -> float:
    rows = torch.arange(table.num_embeddings)
    linear = nn.functional.linear(one_hot(rows).float(), table.weight.T, bias=None)
    return float((table(rows) - linear).abs().max())
