"""A fitted model as tensors: rows in, standardised answers out."""

from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional as F

from recsys.model.baseline import Baseline
from recsys.model.lists.interest import Interest
from recsys.model.network import RatingNetwork
from recsys.model.rows import Rows
from recsys.model.solver.fold_in import FoldIn
from recsys.model.solver.neighbourhood import Neighbourhoods

PAIRS_PER_PASS = 8192  # enough to share among threads, and few enough to stay in the cache
CANDIDATES = 150


class Tastes(NamedTuple):
    """Some users' embedding rows and their mean residuals around the anchors."""

    embeddings: Tensor
    mean_residuals: Tensor


class Ranking(NamedTuple):
    """One entry per recommendation, user by user, best first. `probabilities` is [levels, entries]."""

    users: Tensor
    items: Tensor
    scores: Tensor
    probabilities: Tensor


@dataclass(frozen=True)
class Fitted:
    """`history` holds the fitted ratings, in the user's units. Only solved tables have `fold_in`."""

    network: RatingNetwork
    mean_residuals: Tensor
    neighbourhoods: Neighbourhoods
    history: Rows
    user_counts: Tensor
    item_counts: Tensor
    baseline: Baseline
    interest: Interest
    fold_in: FoldIn | None

    @property
    def tastes(self) -> Tastes:
        return Tastes(self.network.users.weight, self.mean_residuals)

    def probabilities(self, tastes: Tastes, users: Tensor, items: Tensor) -> Tensor:
        """The distribution [levels, pairs] for each pair of a row of `tastes` and an item."""
        if len(users) > PAIRS_PER_PASS:
            passes = zip(users.split(PAIRS_PER_PASS), items.split(PAIRS_PER_PASS), strict=True)
            return torch.cat([self.probabilities(tastes, *pairs) for pairs in passes], 1)
        head, local = self.network.head, self.neighbourhoods.local(tastes.mean_residuals, users, items)
        return head.probabilities(
            head(tastes.embeddings.index_select(0, users), self.network.items(items), local)
        )

    def top_n(
        self, tastes: Tastes, users: Tensor, interest: Tensor, n: int, first_liked: int | None
    ) -> Ranking:
        """Ranks by interest × the chance of a level from `first_liked` up or, without it, by rating alone.

        `interest` is [users, items], and negative for an item that must not be returned. It is linear and
        cheap, so it also picks the candidates that the network scores.
        """
        wanted = interest.shape[1] if first_liked is None else CANDIDATES + 2 * n
        interest, candidates = interest.topk(min(wanted, interest.shape[1]), sorted=False)
        owners = users.repeat_interleave(candidates.shape[1])
        probabilities = self.probabilities(tastes, owners, candidates.view(-1))
        if first_liked is None:
            scores = (self.network.head.levels @ probabilities).view_as(interest)
        else:
            scores = probabilities[first_liked:].sum(0).view_as(interest) * interest
        scores, best = scores.masked_fill_(interest < 0, -torch.inf).topk(min(n, scores.shape[1]))
        positions, places = scores.isfinite().nonzero().T
        chosen = positions * candidates.shape[1] + best[positions, places]
        return Ranking(
            positions, candidates.view(-1)[chosen], scores[positions, places], probabilities[:, chosen]
        )

    def similarity(self, item: int) -> Tensor:
        """Each item's likeness to one, at most 1: the mean of two cosines, of who rates them and of how.

        Items with few ratings resemble anything by chance, so they are discounted against a popular one.
        """
        factors, counts = self.network.head.layout.factors(self.network.items.weight), self.item_counts
        audience, taste = (F.cosine_similarity(t, t[item][None]) for t in (self.interest.decoder, factors))
        support = (counts + 1) / (counts + 1 + counts[item].clamp(max=100) / 10)
        return (audience + taste) / 2 * support
