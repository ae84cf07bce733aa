import json
import shutil
import tomllib
from contextlib import closing
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow.parquet as pq
import pytest
from click.testing import CliRunner

import recsys
from recsys.cli import main
from recsys.data.synthetic import synthetic
from recsys.errors import RecsysError, RefusedError
from recsys.evaluation.comparison import compare
from recsys.evaluation.held_out import as_tested
from recsys.state.snapshot import Snapshot
from recsys.store import RatingStore

QUICK = {"epochs": 0, "lists": False, "dim": 8}
FLAGS = "--epochs", 0, "--no-lists", "--dim", 8


def run(*arguments, status=0):
    result = CliRunner().invoke(main, [*map(str, arguments), "--json"], catch_exceptions=False)
    assert result.exit_code == status, result.output
    return result.stderr if status == 2 else json.loads(result.stdout)


def train(data, **options):
    return recsys.train(data, out="run", **QUICK | options)


def current():
    return recsys.load("run").version


def post(frame):
    with closing(RatingStore("run.ratings.db")) as store:
        store.create()
        store.put({(row.user_id, row.item_id): row.rating for row in frame.itertuples()})
    return store.name


@pytest.fixture(scope="module")
def data():
    """20,000 ratings in the order of their times."""
    frame = synthetic(20_000, users=400, items=200).events.to_table().to_pandas()
    frame = frame[["user_id", "item_id", "rating"]].astype({"user_id": str, "item_id": str})
    return frame.sample(frac=1, random_state=0, ignore_index=True).assign(time=1e9 + np.arange(20_000) * 600)


@pytest.fixture(autouse=True)
def _workspace(tmp_path, monkeypatch, data):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("RECSYS_STORE", raising=False)
    data.to_csv("data.csv", index=False)


@pytest.mark.parametrize(
    ("spoil", "objection"),
    [
        (lambda data: data[:3000], "only 3,000 events, and the current version has 20,000"),
        (
            lambda data: data.assign(user_id="u" + data["user_id"]),
            "only 0 of the current version's 400 users",
        ),
        (lambda data: data.assign(item_id="i" + data["item_id"]), "only 0 of its 20,000 events are of"),
        (lambda data: data.assign(rating=data["rating"] * 2), "a scale of 2 to 10, and .* 1 to 5"),
    ],
)
def test_a_broken_export_is_saved_but_not_served(data, spoil, objection):
    first = train(data).version
    with pytest.raises(RefusedError, match=objection):
        train(spoil(data), max_mse=99)
    assert [version["current"] for version in recsys.versions("run")] == [False, True]
    assert current() == first
    assert train(spoil(data), replace=True).version == current() != first


def test_changed_item_ids_are_not_hidden_by_the_old_item_table_or_by_stored_events(data):
    items = data[["item_id"]].drop_duplicates().assign(title="A film")
    train(data, items=items)
    store, changed = post(items.assign(user_id="1", rating=4)), data.assign(item_id="i" + data["item_id"])
    with pytest.raises(RecsysError, match="describes none of the items"):
        train(changed, items=items, store=store)
    with pytest.raises(RefusedError, match="are of the current version's items"):
        train(changed, items=pd.concat([items, changed[["item_id"]][:1]]), store=store)


def test_the_command_says_why_and_exits_1(data):
    first = train(data).version
    data[:3000].to_csv("cut.csv", index=False)
    refused = run("train", "cut.csv", "--out", "run", *FLAGS, status=1)
    assert (refused["passed"], refused["current"], current()) == (False, False, first)
    assert "--replace" in refused["objections"][0]
    assert run("promote", "run", refused["model"])["model"] == current() == refused["model"]


def test_tune_has_the_same_guards(data):
    first = train(data).version
    data[:3000].to_csv("cut.csv", index=False)
    assert run("tune", "cut.csv", "--out", "run", "--trials", 1, "--epochs", 0, "--no-lists", status=1)[
        "objections"
    ]
    assert current() == first


def test_a_continuous_scale_may_creep(data):
    noisy = data.assign(rating=data["rating"] + np.random.default_rng(0).uniform(-0.5, 0.5, len(data)))
    train(noisy[:12_000].query("0.6 < rating < 5.4"))
    assert train(noisy).version == current()


def test_training_mends_a_damaged_version(data):
    Path("run/versions", train(data).version, "record.json").write_text("{}")
    assert "damaged" in recsys.versions("run")[0]["fault"]
    assert train(data, if_better=True).version == current()


