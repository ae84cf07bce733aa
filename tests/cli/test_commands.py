import json
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest
from click.testing import CliRunner

import recsys
from recsys.cli import main

ROOT = Path(__file__).parents[2]


def run(*arguments, status=0):
    result = CliRunner().invoke(main, [str(argument) for argument in arguments], catch_exceptions=False)
    assert result.exit_code == status, result.output
    return result


def as_json(*arguments, status=0):
    return json.loads(run(*arguments, "--json", status=status).stdout)


@pytest.fixture(autouse=True)
def _workspace(tmp_path, monkeypatch, ratings, solved):
    monkeypatch.chdir(tmp_path)
    ratings.to_csv("ratings.csv", index=False)
    solved.save("run")


def test_help_does_not_import_torch():
    code = "import sys, recsys.cli; recsys.cli.main(['train', '--help'], standalone_mode=False); "
    code += "sys.exit('torch' in sys.modules or 'pandas' in sys.modules)"
    assert "--weight-decay" in subprocess.check_output([sys.executable, "-c", code], text=True)


@pytest.mark.parametrize("command", ["train", "evaluate", "serve"])
def test_each_script_is_its_command(command):
    output = subprocess.check_output([sys.executable, ROOT / f"scripts/{command}.py", "--help"], text=True)
    assert output.startswith(f"Usage: recsys {command} ")


def test_train_reports_what_it_read_and_how_it_scored(ratings):
    result = run("train", "ratings.csv", "--out", "new", "--epochs", 2, "--json")
    report = json.loads(result.stdout)
    assert (report["ratings"], report["users"], report["items"]) == (6000, 150, 120)
    assert report["test"]["mse"] == recsys.train(ratings, epochs=2, lists=False).record.test.mse
    assert report["test"]["mse"] == as_json("evaluate", "new")["mse"]
    assert {"mse", "rmse", "mae"} <= report["validation"].keys()
    assert all(words in result.stderr for words in ("Read 6,000 ratings", "train MSE", "validation MSE"))
    assert Path("new/versions", report["model"], "report.html").exists()


def test_flags_win_over_the_config_file():
    Path("c.toml").write_text(
        "hidden = [8, 4]\nweight-decay = 0.5\nepochs = 1\nl1 = 0.1\npatience = 2\ndim = 4"
    )
    flags = "--config", "c.toml", "--l1", 0.2, "--no-early-stopping"
    options = as_json("train", "ratings.csv", "--out", "new", "--no-lists", *flags)["options"]
    assert (options["hidden"], options["weight_decay"], options["l1"]) == ([8, 4], 0.5, 0.2)
    assert "patience" not in options


@pytest.mark.parametrize("limit", ["0.01", "nan"])
def test_train_leaves_the_pointer_alone_above_the_limit(limit):
    before = recsys.load("run").version
    assert not as_json(
        "train", "ratings.csv", "--out", "run", "--epochs", 0, "--no-lists", "--max-mse", limit, status=1
    )["passed"]
    assert recsys.load("run").version == before
    run("train", "ratings.csv", "--out", "run", "--epochs", 0, "--no-lists", "--max-mse", 5)
    assert recsys.load("run").version != before == as_json("rollback", "run")["model"]


def test_a_diverged_fit_saves_nothing():
    flags = "--embeddings", "learned", "--optimizer", "sgd", "--learning-rate", 1e9
    assert "not finite" in run("train", "ratings.csv", "--out", "new", *flags, status=2).stderr
    assert not Path("new").exists()


def test_evaluate_gates_on_test_mse(solved):
    mse = solved.record.test.mse
    assert "baseline" in run("evaluate", "run", "--max-mse", mse + 1e-4, "--ranking").stdout
    assert "FAILED" in run("evaluate", "run", "--max-mse", mse - 1e-4, status=1).stderr
    run("evaluate", "run", "--max-mse", "nan", status=1)
    assert 0 < as_json("evaluate", "run", "--ranking")["ndcg_at_10"] < 1


def test_evaluate_says_when_no_user_is_known():
    Path("other.csv").write_text("user,item,rating\nann,3,4\nbob,4,2\n")
    assert "cold users" in run("evaluate", "run", "other.csv").stdout


