import numpy as np
import pytest

from recsys.errors import RecsysError
from recsys.selection.cross_validation import cross_validate


def test_every_non_test_row_is_scored_once(frame, quick):
    result = cross_validate(frame, test_fraction=0.2, **quick)
    errors = [fold.mse for fold in result.folds]
    assert [fold.count for fold in result.folds] == [600] * 4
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
