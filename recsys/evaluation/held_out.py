"""Which events a model was not fitted on, and its errors on the ratings among them."""

import logging
from collections.abc import Mapping
from dataclasses import replace

import numpy as np
import torch
from numpy.typing import NDArray

from recsys import metrics
from recsys.answers.predictions import Pairs, estimate
from recsys.data.events import Events
from recsys.data.splits import Mask
from recsys.errors import RecsysError
from recsys.metrics import Evaluation, Floats, Group, Scores
from recsys.rating.scale import nearest_levels
from recsys.runs.model import Model
from recsys.state.snapshot import Snapshot

log = logging.getLogger(__name__)

ACTIVITY = {"0": 0, "1-2": 1, "3-9": 3, "10-29": 10, "30-99": 30, "100+": 100}


def as_tested(model: Model) -> Model:
    """A model without ratings is served with its test rows. This takes them out of all that knows them."""
    if model.record.test_rows != "fitted" or model.test is None:
        return model
    histories = model.histories.where(~seen_in(model.events(), model.test, repeats=True))
    pipeline = model.pipeline and model.pipeline.refitted(histories, model.catalogue)
    record = model.record.model_copy(update={"test_rows": "held_out"})
    return replace(model.with_histories(histories), record=record, pipeline=pipeline)


def seen_in(events: Events, known: Events, repeats: bool) -> Mask:
    """Which events have a pair that is `known`. Where people come back, only the very same event counts."""
    if not repeats:
        return events.pairs_in(known)
    if known.times is not None and np.isnan(known.times).all():  # as with --no-time
        events = replace(events, times=None)
    elif events.times is not None and np.isnan(events.times).all():
        known = replace(known, times=None)
    return np.where(events.rated, events.pairs_in(known.take(known.rated)), events.is_in(known))


def unseen(events: Events, known: Events, repeats: bool, drop_seen: bool) -> Events:
    """Refuses, or drops, the events that were trained on, since their score would flatter the model."""
    seen = seen_in(events, known, repeats)
    if repeats and events.times is None:  # without a time, it may well be the user coming back
        seen &= events.rated | seen.all()
    share = f"{seen.sum()} of the {len(events)} test pairs"
    if seen.all():
        raise RecsysError(f"{share} were trained on, which leaves nothing to score")
    if seen.any() and not drop_seen:
        raise RecsysError(f"{share} were trained on, so the score would flatter; --drop-seen scores the rest")
    if seen.any():
        log.warning("Dropped %s, which were trained on", share)
    return events.take(~seen).compact()


def evaluate(snapshot: Snapshot, events: Events) -> Evaluation:
    """Scores the rated events, each asked at its own time."""
    model, rater, events = snapshot.model, snapshot.model.require_rater(), events.take(events.rated)
    if not len(events):
        raise RecsysError("none of the test rows has a rating to score")
    scale, table = rater.network.scale, events.to_table()
    pairs = Pairs.of(snapshot, table["user_id"], table["item_id"], events.times)
    found = estimate(snapshot, pairs)
    users, items = pairs.user_rows, np.minimum(pairs.item_rows, model.catalogue.unknown)
    baseline = scale.restore(rater.baseline.predict(torch.from_numpy(users), torch.from_numpy(items)))
    errors, baseline_errors = found.rating - events.ratings, baseline.numpy() - events.ratings

    def groups(masks: Mapping[str, Mask]) -> list[Group]:
        return grouped(masks, errors, baseline_errors, found.std)

    levels = nearest_levels(torch.tensor(scale.levels), torch.tensor(events.ratings)).numpy()
    bins = metrics.calibration(
        found.probabilities[:, scale.first_liked :].sum(1), levels >= scale.first_liked
    )
    warm, baseline_scores = found.user_known & found.item_known, Scores.of(baseline_errors)
    return Evaluation(
        **Scores.of(errors).model_dump(),
        baseline_mse=baseline_scores.mse,
        baseline_rmse=baseline_scores.rmse,
        log_loss=-np.log(found.probabilities[np.arange(len(levels)), levels].clip(1e-9)).mean(dtype=float),
        calibration_error=metrics.calibration_error(bins),
        calibration=bins,
        cold=groups({"known pairs": warm, "cold users": ~found.user_known, "cold items": ~found.item_known}),
        by_user_activity=groups(by_activity(model.user_counts.numpy()[users])),
        by_item_popularity=groups(by_activity(pairs.item_counts)),
    )


def by_activity(counts: NDArray[np.integer]) -> dict[str, Mask]:
    band = np.digitize(counts, list(ACTIVITY.values())) - 1
    return {label: band == number for number, label in enumerate(ACTIVITY)}


def grouped(masks: Mapping[str, Mask], errors: Floats, baseline_errors: Floats, std: Floats) -> list[Group]:
    """The scores under each mask that has any rows."""
    groups = []
    for label, mask in masks.items():
        if count := int(mask.sum()):
            rmse, baseline_rmse, spread = (
                Scores.of(each[mask]).rmse for each in (errors, baseline_errors, std)
            )
            gaps = errors[mask] ** 2 - baseline_errors[mask] ** 2
            noise = gaps.std() / count**0.5 / (rmse + baseline_rmse + 1e-12)
            groups.append(
                Group(
                    label=label, count=count, rmse=rmse, baseline_rmse=baseline_rmse, std=spread, noise=noise
                )
            )
    return groups
