import html
import json
import re
import shlex
from contextlib import closing
from pathlib import Path

import pytest
from click.testing import CliRunner

import recsys
from recsys.cli import main
from recsys.store import RatingStore

QUICK = ["synthetic:ratings=2000", "--epochs", "2", "--batch-size", "256", "--no-time", "--no-lists"]


@pytest.fixture(autouse=True)
def _no_reference_fit(monkeypatch):
    """Only the verdict needs it, and it takes longer than the fit itself."""
    monkeypatch.setattr("recsys.training.experiment.Experiment.against_defaults", lambda *_: None)


def run(*arguments):
    result = CliRunner().invoke(main, [str(argument) for argument in arguments], catch_exceptions=False)
    assert result.exit_code == 0, result.stderr
    return json.loads(result.stdout) if "--json" in arguments else result.stdout


def retrained(command):
    """Runs a command that a report shows. Call it in a scratch folder."""
    return run(*shlex.split(command)[1:], "--no-lists", "--json")


def test_cv_gives_each_fold_and_the_mean():
    result = run("cv", *QUICK, "--folds", 2, "--json")
    assert result["mean"]["mse"] == pytest.approx(sum(fold["mse"] for fold in result["folds"]) / 2)
    assert f"{result['mean']['mse']:.4f}" in run("cv", *QUICK, "--folds", 2)


def test_tune_writes_an_ordinary_run_and_a_config_for_train(tmp_path):
    result = run("tune", *QUICK, "--out", tmp_path / "tuned", "--trials", 3, "--json")
    assert run("evaluate", tmp_path / "tuned", "--json")["mse"] == pytest.approx(result["test"]["mse"])
    again = run("train", QUICK[0], "--config", result["config"], "--out", tmp_path / "again", "--json")
    assert again["validation"]["mse"] == result["best"]["validation"]
    assert "Every trial" in Path(result["report"]).read_text(encoding="utf-8")


def test_ablate_writes_a_page_whose_commands_train_its_rows(frame, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    frame.set_axis(["b", "a", "it's"], axis=1).to_csv("my ratings.csv", index=False)
    reading = ["--user-column", "b", "--item-column", "a", "--rating-column", "it's"]
    result = run("ablate", "my ratings.csv", *reading, *QUICK[1:], "--patience", 1, "--out", "out", "--json")
    assert json.loads(Path("out/report.json").read_text())["rows"] == result["rows"]
    page = html.unescape(re.sub("<[^>]+>", "", Path("out/report.html").read_text(encoding="utf-8")))
    assert re.search("The data is my ratings.csv. Held fixed: .*--epochs 2", page)
    strength = next(row["options"]["l1"] for row in result["rows"] if row["name"] == "L1")
    assert f"L1 {strength:g}" in page
    assert f"chosen: {strength:g}" in page
    for row in result["rows"]:
        assert row["command"] in page
        again = retrained(row["command"])
        for part in ("validation", "test"):
            assert again[part]["mse"] == pytest.approx(row[part]["mse"], abs=1e-6)
            assert f"{row[part]['mse']:.4f}" in page


@pytest.mark.parametrize("mode", ["solved", "learned"])
def test_the_commands_on_tune_s_page_train_its_trials(mode, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    result = run(
        "tune",
        *QUICK[:3],
        "--embeddings",
        mode,
        "--no-lists",
        "--seed",
        3,
        "--out",
        "out",
        "--trials",
        3,
        "--json",
    )
    commands = re.findall("<pre>(.*)</pre>", Path(result["report"]).read_text(encoding="utf-8"))
    winner, *commands = (html.unescape(re.sub("<[^>]+>", "", command)) for command in commands)
    assert winner == result["command"]
    assert retrained(winner)["test"]["mse"] == pytest.approx(result["test"]["mse"])
    for command, trial in zip(commands, result["trials"], strict=True):
        if trial["state"] == "complete":
            assert retrained(command)["validation"]["mse"] == pytest.approx(trial["validation"], abs=1e-6)


def test_under_folds_the_tile_has_the_score_that_the_command_prints(tmp_path):
    text = run("tune", *QUICK, "--out", tmp_path, "--trials", 2, "--folds", 2)
    score, verdict = re.search(r"2-fold MSE of ([\d.]+\d).*\nVerdict: (\w+)", text).groups()
    page = next(tmp_path.rglob("report.html")).read_text(encoding="utf-8")
    assert re.findall("<dt>(.*?)</dt><dd>(.*?)</dd>", page)[0] == ("2-fold MSE", score)
    assert f"Verdict on the saved model: {verdict.lower()}" in page


def test_tune_releases_through_the_guards(tmp_path):
    def tune(data, *flags):
        arguments = ["tune", data, *QUICK[1:], "--out", str(tmp_path), "--trials", "1", "--json", *flags]
        result = CliRunner().invoke(main, arguments, catch_exceptions=False)
        return result.exit_code, json.loads(result.stdout)["current"]

    assert tune(QUICK[0]) == (0, True)
    assert tune(QUICK[0], "--stage") == (0, False)
    assert tune(QUICK[0], "--max-mse", "0.001") == (1, False)
    assert tune("synthetic:ratings=300") == (1, False)
    assert tune("synthetic:ratings=300", "--replace") == (0, True)


def test_tune_takes_the_store_and_serves_only_what_is_better(tmp_path):
    def tune(*flags):
        arguments = ["tune", *QUICK, "--out", str(folder), "--trials", "1", "--json", *flags]
        result = CliRunner().invoke(main, arguments, catch_exceptions=False)
        return result.exit_code, json.loads(result.stdout)

    folder, url = tmp_path / "run", str(tmp_path / "shop.db")
    _, first = tune()
    status, same = tune("--if-better")
    assert (status, same["against"]["difference"]) == (1, 0)
    assert "no new events" in same["objections"][0]
    assert recsys.load(folder).version == first["model"]

    with closing(RatingStore(url)) as store:
        store.create()
        store.put({("newcomer", item): 4 for item in (1, 2, 3)})
    status, newer = tune("--if-better", "--store", url)
    model = recsys.load(folder)
    assert (status, model.version) == (0, newer["model"])
    assert model.history("newcomer")["rating"].tolist() == [4, 4, 4]
    assert f"--store {url}" in newer["command"]


@pytest.mark.parametrize("time", ["--time", "--no-time"])
def test_without_ratings_cv_and_tune_go_by_ndcg(tmp_path, time):
    clicks = ["synthetic:ratings=3000", "--no-ratings", time, "--batch-size", 128]
    assert "nDCG@10" in run("cv", *clicks, "--folds", 2)
    result = run("tune", *clicks, "--out", tmp_path, "--trials", 3, "--json")
    scores = [trial["validation"] for trial in result["trials"] if trial["state"] == "complete"]
    assert result["best"]["validation"] == max(scores)
    assert max(scores) == pytest.approx(result["lists"]["validation"]["ndcg_at_10"])
    assert "MSE" not in Path(result["report"]).read_text(encoding="utf-8")


@pytest.mark.parametrize("command", [["ablate"], ["tune", "--trials", 2]], ids=["ablate", "tune"])
def test_constant_ratings_still_get_a_page(frame, tmp_path, command):
    frame[:300].assign(rating=3).to_csv(tmp_path / "ratings.csv", index=False)
    result = run(
        *command, tmp_path / "ratings.csv", "--epochs", 1, "--no-lists", "--out", tmp_path / "out", "--json"
    )
    page = Path(result["report"]).read_text(encoding="utf-8")
    assert "0.0000" in page
    assert re.search("<h1>(A tie|No trial)", page)
