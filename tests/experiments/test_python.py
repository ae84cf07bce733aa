import json
from contextlib import closing
from pathlib import Path

import pytest
from click.testing import CliRunner

import recsys
from recsys.cli import main
from recsys.store import RatingStore, default_store


def test_python_and_the_command_line_record_a_list_with_a_placement(run, versions, caplog):
    with pytest.raises(recsys.RecsysError, match="load the run with store"):
        recsys.load(run).recommend("1", placement="email")
    with closing(RatingStore(default_store(run))) as store:
        store.create()
        model = recsys.load(run, store=store.name)
        assert "list_id" not in model.recommend("1").attrs
        with pytest.raises(recsys.RecsysError, match="placement"):
            model.recommend("1", placement="")
        answer = model.recommend("1", placement="email")
        printed = CliRunner().invoke(main, ["recommend", str(run), "--user=1", "--placement=mail", "--json"])
        lists = store.lists()
    assert lists["list_id"].tolist() == [answer.attrs["list_id"], json.loads(printed.stdout)["list_id"]]
    assert lists["item_ids"].tolist() == [answer["item_id"].tolist()] * 2
    assert (set(lists["version"]), lists["placement"].tolist()) == ({versions[0]}, ["email", "mail"])

    Path(store.name).unlink()
    assert len(model.recommend("1", placement="email")) == 10
    assert "was not recorded" in caplog.text


def test_a_training_during_an_experiment_says_that_it_is_not_current(run, versions, ratings, tmp_path):
    recsys.start_experiment(run, versions[1])
    ratings.to_csv(data := tmp_path / "ratings.csv", index=False)
    flags = ["--out", str(run), "--sweeps=1", "--epochs=0", "--no-lists", "--replace", "--json"]
    result = CliRunner().invoke(main, ["train", str(data), *flags])
    assert (result.exit_code, json.loads(result.stdout)["current"]) == (0, False)
    assert "only staged" in result.stderr
