"""The part of a model that answers with lists: recommendations, their reasons, and similar items."""

from collections.abc import Iterator, Sequence
from dataclasses import fields
from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd
import torch
from torch import Tensor
from torch.nn import functional as F

from recsys.data.events import as_typed
from recsys.data.ids import Id, canonical_id
from recsys.errors import RecsysError
from recsys.live.chooser import Chooser, Chosen
from recsys.live.entries import Index
from recsys.live.list_requests import FILTERS, ORDERING, Listing, ListRequest
from recsys.live.users import GivenEvents, GivenRatings, User
from recsys.model.lists.evidence import Evidence, Weights
from recsys.model.lists.ranker import Lists
from recsys.model.lists.vectors import item_vectors, user_vectors
from recsys.model.threads import side_by_side

RECOMMEND = ("user_id", "n", "ratings", "events", *FILTERS, *ORDERING, "reasons", "distribution")
ROWS_PER_FRAME, FRAMES_AT_ONCE = 5000, 16  # of `recommend_all`
USERS_PER_PASS = 4096  # of `user_embeddings`
REASON_SHARE = 0.25  # of the most that any event adds to the item
LEAST_TIE = 0.1  # of what the best item gets from one kind of link


class Lister(Chooser):
    _vectors: tuple[Lists, Tensor] | None = None

    def lists(self, requests: Sequence[ListRequest]) -> list[Listing]:
        """`recommend` for many requests in a shared pass, without pandas and without checking the fields."""
        chosen = self.choose(requests)
        numbers = self._numbers(requests, chosen)
        probabilities = numbers.pop("probabilities", np.zeros(0))
        columns = self.catalogue.describe(chosen.items)
        records = _records(columns | {name: values.tolist() for name, values in numbers.items()})
        starts = chosen.owners.searchsorted(np.arange(len(requests) + 1)).tolist()
        listings = []
        for request, (start, end) in zip(requests, pairwise(starts), strict=True):
            items = records[start:end]
            if request.distribution:
                for item, chances in zip(items, probabilities[start:end].tolist(), strict=True):
                    item["probabilities"] = chances
            if request.reasons:
                for item, reasons in zip(items, self._reasons(request, chosen.items[start:end]), strict=True):
                    item["reasons"] = reasons
            listings.append(Listing(items, request.user.known))
        return listings

    def recommend(
        self, user_id: Id | User | None = None, n: int = 10, *,
        ratings: GivenRatings | None = None, events: GivenEvents | None = None, **options: Any,
    ) -> pd.DataFrame:  # fmt: skip
        """The best `n` items that the user has not had, or all that are eligible if they are fewer.

        `ratings` and unrated `events` are laid over the user's history. The options are `offset`, `include`,
        `exclude`, `tag` or `tags`, `min_ratings`, `rank_by`, `diversity`, `time`, `reasons`, `distribution`.
        """
        if isinstance(user_id, User) and (ratings is not None or events is not None):
            raise RecsysError("give the ratings and events to `user`, which lays them over the history")
        user = user_id if isinstance(user_id, User) else self.user(user_id, ratings, events)
        request = ListRequest.checked(user, n, options, RECOMMEND)
        chosen = self.choose([request])
        columns: dict[str, Any] = self._numbers([request], chosen)
        probabilities = columns.pop("probabilities", np.zeros(0))
        columns["user_known"] = np.full(len(chosen.items), user.known)
        if request.distribution:
            columns["probabilities"] = probabilities.tolist()
        if request.reasons:
            columns["reasons"] = self._reasons(request, chosen.items)
        answer = self._items_frame(chosen.items, columns)
        answer.attrs["unknown_items"] = user.unknown_items
        return answer

    def recommend_all(self, n: int = 10, **options: Any) -> Iterator[pd.DataFrame]:
        """Every user's list, some users at a time, so that memory stays bounded."""
        request = ListRequest.checked(self.user(None), n, options, ("n", *FILTERS, *ORDERING))
        _, *settings = (getattr(request, field.name) for field in fields(request))

        def lists_of(ids: list[str]) -> pd.DataFrame:
            requests = [ListRequest(self.user(id), *settings) for id in ids]
            chosen = self.choose(requests)
            known = np.array([request.user.known for request in requests])[chosen.owners]
            frame = self._items_frame(chosen.items, self._numbers(requests, chosen) | {"user_known": known})
            frame.insert(0, "user_id", pd.Index(ids, dtype="str").take(chosen.owners))
            frame.insert(1, "rank", chosen.places + 1)
            return frame

        everyone, step = self.user_ids(), max(ROWS_PER_FRAME // n, 16)
        groups = [everyone[first : first + step] for first in range(0, len(everyone), step)]
        for first in range(0, len(groups), FRAMES_AT_ONCE):
            yield from side_by_side(lists_of, groups[first : first + FRAMES_AT_ONCE])

    def similar_items(self, item_id: Id, n: int = 10, **filters: Any) -> pd.DataFrame:
        """The items whose vectors are closest to this one's. The filters are those of `recommend`."""
        request = ListRequest.checked(self.user(None), n, filters, ("item_id", "n", *FILTERS))
        row, vectors = self.catalogue.row(item_id), self._item_vectors()
        if row == self.catalogue.unknown or row >= len(vectors):
            raise RecsysError(f"the model has no item {canonical_id(item_id)!r}")
        eligible = self.eligible(request, len(vectors))
        eligible[row] = False
        rows = np.flatnonzero(eligible & bool(vectors[row].any()))
        scores, end = (vectors @ vectors[row]).double().numpy(), request.offset + n
        if end < len(rows):
            rows = rows[scores[rows] >= np.partition(scores[rows], -end)[-end]]
        # Equal scores keep their order, or one item could be on two pages.
        rows = rows[np.argsort(-scores[rows], kind="stable")[request.offset : end]]
        return self._items_frame(rows, {"score": scores[rows].clip(max=1)})

    def item_embeddings(self) -> pd.DataFrame:
        """A vector for each item, indexed by id. Their cosines are the scores of `similar_items`."""
        vectors = self._item_vectors().numpy()
        rows = np.delete(np.arange(len(vectors)), self.catalogue.unknown)
        return pd.DataFrame(vectors[rows], pd.Index(self.catalogue.describe(rows)["item_id"], name="item_id"))

    def user_embeddings(self) -> pd.DataFrame:
        """A vector for each user, indexed by id, that points at the vectors of the items that they liked."""
        ids, parts = self.user_ids(), [self._item_vectors()[:0]]
        for first in range(0, len(ids), USERS_PER_PASS):
            histories = self.histories([self.user(id) for id in ids[first : first + USERS_PER_PASS]])
            parts.append(user_vectors(self._item_vectors(), histories, self.liking))
        return pd.DataFrame(torch.cat(parts).numpy(), pd.Index(ids, name="user_id"), copy=False)

    def _numbers(self, requests: Sequence[ListRequest], chosen: Chosen) -> dict[str, Any]:
        distribution = any(request.distribution for request in requests)
        if self.scale is None and not distribution:
            return {"score": chosen.scores}
        found = self._estimates(requests, chosen.owners, chosen.items)
        numbers = {"rating": found.rating, "std": found.std, "score": chosen.scores}
        return numbers | {"probabilities": found.probabilities} if distribution else numbers

    def _reasons(self, request: ListRequest, items: Index) -> list[list[dict[str, Any]]]:
        """For each item, the liked or chosen events that add most to its rough score."""
        lists, history, trends = self.list_model(), self._histories([request]), self.trends()
        evidence = Evidence(lists.links, lists.features, trends, history)
        terms = torch.from_numpy(evidence.contributions(lists.weights, items))
        # Where a middling rating brought the item, a liked one that added a little is not the reason.
        strong = terms >= REASON_SHARE * F.pad(terms, (0, 0, 0, 1)).amax(0)
        # An item that is hardly tied to the history is listed for its popularity.
        strong &= terms.sum(0) >= LEAST_TIE * Weights.of(lists.weights).links
        terms *= strong & self.liking.likes(history.ratings)[:, None]
        terms, events = terms.T.topk(min(request.reasons, len(terms)))
        owners, places = (terms > 0).nonzero().T
        events = events[owners, places]
        columns = self.catalogue.describe(history.items[events].numpy())
        if self.scale is not None:
            ratings = as_typed(history.ratings[events].numpy()).tolist()
            columns["rating"] = [None if np.isnan(rating) else rating for rating in ratings]
        columns["contribution"] = terms[owners, places].tolist()
        reasons: list[list[dict[str, Any]]] = [[] for _ in items]
        for owner, reason in zip(owners.tolist(), _records(columns), strict=True):
            reasons[owner].append(reason)
        return reasons

    def _item_vectors(self) -> Tensor:
        """For every row of the catalogue. An item that is known only by its new events gets zeros."""
        lists, size, made = self.list_model(), len(self.item_counts), self._vectors
        if made is None or made[0] is not lists:
            made = lists, item_vectors(self.fitted, lists, torch.arange(size))
        elif len(made[1]) < size:
            made = lists, F.pad(made[1], (0, 0, 0, size - len(made[1])))
        self._vectors = made
        return made[1]


def _records(columns: dict[str, list[Any]]) -> list[dict[str, Any]]:
    """Filled a column at a time, which is three times quicker than a row at a time."""
    records: list[dict[str, Any]] = [{} for _ in columns["item_id"]]
    for name, values in columns.items():
        for record, value in zip(records, values, strict=True):
            record[name] = value
    return records
