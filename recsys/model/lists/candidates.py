"""A rough score picks a hundred candidates for each history, and inputs describe them to the ranker."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from recsys.model.histories import Histories
from recsys.model.lists.links import Links
from recsys.model.lists.trends import STANDING, Liking, Trends
from recsys.model.rows import Rows

CANDIDATES = 100
LATEST = 32  # the events whose neighbours count
MEMORIES = torch.tensor([[1.0], [4.0], [16.0]])  # in events: how far back each recent view reaches
LAST, RECENT, LONGER = range(3)
INPUTS = 21 + STANDING

# The rough score's weights. They are also the whole ranking of a model without a trained ranker.
DIRECTIONS, FEATURES, RIDGE, NEIGHBOURS = 2.0, 0.5, 2.0, 2.0
STANDING_WEIGHTS = torch.tensor([0.2, 1.0, 0.0, 0.25, 0.25, 0.25])
FLOOR = 0.0


class Candidates(NamedTuple):
    items: Tensor  # [histories, candidates]
    rough: Tensor  # [histories, candidates]: minus infinity for an item that must not be listed
    inputs: Tensor  # [histories, candidates, INPUTS]


def rows_in(table: Tensor, items: Tensor) -> Tensor:
    """Items that are newer than a table share its last, blank row."""
    return items.clamp(max=len(table) - 1)


def best(scores: Tensor, count: int) -> Tensor:
    """The columns of each row's highest scores, in any order. numpy finds them four times faster than torch."""
    count = min(count, scores.shape[1])
    return torch.from_numpy(np.argpartition(scores.numpy(), -count, axis=1)[:, -count:].copy())


def leading(counts: Tensor, histories: Histories, n: int = 10) -> Tensor:
    """The items [histories, n] with the highest counts that each history lacks: the list to beat."""
    top = counts.topk(min(n + int(histories.lengths.max()), len(counts))).indices
    places = torch.full_like(counts, len(top), dtype=torch.int64).index_put_((top,), torch.arange(len(top)))
    order = torch.arange(len(top) + 1).repeat(len(histories), 1)
    order[histories.owners(), places[histories.items]] = len(top)
    return top[order[:, :-1].topk(min(n, len(top)), largest=False).indices]


@dataclass(frozen=True)
class Views:
    """Ways to weigh the events of some histories. A disliked item has no pull in any of them."""

    whole: Rows  # each event's pull, as a share of its history's
    opinions: Tensor  # [events]: how much better than usual the user liked it
    latest: Tensor  # [histories, LATEST]: the items, newest first
    recent: Tensor  # [histories, memories, LATEST]: their pulls, faded
    context: Tensor  # [histories, 3]

    @classmethod
    def of(cls, histories: Histories, liking: Liking) -> "Views":
        owners, lengths = histories.owners().long(), histories.lengths.float()
        degrees = liking.degrees(histories.ratings)
        pulls = degrees.clamp(min=FLOOR) * (histories.weights + 1).log2_().sqrt_()
        total = torch.zeros(len(histories)).scatter_add_(0, owners, pulls)
        usual = torch.full((len(histories),), 2.0).scatter_add_(0, owners, degrees) / (lengths + 3)
        opinions = (degrees - usual.gather(0, owners)) * (lengths + 3).rsqrt().gather(0, owners)

        back = torch.arange(LATEST)
        there = back < lengths[:, None]
        events = torch.where(there, histories.starts[1:, None] - 1 - back, len(owners))
        items, latest_pulls, times = (
            F.pad(column, (0, 1)).take(events) for column in (histories.items, pulls, histories.times)
        )
        times = times.nan_to_num(-torch.inf)
        ages = (back * (times != times.roll(1, 1))).cummax(1).values  # events at one time are equally old
        fades = (-ages[:, None] / MEMORIES).exp_() * there[:, None]
        recent = fades * latest_pulls[:, None] / (fades.sum(2, keepdim=True) + 1e-6)
        whole = Rows(histories.starts, histories.items, pulls / (total + 0.5).gather(0, owners))
        context = torch.stack([lengths.log1p(), usual, total.log1p()], 1)
        return cls(whole, opinions * ~histories.ratings.isnan(), items, recent, context)

    def tastes(self, table: Tensor) -> Tensor:
        """The items' vectors summed under each view [histories, 4, width]: whole, opinions, last, recent."""
        if not table.shape[1]:
            return table.new_zeros(len(self.latest), 4, 0)
        whole = Rows(self.whole.starts, rows_in(table, self.whole.columns), self.whole.values)
        sums = torch.stack([whole.sum(table, whole.values), whole.sum(table, self.opinions)], 1)
        return torch.cat([sums, self.recent[:, :LONGER] @ F.embedding(rows_in(table, self.latest), table)], 1)