def test_a_version_of_format_1_is_guarded_and_compared_like_any_other():
    old = recsys.load(shutil.copytree(Path(__file__).parents[1] / "formats/run-1/solved", "run"))
    events = pd.concat(part.to_table().to_pandas() for part in (old.snapshot.model.events(), old.test_events))
    events = events.astype({"user_id": str, "item_id": str})
    with pytest.raises(RefusedError, match=f"the current version has {len(events):,}"):
        train(events[::3])
    new = train(events, stage=True, test_fraction=0.5)
    shared = old.test_events.pairs_in(new.test_events).sum()
    assert run("evaluate", "run", "--against", new.version)["against"]["count"] == shared


def test_a_staged_version_can_be_scored_and_compared_before_it_is_served(data):
    first = train(data, dim=2).version
    staged = run("train", "data.csv", "--out", "run", "--stage", *FLAGS)
    listed = run("versions", "run")["versions"]
    assert [(v["version"], v["current"]) for v in listed] == [(staged["model"], False), (first, True)]
    scores = run("evaluate", "run", "--version", staged["model"], "--against", first)
    against = scores["against"]
    assert scores["mse"] == pytest.approx(staged["test"]["mse"]) == against["score"]
    assert against["against_score"] == pytest.approx(listed[1]["test_mse"])
    assert against["interval"][0] < against["difference"] < against["interval"][1] < 0
    assert against["verdict"] == "better"
    assert run("evaluate", "run", "--against", staged["model"])["against"]["verdict"] == "worse"
    assert run("evaluate", "run", "--against", first)["against"]["verdict"] == "tie"


def test_a_comparison_leaves_out_rows_that_either_was_fitted_on(data):
    first, second = train(data, test_fraction=0.5), train(data, test_fraction=0.5, split_seed=1)
    shared = first.test_events.pairs_in(second.test_events).sum()
    assert run("evaluate", "run", "--against", first.version)["against"]["count"] == shared
    assert (
        run("evaluate", "run", "data.csv", "--drop-seen", "--against", first.version)["against"]["count"]
        == shared
    )


def test_with_the_same_data_only_a_better_model_is_served(data):
    train(data, dim=3, if_better=True)
    for dim, objection in {2: "is worse", 3: "no new events"}.items():
        with pytest.raises(RefusedError, match=objection):
            train(data, dim=dim, if_better=True)
    assert train(data, if_better=True).version == current()


@pytest.mark.parametrize(
    "options", [{}, {"fit_test": True}, {"split": "time"}, {"split": "time", "fit_test": True}], ids=str
)
def test_honest_nights_pass_and_inverted_ratings_do_not(data, options):
    train(data[:16_000], **options)
    for night in (16_050, 17_000):
        served = train(data[:night], if_better=True, **options).version
    inverted = data[17_000:].assign(rating=6 - data["rating"])
    with pytest.raises(RefusedError, match="contradict"):
        train(data[:17_000], store=post(inverted), if_better=True, **options)
    assert current() == served


def test_a_fault_that_began_late_is_not_hidden_by_the_honest_ratings_before_it(data):
    train(data[:11_000])
    inverted = data[19_000:].assign(rating=6 - data["rating"])
    with pytest.raises(RefusedError, match="contradict"):
        train(data[:19_000], store=post(inverted), if_better=True)


@pytest.mark.parametrize("fit_test", [False, True])
def test_inverted_ratings_among_more_honest_ones_are_stopped_by_their_harm(data, fit_test):
    train(data[:14_000], fit_test=fit_test)
    inverted = data[:14_000].sample(1500, random_state=0).eval("rating = 6 - rating")
    inverted["time"] = data["time"][14_000::4].to_numpy()
    with pytest.raises(RefusedError, match="refused: it is worse"):
        train(pd.concat([data, inverted]), if_better=True, fit_test=fit_test)


def test_fit_test_scores_the_test_rows_first_and_then_fits_them(data):
    plain, whole = train(data, split="time"), train(data, split="time", fit_test=True)
    assert whole.record.test == plain.record.test
    assert sum(
        len(whole.history(user).query("source == 'fitted'")) for user in data["user_id"].unique()
    ) == len(data)
    assert run("evaluate", "run")["mse"] == whole.evaluate().mse == plain.record.test.mse
    assert run("evaluate", "run", "--against", plain.version)["against"]["difference"] == pytest.approx(
        0, abs=1e-6
    )
    assert "--fit-test" in run("evaluate", "run", "--replay", status=2)


