"""Two versions of a model, scored on the same rows. docs/releases.md says which rows, and why."""

import numpy as np
import pandas as pd
import pyarrow as pa
from numpy.typing import NDArray

from recsys.data.events import Events
from recsys.data.ids import Vocabulary
from recsys.errors import RecsysError
from recsys.evaluation.ranking import places
from recsys.live.listing import Lister
from recsys.metrics import ENOUGH_VALIDATION, ndcg_by_user
from recsys.significance import Comparison, RowScores, paired

Floats = NDArray[np.float64]
SAMPLE = 1_000_000  # of a version's events, which is plenty to judge the new ones among them


def compare(model: Lister, against: Lister, events: Events | None = None) -> Comparison:
    """Scores both on those of the `events` that neither was fitted on; by default, on their test rows.

    Without ratings, the older one is left with the newer one's events taken in.
    """
    if (model.scale is None) != (against.scale is None):
        raise RecsysError("a version with ratings cannot be compared with one without")
    older, newer = sorted((model, against), key=lambda each: each.version)
    if events is None:
        events = _shared_test_rows(older, newer)
    if model.scale is None:
        _catch_up(older, newer)
    events, ours, theirs = _answered(events, model, against)
    if len(events.users) < 2:
        raise RecsysError("the two versions share too few rows that neither was fitted on")
    if model.scale is None:
        return paired(_ndcg(events, ours), _ndcg(events, theirs)).model_copy(update={"count": len(events)})
    return paired(_errors(events, ours), _errors(events, theirs))


def scored(model: Lister, test: Events) -> pa.Table:
    """The test rows with the model's answers, which stay fair after a later fit has taken in those rows."""
    return test.to_table().append_column("answer", pa.array(_answers(model, test)))


def new_events(model: Lister, since: Lister) -> Events:
    """The events of `model`, or an even sample of them, that `since` lacked or had with another rating."""
    events = _all_events(model)
    events = events.take(np.arange(0, len(events), len(events) // SAMPLE + 1))
    earlier = _all_events(since)
    before = _looked_up(events, earlier, np.nan_to_num(earlier.ratings, nan=np.inf))
    return events.take(before != np.nan_to_num(events.ratings, nan=np.inf)).compact()


def against_their_mean(model: Lister, events: Events) -> Comparison | None:
    """Whether the model can tell high from low among these ratings. A shift of them all does not count."""
    if len(events) < ENOUGH_VALIDATION or len(events.users) < 2:
        return None
    predictions, mean = _answers(model, events), np.full(len(events), events.ratings.mean(dtype=float))
    return paired(_errors(events, predictions - predictions.mean() + mean), _errors(events, mean))


def _shared_test_rows(older: Lister, newer: Lister) -> Events:
    events = _test_rows(older)
    if newer.record.counts.erasures > older.record.counts.erasures:  # it is not at fault for lacking those
        events = events.take((newer.users.rows(events.users.ids) < len(newer.users))[events.user_rows])
    # Ratings that only the newer version had are no judge of it: if they are wrong, it has learned to be
    # wrong with them. Lists are about what comes next, so there the newest rows have to count.
    if newer.scale is None or (events.rated & events.pairs_in(_test_rows(newer))).sum() < ENOUGH_VALIDATION:
        return _test_rows(newer).overlaid(events)
    return events


def _test_rows(model: Lister) -> Events:
    if model.scored is not None:
        return Events.from_table(model.scored)
    return model.test_events or Events.from_ids([], [])


def _all_events(model: Lister) -> Events:
    fitted = model.fitted_events()
    return Events.joined([fitted, model.test_events]) if model.test_events else fitted


def _answered(events: Events, model: Lister, against: Lister) -> tuple[Events, Floats, Floats]:
    """The events that both can answer without having been fitted on them, and the answers of each."""
    if model.scale is not None:
        events = events.take(events.rated)
    else:  # no version is at fault for leaving out an item that was withdrawn
        withdrawn = _withdrawn(model, events.items) | _withdrawn(against, events.items)
        events = events.take(~withdrawn[events.item_rows])
    ours, theirs = _fair_answers(model, events), _fair_answers(against, events)
    both = ~np.isnan(ours + theirs)
    return events.take(both).compact(), ours[both], theirs[both]


def _catch_up(older: Lister, newer: Lister) -> None:
    """Gives both the same histories and trends, as a server would.

    Otherwise the luck of what was trending on the day of each training decides: on ML-100K, by up to 25%.
    """
    fitted = newer.fitted_events()
    lacking = ~(fitted.pairs_in(older.fitted_events()) | fitted.pairs_in(_test_rows(newer)))
    older.observe(fitted.take(lacking))


def _withdrawn(model: Lister, items: Vocabulary) -> NDArray[np.bool_]:
    rows = model.catalogue.rows(items.ids)
    return np.asarray((rows != model.catalogue.unknown) & ~model.catalogue.available[rows])


def _fair_answers(model: Lister, events: Events) -> Floats:
    answers = np.full(len(events), np.nan)
    if model.scored is not None:
        answers = _looked_up(events, _test_rows(model), model.scored["answer"].to_numpy())
    if (unseen := ~events.pairs_in(model.fitted_events())).any():
        answers[unseen] = _answers(model, events.take(unseen).compact())
    return answers


def _answers(model: Lister, events: Events) -> Floats:
    """Each event's predicted rating or, without ratings, its item's place in its user's list."""
    if model.scale is None:
        return places(model, events)
    table = events.to_table()
    return model.estimate(table["user_id"], table["item_id"], events.times).rating.astype(np.float64)


def _looked_up(events: Events, source: Events, values: NDArray[np.floating]) -> Floats:
    """For each event, the value of the same pair in `source`, or NaN."""
    shared = source.pairs_in(events)
    users = events.users.rows(source.users.ids)[source.user_rows[shared]]
    items = events.items.rows(source.items.ids)[source.item_rows[shared]]
    width = np.int64(len(events.items))
    found = pd.Series(values[shared], users * width + items, np.float64)
    return found.reindex(events.user_rows * width + events.item_rows).to_numpy(copy=True)


def _ndcg(events: Events, listed_at: Floats) -> RowScores:
    """Each user's nDCG@10, where their events are the relevant items."""
    hits = listed_at < 10
    values = ndcg_by_user(events.user_rows[hits], listed_at[hits].astype(int), np.bincount(events.user_rows))
    return RowScores("ndcg_at_10", np.arange(len(values)), values)


def _errors(events: Events, predictions: Floats) -> RowScores:
    return RowScores("mse", events.user_rows, (predictions - events.ratings) ** 2)
