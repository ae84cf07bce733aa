"""Scoring top-10 lists by the liked events that a model was not fitted on."""

import math
from collections.abc import Sequence

import numpy as np
import pandas as pd
import torch
from numpy.typing import NDArray

from recsys.data.events import Events
from recsys.errors import RecsysError
from recsys.live.chooser import Chooser
from recsys.live.entries import Index, Mask, pair_keys
from recsys.live.list_requests import ListRequest
from recsys.metrics import DISCOUNTS, RankingEvaluation, RankingScores, ranking_scores
from recsys.model.lists.candidates import leading

REQUESTS_PER_PASS = 1024
MOST_REPLAYED = 20_000  # liked events; a seeded sample stands for more


def evaluate_ranking(model: Chooser, events: Events, most_users: int | None = None) -> RankingEvaluation:
    """Ranks the whole catalogue for each user with a liked event, or for a seeded sample of `most_users`."""
    events = events.take(liked(model, events)).compact()
    if not len(events):
        raise RecsysError("no test rating is high enough to count as liked, so there is no ranking to score")
    if most_users is not None and len(events.users) > most_users:
        sampled = np.random.default_rng(0).permutation(len(events.users)) < most_users
        events = events.take(sampled[events.user_rows]).compact()
    requests, keys = _requests(model, events), _keys(model, events)
    counts = model.trends().counts * torch.from_numpy(model.catalogue.available)

    def score(users: Index, items: Index) -> RankingScores:
        hits = np.isin(pair_keys(users, items), keys)
        return ranking_scores(users, items, hits, np.bincount(events.user_rows), len(counts) - 1)

    passes = (requests[at : at + REQUESTS_PER_PASS] for at in range(0, len(requests), REQUESTS_PER_PASS))
    popular = np.concatenate([_leading(model, counts, part) for part in passes])
    offered = model.catalogue.available[popular]  # in a tiny catalogue, any row may fill up a list
    timed = events.times is not None and bool(model.fitted.histories.times.isfinite().any())
    return RankingEvaluation(
        **score(*_listed(model, requests)[:2]).model_dump(),
        ranked_users=len(requests),
        popularity=score(offered.nonzero()[0], popular[offered]),
        scattered=timed and all(math.isnan(request.time) for request in requests),
    )


def places(model: Chooser, events: Events) -> NDArray[np.float64]:
    """The place, from 0, of each event's item in its user's top 10, and 10 where it is not listed."""
    users, items, found = _listed(model, _requests(model, events))
    by_pair = pd.Series(found, pair_keys(users, items), np.float64)
    return np.array(by_pair.reindex(_keys(model, events), fill_value=10), np.float64)


def liked(model: Chooser, events: Events) -> Mask:
    """Without ratings, every event counts as liked."""
    likes: Mask = model.liking.likes(torch.tensor(events.ratings)).numpy()
    return likes | (model.scale is None)


class ReplayedLists:
    """In a replay, each liked event is the one right answer to the list of the moment before it."""

    def __init__(self, model: Chooser, events: Events) -> None:
        self.model, self.events = model, events
        sample = np.random.default_rng(0).permutation(np.flatnonzero(liked(model, events)))[:MOST_REPLAYED]
        self.asked = np.isin(np.arange(len(events)), sample)
        self.user_ids = events.users.ids.to_pylist()
        self.waiting: dict[int, ListRequest] = {}
        self.gains = np.zeros(2)

    def ask(self, moment: float, step: Index) -> None:
        """Call it before the model takes in the events of this step. Their lists know nothing later."""
        if len(self.waiting) >= REQUESTS_PER_PASS:
            self._answer()
        for event in step[self.asked[step]].tolist():
            user = self.model.user(self.user_ids[self.events.user_rows[event]])
            self.waiting[event] = ListRequest(user, time=moment)

    def ndcg(self) -> tuple[float | None, float | None]:
        """Of the model, and of what was trending. Call it after the last step."""
        if not self.asked.any():
            return None, None
        self._answer()
        ours, trending = (self.gains / self.asked.sum()).tolist()
        return ours, trending

    def _answer(self) -> None:
        model, requests = self.model, list(self.waiting.values())
        right = model.catalogue.rows(self.events.items.labels(self.events.item_rows[list(self.waiting)]))
        users, items, found = _listed(model, requests)
        self.gains[0] += DISCOUNTS[found[items == right[users]]].sum()
        moments = np.array([request.time for request in requests])
        for trends, some in model.trends().as_of(moments):
            counts = trends.recent[1] * torch.from_numpy(model.catalogue.available)
            trending = _leading(model, counts, [requests[at] for at in some.tolist()])
            self.gains[1] += DISCOUNTS[np.nonzero(trending == right[some, None])[1]].sum()
        self.waiting = {}


def _requests(model: Chooser, events: Events) -> list[ListRequest]:
    """Where events follow their users' histories, each is asked just before their first one, else now."""
    users = [model.user(id) for id in events.users.ids.to_pylist()]
    moments = np.full(len(users), np.nan)
    if events.times is not None and len(times := model.fitted.histories.times.numpy()):
        np.fmin.at(moments, events.user_rows, events.times)
        rows, starts = np.array([user.row for user in users], np.int64), model.fitted.histories.starts.numpy()
        follows = (starts[rows + 1] > starts[rows]) & (moments >= times[starts[rows + 1] - 1])
        if follows.sum() < 0.9 * (starts[rows + 1] > starts[rows]).sum():
            moments[:] = np.nan
    return [ListRequest(user, time=moment) for user, moment in zip(users, moments.tolist(), strict=True)]


def _keys(model: Chooser, events: Events) -> Index:
    return pair_keys(events.user_rows, model.catalogue.rows(events.items.ids)[events.item_rows])


def _listed(model: Chooser, requests: Sequence[ListRequest]) -> tuple[Index, Index, Index]:
    """For each listed item: the position of its request, its row, and its place."""
    chosen = model.choose(requests, hide_held_out=False)
    return chosen.owners, chosen.items, chosen.places


def _leading(model: Chooser, counts: torch.Tensor, requests: Sequence[ListRequest]) -> Index:
    return leading(counts, model.histories([request.user for request in requests])).numpy()
