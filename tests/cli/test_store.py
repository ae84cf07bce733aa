"""Every command that answers sees the run and its store as a server does."""

import json
from contextlib import closing
from pathlib import Path

import pandas as pd
import pytest
from click.testing import CliRunner

from recsys.cli import main
from recsys.store import RatingStore


@pytest.fixture(params=["--store", "RECSYS_STORE", "beside the run"])
def run(request, solved, tmp_path, monkeypatch):
    """Runs a command. User 7 is erased, user 8 has rated their first item, and their second is withdrawn."""
    monkeypatch.chdir(tmp_path)
    solved.save("run")
    url = "run.ratings.db" if request.param == "beside the run" else "live.db"
    monkeypatch.setenv("RECSYS_STORE", url if request.param == "RECSYS_STORE" else "")
    rated, withdrawn = solved.recommend(8, 2)["item_id"]
    with closing(RatingStore(url)) as store:
        store.create()
        store.put({(8, rated): 5})
        store.put_items([{"item_id": withdrawn, "available": False}])
        store.forget(7)

    def invoke(line):
        arguments = [*line.split(), "--json", *(["--store", url] if request.param == "--store" else [])]
        result = CliRunner().invoke(main, arguments, catch_exceptions=False)
        assert result.exit_code == 0, result.stderr
        return json.loads(result.stdout)

    return invoke


def test_an_erased_user_is_a_stranger_to_every_command(run, solved):
    listed = run("recommend run --user 7 --reasons 2")
    assert not listed["user_known"]
    assert not any(item["reasons"] for item in listed["items"])
    Path("pairs.csv").write_text("user,item\n7,1\n8,1\n")
    run("predict run pairs.csv --out answers.csv")
    assert pd.read_csv("answers.csv")["user_known"].tolist() == [False, True]
    run("recommend run --all -n 1 --out all.parquet")
    run("audience run --item 1 -n 1000 --seen allow --out audience.parquet")
    run("export run --out out")
    for file, column in {"all": "user_id", "audience": "user_id", "out/users": "id"}.items():
        assert {"7", "9"} & set(pd.read_parquet(f"{file}.parquet")[column]) == {"9"}, file


def test_lists_leave_out_what_was_just_rated_or_withdrawn(run, solved):
    rated, withdrawn = solved.recommend(8, 2)["item_id"]
    listed = [item["item_id"] for item in run("recommend run --user 8 -n 200")["items"]]
    assert listed
    assert not {rated, withdrawn} & set(listed)
    nearest = solved.similar_items(withdrawn, 1)["item_id"][0]
    assert withdrawn in solved.similar_items(nearest, 50)["item_id"].tolist()
    assert withdrawn not in [item["item_id"] for item in run(f"similar run --item {nearest} -n 50")["items"]]


def test_a_named_store_that_does_not_exist_is_an_error(solved, tmp_path):
    solved.save(tmp_path / "run")
    arguments = ["recommend", str(tmp_path / "run"), "--user", "7", "--store", str(tmp_path / "lvie.db")]
    result = CliRunner().invoke(main, arguments)
    assert (result.exit_code, "does not exist" in result.stderr) == (2, True)
    assert not (tmp_path / "lvie.db").exists()
