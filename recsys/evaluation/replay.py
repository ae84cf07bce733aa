"""The model as it is served: each event is predicted from strictly earlier ones, and then taken in."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import pandas as pd
import torch
from pydantic import BaseModel

from recsys.data.events import Events
from recsys.errors import RecsysError
from recsys.evaluation.held_out import by_activity, grouped
from recsys.evaluation.ranking import ReplayedLists
from recsys.live.entries import Index
from recsys.live.listing import Lister
from recsys.live.predictor import Estimates, Questions
from recsys.metrics import Floats, Group
from recsys.rating.baseline import DAMPING

QUESTIONS_PER_PASS = 512  # they share a pass, as requests that reach the service together do


class Replay(BaseModel):
    """The baselines are biases and trending items, kept up to date. A score without rows is None."""

    count: int
    rmse: float | None = None
    baseline_rmse: float | None = None
    std: float | None = None
    groups: list[Group] = []
    ndcg_at_10: float | None = None
    baseline_ndcg_at_10: float | None = None


def replay(model: Lister, events: Events, progress: Callable[[int], Any] | None = None) -> Replay:
    """Walks through `events` in order of time. It leaves the model with all of them taken in.

    `progress` is told the number of events in each step.
    """
    events = _in_order(model, events)
    result = Replay(count=len(events))
    rated = events.take(events.rated)
    lists = ReplayedLists(model, events)
    found = predictions(model, events, progress, lists.ask)
    result.ndcg_at_10, result.baseline_ndcg_at_10 = lists.ndcg()
    if found is not None:
        errors, baseline_errors = found.rating - rated.ratings, _live_biases(model, rated) - rated.ratings
        users, items = _earlier_counts(model, events)
        masks = {"all": np.ones(len(rated), bool)}
        masks |= {f"users with {label}": mask[events.rated] for label, mask in by_activity(users).items()}
        masks |= {f"items with {label}": mask[events.rated] for label, mask in by_activity(items).items()}
        whole, *result.groups = grouped(masks, errors, baseline_errors, found.std)
        result.rmse, result.baseline_rmse, result.std = whole.rmse, whole.baseline_rmse, whole.std
    return result


def predictions(
    model: Lister, events: Events, progress: Callable[[int], Any] | None = None,
    before_step: Callable[[float, Index], None] | None = None,
) -> Estimates | None:  # fmt: skip
    """The answer for each rated event of those in order of time, just before it happened."""
    user_ids = events.users.labels(events.user_rows).to_pylist()
    item_ids = events.items.labels(events.item_rows).to_pylist()
    asked = events.rated & (model.scale is not None)
    waiting: list[Questions] = []
    answers: list[Estimates] = []
    for moment, step in _steps(events):
        if rows := step[asked[step]].tolist():
            waiting.append(model.ask([user_ids[n] for n in rows], [item_ids[n] for n in rows], moment))
        if before_step:
            before_step(moment, step)
        model.observe(events.take(step))
        if waiting and (len(waiting) == QUESTIONS_PER_PASS or step[-1] == len(events) - 1):
            answers.append(model.answer(Questions.joined(waiting)))
            waiting = []
        if progress:
            progress(len(step))
    return Estimates(*map(np.concatenate, zip(*answers, strict=True))) if answers else None


def _in_order(model: Lister, events: Events) -> Events:
    if events.times is None or np.isnan(events.times).any():
        raise RecsysError("a replay needs the time of every event; name its column with --time-column")
    latest = float(model.fitted.histories.times.nan_to_num(-torch.inf).max())
    if earlier := int((events.times < latest).sum()):
        raise RecsysError(
            f"{earlier:,} of the {len(events):,} events are earlier than some that the model was fitted on, "
            "so it would know their future; train with --split time, or replay a file of later events"
        )
    return events.take(events.times.argsort(kind="stable"))


def _steps(events: Events) -> Iterator[tuple[float, Index]]:
    """Each distinct time, with the positions of its events."""
    assert events.times is not None
    moments, firsts = np.unique(events.times, return_index=True)
    return zip(moments.tolist(), np.split(np.arange(len(events)), firsts[1:]), strict=True)


def _live_biases(model: Lister, events: Events) -> Floats:
    """The fitted user and item biases, each moved by every rating as it comes."""
    scale, baseline = model.rater.network.scale, model.rater.baseline
    users, items = model.users.rows(events.users.ids), model.items.rows(events.items.ids)
    user_biases, item_biases = baseline.users.numpy()[users], baseline.items.numpy()[items]
    user_weights = model.user_counts[users] + float(DAMPING)
    item_weights = model.fitted.item_counts.numpy()[items] + float(DAMPING)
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


def _earlier_counts(model: Lister, events: Events) -> tuple[Index, Index]:
    """How many strictly earlier events each event's user and item have."""
    sides = (
        (model.user_counts[model.users.rows(events.users.ids)], events.user_rows),
        (model.fitted.item_counts.numpy()[model.items.rows(events.items.ids)], events.item_rows),
    )
    users, items = (
        fitted[rows] + pd.Series(events.times).groupby(rows).rank("min").to_numpy(np.int64) - 1
        for fitted, rows in sides
    )
    return users, items
