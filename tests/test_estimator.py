import pickle

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import GridSearchCV, KFold, cross_val_score

import recsys
from recsys.estimator import RatingRegressor

FOLDS = KFold(2, shuffle=True, random_state=0)
QUICK = {"sweeps": 5, "epochs": 1}


@pytest.fixture(autouse=True)
def _no_reference_fit(monkeypatch):
    """Only the verdict needs it, and it takes longer than the fit itself."""
    monkeypatch.setattr("recsys.training.experiment.Experiment.against_defaults", lambda *_: None)


@pytest.fixture(scope="module")
def data(ratings):
    return ratings[["user_id", "item_id"]], ratings["rating"]


@pytest.fixture(scope="module")
def fitted(data):
    return RatingRegressor(**QUICK).fit(*data)


def test_cross_validation_beats_the_mean(data):
    assert cross_val_score(RatingRegressor(**QUICK), *data, cv=FOLDS).min() > 0.1


def test_a_grid_search_tells_options_apart(data):
    search = GridSearchCV(RatingRegressor(**QUICK), {"dim": np.array([2, 8])}, cv=FOLDS).fit(*data)
    assert len(set(search.cv_results_["mean_test_score"])) == 2
    assert search.best_estimator_.model_.record.options["dim"] == search.best_params_["dim"]


def test_a_clone_has_the_options_and_no_model(fitted, data):
    copy = clone(fitted)
    assert repr(copy) == "RatingRegressor(epochs=1, sweeps=5)"
    with pytest.raises(NotFittedError):
        copy.predict(data[0])


def test_a_fitted_regressor_can_go_to_another_process(fitted, data):
    np.testing.assert_array_equal(
        pickle.loads(pickle.dumps(fitted)).predict(data[0]), fitted.predict(data[0])
    )


def test_every_row_is_fitted_and_no_ranker(fitted, data):
    assert fitted.model_.record.test is None
    assert fitted.model_.record.lists is None
    assert len(fitted.model_.history("1")) == (data[0]["user_id"] == "1").sum()


def test_columns_go_by_a_usual_name_or_else_by_order(fitted, data):
    pairs = data[0][:50]
    expected = fitted.model_.predict(pairs["user_id"], pairs["item_id"])["rating"]
    swapped = pd.DataFrame({"movieId": pairs["item_id"], "who": pairs["user_id"]})
    for X in pairs, swapped, pairs.to_numpy(), pairs.to_numpy().astype(float), pairs.to_numpy().tolist():
        np.testing.assert_array_equal(fitted.predict(X), expected)


def test_columns_keep_the_roles_that_they_had_in_fit(fitted, data):
    X, y = data
    expected = fitted.predict(X)
    odd = X.set_axis(["who", "what"], axis="columns")
    np.testing.assert_array_equal(
        RatingRegressor(**QUICK).fit(odd, y).predict(odd[["what", "who"]]), expected
    )
    turned = X[["item_id", "user_id"]]
    np.testing.assert_array_equal(
        RatingRegressor(**QUICK).fit(turned, y).predict(turned.to_numpy()), expected
    )


def test_standardised_targets_are_taken(data):
    X, y = data
    y = y.where((y > 2) | (y.index % 50 == 0), 5).replace(2, 1)  # a few complaints, far below the rest
    standard = (y - y.mean()) / y.std()
    plain = RatingRegressor(**QUICK).fit(X, y).predict(X)
    found = RatingRegressor(**QUICK).fit(X, standard).predict(X)
    assert found * y.std() + y.mean() == pytest.approx(plain, abs=0.01)


def test_a_third_column_is_the_time():
    """Each user has one good day and one bad one, which nothing but the time tells apart."""
    random = np.random.default_rng(0)
    users, items = np.nonzero(random.random((80, 80)) < 0.5)
    days = random.integers(2, size=len(users))
    X = np.column_stack([users, items, 1.6e9 + days * 3e6 + users * 1e4 + items])
    y = np.where((users + days) % 2, 4, 2) + random.integers(-1, 2, len(users))
    held = random.random(len(y)) < 0.2
    assert RatingRegressor(sweeps=5).fit(X[~held], y[~held]).score(X[held], y[held]) > 0.3


@pytest.mark.parametrize(
    ("columns", "message"),
    [
        (["user_id"], "X has 1 column"),
        (["user_id", "item_id", "rating"], "belong in y"),
        (["user_id", "user_id"], "its columns are user, user"),
    ],
)
def test_other_columns_are_refused(fitted, ratings, columns, message):
    with pytest.raises(recsys.RecsysError, match=message):
        fitted.predict(ratings[columns])
