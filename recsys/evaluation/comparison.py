"""Two versions of a model, scored on the same rows. docs/releases.md says which rows, and why."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
import pandas as pd
import pyarrow as pa
from numpy.typing import NDArray

from recsys.answers.predictions import Pairs, estimate
from recsys.data.events import Events
from recsys.errors import RecsysError
from recsys.evaluation.held_out import seen_in
from recsys.evaluation.ranking import ListTest
from recsys.metrics import ENOUGH_VALIDATION
from recsys.runs.model import Model
from recsys.significance import Comparison, RowScores, paired
from recsys.state.snapshot import Snapshot

Floats = NDArray[np.float64]
SAMPLE = 1_000_000  # of a version's events, which is plenty to judge the new ones among them
TOO_FEW = "the two versions share too few rows that neither was fitted on"


def compare(
    ours: Snapshot, theirs: Snapshot, with_lists: Callable[[Snapshot], Snapshot], events: Events | None = None
) -> Comparison:
    """Scores two models as they were tested, on the `events` that neither was fitted on, or on test rows."""
    if (ours.model.rater is None) != (theirs.model.rater is None):
        raise RecsysError("a version with ratings cannot be compared with one without")
    if ours.model.rater is None:
        ours, theirs = with_lists(ours), with_lists(theirs)
    older, newer = sorted((ours, theirs), key=lambda each: (each.model.record.trained_at, each.model.version))
    if events is None:
        events = _shared_test_rows(older.model, newer.model)
    if ours.model.rater is None:
        caught_up = _catch_up(older, newer)
        return _compare_lists(*((caught_up, newer) if older is ours else (newer, caught_up)), events)
    events = events.take(events.rated)
    predictions = [_fair_predictions(each, events) for each in (ours, theirs)]
    events = events.take(both := ~np.isnan(sum(predictions))).compact()
    if len(events.users) < 2:
        raise RecsysError(TOO_FEW)
    return paired(*(_errors(events, each[both]) for each in predictions))


def scored(snapshot: Snapshot, test: Events) -> pa.Table:
    """The test rows with their predictions, which stay fair after a later fit has taken in those rows."""
    return test.to_table().append_column("answer", pa.array(_predictions(snapshot, test)))


def new_events(model: Model, since: Model) -> Events:
    """The events of `model`, or an even sample of them, that `since` lacked or had with another rating."""
    events, earlier = _all_events(model), _all_events(since)
    events = events.take(np.arange(0, len(events), len(events) // SAMPLE + 1))
    # A rating that was only given again is nothing new, whenever that was.
    events_again, earlier = (replace(each, times=None, kinds=None) for each in (events, earlier))
    return events.take(~events_again.is_in(earlier)).compact()


def against_their_mean(snapshot: Snapshot, events: Events) -> Comparison | None:
    """Whether the model can tell high from low among these ratings. A shift of them all does not count."""
    if len(events) < ENOUGH_VALIDATION or len(events.users) < 2:
        return None
    predictions, mean = _predictions(snapshot, events), np.full(len(events), events.ratings.mean(dtype=float))
    return paired(_errors(events, predictions - predictions.mean() + mean), _errors(events, mean))


def _shared_test_rows(older: Model, newer: Model) -> Events:
    events, newest = _test_rows(older), _test_rows(newer)
    if newer.record.counts.erasures > older.record.counts.erasures:  # it is not at fault for lacking those
        events = events.take((newer.users.rows(events.users.ids) < len(newer.users))[events.user_rows])
    # Ratings that only the newer version had are no judge of it: if they are wrong, it has learned to be
    # wrong with them. Lists are about what comes next, so there the newest rows have to count.
    if newer.rater is None or (events.rated & events.pairs_in(newest)).sum() < ENOUGH_VALIDATION:
        return Events.joined([newest.take(~seen_in(newest, events, newer.feedback.repeats)), events])
    return events


def _test_rows(model: Model) -> Events:
    if model.scored is not None:
        return Events.from_table(model.scored)
    return model.test or Events.from_ids([], [])


def _all_events(model: Model) -> Events:
    return Events.joined([model.events(), model.held_out]) if model.held_out else model.events()


def _catch_up(older: Snapshot, newer: Snapshot) -> Snapshot:
    """Gives the older one the newer one's histories and trends, as a server would.

    Otherwise the luck of what was trending on the day of each training decides: on ML-100K, by up to 25%.
    """
    events = newer.model.events()
    return older.with_events(events.take(_unfitted(events, older.model)))


def _unfitted(events: Events, model: Model) -> NDArray[np.bool_]:
    return ~seen_in(events, model.events(), model.feedback.repeats)


def _compare_lists(ours: Snapshot, theirs: Snapshot, events: Events) -> Comparison:
    """An item that either version has withdrawn is no target, and in neither's lists."""
    if withdrawn := sorted({*_withdrawn(ours), *_withdrawn(theirs)}):
        changes = [{"item_id": id, "available": False} for id in withdrawn]
        ours, theirs = ours.with_items(changes), theirs.with_items(changes)
        events = events.take(~np.isin(events.item_rows, events.items.rows(withdrawn)))
    for each in (ours, theirs):
        events = events.take(_unfitted(events, each.model))
    if len(events.compact().users) < 2:
        raise RecsysError(TOO_FEW)
    test = ListTest.of(ours, events)
    scores = (each.ours(10).by_list() for each in (test, test.of_another(theirs)))
    return paired(*scores).model_copy(update={"count": len(test.targets)})


def _withdrawn(snapshot: Snapshot) -> list[str]:
    catalogue = snapshot.catalogue
    return catalogue.describe(np.flatnonzero(catalogue.described & ~catalogue.available))["item_id"]


def _fair_predictions(snapshot: Snapshot, events: Events) -> Floats:
    model, predictions = snapshot.model, np.full(len(events), np.nan)
    if model.scored is not None:
        predictions = _looked_up(events, _test_rows(model), model.scored["answer"].to_numpy())
    if (unseen := _unfitted(events, model)).any():
        predictions[unseen] = _predictions(snapshot, events.take(unseen).compact())
    return predictions


def _predictions(snapshot: Snapshot, events: Events) -> Floats:
    table = events.to_table()
    return estimate(snapshot, Pairs.of(snapshot, table["user_id"], table["item_id"], events.times)).rating


def _looked_up(events: Events, source: Events, values: NDArray[np.floating]) -> Floats:
    """For each event, the value of the same pair's rating in `source`, or NaN."""
    shared = source.pairs_in(events) & source.rated
    users = events.users.rows(source.users.ids)[source.user_rows[shared]]
    items = events.items.rows(source.items.ids)[source.item_rows[shared]]
    width = np.int64(len(events.items))
    found = pd.Series(values[shared], users * width + items, np.float64)
    return found.reindex(events.user_rows * width + events.item_rows).to_numpy(copy=True)


def _errors(events: Events, predictions: Floats) -> RowScores:
    return RowScores("mse", events.user_rows, (predictions - events.ratings) ** 2)
