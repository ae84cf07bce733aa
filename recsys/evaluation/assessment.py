"""All that `evaluate` does, for the command and for Python alike."""

import logging
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from recsys.data.catalogue import Catalogue
from recsys.data.dataset import Source, load_dataset
from recsys.data.events import Events
from recsys.data.options import ReadOptions
from recsys.errors import RecsysError
from recsys.evaluation.comparison import compare
from recsys.evaluation.held_out import evaluate, unseen
from recsys.evaluation.ranking import evaluate_ranking
from recsys.evaluation.replay import Replay, replay
from recsys.live.listing import Lister
from recsys.metrics import Evaluation, RankingEvaluation
from recsys.rating.scale import Scale
from recsys.significance import Comparison

log = logging.getLogger(__name__)


@dataclass
class Assessment:
    """A part is None unless it was asked for. The fields of `scores` and `ranking` can be read directly."""

    scores: Evaluation | None = None
    ranking: RankingEvaluation | None = None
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
    model: Lister, data: Source | None, reading: ReadOptions, *, drop_seen: bool, ranking: bool,
    replaying: bool, against: Lister | None, max_mse: float | None, min_ndcg: float | None,
) -> Assessment:  # fmt: skip
    """Scores `data`, or else the model's test rows. Neither model is changed."""
    check_max_mse(max_mse, model.scale)
    if data is None:
        model = _as_trained(model)  # it may have observed its test rows since
    events, found = _events(model, data, reading, drop_seen), Assessment()
    if replaying:
        found.replay = _replay(model, events, own_rows=data is None)

    ranking = ranking or model.scale is None or (min_ndcg is not None and not replaying)
    if events is None:
        log.info("This version has fitted its test rows. These are its scores from before it did.")
        found.scores = model.record.test
        found.ranking = model.record.lists.test if ranking and model.record.lists else None
    else:
        found.scores = evaluate(model, events) if model.scale and events.rated.any() else None
        found.ranking = evaluate_ranking(model, events) if ranking or not found.scores else None
    if against is not None:
        found.against = compare(_as_trained(model), _as_trained(against), None if data is None else events)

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


def _as_trained(model: Lister) -> Lister:
    """A model that shares this one's tensors, and has observed nothing."""
    copy = type(model)(model.fitted, model.record, model.users, Catalogue(model.catalogue.table))
    copy.version, copy.test_events, copy.scored = model.version, model.test_events, model.scored
    return copy


def _events(model: Lister, data: Source | None, reading: ReadOptions, drop_seen: bool) -> Events | None:
    """The rows to score. None for a version that has scored its test rows and then fitted them."""
    if data is not None:
        seen = Events.joined([model.fitted_events(), model.observed()])
        return unseen(load_dataset(data, model.record.like_training(reading)).events, seen, drop_seen)
    if drop_seen or reading.model_fields_set:
        raise RecsysError("the options for reading a file do not apply without one")
    if model.test_events is None and model.scored is None:
        raise RecsysError("this model was trained without test rows; give some events to score")
    return model.test_events


def _replay(model: Lister, events: Events | None, own_rows: bool) -> Replay:
    from tqdm import tqdm

    config = model.record.config
    if events is None:
        raise RecsysError("with --fit-test, the test rows were fitted. Give a file of later events to replay")
    if own_rows and config.test_fraction and config.split != "time":
        raise RecsysError(
            f"a replay needs events later than the fitted ones, and the test rows of a {config.split} "
            "split lie among them. Train with --split time, or give a file of later events"
        )
    copy = _as_trained(model)  # a replay changes its model
    if observed := model.observed():
        copy.observe(observed)
    with tqdm(total=len(events), desc="Replaying", unit="event") as bar:
        return replay(copy, events, bar.update)
