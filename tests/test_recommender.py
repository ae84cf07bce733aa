"""The contract that both embedding modes keep, and then fold-in."""

import numpy as np
import pandas as pd
import pytest

import recsys
from recsys import RecsysError


@pytest.fixture(params=["solved", "learned"], scope="module")
def model(request):
    return request.getfixturevalue(request.param)


@pytest.fixture(scope="module")
def user(ratings):
    return ratings["user_id"].value_counts().index[20]


def history(model, user):
    fitted = model.history(user).query("source == 'fitted'")
    return dict(zip(fitted["item_id"], fitted["rating"], strict=True))


def test_a_pair_gets_the_same_rating_alone_and_in_a_batch(model, ratings):
    batch = model.predict(ratings["user_id"], ratings["item_id"])
    assert batch[["user_id", "item_id"]].equals(ratings[["user_id", "item_id"]])
    for row in batch.iloc[::500].itertuples():
        assert model.predict(row.user_id, row.item_id)["rating"][0] == pytest.approx(row.rating, abs=1e-5)


def test_an_id_is_one_id_in_every_type(model):
    spellings = ([5], ["5"], [5.0], np.array([5]), pd.Series([5], index=[9]), pd.Categorical(["5"]))
    answers = pd.concat(model.predict(ids, [3]) for ids in spellings)
    assert answers["rating"].nunique() == 1
    assert answers["user_known"].all()


def test_unknown_ids_are_flagged_and_still_use_the_known_side(model, ratings):
    means = ratings.groupby("item_id")["rating"].agg(["mean", "size"]).query("size > 30")["mean"]
    answer = model.predict("nobody", [means.idxmin(), means.idxmax(), "nothing"])
    assert answer["user_known"].tolist() == [False] * 3
    assert answer["item_known"].tolist() == [True, True, False]
    assert answer["rating"][0] + 0.5 < answer["rating"][1]


def test_rating_and_std_are_those_of_the_distribution(model, ratings):
    answer = model.predict(ratings["user_id"], ratings["item_id"], distribution=True)
    chances, levels = answer.filter(like="p_").to_numpy(), np.array(model.scale.levels)
    np.testing.assert_allclose(chances.sum(1), 1, atol=1e-5)
    np.testing.assert_allclose(chances @ levels, answer["rating"], atol=1e-4)
    np.testing.assert_allclose(chances @ levels**2, answer["std"] ** 2 + answer["rating"] ** 2, atol=1e-3)
    assert answer["rating"].between(1, 5).all()


def test_no_pairs_give_no_rows_and_unequal_lists_an_error(model):
    assert model.predict([], []).empty
    with pytest.raises(RecsysError, match="2 user ids but 1 item"):
        model.predict([1, 2], [1])


def test_an_answer_can_be_edited_without_changing_the_next(model, user):
    answer = model.recommend(user)
    answer.loc[0, "rating"], answer.columns.name = 0.0, "mine"
    again = model.recommend(user)
    assert (again["rating"][0] > 0, again.columns.name) == (True, None)


def test_titles_are_searched_in_any_case_without_accents(model):
    assert model.search_items("UNRATED cafe")["item_id"].tolist() == ["unrated"]
    assert model.search_items("film", 5, offset=119).attrs["total"] == 121
    assert model.search_items("", 50)["ratings"].is_monotonic_decreasing


def test_folding_in_a_users_own_history_gives_their_predictions(solved, ratings, titles):
    for user in ratings["user_id"].unique()[::15]:
        own = solved.predict(user, titles["item_id"])["rating"]
        folded = solved.predict("newcomer", titles["item_id"], ratings=history(solved, user))["rating"]
        assert (own - folded).abs().mean() < 0.03


def test_fold_in_learns_a_newcomers_taste(ratings):
    newcomers = ratings["user_id"].value_counts().index[10:40]
    model = recsys.train(ratings[~ratings["user_id"].isin(newcomers)], test_fraction=0)
    errors = {0: [], 20: []}
    for _, rows in (
        ratings[ratings["user_id"].isin(newcomers)].sample(frac=1, random_state=0).groupby("user_id")
    ):
        for count, found in errors.items():
            told = rows[["item_id", "rating"]][:count].to_dict("records")
            found += list(
                model.predict(None, rows["item_id"][20:], ratings=told)["rating"] - rows["rating"][20:].values
            )
    assert np.mean(np.square(errors[20])) < 0.85 * np.mean(np.square(errors[0]))


def test_a_new_rating_replaces_the_old_and_repeating_one_changes_nothing(solved, user, titles):
    own, items = history(solved, user), titles["item_id"]
    item = max(own, key=own.get)
    changed = solved.predict(user, items, ratings={item: 1})["rating"]
    np.testing.assert_allclose(
        changed, solved.predict(None, items, ratings=own | {item: 1})["rating"], atol=1e-5
    )
    assert changed.mean() < solved.predict(user, items)["rating"].mean()
    np.testing.assert_allclose(
        solved.predict(user, items, ratings=own)["rating"], solved.predict(user, items)["rating"], atol=0.1
    )