class Evidence:
    """What speaks for each item of the catalogue, for each of some histories."""

    def __init__(self, links: Links, features: Tensor, trends: Trends, histories: Histories) -> None:
        self.links, self.features, self.standing = links, features, trends.standing
        self.views = views = Views.of(histories, trends.liking)
        self.shape = len(histories), len(trends.counts)
        self.seen = histories.owners().long() * self.shape[1] + histories.items
        self.audience, self.likeness = views.tastes(links.directions), views.tastes(features)

        head_rows = links.head_rows.index_select(0, rows_in(links.head_rows, histories.items))
        regressed = Rows(histories.starts, head_rows, views.whole.values).sum(links.ridge, views.whole.values)
        self.ridge = torch.zeros(self.shape).index_copy_(1, links.head, regressed)

        tables, latest = links.neighbours, rows_in(links.directions, views.latest)
        neighbours, near, after = (F.embedding(latest, t) for t in (tables.items, tables.near, tables.after))
        neighbours = neighbours.flatten(1).long()

        def spread(strengths: Tensor, view: int, events: int) -> Tensor:
            amounts = (strengths[:, :events] * views.recent[:, view, :events, None]).flatten(1)
            return torch.zeros(self.shape).scatter_add_(1, neighbours[:, : amounts.shape[1]], amounts)

        self.sparse = [
            spread(near, LONGER, LATEST), spread(near, RECENT, 16), spread(near, LAST, 8),
            spread(after, RECENT, 16), spread(after, LAST, 8),
        ]  # fmt: skip

        directed = torch.zeros(self.shape)
        directed[:, : len(links.directions) - 1].addmm_(
            self.audience[:, 0] + self.audience[:, 3], links.directions[:-1].T
        )
        self.parts = [directed, self.ridge, self.sparse[0] + self.sparse[1]]
        self.peaks = [
            part.view(-1).index_fill_(0, self.seen, 0).view(self.shape).amax(1, keepdim=True) + 1e-6
            for part in self.parts
        ]

    def rough(self, barred: Tensor | None) -> Tensor:
        """Scores [histories, items], which are minus infinity for the user's own items and the barred."""
        rough = (STANDING_WEIGHTS @ self.standing).expand(self.shape).contiguous()
        for part, peak, weight in zip(self.parts, self.peaks, (DIRECTIONS, RIDGE, NEIGHBOURS), strict=True):
            rough.addcmul_(part, weight / peak)
        taste = self.likeness[:, 0] + self.likeness[:, 3]
        rough[:, : len(self.features) - 1].addmm_(taste, self.features[:-1].T, alpha=FEATURES)
        rough.view(-1).index_fill_(0, self.seen, -torch.inf)
        return rough if barred is None else rough.masked_fill_(barred, -torch.inf)

    def contributions(self, items: Tensor) -> Tensor:
        """For a single history, each event's term [events, items] in the rough scores of these items."""
        links, own, whole = self.links, self.views.whole.columns, self.views.whole.values[:, None]
        recent = F.pad(self.views.recent[0].flip(1), (len(own) - LATEST, 0))[:, :, None]
        audience, likeness = (
            t[rows_in(t, own)] @ t[rows_in(t, items)].T for t in (links.directions, self.features)
        )
        sources, targets = (links.head_rows[rows_in(links.head_rows, rows)] for rows in (own, items))
        ridge = links.ridge[sources[:, None], targets.clamp(max=len(links.head) - 1)] * (
            targets < len(links.head)
        )
        rows = rows_in(links.directions, own)
        near = (links.neighbours.near[rows, :, None] * (links.neighbours.items[rows, :, None] == items)).sum(
            1
        )
        weights = [
            weight / peak for weight, peak in zip((DIRECTIONS, RIDGE, NEIGHBOURS), self.peaks, strict=True)
        ]
        terms: Tensor = (whole + recent[RECENT]) * (weights[0] * audience + FEATURES * likeness)
        return terms + weights[1] * whole * ridge + weights[2] * (recent[RECENT] + recent[LONGER]) * near

    def candidates(self, rough: Tensor) -> Candidates:
        items = best(rough, CANDIDATES)
        directions, features = (
            F.embedding(rows_in(t, items), t) for t in (self.links.directions, self.features)
        )
        relative = torch.stack(
            [part.gather(1, items) / peak for part, peak in zip(self.parts, self.peaks, strict=True)], 1
        )
        linked = torch.stack([part.gather(1, items) for part in (self.ridge, *self.sparse)], 1)
        inputs = [
            self.audience @ directions.mT,
            self.likeness @ features.mT,
            relative,
            linked.mul_(1000).clamp_(min=0).add_(1).log_(),
            self.standing.index_select(1, items.view(-1)).view(STANDING, *items.shape).transpose(0, 1),
            torch.cat([self.views.context, self.audience[:, 0].norm(dim=1, keepdim=True)], 1)[
                :, :, None
            ].expand(-1, -1, items.shape[1]),
        ]
        return Candidates(items, rough.gather(1, items), torch.cat(inputs, 1).mT)
