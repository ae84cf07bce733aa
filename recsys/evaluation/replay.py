"""The model as it is served: each event is predicted from strictly earlier ones, and then taken in."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import pandas as pd
import torch
from pydantic import BaseModel

from recsys.answers.lists import ListRequest, choose, queries_of
from recsys.answers.predictions import Estimates, Pairs, estimate
from recsys.answers.requests import ListOptions
from recsys.compute.compiled import Array
from recsys.data.events import Events
from recsys.errors import RecsysError
from recsys.evaluation.held_out import by_activity, grouped
from recsys.evaluation.ranking import targets
from recsys.lists.candidates import Candidates
from recsys.metrics import Floats, Group
from recsys.rating.baseline import DAMPING
from recsys.runs.model import Model
from recsys.state.snapshot import Snapshot

PER_PASS = 512  # requests share a pass, as those that reach the service together do
MOST_LISTS = 20_000  # a seeded sample stands for more


class Replay(BaseModel):
    """The baselines are biases and trending items, kept up to date. A score without rows is None."""

    count: int
    rmse: float | None = None
    baseline_rmse: float | None = None
    std: float | None = None
    groups: list[Group] = []
    ndcg_at_10: float | None = None
    baseline_ndcg_at_10: float | None = None


def replay(snapshot: Snapshot, events: Events, progress: Callable[[int], Any] | None = None) -> Replay:
    """Walks through `events` in order of time. `progress` is told the number of events in each step."""
    model, events = snapshot.model, _in_order(snapshot.model, events)
    result, rated = Replay(count=len(events)), events.take(events.rated)
    found, gains = walk(snapshot, events, progress)
    if len(gains):
        result.ndcg_at_10, result.baseline_ndcg_at_10 = gains.mean(0).tolist()
    if found is not None:
        errors, baseline_errors = found.rating - rated.ratings, _live_biases(model, rated) - rated.ratings
        users, items = _earlier_counts(model, events)
        masks = {"all": np.ones(len(rated), bool)}
        masks |= {f"users with {label}": mask[events.rated] for label, mask in by_activity(users).items()}
        masks |= {f"items with {label}": mask[events.rated] for label, mask in by_activity(items).items()}
        whole, *result.groups = grouped(masks, errors, baseline_errors, found.std)
        result.rmse, result.baseline_rmse, result.std = whole.rmse, whole.baseline_rmse, whole.std
    return result


def walk(
    snapshot: Snapshot, events: Events, progress: Callable[[int], Any] | None = None
) -> tuple[Estimates | None, Array]:
    """Just before each event: its predicted rating, and its nDCG [targets, 2] in our list and in the trends.

    A request holds its user as they were and names its moment, so it can wait for a pass, and learn nothing.
    """
    user_ids = events.users.labels(events.user_rows).to_pylist()
    item_ids = events.items.labels(events.item_rows).to_pylist()
    predicted, options = events.rated & (snapshot.model.rater is not None), ListOptions()
    listed = np.zeros(len(events), bool)
    sampled = np.random.default_rng(0).permutation(np.flatnonzero(targets(snapshot, events)))[:MOST_LISTS]
    listed[sampled] = True
    pairs, requests, answers, gains = [], {}, [], [np.zeros((0, 2))]
    for moment, step in _steps(events):
        if rows := step[predicted[step]].tolist():
            pairs.append(Pairs.of(snapshot, [user_ids[n] for n in rows], [item_ids[n] for n in rows], moment))
        for n in step[listed[step]].tolist():
            then = options.model_copy(update={"time": moment})
            requests[n] = ListRequest(snapshot.log.user(user_ids[n]), then)
        snapshot, is_last = snapshot.with_events(events.take(step)), step[-1] == len(events) - 1
        if pairs and (len(pairs) == PER_PASS or is_last):
            answers.append(estimate(snapshot, Pairs.joined(pairs)))
            pairs = []
        if requests and (len(requests) >= PER_PASS or is_last):
            right = snapshot.catalogue.rows([item_ids[n] for n in requests])
            gains.append(_gains(snapshot, list(requests.values()), right))
            requests = {}
        if progress:
            progress(len(step))
    estimates = Estimates(*map(np.concatenate, zip(*answers, strict=True))) if answers else None
    return estimates, np.concatenate(gains)


def _gains(snapshot: Snapshot, requests: list[ListRequest], right: Array) -> Array:
    gains, found = np.zeros((len(requests), 2)), choose(snapshot, requests, scoring=True)
    hits = np.flatnonzero(found.items == right[found.owners])
    gains[found.owners[hits], 0] = 1 / np.log2(2 + hits - found.owners.searchsorted(found.owners[hits]))
    for then, some in snapshot.lists.popularity.at(np.array([request.options.time for request in requests])):
        asked = [requests[at] for at in some.tolist()]
        _, excluded = queries_of(snapshot, asked, then, np.zeros(len(some)), True, False)
        items, scores = then.trends.items[None].astype(np.int32), then.trends.newcomers[None, 1:, 1].copy()
        trending = Candidates(excluded, 10)
        trending.add_best(items, scores, 10, snapshot.eligible)
        trending.fill(snapshot.eligible, 10)
        owners, places = np.nonzero(trending.items == right[some, None])
        gains[some[owners], 1] = 1 / np.log2(2 + places)
    return gains


def _in_order(model: Model, events: Events) -> Events:
    if events.times is None or np.isnan(events.times).any():
        raise RecsysError("a replay needs the time of every event; name its column with --time-column")
    latest = float(model.histories.times.nan_to_num(-torch.inf).max())
    if earlier := int((events.times < latest).sum()):
        raise RecsysError(
            f"{earlier:,} of the {len(events):,} events are earlier than some that the model was fitted on, "
            "so it would know their future; train with --split time, or replay a file of later events"
        )
    return events.take(events.times.argsort(kind="stable"))


def _steps(events: Events) -> Iterator[tuple[float, Array]]:
    """Each distinct time, with the positions of its events."""
    assert events.times is not None
    moments, firsts = np.unique(events.times, return_index=True)
    return zip(moments.tolist(), np.split(np.arange(len(events)), firsts[1:]), strict=True)


def _live_biases(model: Model, events: Events) -> Floats:
    """The fitted user and item biases, each moved by every rating as it comes."""
    scale, baseline = model.require_rater().network.scale, model.require_rater().baseline
    users, items = model.users.rows(events.users.ids), model.catalogue.rows(events.items.ids)
    user_biases, item_biases = baseline.users.numpy()[users], baseline.items.numpy()[items]
    user_weights = model.user_counts.numpy()[users] + float(DAMPING)
    item_weights = model.item_counts.numpy()[items] + float(DAMPING)
    targets, predicted = (events.ratings - scale.mean) / scale.deviation, np.empty(len(events))
    for _, step in _steps(events):
        user, item = events.user_rows[step], events.item_rows[step]
        predicted[step] = user_biases[user] + item_biases[item]
        for one_user, one_item, target in zip(user, item, targets[step], strict=True):
            error = target - user_biases[one_user] - item_biases[one_item]
            user_weights[one_user] += 1
            item_weights[one_item] += 1
            user_biases[one_user] += error / user_weights[one_user]
            item_biases[one_item] += error / item_weights[one_item]
    return scale.restore(torch.from_numpy(predicted)).numpy()


def _earlier_counts(model: Model, events: Events) -> tuple[Array, Array]:
    """How many strictly earlier events each event's user and item have."""
    sides = (
        (model.user_counts.numpy()[model.users.rows(events.users.ids)], events.user_rows),
        (model.item_counts.numpy()[model.catalogue.rows(events.items.ids)], events.item_rows),
    )
    users, items = (
        fitted[rows] + pd.Series(events.times).groupby(rows).rank("min").to_numpy(np.int64) - 1
        for fitted, rows in sides
    )
    return users, items
