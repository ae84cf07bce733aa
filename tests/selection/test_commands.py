import json
from pathlib import Path

import pytest
from click.testing import CliRunner

from recsys.cli import main

QUICK = ["synthetic:ratings=2000", "--epochs", "2", "--batch-size", "256"]


def run(*arguments):
    result = CliRunner().invoke(main, [str(argument) for argument in arguments], catch_exceptions=False)
    assert result.exit_code == 0, result.stderr
    return json.loads(result.stdout) if "--json" in arguments else result.stdout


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


def test_ablate_writes_a_page_and_its_figures(tmp_path):
    result = run("ablate", *QUICK, "--out", tmp_path, "--json")
    assert json.loads((tmp_path / "report.json").read_text())["rows"] == result["rows"]
    page = (tmp_path / "report.html").read_text(encoding="utf-8")
    assert all(f"{row[part]['mse']:.4f}" in page for row in result["rows"] for part in ("validation", "test"))


@pytest.mark.parametrize("command", [["ablate"], ["tune", "--trials", 2]], ids=["ablate", "tune"])
def test_constant_ratings_still_get_a_page(frame, tmp_path, command):
    frame[:300].assign(rating=3).to_csv(tmp_path / "ratings.csv", index=False)
    result = run(*command, tmp_path / "ratings.csv", "--epochs", 1, "--out", tmp_path / "out", "--json")
    assert "0.0000" in Path(result["report"]).read_text(encoding="utf-8")
