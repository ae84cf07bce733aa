"""What speaks for each item of the catalogue, and the rough score that adds it up."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from recsys.model.compiled import Array
from recsys.model.histories import Histories
from recsys.model.lists import loops
from recsys.model.lists.links import Links, rows_in
from recsys.model.lists.trends import Trends
from recsys.model.lists.views import LAST, LONGER, RECENT, WHOLE, Views
from recsys.model.rows import Rows


class Weights(NamedTuple):
    """The rough score's weights, with their usual values. A model holds its own as a tensor."""

    links: float = 2.0  # for the best item by its audience, the best by the ridge, and the best neighbour
    features: float = 1.2
    popularity: float = 0.2  # for the log of an item's count
    agreement: float = 4.0  # added to that of the features, as far as the history's items agree in them

    @classmethod
    def of(cls, weights: Tensor) -> "Weights":
        return cls(*weights.tolist())


FIXED_WEIGHTS = (1.0, 0.25, 0.25, 0.25)  # for the rest of a standing: how well it is liked, and its trends


class Evidence:
    """For each of some histories. It is held in numpy arrays, whose small steps cost less than torch's."""

    def __init__(self, links: Links, features: Tensor, trends: Trends, histories: Histories) -> None:
        self.links, self.features, self.standing = links, features, trends.standing
        self.histories = histories
        self.starts, self.own = histories.starts.numpy(), histories.items.numpy()
        self.views = Views.of(histories, trends.liking)
        self.audience_tastes, self.feature_tastes = self.tastes(links.directions), self.tastes(features)

        # Each item's ties to each history. The ridge's have a column for each item of its head.
        pulls, places, neighbours = self.views.pulls, links.places_in_head(self.own), links.neighbours
        self.audience = _all_dots(self.audience_tastes, links.directions)
        self.likeness = _all_dots(self.feature_tastes, features if features.shape[1] else features[:0])
        whole = torch.from_numpy(pulls[WHOLE]).half()
        in_head = Rows(histories.starts, torch.from_numpy(places), whole)
        self.ridge = in_head.sum(links.ridge, whole).float().numpy()
        self.near = np.zeros((len(histories), self.standing.shape[1]), np.float32)
        latest = pulls[RECENT] + pulls[LONGER]
        loops.spread(self.starts, self.own, latest, neighbours.items, neighbours.near, self.near)

        # Each tie is measured against the best item that the user has not had.
        self.peaks = np.empty((3, len(histories)), np.float32)
        ties = (self.audience, self.own), (self.ridge, places), (self.near, self.own)
        for peaks, (tie, own) in zip(self.peaks, ties, strict=True):
            loops.fill_own(self.starts, own, 0.0, tie)
            peaks[:] = tie.max(1, initial=0) + 1e-6
        self.peaks /= self.views.keenest.clip(1e-3, 1)  # or middling ratings alone would pull like the best

    def rough(self, weights: Tensor) -> Array:
        """Scores [histories, items], which are minus infinity for the user's own items."""
        by = Weights.of(weights)
        rough, standing = (
            np.empty_like(self.near),
            torch.tensor([by.popularity, *FIXED_WEIGHTS]) @ self.standing,
        )
        ties = self.audience, self.ridge, self.near
        loops.add_up(standing, *ties, self.links.head, by.links / self.peaks, rough)
        if self.features.shape[1]:
            rough[:, : self.likeness.shape[1]] += self._by_features(by) * self.likeness
        loops.fill_own(self.starts, self.own, -np.inf, rough)
        return rough

    def contributions(self, weights: Tensor, items: Array) -> Array:
        """For a single history, each event's term [events, items] in the rough scores of these items."""
        links, own, pulls = self.links, self.own, self.views.pulls[:, :, None]
        audience, likeness = (
            rows_of(table, own) @ rows_of(table, items).T for table in (links.directions, self.features)
        )
        targets = links.places_in_head(items)
        ridge = links.ridge.numpy()[np.ix_(links.places_in_head(own), targets.clip(max=len(links.head) - 1))]
        linked = rows_of(links.neighbours.items, own)[:, :, None] == items
        near = (rows_of(links.neighbours.near, own)[:, :, None] * linked).sum(1)

        by = Weights.of(weights)
        by_features = self._by_features(by)
        by_audience, by_ridge, by_near = by.links / self.peaks[:, 0]
        by_taste = pulls[WHOLE] + pulls[RECENT if self.views.timed[0] else WHOLE]
        terms: Array = by_taste * (by_audience * audience + by_features * likeness)
        terms += by_ridge * pulls[WHOLE] * ridge * (targets < len(links.head))
        terms += by_near * (pulls[RECENT] + pulls[LONGER]) * near
        return terms

    def _by_features(self, by: Weights) -> Array:
        """The features' weight [histories, 1]. It grows where several items agree, which states a taste."""
        pulls, owners = self.views.pulls[WHOLE], self.histories.owners().numpy()
        with_itself = np.bincount(owners, np.square(pulls), len(self.near))
        agreement = (np.square(self.feature_tastes[:, WHOLE]).sum(1) - with_itself).clip(min=0)
        agreement *= np.interp(self.views.totals, (2, 5), (0, 1))  # two items may agree by chance
        found: Array = by.features + by.agreement * agreement[:, None].astype(np.float32)
        return found

    def tastes(self, table: Tensor) -> Array:
        """The items' vectors, summed [histories, 3, width] over the whole, the last and the recent events."""
        if not table.shape[1]:
            return np.zeros((len(self.starts) - 1, 3, 0), np.float32)
        rows = replace(self.histories, items=rows_in(table, self.histories.items)).rows()
        timed, pulls = self.views.timed, torch.from_numpy(self.views.pulls)
        tastes = rows.sum(table, pulls[WHOLE]).numpy()[:, None].repeat(3, 1)
        if timed.any():  # without times, no event is more recent than another
            for view in LAST, RECENT:
                tastes[timed, view] = rows.sum(table, pulls[view]).numpy()[timed]
        return tastes


def rows_of(table: Tensor, items: Array) -> Array:
    """Items that are newer than a table share its last, blank row."""
    return table.numpy().take(items, 0, mode="clip")


def _all_dots(tastes: Array, table: Tensor) -> Array:
    """Each item's dot product [histories, items] with the sum of the whole and the recent taste."""
    return torch.mm(torch.from_numpy(tastes[:, WHOLE] + tastes[:, RECENT]), table[:-1].T).numpy()
