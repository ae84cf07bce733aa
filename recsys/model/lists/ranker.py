"""The small network that orders the candidates, and everything that a model needs to make lists."""

from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from recsys.config import Config
from recsys.model.compiled import Array
from recsys.model.histories import Histories
from recsys.model.lists.candidates import INPUTS, Candidates, best
from recsys.model.lists.evidence import Evidence, Weights
from recsys.model.lists.links import Links, rows_in
from recsys.model.lists.trends import Liking, Trends
from recsys.model.mlp import GaussianNoise, mlp

TAKE_OFF_LIFT = 2.0  # in the rough score: as much as one kind of link usually gives its best item
CELLS_PER_PASS = 2**19  # histories × items that are scored at once: more would not stay in the cache


class Ranker(nn.Module):
    """Corrects the rough score, by an MLP. Untrained, it changes nothing."""

    centre: Tensor
    scale: Tensor

    def __init__(self, config: Config) -> None:
        super().__init__()
        self.register_buffer("centre", torch.zeros(INPUTS))
        self.register_buffer("scale", torch.zeros(INPUTS))
        self.noise = GaussianNoise(config.noise)
        self.mlp = mlp(INPUTS, 1, config)
        for parameter in self.mlp[-1].parameters():
            nn.init.zeros_(parameter)

    def standardise(self, inputs: Tensor) -> None:
        """Learns the inputs' centre and scale from a sample. One that never varies there is ignored."""
        spread, centre = torch.std_mean(inputs.flatten(0, 1), 0)
        self.centre.copy_(centre)
        self.scale.copy_(torch.where(spread > 1e-5, 1 / spread, 0))

    def forward(self, rough: Tensor, inputs: Tensor) -> Tensor:
        """Logits [histories, candidates], from rough scores of that shape and their inputs."""
        standard = self.noise((inputs.reshape(-1, INPUTS) - self.centre).mul_(self.scale))
        logits: Tensor = rough + self.mlp(standard).view_as(rough)
        return logits

    def in_service(self, found: Candidates, taking_off: Tensor) -> Tensor:
        """The logits, with no item that is taking off below the place of its lifted rough score.

        A ranker that never saw an item take off would bury it.
        """
        logits: Tensor = self(found.rough, found.inputs)
        if not taking_off.any():
            return logits
        lifted = found.rough + TAKE_OFF_LIFT * taking_off
        places = lifted.argsort(dim=1, descending=True, stable=True).argsort(1)
        at_rough_place = logits.sort(descending=True).values.gather(1, places)
        return torch.where(taking_off, logits.maximum(at_rough_place), logits)


@dataclass(frozen=True)
class Lists:
    """Without a `ranker`, lists follow the rough score."""

    links: Links
    features: Tensor  # [items + 1, width]: centred and of length 1, or zero for an item without any
    weights: Tensor  # the rough score's, in the order of `Weights`
    ranker: Ranker | None

    @classmethod
    def untrained(
        cls, histories: Histories, item_features: Tensor, liking: Liking, usable: Tensor | None = None
    ) -> "Lists":
        """`item_features` [items, width] are centred. Links come from the `usable` events, or from all."""
        links = Links.of(histories, len(item_features), liking, usable)
        return cls(links, F.pad(F.normalize(item_features), (0, 0, 0, 1)), torch.tensor(Weights()), None)

    def with_features(self, items: Tensor, item_features: Tensor) -> "Lists":
        """With these features for these items, which may be new. The table is copied if any differs."""
        unit = F.normalize(item_features)
        if torch.allclose(unit, self.features[rows_in(self.features, items)], atol=1e-6):
            return self
        features = torch.zeros(max(int(items.max()) + 2, len(self.features)), self.features.shape[1])
        features[: len(self.features)] = self.features
        features[items] = unit
        return replace(self, features=features)

    def top(
        self, histories: Histories, trends: Trends, clocks: Array, n: int, barred: Array | None = None
    ) -> tuple[Array, Array]:
        """Each history's best items [histories, at most n] and their scores, which are 0 past the list's end.

        A score is the item's share of the chance to be liked next. `barred` masks [histories or 1, items].
        Only the candidates are ranked and the rest follow them, so a longer list starts with a shorter one.
        """
        evidence = Evidence(self.links, self.features, trends, histories)
        rough = evidence.rough(self.weights)
        if barred is not None:
            np.copyto(rough, -np.inf, where=barred)
        found = Candidates.of(evidence, rough, clocks)
        logits = found.rough
        if self.ranker is not None:
            logits = self.ranker.in_service(found, trends.taking_off[found.items])
        shares = np.where(np.isfinite(found.rough.numpy()), logits.softmax(1).numpy().clip(min=1e-20), 0)
        items, scores = _best_first(found.items.numpy(), shares.astype(np.float64), n)
        more = min(n, rough.shape[1]) - found.items.shape[1]
        if more <= 0:
            return items, scores

        np.put_along_axis(rough, items, -np.inf, 1)
        rest = best(rough, more)
        rest, behind = _best_first(rest, np.take_along_axis(rough, rest, 1), more)
        weakest = found.rough.numpy().min(1, keepdims=True).clip(min=np.finfo(np.float32).min)
        return np.hstack([items, rest]), np.hstack([scores, scores[:, -1:] * np.exp(behind - weakest)])


def _best_first(items: Array, scores: Array, n: int) -> tuple[Array, Array]:
    """The first `n` of each row. Equal scores keep their order, or one item could be on two pages."""
    cells = (
        np.argsort(-scores, axis=1, kind="stable")[:, :n] + np.arange(len(items))[:, None] * items.shape[1]
    )
    return items.take(cells), scores.take(cells)


def pass_size(items: int) -> int:
    """How many histories to score at once."""
    return min(max(CELLS_PER_PASS // items, 16), 256)
