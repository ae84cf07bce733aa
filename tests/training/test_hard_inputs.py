"""Data on which a plain version of the method fails: each must work, and must not lose to the baseline."""

import numpy as np
import pandas as pd
import pytest

import recsys


@pytest.fixture(autouse=True)
def _no_reference_fit(monkeypatch):
    """Only the verdict needs it, and it takes longer than the fit itself."""
    monkeypatch.setattr("recsys.training.experiment.Experiment.against_defaults", lambda *_: None)


def planted(noise, per_user, users=1000, items=300):
    """Rank 5, with the rated items drawn at random, so that who rated what says nothing about taste."""
    random = np.random.default_rng(0)
    tastes, traits = random.normal(size=(users, 5)), random.normal(size=(items, 5))
    user, item = (
        np.arange(users).repeat(per_user),
        random.random((users, items)).argsort(1)[:, :per_user].ravel(),
    )
    rating = (tastes[user] * traits[item]).sum(1) / 5**0.5 + noise * random.normal(size=len(user))
    return pd.DataFrame({"user": user, "item": item, "rating": rating})


def grid(users, items, ratings=None):
    user, item = np.divmod(np.arange(users * items), items)
    stars = np.random.default_rng(0).integers(1, 6, len(user)) if ratings is None else ratings
    return pd.DataFrame({"user": user, "item": item, "rating": stars})


def test_taste_is_found_when_who_rated_what_says_nothing():
    test = recsys.train(planted(noise=0.5, per_user=20), lists=False).record.test
    assert test.rmse < 0.68
    assert test.baseline_rmse > 1


def test_a_continuous_scale_with_little_noise_keeps_its_precision():
    assert recsys.train(planted(noise=0.05, per_user=40), lists=False).record.test.rmse < 0.06


@pytest.mark.parametrize("count", [20, 200])
def test_very_few_ratings_are_no_worse_than_the_baseline(ratings, count):
    shuffled = [ratings.sample(frac=1, random_state=seed) for seed in range(4)]
    tests = [
        recsys.train(frame[:count], test=frame[count:], epochs=5, lists=False).record.test
        for frame in shuffled
    ]
    assert np.mean([test.rmse - test.baseline_rmse for test in tests]) < 0.02


@pytest.mark.parametrize("mode", ["solved", "learned"])
@pytest.mark.parametrize(
    "frame",
    [
        grid(5, 40),
        grid(1, 50),
        grid(50, 1),
        grid(20, 20, 4),
        grid(30, 30),
        grid(1, 1),
        grid(1, 2),
        grid(9, 9, 0),
    ],
    ids=["five users", "one user", "one item", "one value", "complete", "one rating", "two ratings", "zeros"],
)
def test_a_degenerate_matrix_gives_a_working_model(frame, mode, tmp_path):
    recsys.train(frame, embeddings=mode, epochs=2).save(tmp_path)
    model = recsys.load(tmp_path)
    answer = model.predict([0, 0, "new", "new"], [0, "new", 0, "new"])
    assert answer["rating"].between(frame["rating"].min(), frame["rating"].max()).all()
    assert np.isfinite(answer["std"]).all()
    assert len(model.recommend("new", 3)) == min(3, len(model.items))
    assert np.isfinite(model.similar_items(model.items.labels([0])[0].as_py())["score"]).all()
    if mode == "solved":
        assert model.recommend(ratings={0: model.scale.low}, reasons=1)["rating"].notna().all()


@pytest.mark.parametrize("mode", ["solved", "learned"])
def test_a_batch_of_one_row_is_fine(mode):
    assert np.isfinite(
        recsys.train(grid(5, 8), embeddings=mode, batch_size=1, epochs=1, lists=False).record.test.mse
    )


def test_repeated_pairs_do_not_leak_into_the_test(ratings, solved, titles):
    doubled = recsys.train(pd.concat([ratings, ratings]), items=titles, lists=False).record
    assert (doubled.counts.duplicates, doubled.test.mse) == (len(ratings), solved.record.test.mse)


@pytest.mark.parametrize(("factor", "offset"), [(20, 0), (5, -15), (1e-3, 0), (1, 1e6)])
def test_answers_are_in_the_users_units(ratings, titles, solved, factor, offset):
    model = recsys.train(
        ratings.assign(rating=ratings["rating"] * factor + offset), items=titles, lists=False
    )
    assert model.record.test.rmse / factor == pytest.approx(solved.record.test.rmse, abs=0.01)


def test_a_scale_of_zeros_and_ones_predicts_a_chance(ratings):
    test = recsys.train(ratings.assign(rating=(ratings["rating"] >= 4).astype(int)), lists=False).record.test
    assert test.rmse < test.baseline_rmse < 0.5


@pytest.mark.parametrize("mode", ["solved", "learned"])
@pytest.mark.parametrize("side", ["item", "user"])
def test_features_predict_for_an_id_with_no_ratings(mode, side):
    frame = grid(60, 60).sample(frac=0.6, random_state=0)
    frame["rating"] = np.where(frame[side] % 2, 4, 2) + frame["rating"] % 2
    table = pd.DataFrame({f"{side}_id": range(62), "kind": ["even", "odd"] * 31})
    model = recsys.train(frame, embeddings=mode, epochs=8, lists=False, **{f"{side}s": table})
    answer = model.predict(0, [60, 61]) if side == "item" else model.predict([60, 61], 0)
    assert answer["rating"][0] + 1 < answer["rating"][1]
    assert not answer[f"{side}_known"].any()


def test_ratings_that_began_only_lately_are_trained_on(ratings):
    frame = ratings.assign(time=np.arange(len(ratings)), rating=ratings["rating"][-900:])
    assert np.isfinite(recsys.train(frame, split="time", epochs=1, lists=False).record.test.mse)