def test_the_rules_can_stand_in_a_config_file_and_flags_win(data):
    first = train(data).version
    Path("c.toml").write_text("stage = true\nmax-mse = 0.01")
    for command in (["train"], ["tune", "--trials", 1]):
        arguments = *command, "data.csv", "--out", "run", "--config", "c.toml", "--epochs", 0, "--no-lists"
        assert run(*arguments, status=1)["model"] is None
        assert run(*arguments, "--max-mse", 5)["model"] != current() == first
    assert train(data, config="c.toml", max_mse=5).version != current()


def test_python_evaluates_as_the_command_does_whatever_was_observed(data):
    model = train(data[:3000], split="time")
    command, test = run("evaluate", "run", "--replay", "--ranking"), model.test_events
    model.observe(test)
    found = model.evaluate(replay=True, ranking=True, max_mse=0.01, against=recsys.load("run"))
    ours = found.mse, found.ndcg_at_10, found.replay.rmse
    assert ours == pytest.approx((command["mse"], command["ndcg_at_10"], command["replay"]["rmse"]))
    assert (found.passed, found.against.difference) == (False, pytest.approx(0, abs=1e-6))
    with pytest.raises(RecsysError, match="were trained on"):
        model.evaluate(test.to_table().to_pandas())
    assert model.evaluate(data[3000:3100], replay=True).passed
    assert sum(len(model.stored(user)) for user in test.users.ids.to_pylist()) == len(test)


def test_a_replay_is_gated_by_its_own_scores(data):
    train(data[:3000])
    assert "--split time" in run("evaluate", "run", "--replay", status=2)
    train(data[:3000], split="time")
    found = run("evaluate", "run", "--replay")
    mse, ndcg = found["replay"]["rmse"] ** 2, found["replay"]["ndcg_at_10"]
    assert abs(mse - found["mse"]) > 1e-5
    run("evaluate", "run", "--replay", "--max-mse", mse + 1e-6, "--min-ndcg", ndcg - 1e-6)
    failed = run("evaluate", "run", "--replay", "--max-mse", mse - 1e-6, "--min-ndcg", ndcg + 1e-6, status=1)
    assert len(failed["objections"]) == 2
    data[3000:3100].to_csv("later.csv", index=False)
    assert run("evaluate", "run", "later.csv", "--replay")["replay"]["count"] == 100


def test_without_ratings_the_gates_go_by_ndcg(data):
    clicks = data.query("rating >= 4")[["user_id", "item_id"]]
    first = recsys.train(clicks, out="run", min_ndcg=0.01)
    with pytest.raises(RefusedError, match=r"nDCG@10 .* is below 0.99"):
        recsys.train(clicks, out="run", min_ndcg=0.99)
    with pytest.raises(RecsysError, match="min_ndcg"):
        recsys.train(clicks, out="run", max_mse=1)
    with pytest.raises(RecsysError, match="max_mse does not apply"):
        first.evaluate(max_mse=1)
    assert first.evaluate().ndcg_at_10 == first.record.lists.test.ndcg_at_10
    same = run("evaluate", "run", "--against", first.version)
    assert same["against"]["score"] == pytest.approx(same["ndcg_at_10"]) == first.record.lists.test.ndcg_at_10
    kept = first.test_events.to_table().to_pandas()[["user_id", "item_id"]].astype(str)
    shuffled = clicks.assign(item_id=np.random.default_rng(0).choice(data["item_id"].unique(), len(clicks)))
    with pytest.raises(RefusedError, match=r"is worse.*nDCG@10"):
        recsys.train(pd.concat([shuffled, kept]), out="run", if_better=True)


def test_withdrawing_the_most_popular_items_does_not_count_against_a_version(data):
    clicks = data[["user_id", "item_id"]]
    first = recsys.train(clicks[:19_000], out="run")
    stock = clicks["item_id"].value_counts().reset_index()
    recsys.train(
        clicks, items=stock[["item_id"]].assign(in_stock=stock.index >= 20), out="run", if_better=True
    )
    assert current() != first.version


def test_withdrawing_items_does_not_flatter_a_version(data):
    model = recsys.train(data[["user_id", "item_id"]][:8000])
    before = Snapshot.of(as_tested(model.snapshot.model))
    hits = data["item_id"].value_counts().index[:20]
    after = before.with_items([{"item_id": str(id), "available": False} for id in hits])
    assert compare(after, before, Snapshot.with_lists).difference == 0


