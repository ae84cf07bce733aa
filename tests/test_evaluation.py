import json

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner

import recsys
from recsys import RecsysError, metrics
from recsys.cli import main
from recsys.data.synthetic import synthetic
from recsys.evaluation.held_out import evaluate


@pytest.fixture(scope="module")
def held_out(solved):
    return solved.test_events.to_table().to_pandas().astype({"user_id": str, "item_id": str})


def test_scores_are_those_of_the_predictions(solved, held_out):
    answer = solved.predict(held_out["user_id"], held_out["item_id"], distribution=True)
    errors, scores = answer["rating"] - held_out["rating"], evaluate(solved.snapshot, solved.test_events)
    chances = answer.filter(like="p_").to_numpy()[np.arange(len(answer)), held_out["rating"].astype(int) - 1]
    assert (scores.count, scores.mse, scores.mae) == pytest.approx(
        (len(held_out), (errors**2).mean(), errors.abs().mean())
    )
    assert scores.log_loss == pytest.approx(-np.log(chances).mean())
    assert scores.rmse < scores.baseline_rmse < held_out["rating"].std()
    assert (
        sum(g.count for g in scores.by_user_activity)
        == sum(g.count for g in scores.by_item_popularity)
        == len(held_out)
    )


def test_cold_users_and_items_are_reported_apart(ratings):
    test = pd.DataFrame({"user": ["new", "new", "5"], "item": ["1", "2", "new"], "rating": [3, 4, 5]})
    cold = recsys.train(ratings, test=test, epochs=0, lists=False).record.test.cold
    assert {group.label: group.count for group in cold} == {"cold users": 2, "cold items": 1}


def test_pairs_that_were_trained_on_are_refused_or_dropped(ratings):
    train, test = ratings[:5000], ratings[4990:]
    with pytest.raises(RecsysError, match="10 of the 1010 test pairs were trained on"):
        recsys.train(train, test=test)
    assert recsys.train(train, test=test, drop_seen=True, epochs=0, lists=False).record.test.count == 1000
    with pytest.raises(RecsysError, match="nothing to score"):
        recsys.train(train, test=train[:5], drop_seen=True)


def test_calibration_error_weighs_each_bin_by_its_rows():
    bins = metrics.calibration(np.array([0.1, 0.1, 0.1, 1.0]), np.array([True, False, False, True]))
    assert metrics.calibration_error(bins) == pytest.approx(3 / 4 * (1 / 3 - 0.1))


@pytest.fixture(scope="module")
def left_out(tmp_path_factory):
    """A run under leave-one-out, its model, and its test rows by user."""
    events = synthetic(4000, users=150, items=100).events.to_table().to_pandas()
    events = events.astype({"user_id": str, "item_id": str})
    run = tmp_path_factory.mktemp("last") / "run"
    model = recsys.train(events, out=run, split="last", time=False, epochs=1)
    last = events.sort_values("time").groupby("user_id").tail(1)
    return run, model, last[events["user_id"].duplicated(keep=False)[last.index]].set_index("user_id")


def by_hand(lists, targets, k):
    """The usual measures, for one target of each user."""
    ranked = lists.assign(rank=lists.groupby("user_id").cumcount() + 1).query(f"rank <= {k}")
    ranks = ranked.merge(targets.reset_index()[["user_id", "item_id"]])["rank"]
    found = {"ndcg": (1 / np.log2(1 + ranks)).sum(), "recall": len(ranks), "mrr": (1 / ranks).sum()}
    return {name: value / len(targets) for name, value in (found | {"hit_rate": len(ranks)}).items()}


def command(*arguments):
    return CliRunner().invoke(main, ["evaluate", *map(str, arguments)], catch_exceptions=False)


def test_leave_one_out_tests_each_users_last_event_and_validates_on_the_one_before(left_out):
    _, model, last = left_out
    tested = model.test_events.to_table().to_pandas().astype({"user_id": str, "item_id": str})
    assert dict(zip(tested["user_id"], tested["item_id"], strict=True)) == last["item_id"].to_dict()
    assert model.record.validation.count == (model.snapshot.model.user_counts > 1).sum()


def test_each_length_is_scored_over_those_who_liked_their_item_and_over_all(left_out):
    run, model, last = left_out
    users, liked = last.index, last.query("rating >= 4")
    # Lists in service leave out the test rows, as items that the user has had.
    had = {user: model.history(user).query("source == 'fitted'")["item_id"].tolist() for user in users}
    lists = pd.concat(
        model.recommend(user, 20, seen="allow", exclude=had[user]).assign(user_id=user) for user in users
    )
    ranking = json.loads(command(run, "--k", "1,5,20", "--json").stdout)["ranking"]
    for k in (1, 5, 20):
        assert ranking["at"][str(k)] == pytest.approx(by_hand(lists, liked, k))
        assert ranking["all_test_users"]["at"][str(k)] == pytest.approx(by_hand(lists, last, k))
    text = command(run, "--ranking").stdout
    assert f"means over {len(liked)} of the {len(last)} test users" in text
    assert f"nDCG@10 is {by_hand(lists, last, 10)['ndcg']:.4f}" in text


def test_another_systems_lists_are_scored_on_the_same_rows(left_out, tmp_path):
    run, model, last = left_out
    random, liked = np.random.default_rng(0), last.query("rating >= 4")
    lists = pd.concat(
        pd.DataFrame(
            {"user_id": user, "item_id": random.permutation(104)[:30].astype(str), "rank": range(30)}
        )
        for user in [*last.index[20:], "a stranger"]
    )
    lists.sample(frac=1, random_state=0).to_csv(tmp_path / "lists.csv", index=False)
    from_file = json.loads(command(run, "--lists", tmp_path / "lists.csv", "--k", "10,30", "--json").stdout)
    found = model.evaluate(lists=lists.assign(score=-lists["rank"]).drop(columns="rank")[::-1], k=[10, 30])
    assert found.lists.model_dump(mode="json") == from_file["lists"]
    for k in (10, 30):
        assert found.lists.at[str(k)].model_dump() == pytest.approx(by_hand(lists, liked, k))
    against = found.lists.against
    assert found.lists.listed_users == liked.index.isin(lists["user_id"]).sum() < len(liked) == against.count
    assert against.difference == pytest.approx(found.ndcg_at_10 - found.lists.ndcg_at_10)
    assert against.verdict == "better"


@pytest.mark.parametrize("k", ["0", "five", "5,", "1001"])
def test_a_length_that_is_none_is_refused(left_out, k):
    result = command(left_out[0], "--k", k)
    assert (result.exit_code, "--k takes lengths" in result.stderr) == (2, True)
