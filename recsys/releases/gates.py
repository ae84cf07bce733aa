"""What a trained model must pass to become the current version. Each check gives its objections."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np

from recsys.data.events import Events
from recsys.errors import RecsysError
from recsys.evaluation.comparison import against_their_mean, compare, new_events
from recsys.evaluation.held_out import as_tested
from recsys.rating.scale import Scale
from recsys.recommender import with_lists
from recsys.runs import files as run_files
from recsys.runs.model import Model
from recsys.runs.record import Record
from recsys.significance import Comparison
from recsys.state.snapshot import Snapshot

LEAST_KEPT = 0.5  # of the current version's users, and of its events
LEAST_SHARED = 0.1  # of the events are of known items. A news site replaces many, but changed ids leave none
SCALE_SLACK = 0.05  # of the scale's span: the ends of a continuous scale creep outwards as the data grows
# The share of a score that the luck of a training can cost. The interval counts only the luck of the users.
NOISE = {"mse": 0.01, "ndcg_at_10": 0.1}
CONTRADICTION = 0.05  # of the ratings' variance. On ML-100K, honest ones give -0.15 and inverted ones 0.5
PERIOD_RATINGS, MOST_PERIODS = 500, 10


def large_changes(model: Model, current: Path) -> Iterator[str]:
    """The signs of a cut-off or a wrong export. They need none of the current version's tensors."""
    record, users = run_files.read_record(current), run_files.read_users(current)
    kept = int((model.users.rows(users.ids) < len(model.users)).sum())
    if kept < LEAST_KEPT * len(users):
        yield f"it has only {kept:,} of the current version's {len(users):,} users"
    events, before = events_of(model.record), events_of(record)
    # By events, or a few stored ones of each old item would pass for a shared catalogue.
    shared = int(
        model.item_counts.numpy()[model.catalogue.rows(run_files.read_catalogue(current).fitted.ids)].sum()
    )
    if shared < LEAST_SHARED * min(events, before):
        yield f"only {shared:,} of its {events:,} events are of the current version's items"
    if events < LEAST_KEPT * before:
        yield f"it has only {events:,} events, and the current version has {before:,}"
    if not _alike(model.record.scale, record.scale):
        yield f"it has {_worded(model.record.scale)}, and the current version has {_worded(record.scale)}"


def not_better(model: Model, current: Model) -> tuple[Comparison | None, list[str]]:
    """A tie goes to a model that has something new to offer: events, or the erasure of a user."""
    new = new_events(model, since=current)
    objections = list(_contradictions(current, new))
    try:
        found = compare(Snapshot.of(as_tested(model)), Snapshot.of(as_tested(current)), with_lists)
    except RecsysError as error:
        return None, [*objections, str(error)]
    erased = model.record.counts.erasures > current.record.counts.erasures
    if found.verdict == "worse" and found.loss > NOISE[found.metric] * found.against_score:
        objections.append(f"it is worse than the current version: {found}")
    elif found.loss >= 0 and not (len(new) or erased or events_of(model.record) > events_of(current.record)):
        objections.append(f"it has no new events, and does not beat the current version: {found}")
    return found, objections


def _contradictions(current: Model, new: Events) -> Iterator[str]:
    """Wrong ratings may be too recent for any shared test row to show their harm, so they are judged too."""
    validation, scale = current.record.validation, current.record.scale
    if not (validation and scale and validation.mse < scale.deviation**2):
        return  # a version that cannot beat the mean on its own ratings is no judge of others
    new = new.take(new.rated)
    order = np.arange(len(new)) if new.times is None else new.times.argsort(kind="stable")
    # A fault often begins at some moment, and the honest ratings from before it would hide it in the whole.
    periods = min(len(new) // PERIOD_RATINGS, MOST_PERIODS)
    for rows in [order, *(np.array_split(order, periods) if periods > 1 else ())]:
        found = against_their_mean(Snapshot.of(current), new.take(rows).compact())
        if found and found.verdict == "worse" and found.loss > CONTRADICTION * found.against_score:
            yield (
                "new ratings contradict the earlier ones, as inverted or random ratings would. "
                f"The current version predicts them worse than their own mean does: {found}"
            )
            return


def events_of(record: Record) -> int:
    return record.counts.events or record.counts.ratings + record.counts.stored


def _alike(ours: Scale | None, theirs: Scale | None) -> bool:
    if ours is None or theirs is None:
        return ours is theirs
    if theirs.low == theirs.high:  # a single value is no scale yet
        return ours.low <= theirs.low <= ours.high
    moved = max(abs(ours.low - theirs.low), abs(ours.high - theirs.high))
    return moved <= SCALE_SLACK * (theirs.high - theirs.low)


def _worded(scale: Scale | None) -> str:
    return "no ratings" if scale is None else f"a scale of {scale.low:g} to {scale.high:g}"
