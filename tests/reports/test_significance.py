import numpy as np
import pytest

from recsys.significance import RowScores, paired

USERS = np.arange(200).repeat(5)


def scored(values, users=USERS, metric="mse"):
    return RowScores(metric, np.asarray(users), np.asarray(values, float))


def test_the_interval_is_the_textbook_one():
    # The differences are 1, 2, 3 and 6: a mean of 3, and a variance of 14/3.
    found = paired(scored([2, 4, 6, 10], range(4)), scored([1, 2, 3, 4], range(4)))
    margin = 1.96 * (14 / 3 / 4) ** 0.5
    assert found.interval == pytest.approx((3 - margin, 3 + margin))


def test_equal_models_tie_19_times_in_20_though_a_user_s_rows_go_together():
    random = np.random.default_rng(0)

    def model():
        return scored(random.exponential(size=200)[USERS] + random.exponential(size=len(USERS)))

    ties = [paired(model(), model()).verdict == "tie" for _ in range(1000)]
    assert 0.93 < np.mean(ties) < 0.97


@pytest.mark.parametrize(("metric", "verdict"), [("mse", "better"), ("ndcg_at_10", "worse")])
def test_a_small_steady_gap_shows_through_the_noise_that_both_share(metric, verdict):
    shared = np.random.default_rng(0).random(len(USERS))
    assert paired(scored(0.99 * shared, metric=metric), scored(shared, metric=metric)).verdict == verdict


def test_one_user_can_only_tie():
    assert paired(scored([1, 1, 1], [7, 7, 7]), scored([2, 3, 4], [7, 7, 7])).verdict == "tie"
