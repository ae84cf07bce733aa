from functools import cache
from pathlib import Path

import pytest

import recsys
from recsys.reports.verdict import assess
from recsys.runs.record import Record
from recsys.training import experiment
from recsys.training.job import prepare
from recsys.training.pipeline import conclude

DATA = "synthetic:ratings=8000"
QUICK = {"time": False, "refit": False, "test_fraction": 0, "validation_fraction": 0.3}
LEARNED = {"embeddings": "learned", "batch_size": 512}
UNREGULARISED = LEARNED | {"weight_decay": 0, "noise": 0}
LARGE = UNREGULARISED | {"dim": 128, "hidden": [128, 64], "epochs": 8}


@cache
def shared():
    return experiment.Experiment(prepare(DATA, **QUICK, lists=False))


def fitted(**options):
    job = shared().job
    return conclude(job, shared(), shared().fit(job.config.replace(**options))).record


@pytest.mark.parametrize(
    ("options", "label"),
    [
        (LARGE, "overfitting"),
        (LARGE | {"dim": 15}, "overfitting"),
        (LARGE | {"learning_rate": 0.001, "batch_size": 96}, "overfitting"),
        (LARGE | {"learning_rate": 0.1}, "overfitting"),
        (UNREGULARISED | {"early_stopping": False}, "overfitting"),
        (UNREGULARISED, "overfitting"),
        ({"sweeps": 1}, "overfitting"),
        ({"dim": 2, "sweeps": 1, "epochs": 0}, "underfitting"),
        ({"dim": 2, "hidden": 1, "weight_decay": 100}, "underfitting"),
        (LEARNED | {"learning_rate": 1e-4}, "underfitting"),
        (LEARNED | {"epochs": 1}, "underfitting"),
        (LEARNED | {"l1": 0.01}, "underfitting"),
        (LEARNED | {"dropout": 0.9}, "underfitting"),
        (LEARNED | {"noise": 2}, "underfitting"),
        (LEARNED | {"learning_rate": 0.3}, "unstable"),
        (LEARNED, "behind"),
    ],
    ids=str,
)
def test_the_errors_name_the_fault_and_following_the_advice_lowers_validation_error(options, label):
    record = fitted(**options)
    verdict = assess(record)
    assert verdict.label == label
    assert assess(record.model_copy(update={"options": fitted().options})).label == label
    assert all(name.replace("_", "-") in verdict.reason for name in verdict.leave_out)
    advised = fitted(**{name: value for name, value in options.items() if name not in verdict.leave_out})
    assert advised.validation.mse < 0.98 * record.validation.mse


def test_options_that_cost_nothing_are_not_blamed():
    verdict = assess(fitted(dropout=0.1, early_stopping=False))
    assert (verdict.label, verdict.leave_out) == ("fine", [])
    assert "discarded" not in verdict.reason
    assert "No reference" not in verdict.reason


def test_it_says_when_the_mlp_overfitted_and_was_discarded():
    verdict = assess(fitted(hidden=[128, 128], weight_decay=0, epochs=25, early_stopping=False))
    assert verdict.label == "fine"
    assert "The MLP overfitted and was mostly discarded" in verdict.reason


@pytest.mark.parametrize(("options", "label"), [({"dim": 4}, "fine"), (LARGE, "overfitting")])
def test_it_says_when_no_reference_was_fitted(options, label, monkeypatch):
    monkeypatch.setattr(experiment, "LARGE", 0)
    verdict = assess(fitted(**options))
    assert verdict.label == label
    assert "No reference was fitted" in verdict.reason


@pytest.mark.parametrize(("options", "label"), [({"dim": 4}, "fine"), ({"dim": 2}, "underfitting")])
def test_a_gap_that_luck_could_explain_is_fine_only_if_it_is_narrow(options, label):
    record = fitted(**options)
    record.against_defaults.interval = (-1, 1)
    assert assess(record).label == label


def test_an_earlier_release_s_record_is_judged_by_the_reference_that_it_kept():
    path = next(Path(__file__).parents[1].glob("formats/run-2/learned/versions/*/record.json"))
    record = Record.model_validate_json(path.read_text("utf-8"))
    record.validation.count = 1000
    assert f"{record.default_error:.3f} with the default options" in assess(record).reason


def test_many_clicks_of_few_users_are_told_that_they_lack_users():
    model = recsys.train("synthetic:ratings=3000,users=60,items=200", ratings=False, time=False, epochs=0)
    assert "lists of 100 users" in assess(model.record).reason
    assert "60 users" in assess(model.record).reason


def test_data_with_nothing_to_learn_gets_no_advice(ratings):
    shuffled = ratings.assign(rating=ratings["rating"].sample(frac=1, random_state=0).to_numpy())
    verdict = assess(recsys.train(shuffled, lists=False).record)
    assert verdict.label != "overfitting"
    assert verdict.leave_out == []


def test_constant_ratings_are_fine(ratings):
    assert assess(recsys.train(ratings.assign(rating=3), lists=False).record).label == "fine"
