import numpy as np
import pandas as pd
import pytest

import recsys
from recsys import RecsysError, metrics
from recsys.evaluation.held_out import evaluate


@pytest.fixture(scope="module")
def held_out(solved):
    return solved.test_events.to_table().to_pandas().astype({"user_id": str, "item_id": str})


def test_scores_are_those_of_the_predictions(solved, held_out):
    answer = solved.predict(held_out["user_id"], held_out["item_id"], distribution=True)
    errors, scores = answer["rating"] - held_out["rating"], evaluate(solved, solved.test_events)
    chances = answer.filter(like="p_").to_numpy()[np.arange(len(answer)), held_out["rating"].astype(int) - 1]
    assert (scores.count, scores.mse, scores.mae) == pytest.approx(
        (len(held_out), (errors**2).mean(), errors.abs().mean())
    )
    assert scores.log_loss == pytest.approx(-np.log(chances).mean())
    assert scores.rmse < scores.baseline_rmse < held_out["rating"].std()
    assert (
        sum(g.count for g in scores.by_user_activity)
        == sum(g.count for g in scores.by_item_popularity)
        == len(held_out)
    )


def test_cold_users_and_items_are_reported_apart(ratings):
    test = pd.DataFrame({"user": ["new", "new", "5"], "item": ["1", "2", "new"], "rating": [3, 4, 5]})
    cold = recsys.train(ratings, test=test, epochs=0).record.test.cold
    assert {group.label: group.count for group in cold} == {"cold users": 2, "cold items": 1}


def test_pairs_that_were_trained_on_are_refused_or_dropped(ratings):
    train, test = ratings[:5000], ratings[4990:]
    with pytest.raises(RecsysError, match="10 of the 1010 test pairs were trained on"):
        recsys.train(train, test=test)
    assert recsys.train(train, test=test, drop_seen=True, epochs=0).record.test.count == 1000
    with pytest.raises(RecsysError, match="nothing to score"):
        recsys.train(train, test=train[:5], drop_seen=True)


def test_calibration_error_weighs_each_bin_by_its_rows():
    bins = metrics.calibration(np.array([0.1, 0.1, 0.1, 1.0]), np.array([True, False, False, True]))
    assert metrics.calibration_error(bins) == pytest.approx(3 / 4 * (1 / 3 - 0.1))
