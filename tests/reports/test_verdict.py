from functools import cache

import pytest

import recsys
from recsys.reports.verdict import assess

DATA = "synthetic:ratings=8000"
CLICKS = "synthetic:ratings=20000,users=1000,items=150"
LEARNED = {"embeddings": "learned", "batch_size": 512}
UNREGULARISED = LEARNED | {"weight_decay": 0, "noise": 0}


@cache
def fitted(data=DATA, **options):
    quick = {"time": False, "refit": False, "test_fraction": 0, "validation_fraction": 0.3}
    return recsys.train(data, lists=data == CLICKS, **quick, **options).record


@pytest.mark.parametrize(
    ("options", "label", "blamed"),
    [
        ({"dim": 2, "hidden": 1, "weight_decay": 100}, "underfitting", ["dim", "hidden", "weight_decay"]),
        ({"sweeps": 1, "dropout": 0.1}, "underfitting", ["sweeps"]),
        (LEARNED | {"learning_rate": 0.3}, "unstable", ["learning_rate"]),
        (LEARNED | {"learning_rate": 1e-4}, "underfitting", ["learning_rate"]),
        (LEARNED | {"epochs": 1}, "underfitting", ["epochs"]),
        (LEARNED | {"l1": 0.01}, "underfitting", ["l1"]),
        (LEARNED | {"dropout": 0.9}, "underfitting", ["dropout"]),
        (LEARNED | {"noise": 2}, "underfitting", ["noise"]),
        (UNREGULARISED | {"early_stopping": False}, "overfitting", ["early_stopping"]),
        (UNREGULARISED, "overfitting", ["weight_decay", "noise"]),
        (LEARNED, "behind", ["embeddings", "batch_size"]),
    ],
)
def test_the_cause_is_named_and_following_the_advice_lowers_validation_error(options, label, blamed):
    record = fitted(**options)
    verdict = assess(record)
    assert (verdict.label, verdict.leave_out) == (label, blamed)
    assert all(name.replace("_", "-") in verdict.reason for name in blamed)
    advised = fitted(**{name: value for name, value in options.items() if name not in blamed})
    assert advised.validation.mse < 0.98 * record.validation.mse


def test_options_that_cost_nothing_are_not_blamed():
    verdict = assess(fitted(dropout=0.1, early_stopping=False))
    assert (verdict.label, verdict.leave_out) == ("fine", [])


def test_without_ratings_the_advice_raises_ndcg():
    record = fitted(CLICKS, ratings=False, weight_decay=1000)
    assert assess(record).leave_out == ["weight_decay"]
    advised = fitted(CLICKS, ratings=False)
    assert assess(advised).label == "fine"
    assert advised.lists.validation.ndcg_at_10 > record.lists.validation.ndcg_at_10


def test_data_with_nothing_to_learn_gets_no_advice(ratings):
    shuffled = ratings.assign(rating=ratings["rating"].sample(frac=1, random_state=0).to_numpy())
    verdict = assess(recsys.train(shuffled, lists=False).record)
    assert verdict.label != "overfitting"
    assert verdict.leave_out == []


def test_constant_ratings_are_fine(ratings):
    assert assess(recsys.train(ratings.assign(rating=3), lists=False).record).label == "fine"
