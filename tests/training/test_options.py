"""No option is silently ignored, and nothing but the options and the non-test rows decides the model."""

from functools import cache
from types import SimpleNamespace

import pandas as pd
import psutil
import pytest
import torch

import recsys
from recsys import Config, RecsysError
from recsys.runs import tensors as storage
from recsys.training.job import prepare

# Each option's new value, and any options that it needs in order to matter.
OVERFITTING = {"epochs": 12, "learning_rate": 0.05, "weight_decay": 0, "noise": 0, "schedule": "constant"}
CHANGES = {
    "dim": [8],
    "sweeps": [7],
    "hidden": ["16,8"],
    "activation": ["gelu", "tanh", "sigmoid"],
    "weight_decay": [0.1],
    "l1": [0.01],
    "dropout": [0.3],
    "noise": [0.5],
    "epochs": [3],
    "batch_size": [500],
    "optimizer": ["sgd", "gd"],
    "betas": ["0.5,0.9"],
    "learning_rate": [0.001],
    "schedule": ["linear", "exponential", "constant"],
    "loss": ["mse", "mae", "huber", "cross-entropy"],
    "averaging": [0],
    "refit": [False],
    "split": ["user", "time", "last"],
    "test_fraction": [0],
    "seed": [1],
    "split_seed": [1],
    "fit_test": [True],
    "time": [False],
    "lists": [True],
    "network": ["torch.nn:Linear"],
}
MODES = ["solved", "learned"]


@pytest.fixture(autouse=True)
def _no_reference_fit(monkeypatch):
    """Only the verdict needs it, and it takes longer than the fit itself."""
    monkeypatch.setattr("recsys.training.experiment.Experiment.against_defaults", lambda *_: None)


@cache
def train(**options):
    return recsys.train("synthetic:ratings=1500,users=50,items=60", **{"epochs": 1, "lists": False} | options)


def same(first, second):
    ours, theirs = (dict(storage.flatten(model.snapshot.model)) for model in (first, second))
    return ours.keys() == theirs.keys() and all(
        ours[n].nan_to_num().equal(theirs[n].nan_to_num()) for n in ours
    )


def test_every_option_is_covered_here():
    assert set(Config.model_fields) == {
        *CHANGES,
        "embeddings",
        "early_stopping",
        "patience",
        "device",
        "validation_fraction",
        "liked_from",
        "repeats",
    }


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize(("name", "value"), [(n, value) for n, values in CHANGES.items() for value in values])
def test_each_option_changes_the_model(mode, name, value):
    if name in Config(embeddings=mode).inapplicable():
        with pytest.raises(RecsysError, match="does not apply"):
            train(embeddings=mode, **{name: value})
    else:
        assert not same(train(embeddings=mode), train(embeddings=mode, **{name: value}))


@pytest.mark.parametrize("mode", MODES)
def test_early_stopping_and_patience_decide_how_long_training_runs(mode):
    choices = {"patience": 1}, {"patience": 3}, {"early_stopping": False}
    hasty, patient, unstopped = (train(embeddings=mode, **OVERFITTING, **choice) for choice in choices)
    assert len(hasty.record.history.epochs) < len(patient.record.history.epochs) <= 12
    assert patient.record.history.kept_epoch < unstopped.record.history.kept_epoch == 12
    assert not same(patient, unstopped)


def test_the_validation_fraction_decides_how_many_rows_steer_training():
    assert [
        train(validation_fraction=share).record.validation.count for share in (0.1, 0.2)
    ] == pytest.approx([135, 270], rel=0.2)


def test_the_refit_of_learned_tables_keeps_the_first_fits_schedule():
    """Its extra rows make two batches of one, which would otherwise halve the planned epochs."""
    options = {"epochs": None, "batch_size": 1300, "schedule": "linear", "early_stopping": False, "dim": 4}
    refitted, first = (train(embeddings="learned", refit=refit, **options).record for refit in (True, False))
    assert refitted.test.mse < 1.2 * first.test.mse


def test_liked_from_decides_what_counts_as_liked():
    assert [train(**options).scale.liked_from for options in ({}, {"liked_from": 3})] == [4, 3]


def test_repeats_decides_whether_lists_may_hold_what_was_had():
    assert [train(**options).record.feedback.repeats for options in ({}, {"repeats": True})] == [False, True]


def test_a_missing_gpu_is_named():
    with pytest.raises(RecsysError, match="no device cuda:99"):
        train(device="cuda:99")


@pytest.mark.parametrize("mode", MODES)
def test_the_same_seed_gives_the_same_model_and_leaves_the_callers_seed_alone(mode):
    options = {
        "embeddings": mode,
        "lists": True,
        "dropout": 0.2,
        "noise": 0.1,
        "l1": 1e-4,
        "weight_decay": 1e-3,
    }
    first, state = train(**options), torch.manual_seed(123).get_state()
    assert same(first, train.__wrapped__(**options))
    assert torch.get_rng_state().equal(state)


@pytest.mark.parametrize("mode", MODES)
def test_the_test_rows_do_not_touch_the_model(mode, ratings):
    options = {"embeddings": mode, "epochs": 2}
    model = recsys.train(ratings, **options)
    tested = model.test_events.to_table().to_pandas().astype(str).set_index(["user_id", "item_id"]).index
    changed = ratings.copy()
    changed.loc[pd.MultiIndex.from_frame(ratings[["user_id", "item_id"]]).isin(tested), "rating"] = 1
    other = recsys.train(changed, **options)
    assert same(model, other)
    assert other.record.test.rmse > 2


def test_a_test_fraction_of_zero_fits_every_rating():
    model = train(test_fraction=0)
    assert (len(model.snapshot.model.events()), model.record.test) == (1500, None)


@pytest.mark.parametrize("options", [{"test": "synthetic", "test_fraction": 0.2}, {"drop_seen": True}])
def test_options_about_a_test_file_are_refused_where_idle(options):
    with pytest.raises(RecsysError, match="does not apply"):
        prepare("synthetic", **options)


def test_a_job_too_large_for_memory_is_refused_up_front(monkeypatch):
    monkeypatch.setattr(psutil, "virtual_memory", lambda: SimpleNamespace(available=2**20))
    with pytest.raises(RecsysError, match=r"needs about .* GiB.*lower dim \(now 500\)"):
        train(dim=500)