def test_the_config_file_trains_the_same_model(data, titles):
    titles.to_csv("items.csv", index=False)
    first = run(
        "train", "data.csv", "--out", "run", "--items", "items.csv", "--scale", "0,5", "--seed", 3, *FLAGS
    )
    config = Path("run/versions", first["model"], "config.toml")
    assert tomllib.loads(config.read_text())["scale"] == [0, 5]
    assert run("train", "data.csv", "--out", "run", "--config", config)["test"] == first["test"]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"stage": True}, "give `out`"),
        ({"out": "run", "stage": True, "replace": True}, "does not apply"),
        ({"out": "run", "if_better": True, "test_fraction": 0}, "needs test rows"),
        ({"out": "run", "min_ndcg": 0.1}, "no lists"),
    ],
)
def test_a_rule_that_cannot_apply_is_refused_before_training(data, options, message):
    with pytest.raises(RecsysError, match=message):
        recsys.train(data, **QUICK | options)
    assert not Path("run").exists()


def files_that_hold(text):
    def content(file):
        return (
            str(pq.read_table(file).to_pydict()).encode() if file.suffix == ".parquet" else file.read_bytes()
        )

    files = [*Path("run").rglob("*"), *Path().glob("run.ratings.db*")]
    return [file.name for file in files if file.is_file() and text.encode() in content(file)]


@pytest.mark.parametrize("flags", [["--store", "run.ratings.db", "--if-better"], ["--fit-test"]], ids=str)
def test_after_a_training_and_a_prune_an_erased_id_is_in_no_file(data, flags):
    data.replace({"user_id": {"5": "ann@example.org"}}).to_csv("data.csv", index=False)
    pd.DataFrame({"user_id": ["ann@example.org", "6", "7"], "age": [30, 40, 50]}).to_csv(
        "users.csv", index=False
    )
    post(pd.DataFrame({"user_id": ["ann@example.org"], "item_id": "3", "rating": 4}))
    common = "data.csv", "--users", "users.csv", "--out", "run", "--epochs", 0, "--no-lists", *flags
    run("tune", *common, "--trials", 1)
    assert {"users.parquet", "run.ratings.db"} <= set(files_that_hold("ann@example.org"))

    run("forget", "run", "--user", "ann@example.org")
    run("train", *common)
    assert len(run("prune", "run", "--keep", 1)["deleted"]) == 1
    assert files_that_hold("ann@example.org") == []


@pytest.mark.parametrize(
    "options", [{}, {"fit_test": True}, {"ratings": False, "lists": True, "dim": None}], ids=str
)
@pytest.mark.parametrize("store", [None, "run.ratings.db"])
def test_a_training_that_began_before_an_erasure_saves_no_trace_of_the_user(data, options, store):
    data, name = (
        data[:3000].replace({"user_id": {data["user_id"].mode()[0]: "ann@example.org"}}),
        "ann@example.org",
    )
    if store:
        post(pd.DataFrame({"user_id": [name], "item_id": "3", "rating": 4}))

    def erase(_):
        with closing(RatingStore("run.ratings.db")) as opened:
            opened.create()
            opened.forget(name)

    model = train(data, store=store, on_epoch=erase, epochs=1, **options)
    assert files_that_hold(name) == []
    for each in (model, recsys.load("run")):
        assert each.history(name).empty
        assert len(each.users) > 0.9 * data["user_id"].nunique()
    assert files_that_hold(model.record.erasure_key).count("report.json") == 0


@pytest.mark.parametrize("store", [None, "run.ratings.db"])
def test_a_training_after_a_restore_from_backup_writes_a_known_erasure_back(data, store, caplog):
    data = data[:3000]
    post(pd.DataFrame({"user_id": ["5", "6"], "item_id": "3", "rating": 4}))
    shutil.copy("run.ratings.db", "backup.db")
    train(data, store=store)
    recsys.forget("run", 5)
    train(data, store=store)
    shutil.copy("backup.db", "run.ratings.db")
    assert "5" not in train(data, store=store).users.ids.to_pylist()
    with closing(RatingStore("run.ratings.db")) as restored:
        assert (len(restored.erasures()), restored.read().users.ids.to_pylist()) == (1, ["6"])
    assert "had lost 1 of its erasures" in caplog.text


def test_forget_refuses_a_mistyped_run():
    assert "not a run folder" in run("forget", "rnu", "--user", 5, status=2)
    assert not Path("rnu.ratings.db").exists()


def test_a_scale_may_grow_from_a_single_value(data):
    first = train(data.assign(rating=5)).version
    assert train(data).version == current() != first
