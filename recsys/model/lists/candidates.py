"""The hundred items with the best rough scores, and the inputs that describe them to the ranker."""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from recsys.model.compiled import Array
from recsys.model.histories import Histories
from recsys.model.lists import loops
from recsys.model.lists.evidence import Evidence, rows_of
from recsys.model.lists.links import RIDGE_SCALE
from recsys.model.lists.trends import STANDING
from recsys.model.lists.views import LAST, RECENT, WHOLE

CANDIDATES = 100
LISTED = 10  # the length of a list that is scored
BROAD = (16, 48)  # so many leading directions are also an input of their own: they hold the broad tastes
INPUTS = 26 + STANDING + len(BROAD)
LONG_PAUSE = 20.0  # the log of the seconds that stand for a history without times
# These spread each kind of tie over the range in which its logarithm bends.
RIDGE_GAIN, NEIGHBOUR_GAIN = 30 / RIDGE_SCALE, 1000


class Candidates(NamedTuple):
    items: Tensor  # [histories, candidates]
    rough: Tensor  # [histories, candidates]: minus infinity for an item that must not be listed
    inputs: Tensor  # [histories, candidates, INPUTS]

    @classmethod
    def of(cls, evidence: Evidence, rough: Array, clocks: Array) -> "Candidates":
        """`clocks` [histories] has the time of anyone's latest event: a user's pause lasts until then."""
        items = best(rough, CANDIDATES)
        cells = items + np.arange(len(items))[:, None] * rough.shape[1]
        inputs = np.empty((INPUTS, *items.shape), np.float32)
        for plane, values in zip(inputs, _inputs(evidence, items, cells, clocks), strict=True):
            plane[:] = values
        return cls(*map(torch.from_numpy, (items, rough.take(cells), inputs.transpose(1, 2, 0))))


def _inputs(evidence: Evidence, items: Array, cells: Array, clocks: Array) -> list[Array]:
    """Each is [histories, candidates or 1]. A saved ranker relies on their order, so add new ones last."""
    links, views, peaks = evidence.links, evidence.views, evidence.peaks[:, :, None]
    places, heads = links.places_in_head(items), len(links.head)
    ridge = evidence.ridge.take(places + np.arange(len(items))[:, None] * heads, mode="clip") * (
        places < heads
    )
    near, totals = evidence.near.take(cells), views.totals[:, None]
    audience = _dots(evidence.audience_tastes, links.directions, items)
    whole = evidence.audience_tastes[:, [WHOLE]]
    standing = evidence.standing.numpy().take(items, 1)
    pause = np.log1p((clocks - views.newest).clip(min=0))
    usual_popularity = _usual_popularity(evidence, standing[0])
    return [
        np.log1p(RIDGE_GAIN * ridge.clip(min=0) * (1 + totals)),
        (audience[WHOLE] + audience[RECENT]) / peaks[0],
        ridge / peaks[1],
        near / peaks[2],
        np.log1p(NEIGHBOUR_GAIN * near),
        *np.log1p(NEIGHBOUR_GAIN * _ties_in_order(evidence, items)),
        *audience,
        *_dots(evidence.feature_tastes, evidence.features, items),
        *standing,
        rows_of(links.casual_counts, items),
        np.log1p(np.diff(evidence.starts))[:, None],
        np.log1p(totals),
        _narrowness(evidence.audience_tastes),
        _narrowness(evidence.feature_tastes),
        *_dots(evidence.tastes(links.sequels), links.sequels, items),
        np.where(np.isnan(pause), LONG_PAUSE, pause)[:, None],
        rows_of(links.stages, items),
        usual_popularity,
        abs(standing[0] - usual_popularity) * (totals > 0),
        *(_dots(whole[:, :, :rank].copy(), links.directions, items)[0] for rank in BROAD),
    ]


def _dots(tastes: Array, table: Tensor, items: Array) -> Array:
    dots = np.zeros((tastes.shape[1], *items.shape), np.float32)
    if table.shape[1]:
        loops.fill_dots(tastes, table, items, dots)
    return dots


def _narrowness(tastes: Array) -> Array:
    """Vectors that point one way add up to a long one."""
    lengths: Array = np.sqrt(np.square(tastes[:, WHOLE]).sum(1, keepdims=True))
    return lengths


def _ties_in_order(evidence: Evidence, items: Array) -> Array:
    """How often each item was near the recent events' items, after them, and after the last ones."""
    views, neighbours, ties = (
        evidence.views,
        evidence.links.neighbours,
        np.zeros((3, *items.shape), np.float32),
    )
    loops.follow(
        evidence.starts, evidence.own, views.timed, views.pulls[RECENT], views.pulls[LAST],
        neighbours.items, neighbours.near, neighbours.after, items, evidence.standing.shape[1], ties,
    )  # fmt: skip
    return ties


def _usual_popularity(evidence: Evidence, of_candidates: Array) -> Array:
    """The mean [histories, 1] of the log counts of the recent events' items, or else of the candidates."""
    means: Array = of_candidates.mean(1)
    pulls, log_counts = evidence.views.pulls[RECENT], evidence.standing.numpy()[0]
    loops.fill_means(evidence.starts, evidence.own, pulls, log_counts, means)
    return means[:, None]


def best(scores: Array, count: int) -> Array:
    """The columns of each row's highest scores. Of equal scores, the earlier column comes first."""
    count = min(count, scores.shape[1])
    columns = np.zeros((len(scores), count), np.int64)
    loops.fill_best(scores, np.partition(scores, -count, axis=1)[:, -count].copy(), columns)
    return columns


def leading(counts: Tensor, histories: Histories) -> Tensor:
    """The items [histories, 10] with the highest counts that each history lacks: the list to beat."""
    top = counts.topk(min(LISTED + int(histories.lengths.max()), len(counts))).indices
    places = torch.full((len(counts),), len(top)).index_put_((top,), torch.arange(len(top)))
    order = torch.arange(len(top) + 1).repeat(len(histories), 1)
    order[histories.owners(), places[histories.items]] = len(top)
    return top[order[:, :-1].topk(min(LISTED, len(top)), largest=False).indices]
