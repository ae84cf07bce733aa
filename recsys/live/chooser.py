"""The part of a model that chooses the items of lists, as rows, with the trends kept up to date."""

import threading
import time
from collections import deque
from collections.abc import Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray

from recsys.live.entries import ENTRY, Entries, Index, Mask
from recsys.live.list_requests import ListRequest
from recsys.live.predictor import Estimates, Predictor, Questions
from recsys.model.histories import Histories
from recsys.model.lists.ranker import Lists, pass_size
from recsys.model.lists.trends import Liking, Seen, Trends
from recsys.model.lists.vectors import item_vectors, varied
from recsys.model.lists.weights import without_ranker
from recsys.model.threads import side_by_side

WEIGHED, LIKING_POWER = 20, 0.75  # the places that the rating model orders again; more gain nothing
VARIED = 100  # the places that a varied list is picked from
MOST_WAITING = 1000  # changes that the trends have yet to take in, or events in one change
_UPDATING = threading.RLock()  # not the writers' lock, which a large `observe` holds for seconds


class Chosen(NamedTuple):
    """One entry for each listed item, request by request, best first."""

    owners: Index
    places: Index  # from 0, whatever the offset
    items: Index
    scores: NDArray[np.float64]


class Chooser(Predictor):
    def __init__(self, *parts: Any) -> None:
        super().__init__(*parts)
        self.liking = Liking.of(self.scale)
        self._lists: Lists | None = None
        self._trends: Trends | None = None
        self._waiting: deque[tuple[Entries, int]] = deque()

    def list_model(self) -> Lists:
        """With the features of the items as they are now."""
        if self._lists is None:
            with self._writing:
                if self._lists is None:
                    changed = self.catalogue.rows(list(self.catalogue.updates))
                    self._lists = self._with_features(self.fitted.lists or self._untrained(), changed)
        return self._lists

    def trends(self) -> Trends:
        """With every event so far, and a column for every item."""
        with _UPDATING:
            trends = self._trends or Trends.of(self.fitted.histories, len(self.items), self.liking)
            waiting = [self._waiting.popleft() for _ in range(len(self._waiting))]
            for sign, change in ((1, Trends.plus), (-1, Trends.minus)):
                if packed := b"".join(entries.tobytes() for entries, its in waiting if its == sign):
                    events = np.frombuffer(packed, ENTRY)
                    columns = (torch.from_numpy(events[name].copy()) for name in ("item", "rating", "time"))
                    trends = change(trends, Seen(*columns))
            self._trends = trends = trends.grown(len(self.item_counts))
        return trends

    @torch.inference_mode()
    def choose(self, requests: Sequence[ListRequest], *, hide_held_out: bool = True) -> Chosen:
        """The lists of many requests, in shared passes. To score lists, leave the test rows in them."""
        lists, histories, now = self.list_model(), self._histories(requests), self.trends()
        moments, size = np.array([request.time for request in requests]), len(now.counts)
        clocks, step = now.clocks(moments), pass_size(size)

        def one_pass(trends: Trends, some: Index) -> Chosen:
            asked = [requests[position] for position in some.tolist()]
            own = histories if len(some) == len(requests) else histories.take(some)
            chosen = self._pass(
                lists, trends, clocks[some], asked, own, self._barred(asked, size, hide_held_out)
            )
            return chosen._replace(owners=some[chosen.owners])

        none = np.zeros(0, np.int64)
        parts = [Chosen(none, none, none, np.zeros(0))]
        for trends, positions in now.as_of(moments):
            passes = [positions[first : first + step] for first in range(0, len(positions), step)]
            parts += side_by_side(partial(one_pass, trends), passes)
        chosen = Chosen(*map(np.concatenate, zip(*parts, strict=True)))
        order = chosen.owners.argsort(kind="stable")
        return Chosen._make(column[order] for column in chosen)

    def eligible(self, request: ListRequest, size: int) -> Mask:
        """Which of the first `size` rows are available, and pass the request's filters."""
        catalogue = self.catalogue
        passes = catalogue.available[:size] & (self.item_counts[:size] >= request.min_ratings)
        if request.include is not None:
            passes &= _mask(catalogue.known_rows(request.include), size)
        if request.exclude:
            passes &= ~_mask(catalogue.known_rows(request.exclude), size)
        for tag in request.tags:
            passes &= _mask(catalogue.tagged(tag), size)
        return passes

    def _pass(
        self, lists: Lists, trends: Trends, clocks: NDArray[np.float64],
        requests: list[ListRequest], histories: Histories, barred: Mask,
    ) -> Chosen:  # fmt: skip
        ends = [min(request.offset + request.n, barred.shape[1]) for request in requests]
        longest = max(*ends, WEIGHED, VARIED * any(request.diversity for request in requests))
        items, scores = lists.top(histories, trends, clocks, longest, barred)
        lengths = (scores > 0).sum(1)
        if self.scale is not None and self.module().head.mood_mlp is None:  # it gains nothing with times
            self._prefer_liked(requests, items, scores, self.scale.first_liked)
        for at, request in enumerate(requests):
            if request.rank_by == "rating":
                barred[at, histories.items[histories.starts[at] : histories.starts[at + 1]].numpy()] = True
                rows = np.flatnonzero(~barred[at])
                ratings = self._estimates([request], np.zeros_like(rows), rows).rating
                order = np.argsort(-ratings, kind="stable")[:longest]
                items[at, : len(order)], scores[at, : len(order)] = rows[order], ratings[order]
            if request.diversity:
                pool = torch.from_numpy(items[at, : min(lengths[at], VARIED)])
                order = varied(item_vectors(self.fitted, lists, pool), request.diversity, ends[at])
                items[at, : len(order)], scores[at, : len(order)] = items[at, order], scores[at, order]
        places, offsets = np.arange(items.shape[1]), np.array([[min(r.offset, longest)] for r in requests])
        owners, places = np.nonzero((places >= offsets) & (places < np.minimum(ends, lengths)[:, None]))
        return Chosen(owners, places, items[owners, places], scores[owners, places])

    def _prefer_liked(
        self, requests: list[ListRequest], items: Index, scores: NDArray[np.float64], first_liked: int
    ) -> None:
        """Orders the head of each list [requests, places] again, in place, by the chance of liking too."""
        head, before = items[:, :WEIGHED], scores[:, :WEIGHED]
        asked = self._questions(requests, np.arange(len(head)).repeat(head.shape[1]), head.ravel())
        asked = asked._replace(news=asked.news * 0)  # a list of an earlier moment must know nothing later
        chances = self.answer(asked).probabilities[:, first_liked:].sum(1).reshape(head.shape)
        weights = chances.clip(0.01) ** LIKING_POWER
        fitted = (before > 0) & (self.fitted.item_counts.numpy().take(head, mode="clip") > 0)
        usual = ((weights * fitted).sum(1, keepdims=True) + 1e-9) / (fitted.sum(1, keepdims=True) + 1e-9)
        after = before * np.where(fitted, weights / usual, 1)  # only its trend can speak for a new item
        order = np.argsort(-after, axis=1, kind="stable")
        after = np.take_along_axis(after, order, 1)
        scores[:, WEIGHED:] *= np.minimum(
            after[:, -1:] / before[:, -1:].clip(1e-30), 1
        )  # the rest stay behind
        head[:], before[:] = np.take_along_axis(head, order, 1), after

    def _barred(self, requests: list[ListRequest], size: int, hide_held_out: bool) -> Mask:
        """What may not be listed [requests, items], apart from the items of the user's history."""
        barred = np.tile(~self.catalogue.available[:size], (len(requests), 1))
        by_filters: dict[tuple[int, ...], Mask] = {}  # all of `recommend_all`'s requests have the same
        for row, request in zip(barred, requests, strict=True):
            if request.filtered:
                key = id(request.include), id(request.exclude), id(request.tags), request.min_ratings
                if key not in by_filters:
                    by_filters[key] = ~self.eligible(request, size)
                row[:] = by_filters[key]
            if len(request.user.hidden):
                row[request.user.hidden] = True
        if hide_held_out and self.test_events is not None:
            held_out = self.held_out([request.user.id for request in requests])
            barred[held_out.owners().numpy(), held_out.items.numpy()] = True
        return barred

    def _histories(self, requests: Sequence[ListRequest]) -> Histories:
        """What a caller gives without a time is the latest in the history."""
        histories = self.histories([request.user for request in requests], undated_at=time.time())
        if any(request.user.unknown_items for request in requests):
            return histories.where(histories.items != self.catalogue.unknown)
        return histories

    def _estimates(self, requests: Sequence[ListRequest], owners: Index, items: Index) -> Estimates:
        return self.answer(self._questions(requests, owners, items))

    def _questions(self, requests: Sequence[ListRequest], owners: Index, items: Index) -> Questions:
        users = [request.user for request in requests]
        rows, times = np.array([user.row for user in users], np.int64), np.array([r.time for r in requests])
        changed = np.flatnonzero(np.array([user.changed for user in users], bool)[owners])
        by_position = dict(zip(changed.tolist(), (users[at] for at in owners[changed].tolist()), strict=True))
        return self.ask_rows(rows[owners], items, times[owners], by_position)

    def _untrained(self) -> Lists:
        features = self.catalogue.features(np.arange(len(self.items)))
        return without_ranker(self.fitted.histories, torch.from_numpy(features), self.liking)

    def _with_features(self, lists: Lists, rows: Index) -> Lists:
        return lists.with_features(torch.from_numpy(rows), torch.from_numpy(self.catalogue.features(rows)))

    def _on_events(self, fresh: Entries, sign: int) -> None:
        super()._on_events(fresh, sign)
        self._waiting.append((fresh, sign))
        if len(self._waiting) > MOST_WAITING or len(fresh) > MOST_WAITING:
            self.trends()

    def _on_items(self, rows: Index) -> None:
        super()._on_items(rows)
        if self._lists is not None:
            self._lists = self._with_features(self._lists, rows)


def _mask(rows: Index, size: int) -> Mask:
    mask = np.zeros(size, bool)
    mask[rows[rows < size]] = True
    return mask
