"""All that `evaluate` does, for the command and for Python alike."""

import logging
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

from recsys.data.dataset import Source, load_dataset, read_lists
from recsys.data.events import Events
from recsys.data.options import ReadOptions
from recsys.data.progress import progress_bar
from recsys.errors import RecsysError
from recsys.evaluation.comparison import compare
from recsys.evaluation.held_out import as_tested, evaluate, unseen
from recsys.evaluation.ranking import ListTest, targets
from recsys.evaluation.replay import Replay, replay
from recsys.metrics import Evaluation, OtherLists, RankingEvaluation
from recsys.rating.scale import Scale
from recsys.runs.model import Model
from recsys.significance import Comparison, paired
from recsys.state.snapshot import Snapshot

log = logging.getLogger(__name__)

MOST_K = 1000


@dataclass
class Assessment:
    """A part is None unless it was asked for. The fields of `scores` and `ranking` can be read directly."""

    scores: Evaluation | None = None
    ranking: RankingEvaluation | None = None
    lists: OtherLists | None = None
    replay: Replay | None = None
    against: Comparison | None = None
    objections: list[str] = field(default_factory=list)

    @property
    def passed(self) -> bool:
        return not self.objections

    def __getattr__(self, name: str) -> Any:
        for part in (self.scores, self.ranking):
            if not name.startswith("_") and hasattr(part, name):
                return getattr(part, name)
        raise AttributeError(f"these scores have no {name}")


def assess(
    served: Snapshot, with_lists: Callable[[Snapshot], Snapshot], data: Source | None, reading: ReadOptions,
    *, drop_seen: bool, ranking: bool, k: Sequence[int], lists: Source | None, replaying: bool,
    against: Model | None, max_mse: float | None, min_ndcg: float | None,
) -> Assessment:  # fmt: skip
    """Scores `data` by the served snapshot, or else the test rows by the model as it was tested."""
    model, found = served.model, Assessment()
    check_max_mse(max_mse, model.record.scale)
    if not all(isinstance(length, int) and 1 <= length <= MOST_K for length in k):
        raise RecsysError(f"--k takes lengths from 1 to {MOST_K:,}, as in 5,10,20")
    events = _events(served, data, reading, drop_seen, replaying)
    tested = Snapshot.of(as_tested(model)) if data is None or against else served
    snapshot = tested if data is None else served
    ranking = ranking or bool(k) or lists is not None or (min_ndcg is not None and not replaying)
    if events is None:
        if k or lists is not None or replaying:
            raise RecsysError(
                "with --fit-test, the test rows were fitted. Give a file of later events to score"
            )
        log.info("This version has fitted its test rows. These are its scores from before it did.")
        found.scores = model.record.test
        if model.record.lists and (ranking or not found.scores):
            found.ranking = model.record.lists.test
    else:
        found.scores = evaluate(snapshot, events) if model.rater and events.rated.any() else None
        if ranking or replaying or not found.scores:
            snapshot = with_lists(snapshot)
        if ranking or not found.scores:
            found.ranking, found.lists = _score_lists(snapshot, events, k, lists)
        if replaying:
            with progress_bar("Replaying", len(events), "event") as bar:
                found.replay = replay(snapshot, events, bar.update)
    if against is not None:
        other = Snapshot.of(as_tested(against))
        found.against = compare(tested, other, with_lists, None if data is None else events)
    if found.replay:
        mse, ndcg = found.replay.rmse and found.replay.rmse**2, found.replay.ndcg_at_10
    else:
        mse, ndcg = getattr(found, "mse", None), getattr(found, "ndcg_at_10", None)
    found.objections = list(missed_limits("replay" if replaying else "test", mse, max_mse, ndcg, min_ndcg))
    return found


def check_max_mse(max_mse: float | None, scale: Scale | None) -> None:
    if max_mse is not None and scale is None:
        raise RecsysError("--max-mse does not apply: there are no ratings. Gate the lists with --min-ndcg")


def missed_limits(
    rows: str, mse: float | None, max_mse: float | None, ndcg: float | None, min_ndcg: float | None
) -> Iterator[str]:
    """Why the scores on some `rows` miss their limits. NaN, or no score at all, never passes."""
    if max_mse is not None and not (mse is not None and mse <= max_mse):
        yield f"there is no {rows} MSE" if mse is None else f"{rows} MSE {mse:.4f} is above {max_mse}"
    if min_ndcg is not None and not (ndcg is not None and ndcg >= min_ndcg):
        yield (
            f"there is no {rows} nDCG@10"
            if ndcg is None
            else f"{rows} nDCG@10 {ndcg:.4f} is below {min_ndcg}"
        )


def _events(
    served: Snapshot, data: Source | None, reading: ReadOptions, drop_seen: bool, replaying: bool
) -> Events | None:
    """The rows to score. None for a version that has scored its test rows and then fitted them."""
    model, config = served.model, served.model.record.config
    if data is not None:
        dataset = load_dataset(data, model.record.like_training(reading))
        if replaying and dataset.future:
            raise RecsysError(f"a replay needs the time of every event, and {dataset.future}")
        known = Events.joined([model.events(), served.later_events()[0]])
        return unseen(dataset.events, known, model.feedback.repeats, drop_seen)
    if drop_seen or reading.model_fields_set:
        raise RecsysError("the options for reading a file do not apply without one")
    if model.test is None and model.scored is None:
        raise RecsysError("this model was trained without test rows; give some events to score")
    if replaying and model.test and config.test_fraction and config.split != "time":
        raise RecsysError(
            f"a replay needs events later than the fitted ones, and the test rows of a {config.split} "
            "split lie among them. Train with --split time, or give a file of later events"
        )
    return model.test


def _score_lists(
    snapshot: Snapshot, events: Events, k: Sequence[int], lists: Source | None
) -> tuple[RankingEvaluation, OtherLists | None]:
    test = ListTest.of(snapshot, events)
    ranking, ours = test.evaluate(k)
    items = len(snapshot.catalogue) - 1
    if len(events.take(targets(snapshot, events)).compact().users) < test.test_users:
        everyone = ListTest.of(snapshot, events, any_event=True)
        ranking.all_test_users = everyone.ours(max([10, *k])).scores(items, k)
    if lists is None:
        return ranking, None
    if test.scattered:
        raise RecsysError(
            "--lists needs test rows that follow each user's history: train with --split last, user or time"
        )
    theirs = test.theirs(*read_lists(lists))
    if not (covered := len(set(theirs.owners.tolist()))):
        raise RecsysError("--lists has no list for any user of the test rows")
    against = paired(ours.by_list(), theirs.by_list())
    return ranking, OtherLists(**dict(theirs.scores(items, k)), listed_users=covered, against=against)
