"""Recommendations: from requests, through the pipeline, to columns that name the items."""

import time
from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from recsys.answers.filters import rules_of, shared_options
from recsys.answers.predictions import Pairs, estimate
from recsys.answers.requests import ListOptions
from recsys.compute.compiled import Array
from recsys.compute.histories import Histories
from recsys.compute.threads import side_by_side
from recsys.errors import about
from recsys.lists.candidates import Excluded
from recsys.lists.pipeline import Lists
from recsys.lists.popularity import Popularity
from recsys.lists.queries import Queries
from recsys.lists.reasons import Reason
from recsys.lists.rules import Rules, Seen
from recsys.runs.model import Model
from recsys.state.log import OFF_SCALE, User, unpack
from recsys.state.snapshot import Snapshot

QUERIES_PER_PASS, CANDIDATES_PER_PASS = 128, 2**15  # more would not stay in the cache
DAY = 86_400
# The columns that an answer has only if an option asks for them.
ON_REQUEST = {"probabilities": "distribution", "reasons": "reasons", "explored": "explore"}


class ListRequest(NamedTuple):
    user: User
    options: ListOptions


class Listed(NamedTuple):
    """One entry for each listed item, request by request, best first. `places` count earlier pages too."""

    owners: Array
    places: Array
    columns: dict[str, Any]
    """`item_id` and `score`, and where they apply `title`, `rating`, `std` and those of `ON_REQUEST`."""

    def records(self, requests: Sequence[ListRequest]) -> list[list[dict[str, Any]]]:
        """Each request's items as plain dictionaries, with only what that request has asked for."""
        records: list[dict[str, Any]] = [{} for _ in range(len(self.owners))]
        # A column at a time is three times quicker than a row at a time.
        for name, column in self.columns.items():
            values = column.tolist() if isinstance(column, np.ndarray) else column
            for record, value in zip(records, values, strict=True):
                record[name] = value
        starts = self.owners.searchsorted(np.arange(len(requests) + 1)).tolist()
        lists = [records[start:end] for start, end in pairwise(starts)]
        for name in self.columns.keys() & ON_REQUEST:
            for items, request in zip(lists, requests, strict=True):
                if not getattr(request.options, ON_REQUEST[name]):
                    for item in items:
                        del item[name]
        return lists


def recommend(snapshot: Snapshot, requests: Sequence[ListRequest]) -> Listed:
    asked = {name for name, option in ON_REQUEST.items() if any(getattr(r.options, option) for r in requests)}
    with about("distribution"):
        rater = snapshot.model.require_rater() if "probabilities" in asked else snapshot.model.rater
    found = choose(snapshot, requests)
    places = np.arange(len(found.owners)) - found.owners.searchsorted(found.owners)
    shown = places >= np.array([request.options.offset for request in requests])[found.owners]
    owners, items, scores, explored, reasons = (column[shown] for column in found)
    columns: dict[str, Any] = snapshot.catalogue.describe(items)
    if rater is not None:
        users = [request.user for request in requests]
        predicted = estimate(snapshot, Pairs.of_lists(snapshot, users, _moments(requests), owners, items))
        columns |= {"rating": predicted.rating, "std": predicted.std}
    columns["score"] = scores
    if "explored" in asked:
        columns["explored"] = explored
    if "probabilities" in asked:
        columns["probabilities"] = predicted.probabilities.tolist()
    if "reasons" in asked:
        columns["reasons"] = [[_worded(snapshot, reason) for reason in own or ()] for own in reasons]
    return Listed(owners, places[shown], columns)


def choose(
    snapshot: Snapshot, requests: Sequence[ListRequest], scoring: bool = False, cut: bool = False
) -> Lists:
    """Each request's items, up to the end of its page, in shared passes.

    For `scoring`, a user's held-out items may be listed. With `cut`, a history ends at its request's time.
    """
    moments, popularity = _moments(requests), snapshot.lists.popularity
    clocks = popularity.clocks(moments)

    def one_pass(work: tuple[Array, Rules, Popularity]) -> Lists:
        positions, rules, then = work
        some = [requests[at] for at in positions.tolist()]
        queries, excluded = queries_of(snapshot, some, then, clocks[positions], scoring, cut)
        ends = np.array([min(each.offset + each.n, len(snapshot.catalogue)) for _, each in some])
        reasons = [each.reasons for _, each in some]

        def ratings_of(query: int, items: Array) -> Array:
            user, moment = some[query].user, moments[positions[[query]]]
            pairs = Pairs.of_lists(snapshot, [user], moment, np.zeros_like(items), items)
            with about("rank_by"):
                return estimate(snapshot, pairs).rating

        by_rating = some[0].options.rank_by == "rating"
        found = snapshot.lists.pipeline.lists(
            queries, excluded, rules, ends, reasons, ratings_of if by_rating else None
        )
        return found._replace(owners=positions[found.owners])

    parts = []
    for then, of_moment in popularity.at(moments):
        parts += side_by_side(one_pass, [(*work, then) for work in _passes(snapshot, requests, of_moment)])
    if len(parts) == 1:
        return parts[0]
    found = Lists(*map(np.concatenate, zip(*parts, strict=True)))
    order = found.owners.argsort(kind="stable")
    return Lists(*(column[order] for column in found))


