"""The tables of a solve, and fold-in beside them."""

import numpy as np
import pandas as pd
import pytest
import torch

import recsys
from recsys.compute.histories import Histories
from recsys.rating.layout import Layout
from recsys.training.job import prepare
from recsys.training.problem import Problem
from recsys.training.sizes import Sizes
from recsys.training.sweeping import Sweeping

NAN = float("nan")


@pytest.fixture(scope="module")
def school():
    """24 classes of 25 pupils. Each class has 20 of the 60 teachers, and its own opinion of each."""
    random = np.random.default_rng(0)
    lessons = [(group, teacher) for group in range(24) for teacher in random.choice(60, 20, replace=False)]
    events = [
        (25 * group + pupil, teacher, round(3 + opinion + random.normal()))
        for (group, teacher), opinion in zip(lessons, random.normal(0, 0.5, len(lessons)), strict=True)
        for pupil in range(25)
    ]
    frame = pd.DataFrame(events, columns=["user_id", "item_id", "rating"])
    return frame.assign(rating=frame["rating"].clip(1, 5))


def solve(data, **options):
    job = prepare(data, **options)
    problem = Problem(job)
    return Sweeping(problem, Sizes.of(problem, job.config), sweeps=8, seed=0)


@pytest.fixture(scope="module", params=["plain", "with audience factors"])
def sweeping(request, ratings, titles, school):
    if request.param == "plain":
        found = solve(ratings, items=titles)
    else:
        subjects = pd.DataFrame({"item_id": range(60), "genres": ["Art", "Maths"] * 30})
        found = solve(school, items=subjects, dim=4)
    assert (found.tables()[1].audience is None) == (request.param == "plain")
    with torch.sparse.check_sparse_tensor_invariants():
        yield found


def histories_of(*users):
    """Each user is a dict of item rows and ratings."""
    events = [(user, *event) for user, history in enumerate(users) for event in history.items()]
    owners, items, ratings = torch.tensor(events).float().view(-1, 3).T
    times = torch.arange(len(events)).double()
    columns = items.int(), ratings, times, torch.ones(len(events)), 0 * items.short(), 0 * items.long()
    return Histories.of(owners.int().numpy(), [column.numpy() for column in columns], len(users))


def fold(sweeping, histories):
    tables, fold_in = sweeping.tables()
    feature_rows = torch.zeros(len(histories), dtype=torch.int64)
    anchors = tables.mean_residuals.shape[1]
    return fold_in.embed(histories, feature_rows, sweeping.scale, tables.neighbourhoods, anchors)


def test_residuals_line_up_with_the_histories(sweeping):
    problem = sweeping.problem
    keep = torch.arange(problem.size) % 3 > 0
    tables, _ = sweeping.tables(keep, sweeps=1)
    dots = Layout(len(sweeping.scale.levels)).dot(tables.users[problem.users], tables.items[problem.items])
    expected = torch.where(keep, problem.targets - dots, NAN)
    torch.testing.assert_close(tables.residuals, expected, equal_nan=True, atol=1e-4, rtol=0)


def test_folding_in_the_fitted_histories_gives_their_own_rows_back(sweeping):
    problem, (tables, _) = sweeping.problem, sweeping.tables()
    folded = fold(sweeping, problem.histories.where(problem.training))
    torch.testing.assert_close(folded.embeddings, tables.users, atol=0.05, rtol=0)
    torch.testing.assert_close(folded.residuals, tables.residuals[problem.training], atol=0.05, rtol=0)


@pytest.mark.parametrize(
    "users",
    [[{5: 5, 2: 1, 9: NAN, 7: 3}, {}, {4: NAN}, {999: 1, 3: 4, 998: 2}, {2: 4}], [{}, {}], [{1: NAN}, {}]],
)
def test_a_batch_gives_each_history_the_answer_that_it_gets_alone(sweeping, users):
    alone = [fold(sweeping, histories_of(user)) for user in users]
    expected = [torch.cat(parts) for parts in zip(*alone, strict=True)]
    found = fold(sweeping, histories_of(*users))
    torch.testing.assert_close(list(found), expected, equal_nan=True, atol=1e-4, rtol=0)


def test_a_rating_of_an_unknown_item_moves_the_bias(sweeping):
    rows = fold(sweeping, histories_of({999: 1}, {}, {999: 5})).embeddings
    low, stranger, high = Layout(len(sweeping.scale.levels)).bias(rows)
    assert low < stranger < high


def test_an_unrated_event_moves_the_factors_and_not_the_histogram(sweeping):
    layout, rows = Layout(len(sweeping.scale.levels)), fold(sweeping, histories_of({}, {3: NAN})).embeddings
    assert torch.equal(*layout.histogram(rows))
    assert not torch.allclose(*layout.factors(rows))


def test_an_item_without_events_has_its_unrated_row(sweeping):
    problem = sweeping.problem
    tables, _ = sweeping.tables(problem.training & (problem.items >= 6), sweeps=1)
    torch.testing.assert_close(tables.unrated_items[:6], tables.items[:6], atol=1e-4, rtol=0)
    assert len(tables.unrated_items.round(decimals=4).unique(dim=0)) > 1  # by their features


def test_audience_factors_lower_the_error_and_are_saved(school, tmp_path, monkeypatch):
    model = recsys.train(school, dim=4, lists=False)
    model.save(tmp_path)
    asked = {"user_ids": None, "item_ids": [1, 2, 3], "ratings": {4: 5, 5: 1}}
    pd.testing.assert_frame_equal(recsys.load(tmp_path).predict(**asked), model.predict(**asked))
    monkeypatch.setattr("recsys.training.sweeping.CLEAR_GAIN", np.inf)
    assert model.record.test.rmse < recsys.train(school, dim=4, lists=False).record.test.rmse - 0.01


def test_unrated_events_count_for_the_profiles_alone(ratings):
    clicks = ratings.assign(rating=ratings["rating"].where(ratings["user_id"] != "1"))
    found = solve(clicks)
    problem, (tables, _) = found.problem, found.tables()
    assert torch.equal(tables.residuals.isfinite(), problem.rated & problem.training)
    layout, rows = Layout(len(found.scale.levels)), tables.users[[int(problem.users[~problem.rated][0]), -1]]
    assert torch.equal(*layout.histogram(rows))
    assert not torch.allclose(*layout.factors(rows), atol=0.01)


def test_an_unrated_item_is_drawn_towards_the_users_own_mean():
    """Half of the users see only good items, and half only bad ones. A new one is likely their kind."""
    random = np.random.default_rng(0)
    users, items = np.nonzero(random.random((200, 100)) < 0.4)
    frame = pd.DataFrame({"user_id": users, "item_id": items})
    frame = frame[(users % 2 == items % 2) | (random.random(len(frame)) < 0.1)]
    model = recsys.train(frame.assign(rating=2 + 2 * (frame["item_id"] % 2)), epochs=0, lists=False)
    fitted = model.predict([0, 1], "new")["rating"]
    folded = [
        model.predict(None, "new", ratings=dict.fromkeys(range(odd, 40, 2), 2 + 2 * odd)) for odd in (0, 1)
    ]
    for low, high in (fitted, pd.concat(folded)["rating"]):
        assert 2 < low < 2.8
        assert 3.2 < high < 4


@pytest.mark.parametrize("options", [{}, {"no_ratings": True}])
def test_a_whole_training_keeps_the_columns_of_its_sparse_tensors_sorted(options):
    with torch.sparse.check_sparse_tensor_invariants():
        model = recsys.train("synthetic:ratings=4000", **options)
        assert len(model.recommend(1, n=3)) == 3
