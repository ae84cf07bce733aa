"""Test MSE on real ratings. Each ceiling is two to three standard deviations above the mean over seeds."""

from statistics import mean

import numpy as np
import pytest

import recsys
from recsys.data.dataset import load_dataset
from recsys.model.solver import neighbourhood
from recsys.model.solver.prior import Prior
from recsys.training import solved

CEILINGS = {
    ("ml-small-2016", "solved"): 0.6925,
    ("ml-small-2016", "learned"): 0.770,
    ("u1", "solved"): 0.7665,
    ("u1", "learned"): 0.847,
}
BREAKAGES = {
    "profiles": (Prior, "regressed", lambda prior, *_: prior),
    "local taste": (neighbourhood, "DAMPING", 1e9),
    "folds": (solved, "FOLD_SWEEPS", 0),
    "refit": (solved, "REFIT_SWEEPS", 0),
}


@pytest.fixture(scope="module")
def mse(real_data):
    frame = load_dataset("ml-small-2016").ratings.to_table().to_pandas()
    held = np.random.default_rng(0).random(len(frame)) < 0.2

    def measure(name, embeddings):
        if name == "u1":
            train, test = (real_data("ml-100k") / f"u1.{part}" for part in ("base", "test"))
        else:
            train, test = frame[~held], frame[held]
        seeds = range(3 if embeddings == "solved" else 1)
        return mean(
            recsys.train(train, test=test, embeddings=embeddings, seed=s).record.test.mse for s in seeds
        )

    return measure


@pytest.mark.parametrize(("name", "embeddings"), CEILINGS)
def test_mse_is_under_its_ceiling(mse, name, embeddings):
    assert mse(name, embeddings) <= CEILINGS[name, embeddings]


@pytest.mark.parametrize("step", BREAKAGES)
def test_a_broken_step_goes_over_the_ceiling(mse, step, monkeypatch):
    monkeypatch.setattr(*BREAKAGES[step])
    assert mse("ml-small-2016", "solved") > CEILINGS["ml-small-2016", "solved"]
