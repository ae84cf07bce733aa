"""Scoring a model on ratings that it was not fitted on."""

import logging
from collections.abc import Mapping

import numpy as np
import torch
from numpy.typing import NDArray

from recsys import metrics
from recsys.data.events import Events
from recsys.errors import RecsysError
from recsys.metrics import Evaluation, Floats, Group, RankingScores, Scores
from recsys.model.scale import nearest_levels
from recsys.recommender import Recommender

log = logging.getLogger(__name__)

ACTIVITY = {"0": 0, "1-2": 1, "3-9": 3, "10-29": 10, "30-99": 30, "100+": 100}


class RankingEvaluation(RankingScores):
    """Over the users with a liked test rating, beside a list of the most rated items."""

    ranked_users: int
    popularity: RankingScores


def unseen(ratings: Events, fitted: Events, drop_seen: bool) -> Events:
    """Refuses, or drops, the pairs that were trained on, since their score would flatter the model."""
    seen = ratings.pairs_in(fitted)
    share = f"{seen.sum()} of the {len(ratings)} test pairs"
    if seen.all():
        raise RecsysError(f"{share} were trained on, which leaves nothing to score")
    if seen.any() and not drop_seen:
        raise RecsysError(f"{share} were trained on, so the score would flatter; --drop-seen scores the rest")
    if seen.any():
        log.warning("Dropped %s, which were trained on", share)
    return ratings.take(~seen).compact()


def evaluate(model: Recommender, ratings: Events) -> Evaluation:
    scale = model.scale
    users = model.users.rows(ratings.users.ids)[ratings.user_rows]
    items = model.items.rows(ratings.items.ids)[ratings.item_rows]
    found = model.estimate_rows(users, items)
    baseline = scale.restore(model.fitted.baseline.predict(torch.from_numpy(users), torch.from_numpy(items)))
    errors, baseline_errors = found.rating - ratings.ratings, baseline.numpy() - ratings.ratings

    def groups(masks: Mapping[str, NDArray[np.bool_]]) -> list[Group]:
        return [_group(label, errors[m], baseline_errors[m]) for label, m in masks.items() if m.any()]

    def by_activity(counts: NDArray[np.int32]) -> list[Group]:
        band = np.digitize(counts, list(ACTIVITY.values())) - 1
        return groups({label: band == number for number, label in enumerate(ACTIVITY)})

    levels, baseline_scores = _nearest_levels(model, ratings), Scores.of(baseline_errors)
    bins = metrics.calibration(
        found.probabilities[:, scale.first_liked :].sum(1), levels >= scale.first_liked
    )
    warm = found.user_known & found.item_known
    return Evaluation(
        **Scores.of(errors).model_dump(),
        baseline_mse=baseline_scores.mse,
        baseline_rmse=baseline_scores.rmse,
        log_loss=-np.log(found.probabilities[np.arange(len(levels)), levels].clip(1e-9)).mean(dtype=float),
        calibration_error=metrics.calibration_error(bins),
        calibration=bins,
        cold=groups({"known pairs": warm, "cold users": ~found.user_known, "cold items": ~found.item_known}),
        by_user_activity=by_activity(model.user_counts[users]),
        by_item_popularity=by_activity(model.item_counts[items]),
    )


def evaluate_ranking(model: Recommender, ratings: Events) -> RankingEvaluation:
    """Ranks the whole catalogue, less each user's fitted ratings. A liked test rating is a relevant item."""
    liked = ratings.take(_nearest_levels(model, ratings) >= model.scale.first_liked).compact()
    if not len(liked):
        raise RecsysError("no test rating is high enough to count as liked, so there is no ranking to score")
    width, relevant = len(model.items) + 1, np.bincount(liked.user_rows)
    keys = liked.user_rows.astype(np.int64) * width + model.items.rows(liked.items.ids)[liked.item_rows]

    def score(users: torch.Tensor, items: torch.Tensor) -> RankingScores:
        hits = np.isin((users * width + items).numpy(), keys)
        return metrics.ranking_scores(users.numpy(), items.numpy(), hits, relevant, len(model.items))

    passes = model.rankings(liked.users, 10, model.eligible(), "interest", hide_test=False)
    ours = map(torch.cat, zip(*((first + r.users, r.items) for first, r in passes), strict=True))
    popular = _most_rated(model, model.users.rows(liked.users.ids))
    return RankingEvaluation(
        **score(*ours).model_dump(), ranked_users=len(relevant), popularity=score(*popular)
    )


def _most_rated(model: Recommender, users: NDArray[np.int64]) -> tuple[torch.Tensor, torch.Tensor]:
    """For each user, the 10 most rated items that they have not rated, as positions in `users` and items."""
    order, rated = (
        np.argsort(-model.item_counts[:-1], kind="stable"),
        model.fitted.history.take(torch.tensor(users)),
    )
    # A user's list lies within the first 10 + their count of ratings.
    lengths = np.minimum(rated.starts.diff().numpy() + 10, len(order))
    owners = np.repeat(np.arange(len(users)), lengths)
    items = order[metrics.places(owners)]
    seen = rated.row_of_entries().long() * len(order) + rated.columns
    fresh = ~np.isin(owners * len(order) + items, seen.numpy())
    owners, items = owners[fresh], items[fresh]
    best = metrics.places(owners) < 10
    return torch.from_numpy(owners[best]), torch.from_numpy(items[best])


def _nearest_levels(model: Recommender, ratings: Events) -> NDArray[np.int32]:
    return nearest_levels(torch.tensor(model.scale.levels), torch.tensor(ratings.ratings)).numpy()


def _group(label: str, errors: Floats, baseline_errors: Floats) -> Group:
    rmse, baseline_rmse = Scores.of(errors).rmse, Scores.of(baseline_errors).rmse
    return Group(label=label, count=len(errors), rmse=rmse, baseline_rmse=baseline_rmse)
