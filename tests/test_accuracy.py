"""Test MSE on real ratings. Each ceiling is two to three standard deviations above the mean over seeds."""

from statistics import mean

import numpy as np
import pytest

import recsys
from recsys.data.dataset import load_dataset
from recsys.rating import mood
from recsys.rating.solver import neighbourhood
from recsys.rating.solver.prior import Prior
from recsys.training import solved

# By data, embeddings, and whether times are used.
CEILINGS = {
    ("ml-small-2016", "solved", True): 0.6560,
    ("ml-small-2016", "solved", False): 0.6925,
    ("ml-small-2016", "learned", True): 0.715,
    ("ml-small-2016", "learned", False): 0.770,
    ("u1", "solved", True): 0.7325,
    ("u1", "solved", False): 0.7650,
    ("u1", "learned", False): 0.847,
}
REPLAY_CEILING = 0.654
BREAKAGES = {
    "profiles": (Prior, "regressed", lambda prior, *_: prior),
    "local taste": (neighbourhood, "DAMPING", 1e9),
    "folds": (solved, "FOLD_SWEEPS", 0),
    "refit": (solved, "REFIT_SWEEPS", 0),
    "moods": (mood, "DAMPING", 1e9),
}


@pytest.fixture(autouse=True)
def _no_reference_fit(monkeypatch):
    """Only the verdict needs it, and it takes longer than the fit itself."""
    monkeypatch.setattr("recsys.training.experiment.Experiment.against_defaults", lambda *_: None)


@pytest.fixture(scope="module")
def frame():
    return load_dataset("ml-small-2016").events.to_table().to_pandas()


@pytest.fixture(scope="module")
def mse(real_data, frame):
    held = np.random.default_rng(0).random(len(frame)) < 0.2

    def measure(name, embeddings, time):
        if name == "u1":
            train, test = (real_data("ml-100k") / f"u1.{part}" for part in ("base", "test"))
        else:
            train, test = frame[~held], frame[held]
        options = {"test": test, "embeddings": embeddings, "time": time, "lists": False}
        seeds = range(3 if embeddings == "solved" else 1)
        return mean(recsys.train(train, seed=seed, **options).record.test.mse for seed in seeds)

    return measure


@pytest.mark.parametrize("case", CEILINGS, ids=str)
def test_mse_is_under_its_ceiling(mse, case):
    assert mse(*case) <= CEILINGS[case]


@pytest.mark.parametrize("step", BREAKAGES)
def test_a_broken_step_goes_over_the_ceiling(mse, step, monkeypatch):
    monkeypatch.setattr(*BREAKAGES[step])
    case = "ml-small-2016", "solved", step == "moods"
    assert mse(*case) > CEILINGS[case]


def test_the_replay_is_under_its_ceiling_and_knows_its_own_error(frame, monkeypatch):
    monkeypatch.setattr("recsys.evaluation.replay.MOST_LISTS", 0)
    model = recsys.train(frame, split="time", lists=False)
    found = model.evaluate(replay=True).replay
    assert found.rmse**2 <= REPLAY_CEILING, found
    assert found.std == pytest.approx(found.rmse, rel=0.05)
    large = [group for group in found.groups if group.count >= 500]
    assert len(large) > 5
    assert [group.label for group in large if group.rmse > group.baseline_rmse + 2 * group.noise] == []