def test_tunes_config_file_brings_the_side_table_and_the_test_file(ratings, titles):
    for name, frame in {"a.csv": ratings[:5000], "b.csv": ratings[5000:], "items.csv": titles}.items():
        frame.to_csv(name, index=False)
    tuned = as_json(
        "tune",
        "a.csv",
        "--test",
        "b.csv",
        "--items",
        "items.csv",
        "--out",
        "new",
        "--trials",
        1,
        "--no-lists",
    )
    assert as_json("train", "a.csv", "--out", "new", "--config", tuned["config"])["test"] == tuned["test"]


def test_tune_says_when_the_data_is_too_small_for_the_mlp():
    notices = run("tune", "synthetic:ratings=500", "--out", "new", "--trials", 1, "--epochs", 1).stderr
    assert "under 100 validation ratings" in notices


def test_evaluate_refuses_pairs_that_were_trained_on(solved):
    assert (
        f"{6000 - solved.record.test.count} of the 6000"
        in run("evaluate", "run", "ratings.csv", status=2).stderr
    )
    assert as_json("evaluate", "run", "ratings.csv", "--drop-seen")["mse"] == pytest.approx(
        solved.record.test.mse
    )


@pytest.mark.parametrize("out", ["out.csv", "out.parquet"])
def test_predict_writes_one_row_for_each_in_order(solved, out):
    pairs = pd.DataFrame({"item": ["3", "007", "3", "4"], "user": ["5", "5", "5", "NA"]})
    pairs.to_csv("pairs.csv", index=False)
    assert as_json("predict", "run", "pairs.csv", "--out", out)["count"] == 4
    ids = {"user_id": str, "item_id": str}
    written = pd.read_csv(out, dtype=ids, na_filter=False) if out.endswith("csv") else pd.read_parquet(out)
    pd.testing.assert_frame_equal(written, solved.predict(pairs["user"], pairs["item"]), atol=1e-5)


def test_a_formula_is_neutralised_and_counted():
    Path("pairs.csv").write_text("user,item\n=SUM(A1),3\n-5,3\n")
    result = run("predict", "run", "pairs.csv", "--out", "out.csv")
    assert pd.read_csv("out.csv", dtype=str)["user_id"].tolist() == ["'=SUM(A1)", "-5"]
    assert "1 cell" in result.stdout


def test_recommend_and_similar_give_the_librarys_lists(solved):
    flags = "--user", 5, "-n", 3, "--rate", "3=1", "--rate", "nothing=2", "--genre", "drama", "--reasons", 1
    report, expected = (
        as_json("recommend", "run", *flags),
        solved.recommend(5, 3, ratings={3: 1}, tag="drama"),
    )
    assert [item["item_id"] for item in report["items"]] == expected["item_id"].tolist()
    assert (report["unknown_items"], len(report["items"][0]["reasons"])) == (["nothing"], 1)
    assert expected["title"][0] in run("recommend", "run", *flags, "--distribution").stdout
    similar = as_json("similar", "run", "--item", 3, "-n", 4)["items"]
    assert [item["item_id"] for item in similar] == solved.similar_items(3, 4)["item_id"].tolist()


def test_recommend_exports_every_user(solved):
    count = as_json("recommend", "run", "--all", "--out", "all.parquet", "-n", 2)["count"]
    assert pd.read_parquet("all.parquet").equals(pd.concat(solved.recommend_all(2), ignore_index=True))
    assert count > 290


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("train missing.csv --out new", "missing.csv"),
        ("train ratings.csv --out ratings.csv", "not a folder"),
        ("train ratings.csv --out new --dropout 2", "dropout"),
        ("train ratings.csv --out new --embeddings learned --sweeps 2", "does not apply"),
        ("train ratings.csv --out new --config ratings.csv", "not TOML"),
        ("train ratings.csv --out new --config missing.toml", "missing.toml"),
        ("train ratings.csv --out new --noise 1e39", "noise"),
        ("train synthetic --out new --split last --test-fraction 0.2", "does not apply"),
        ("evaluate missing", "not a run folder"),
        ("evaluate run --drop-seen", "do not apply"),
        ("predict run ratings.csv --out ratings.csv", "the input too"),
        ("recommend run", "say whom"),
        ("recommend run --all", "go together"),
        ("recommend run --rate 3", "ITEM=RATING"),
        ("recommend run --rate 3=9", "off this model's scale"),
        ("similar run --item nothing", "no item"),
    ],
)
def test_bad_input_exits_2_with_one_message(arguments, message):
    result = run(*arguments.split(), "--json", status=2)
    assert message in result.stderr
    assert result.stdout == ""
