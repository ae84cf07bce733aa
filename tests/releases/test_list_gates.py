"""`--if-better` on logs without ratings."""

import numpy as np
import pandas as pd
import pytest

import recsys
from recsys.data.synthetic import synthetic
from recsys.releases.gates import not_better


def clubs(users, count):
    """Each user has had their club's 12 items. Lists for known users are perfect, and for strangers poor."""
    pairs = [(user, 12 * (user % count) + item) for user in users for item in range(12)]
    return pd.DataFrame(pairs, columns=["user_id", "item_id"])


def gated(old, new):
    old, new = (recsys.train(log, epochs=0, test_fraction=0.2).snapshot.model for log in (old, new))
    found, objections = not_better(new, old)
    return found.loss / found.against_score, " ".join(objections)


def test_lists_that_are_a_quarter_worse_are_refused():
    loss, objections = gated(clubs(range(100), 10), clubs(range(30, 102), 10))
    assert 0.15 < loss < 0.35
    assert "is worse" in objections


def test_a_small_loss_is_put_down_to_the_luck_of_a_training_however_clear_it_is():
    loss, objections = gated(clubs(range(300), 10), clubs(range(15, 302), 10))
    assert (0.02 < loss < 0.08, objections) == (True, "")


def test_a_large_loss_on_too_few_users_is_a_tie():
    loss, objections = gated(clubs(range(12), 3), clubs(range(2, 13), 3))
    assert (loss > 0.1, objections) == (True, "")


def test_knowing_newer_users_does_not_hide_a_loss_since_a_server_would_know_them_too():
    _, objections = gated(clubs(range(100), 10), clubs(range(45, 180), 10))
    assert "is worse" in objections


@pytest.fixture(scope="module")
def log():
    events = synthetic(13_000, users=500, items=200).events.to_table().to_pandas().drop(columns="rating")
    return events.astype({"user_id": str, "item_id": str}).sort_values("time", ignore_index=True)


@pytest.mark.parametrize("options", [{}, {"split": "time"}], ids=str)
def test_honest_nights_pass(log, options, tmp_path):
    for night in (5000, 5050, 5500):
        model = recsys.train(log[:night], out=tmp_path, if_better=True, **options)
        assert recsys.load(tmp_path).version == model.version


def test_events_from_the_future_do_no_harm(log, tmp_path, caplog):
    past, later, random = log[:12_000], log[12_000:], np.random.default_rng(0)
    rare = past["item_id"].value_counts().index[-20:]
    future = pd.DataFrame({"user_id": [f"bot{n % 500}" for n in range(10_000)], "item_id": rare.repeat(500)})
    future["time"] = pd.Timestamp("2099-01-01").timestamp() + random.uniform(0, 86_400, len(future))
    honest = recsys.train(past, out=tmp_path).evaluate(later).ndcg_at_10
    with caplog.at_level("INFO"):
        spoiled = recsys.train(pd.concat([past, future]), out=tmp_path, if_better=True)
    assert spoiled.evaluate(later).ndcg_at_10 > 0.9 * honest
    assert "is in the future (10,000 such rows)" in caplog.text