def test_a_history_can_be_folded_in_as_it_comes(solved, user):
    fitted = solved.history(user).query("source == 'fitted'")
    as_frame = solved.recommend(user_id=None, ratings=fitted, exclude=np.int64(3))
    assert as_frame.equals(solved.recommend(ratings=history(solved, user), exclude=["3"]))


def test_fold_in_reports_unknown_items_and_hides_rated_ones(solved):
    first = solved.recommend("nobody", 1)["item_id"][0]
    answer = solved.recommend(ratings=[(first, 5), ("nothing", 4)], n=1000)
    assert answer.attrs["unknown_items"] == ["nothing"]
    assert first not in set(answer["item_id"])
    assert answer["user_known"].all()


def test_each_rating_of_an_unknown_item_tells_of_its_user(solved):
    one, five = (
        solved.predict(None, "1", ratings={f"film {n}": 1 for n in range(count)})["rating"][0]
        for count in (1, 5)
    )
    assert five < one - 0.1


@pytest.mark.parametrize("rating", [0, 5.5, float("nan"), "good"])
def test_fold_in_refuses_a_rating_off_the_scale(solved, rating):
    with pytest.raises(RecsysError, match=r"scale|number"):
        solved.recommend(ratings={"1": rating})


def test_a_users_only_rating_is_folded_in_even_if_it_was_a_validation_row(ratings):
    loners = pd.DataFrame({"user_id": [f"lone {n}" for n in range(60)], "item_id": "1", "rating": 1.0})
    model = recsys.train(pd.concat([ratings, loners]), refit=False, test_fraction=0, lists=False, epochs=0)
    user = loners["user_id"][~model.predict(loners["user_id"], "2")["user_known"]].iloc[0]
    stranger = model.predict("nobody", "2")["rating"][0]
    assert model.predict(user, "2", ratings={"1": 1})["rating"][0] < stranger - 0.02
    model.observe(loners[loners["user_id"] == user])
    assert model.predict(user, "2")["rating"][0] < stranger - 0.02


def test_a_user_of_another_model_is_refused(solved, learned, user):
    with pytest.raises(RecsysError, match="another model"):
        solved.recommend(learned.user(user))
    with pytest.raises(RecsysError, match="another model"):
        solved.recommend(learned.user(user, {"1": 5}), rank_by="rating")


def test_each_level_has_its_own_column_however_large(ratings):
    model = recsys.train(ratings.assign(rating=ratings["rating"] + 1e6), scale=(1e6 + 1, 1e6 + 5), epochs=0)
    names = model.predict(1, 1, distribution=True).filter(like="p_").columns
    assert names.tolist() == [f"p_100000{level}" for level in range(1, 6)]


def test_a_frame_is_predicted_with_its_own_index_and_types(solved):
    frame = pd.DataFrame({"movieId": [3, 4], "who": [1, 2]}, index=[7, 9])
    answer = solved.predict(frame, user_column="who")
    assert answer.equals(solved.predict([1, 2], [3, 4]).set_axis([7, 9]))
    assert solved.predict(frame[:0]).empty


def test_a_frame_is_evaluated_unless_it_was_fitted(solved, ratings):
    test = solved.test_events.to_table().to_pandas()
    assert solved.evaluate(test).mse == pytest.approx(solved.evaluate().mse) == solved.record.test.mse
    with pytest.raises(RecsysError, match="were trained on"):
        solved.evaluate(ratings)
    assert solved.evaluate(test.assign(rating=test["rating"] + 0.5)).count == len(test)


def test_a_history_has_the_held_out_rows_too(solved, ratings, user):
    found = solved.history(user)
    assert set(found["item_id"]) == set(ratings["item_id"][ratings["user_id"] == user])
    assert set(found["source"]) == {"fitted", "held_out"}


@pytest.mark.parametrize(
    ("call", "meant"),
    [
        (lambda model: model.predict(1, 1, time=0), "times"),
        (lambda model: model.search_items("a", limit=3), "n"),
        (lambda model: recsys.Config(dims=3), "dim"),
        (lambda model: recsys.train("synthetic", lr=0.1), "learning_rate"),
    ],
)
def test_a_wrong_keyword_is_answered_with_the_right_one(solved, call, meant):
    with pytest.raises(RecsysError, match=f"did you mean {meant}[?]"):
        call(solved)


def test_a_model_prints_as_a_short_summary(solved):
    assert len(repr(solved).splitlines()) <= 4
    assert f"test MSE {solved.record.test.mse:.4f}" in repr(solved)
