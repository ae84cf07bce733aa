"""A rough score picks a hundred candidates for each history, and inputs describe them to the ranker."""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from recsys.model.histories import Histories
from recsys.model.lists.links import RIDGE_SCALE, Links
from recsys.model.lists.trends import STANDING, Trends
from recsys.model.lists.views import LAST, LONGER, RECENT, Views
from recsys.model.rows import Rows

CANDIDATES = 100
LATELY = 12  # events; the short memories have faded by then
INPUTS = 19 + STANDING

# The rough score's weights. They are also the whole ranking of a model without a trained ranker.
LINK_WEIGHTS = torch.tensor([2.0, 2.0, 2.0])  # of the best item by its audience, the ridge and neighbours
FEATURE_WEIGHT = 1.2
STANDING_WEIGHTS = torch.tensor([0.2, 1.0, 0.25, 0.25, 0.25])


class Candidates(NamedTuple):
    items: Tensor  # [histories, candidates]
    rough: Tensor  # [histories, candidates]: minus infinity for an item that must not be listed
    inputs: Tensor  # [histories, candidates, INPUTS]


class Evidence:
    """What speaks for each item of the catalogue, for each of some histories."""

    def __init__(self, links: Links, features: Tensor, trends: Trends, histories: Histories) -> None:
        self.links, self.features, self.standing = links, features, trends.standing
        self.histories, self.views = histories, Views.of(histories, trends.liking)
        self.any_timed = bool(self.views.timed.any())
        self.audience, self.likeness = self._tastes(links.directions), self._tastes(features)
        self.seen = self.views.owners * len(trends.counts) + histories.items

        # Each item's tie to the history: by audience, by the ridge, and four times by neighbours.
        self.signals = torch.zeros(6, len(histories), len(trends.counts))
        _add_dots(self.signals[0], self.audience, links.directions, 1.0)
        self.signals[1].index_copy_(1, links.head, self._regressed())
        self._add_neighbours(*self.signals[2:])

        # The first three are measured against the best item that the user has not had.
        self.signals[:3].view(3, -1).index_fill_(1, self.seen, 0)
        self.peaks = self.signals[:3].amax(2, keepdim=True).add_(1e-6)

    def rough(self) -> Tensor:
        """Scores [histories, items], which are minus infinity for the user's own items."""
        weights = LINK_WEIGHTS.view(3, 1, 1) / self.peaks
        rough = torch.addcmul(STANDING_WEIGHTS @ self.standing, self.signals[0], weights[0])
        rough.addcmul_(self.signals[1], weights[1]).addcmul_(self.signals[2], weights[2])
        _add_dots(rough, self.likeness, self.features, FEATURE_WEIGHT)
        rough.view(-1).index_fill_(0, self.seen, -torch.inf)
        return rough

    def candidates(self, rough: Tensor) -> Candidates:
        items = best(rough, CANDIDATES)
        signals = self.signals.gather(2, items.expand(len(self.signals), -1, -1))
        pairs = (self.audience, self.links.directions), (self.likeness, self.features)
        focus = [tastes[:, 0].norm(dim=1, keepdim=True) for tastes, _ in pairs]  # how narrow the taste is
        context = torch.cat([self.views.context, *focus], 1)
        regressed = signals[1:2].clamp(min=0) * self.views.context[:, 1:].exp()  # as a sum, not a mean
        inputs = [
            regressed.mul_(30 / RIDGE_SCALE).log1p_(),
            signals[:3] / self.peaks,
            signals[2:].mul(1000).add_(1).log_(),
            *(
                (tastes @ F.embedding(rows_in(table, items), table).mT).transpose(0, 1)
                for tastes, table in pairs
            ),
            self.standing.index_select(1, items.view(-1)).view(STANDING, *items.shape),
            self.links.casual_counts[rows_in(self.links.casual_counts, items)].unsqueeze(0),
            context.T.unsqueeze(2).expand(-1, *items.shape),
        ]
        return Candidates(items, rough.gather(1, items), torch.cat(inputs).permute(1, 2, 0))

    def contributions(self, items: Tensor) -> Tensor:
        """For a single history, each event's term [events, items] in the rough scores of these items."""
        links, own, whole = self.links, self.histories.items, self.views.whole[:, None]
        recent = self.views.recent[0].flip(1)  # oldest first
        recent = F.pad(recent, (len(own) - recent.shape[1], 0))[:, :, None]
        audience, likeness = (
            table[rows_in(table, own)] @ table[rows_in(table, items)].T
            for table in (links.directions, self.features)
        )
        sources, targets = links.places_in_head(own), links.places_in_head(items)
        in_head = targets < len(links.head)
        ridge = links.ridge[sources[:, None], targets * in_head] * in_head
        rows = rows_in(links.directions, own)
        near = (links.neighbours.near[rows, :, None] * (links.neighbours.items[rows, :, None] == items)).sum(
            1
        )

        weights = LINK_WEIGHTS / self.peaks.view(3)
        terms = (whole + (recent[RECENT] if self.any_timed else whole)) * (
            weights[0] * audience + FEATURE_WEIGHT * likeness
        )
        return terms + weights[1] * whole * ridge + weights[2] * (recent[RECENT] + recent[LONGER]) * near

    def _tastes(self, table: Tensor) -> Tensor:
        """The items' vectors, summed [histories, 3, width] over the whole, the last and the recent events."""
        histories, views = self.histories, self.views
        if not table.shape[1]:
            return torch.zeros(len(histories), 3, 0)
        whole = Rows(histories.starts, rows_in(table, histories.items), views.whole).sum(table, views.whole)
        whole = whole.unsqueeze(1)
        if not self.any_timed:
            return whole.expand(-1, 3, -1)
        lately = views.recent[:, :LONGER] @ F.embedding(rows_in(table, views.latest), table)
        return torch.cat([whole, torch.where(views.timed, lately, whole)], 1)

    def _add_neighbours(self, near: Tensor, near_lately: Tensor, after: Tensor, after_last: Tensor) -> None:
        tables, recent = self.links.neighbours, self.views.recent
        latest = rows_in(tables.items, self.views.latest)
        neighbours, nearness = (
            F.embedding(latest, tables.items).flatten(1).long(),
            F.embedding(latest, tables.near),
        )

        def spread(signal: Tensor, strengths: Tensor, pulls: Tensor) -> None:
            amounts = (strengths[:, : pulls.shape[1]] * pulls.unsqueeze(2)).flatten(1)
            signal.scatter_add_(1, neighbours[:, : amounts.shape[1]], amounts)

        spread(near, nearness, recent[:, RECENT] + recent[:, LONGER])
        if self.any_timed:
            recent, afterness = recent * self.views.timed, F.embedding(latest[:, :LATELY], tables.after)
            spread(near_lately, nearness, recent[:, RECENT, :LATELY])
            spread(after, afterness, recent[:, RECENT, :LATELY])
            spread(after_last, afterness, recent[:, LAST, : LATELY // 2])

    def _regressed(self) -> Tensor:
        """The ridge regression's scores [histories, head]."""
        pulls = self.views.whole.half()
        rows = Rows(self.histories.starts, self.links.places_in_head(self.histories.items), pulls)
        return rows.sum(self.links.ridge, pulls).float()


def rows_in(table: Tensor, items: Tensor) -> Tensor:
    """Items that are newer than a table share its last, blank row."""
    return items.clamp(max=table.shape[0] - 1)


def best(scores: Tensor, count: int) -> Tensor:
    """The columns of each row's highest scores, in any order. numpy is four times faster than torch here."""
    count = min(count, scores.shape[1])
    return torch.from_numpy(np.argpartition(scores.numpy(), -count, axis=1)[:, -count:].copy())


def leading(counts: Tensor, histories: Histories, n: int = 10) -> Tensor:
    """The items [histories, n] with the highest counts that each history lacks: the list to beat."""
    top = counts.topk(min(n + int(histories.lengths.max()), len(counts))).indices
    places = torch.full((len(counts),), len(top)).index_put_((top,), torch.arange(len(top)))
    order = torch.arange(len(top) + 1).repeat(len(histories), 1)
    order[histories.owners(), places[histories.items]] = len(top)
    return top[order[:, :-1].topk(min(n, len(top)), largest=False).indices]


def _add_dots(scores: Tensor, tastes: Tensor, table: Tensor, weight: float) -> None:
    """Adds each item's dot product with the sum of the whole and the recent taste."""
    scores[:, : table.shape[0] - 1].addmm_(tastes[:, 0] + tastes[:, 1 + RECENT], table[:-1].T, alpha=weight)
