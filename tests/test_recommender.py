"""The contract that both embedding modes keep, and then what only solved tables can do."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import recsys
from recsys import RecsysError


@pytest.fixture(params=["solved", "learned"], scope="module")
def model(request):
    return request.getfixturevalue(request.param)


@pytest.fixture(scope="module")
def user(ratings):
    return ratings["user_id"].value_counts().index[20]


def history(model, user):
    return dict(model.history(user)[["item_id", "rating"]].itertuples(index=False))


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


@given(data=st.data())
def test_top_n_is_exactly_the_eligible_items_up_to_n(model, ratings, titles, data):
    some_items = st.lists(st.sampled_from([*titles["item_id"], "nothing"]), max_size=40)
    user = data.draw(st.sampled_from([*ratings["user_id"].unique(), "nobody"]))
    n, least = data.draw(st.integers(1, 200)), data.draw(st.sampled_from([0, 1, 40]))
    include, exclude = data.draw(st.none() | some_items), data.draw(some_items)
    tag, rank_by = (
        data.draw(st.sampled_from([None, "drama"])),
        data.draw(st.sampled_from(["interest", "rating"])),
    )

    counts = model.search_items("", 1000).set_index("item_id")["ratings"]
    eligible = set(titles["item_id"][titles["genres"].str.contains("Drama") | (tag is None)])
    eligible &= set(counts.index[counts >= least]) & set(counts.index if include is None else include)
    eligible -= {*exclude, *ratings["item_id"][ratings["user_id"] == user]}  # the test rows too

    answer = model.recommend(
        user, n, include=include, exclude=exclude, tag=tag, min_ratings=least, rank_by=rank_by
    )
    assert len(answer) == answer["item_id"].nunique() == min(n, len(eligible))
    assert set(answer["item_id"]) <= eligible
    assert answer["score"].is_monotonic_decreasing
    np.testing.assert_allclose(answer["rating"], model.predict(user, answer["item_id"])["rating"], atol=1e-5)


def test_ranking_by_rating_gives_the_highest_predictions(model, user):
    everything = model.recommend(user, 1000)
    best = model.recommend(user, 5, rank_by="rating")
    assert best["item_id"].tolist() == everything.nlargest(5, "rating")["item_id"].tolist()


def test_an_unknown_user_gets_popular_items_and_a_flag(model, ratings):
    answer = model.recommend("nobody", 5)
    assert not answer["user_known"].any()
    assert set(answer["item_id"]) <= set(ratings["item_id"].value_counts().index[:30])


def test_the_export_holds_each_users_own_list(model, ratings):
    lists = pd.concat(model.recommend_all(4, tag="Horror"))
    assert lists["user_id"].nunique() > 0.9 * ratings["user_id"].nunique()
    for user, rows in list(lists.groupby("user_id"))[::10]:
        assert rows["item_id"].tolist() == model.recommend(user, 4, tag="Horror")["item_id"].tolist()
        assert rows["rank"].tolist() == list(range(1, len(rows) + 1))


def test_a_user_whose_every_rating_was_held_out_is_not_offered_those_items(ratings):
    popular = ratings["item_id"].value_counts().index[:3]
    model = recsys.train(ratings, test=pd.DataFrame({"user": "late", "item": popular, "rating": 5}), epochs=0)
    assert not set(popular) & set(model.recommend("late", 1000)["item_id"])
    assert not set(popular) & set(pd.concat(model.recommend_all(1000)).query("user_id == 'late'")["item_id"])


def test_similar_items_share_their_audience_and_their_fans():
    random = np.random.default_rng(0)
    users, items = np.nonzero(random.random((200, 60)) < 0.3)
    stars = np.where(users % 3 == items % 3, 5, 2) - random.integers(0, 2, len(users))
    model = recsys.train(pd.DataFrame({"user": users, "item": items, "rating": stars}), epochs=0)
    similar = model.similar_items(0, 10)
    assert "0" not in set(similar["item_id"])
    assert (similar["item_id"].astype(int) % 3 == 0).all()
    with pytest.raises(RecsysError, match="no item 'nothing'"):
        model.similar_items("nothing")


def test_titles_are_searched_in_any_case_without_accents(model):
    assert model.search_items("UNRATED cafe")["item_id"].tolist() == ["unrated"]
    assert model.search_items("film (")["item_id"].tolist() == []
    assert model.search_items("", 50)["ratings"].is_monotonic_decreasing


def test_an_unknown_tag_is_refused_with_the_known_ones(model, user):
    with pytest.raises(RecsysError, match=r"no item has the tag 'Western'.*drama"):
        model.recommend(user, tag="Western")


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
        solved.predict(user, items, ratings=own)["rating"], solved.predict(user, items)["rating"]
    )


def test_a_history_can_be_folded_in_as_it_comes(solved, user):
    as_frame = solved.recommend(user_id=None, ratings=solved.history(user), exclude=np.int64(3))
    assert as_frame.equals(solved.recommend(ratings=history(solved, user), exclude=["3"]))


def test_fold_in_reports_unknown_items_and_hides_rated_ones(solved):
    first = solved.recommend("nobody", 1)["item_id"][0]
    answer = solved.recommend(ratings=[(first, 5), ("nothing", 4)], n=1000)
    assert answer.attrs["unknown_items"] == ["nothing"]
    assert first not in set(answer["item_id"])
    assert answer["user_known"].all()


@pytest.mark.parametrize("rating", [0, 5.5, float("nan"), "good"])
def test_fold_in_refuses_a_rating_off_the_scale(solved, rating):
    with pytest.raises(RecsysError, match=r"scale|number"):
        solved.recommend(ratings={"1": rating})


def test_the_first_reason_matters_more_than_the_users_other_ratings(solved, user):
    own = history(solved, user)
    top = solved.recommend(user, 3, reasons=2)
    for item, reasons in zip(top["item_id"], top["reasons"], strict=True):
        assert [own[reason["item_id"]] for reason in reasons] == [reason["rating"] for reason in reasons]
        assert reasons[0]["contribution"] >= reasons[1]["contribution"] > 0
        without = {
            left_out: solved.predict(None, item, ratings={i: r for i, r in own.items() if i != left_out})[
                "rating"
            ][0]
            for left_out in own
        }
        assert reasons[0]["item_id"] in sorted(without, key=without.get)[: len(own) // 5]


def test_learned_tables_refuse_fold_in_and_reasons(learned, user):
    with pytest.raises(RecsysError, match="folding in ratings needs solved"):
        learned.recommend(ratings={"1": 5})
    with pytest.raises(RecsysError, match="reasons needs solved"):
        learned.recommend(user, reasons=1)
