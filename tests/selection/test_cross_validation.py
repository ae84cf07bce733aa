from functools import partial

import numpy as np
import pytest

from recsys.errors import RecsysError
from recsys.selection.cross_validation import cross_validate
from recsys.selection.tuning import tune
from recsys.training.experiment import Experiment
from recsys.training.job import prepare


def test_every_non_test_row_is_scored_once(frame, quick):
    result = cross_validate(frame, test_fraction=0.2, **quick)
    errors = [fold.mse for fold in result.folds]
    counts = [fold.count for fold in result.folds]
    assert sum(counts) == len(prepare(frame, test_fraction=0.2).known)
    assert max(counts) - min(counts) <= 1
    assert result.mean.mse == pytest.approx(np.mean(errors))
    assert result.std.mse == pytest.approx(np.std(errors, ddof=1))
    assert result.mean.mse < 0.8 * frame["rating"].var()


def test_a_fold_is_not_trained_on(frame):
    """A model that memorises would score far below the variance on shuffled ratings that it had seen."""
    shuffled = frame.assign(rating=np.random.default_rng(0).permutation(frame["rating"]))
    memorising = {
        "embeddings": "learned",
        "early_stopping": False,
        "weight_decay": 0,
        "dropout": 0,
        "noise": 0,
    }
    result = cross_validate(shuffled, folds=2, epochs=20, batch_size=256, learning_rate=0.02, **memorising)
    assert result.mean.mse > shuffled["rating"].var()


def test_one_fold_is_refused(frame):
    with pytest.raises(RecsysError, match="use 2 or more"):
        cross_validate(frame, folds=1)


@pytest.mark.parametrize(("command", "rankers"), [(cross_validate, 0), (partial(tune, trials=2), 1)])
def test_the_only_ranker_that_is_trained_is_that_of_a_saved_model(
    frame, quick, monkeypatch, command, rankers
):
    real, models = Experiment.finish, []
    monkeypatch.setattr(Experiment, "finish", lambda *given: models.append(real(*given)) or models[-1])
    command(frame, folds=2, **quick | {"lists": True})
    assert models
    assert sum(model.record.lists is not None for model in models) == rankers