def queries_of(
    snapshot: Snapshot,
    requests: Sequence[ListRequest],
    popularity: Popularity,
    clocks: Array,
    scoring: bool,
    cut: bool,
) -> tuple[Queries, Excluded]:
    """The requests' histories, and the items that each must not get. They must agree on `seen`."""
    model, users, seen = snapshot.model, [request.user for request in requests], requests[0].options.seen
    histories = whole = snapshot.log.histories(users, undated_at=time.time() + DAY)
    if any(user.unknown_items for user in users):
        histories = histories.where(histories.items != snapshot.catalogue.unknown)
    if cut:
        too_late = histories.times.numpy() >= _moments(requests)[histories.owners().numpy()]
        histories = histories.where(~too_late)
    has_visits = any(user.given for user in users)
    current = _current_visits(histories) if has_visits else np.zeros(len(users), np.int64)
    queries = Queries.of(histories, model.feedback, popularity, clocks, current)
    excluded = snapshot.lists.pipeline.excluded(queries, seen)
    if leaves_out_seen(seen, model):
        for owners, items in _had_besides(snapshot, users, whole if cut else None, scoring):
            excluded = excluded.plus(owners, items)
    if any(request.options.exclude for request in requests):
        excluded = excluded.plus(*_named_in_exclude(snapshot, requests))
    return queries, excluded


def leaves_out_seen(seen: Seen | None, model: Model) -> bool:
    return seen == "exclude" or (seen is None and not model.feedback.repeats)


def _named_in_exclude(snapshot: Snapshot, requests: Sequence[ListRequest]) -> tuple[Array, Array]:
    """Requests that share their options, as those of `recommend_all` do, look the ids up once."""
    distinct = {id(options): options.exclude or [] for _, options in requests}
    rows = {key: snapshot.catalogue.known_rows(ids) for key, ids in distinct.items()}
    each = [rows[id(options)] for _, options in requests]
    return np.arange(len(each)).repeat([len(part) for part in each]), np.concatenate(each)


def _had_besides(
    snapshot: Snapshot, users: list[User], whole: Histories | None, scoring: bool
) -> Iterator[tuple[Array, Array]]:
    """The users' items that their queries lack: after a cut, rated off the scale, or held out."""
    if whole is not None:
        yield whole.owners().numpy(), whole.items.numpy()
    if snapshot.off_scale:
        owners, entries = unpack([user.later for user in users])
        yield owners[entries["use"] == OFF_SCALE], entries["item"][entries["use"] == OFF_SCALE]
    if snapshot.model.held_out is not None and not scoring:
        tested, histories = snapshot.model.held_out_items
        ids = ("" if user.id is None or user.id in snapshot.log.erased else user.id for user in users)
        held = histories.take(tested.rows(list(ids)))
        yield held.owners().numpy(), held.items.numpy()


def _current_visits(histories: Histories) -> Array:
    """How many events each request has given without a time. Only those are dated a day ahead."""
    is_current = histories.ratings.isnan().numpy() & (histories.times.numpy() > time.time() + DAY / 2)
    return np.bincount(histories.owners().numpy()[is_current], minlength=len(histories))


def _passes(
    snapshot: Snapshot, requests: Sequence[ListRequest], positions: Array
) -> Iterator[tuple[Array, Rules]]:
    groups, texts = defaultdict(list), dict[int, str]()
    for at in positions.tolist():
        options = requests[at].options
        if id(options) not in texts:  # all the requests of `recommend_all` have the very same
            texts[id(options)] = shared_options(options)
        groups[texts[id(options)]].append(at)
    for group in groups.values():
        rules = rules_of(snapshot, requests[group[0]].options)
        size = QUERIES_PER_PASS
        if rules.rank_all:
            size = min(size, CANDIDATES_PER_PASS // (rules.eligible.count + 1) + 1)
        for first in range(0, len(group), size):
            yield np.array(group[first : first + size]), rules


def _moments(requests: Sequence[ListRequest]) -> Array:
    """None becomes NaN, which is now."""
    return np.array([request.options.time for request in requests], np.float64)


def _worded(snapshot: Snapshot, reason: Reason) -> dict[str, Any]:
    columns = snapshot.catalogue.describe(np.array([reason.item]))
    worded = {name: values[0] for name, values in columns.items()}
    if snapshot.model.rater is not None:
        worded["rating"] = None if np.isnan(reason.rating) else float(str(np.float32(reason.rating)))
    if reason.kind:
        worded["kind"] = reason.kind
    if snapshot.model.feedback.repeats or reason.count > 1:
        worded["count"] = reason.count
    return worded | {"contribution": reason.contribution}
