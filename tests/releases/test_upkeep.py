import json
from contextlib import closing
from pathlib import Path

import pytest
from click.testing import CliRunner

import recsys
from recsys.cli import main
from recsys.store import RatingStore, StoreError


@pytest.fixture(autouse=True)
def _run(solved, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("RECSYS_STORE", raising=False)
    solved.save("run")


def forget(*flags):
    return CliRunner().invoke(main, ["forget", "run", "--user", "7", *flags])


def test_forget_refuses_a_named_store_that_does_not_exist(new_store_url, monkeypatch):
    url = new_store_url()
    by_flag = forget("--store", url)
    monkeypatch.setenv("RECSYS_STORE", url)
    for result in by_flag, forget():
        assert (result.exit_code, result.stdout) == (2, "")
    with pytest.raises(StoreError, match=r"does not exist|holds no"):
        recsys.forget("run", 7)
    assert not Path("run.ratings.db").exists()


def test_forget_says_what_it_erased_and_from_where(new_store_url):
    url = new_store_url()
    with closing(RatingStore(url)) as store:
        store.create()
        store.put({(7, 1): 4, (7, 2): 5, (8, 1): 3})
        assert f"user '7' and 2 stored event(s) from {store.name}." in forget("--store", url).stdout
        again = json.loads(forget("--store", url, "--json").stdout)
        assert again == {"user_id": "7", "store": store.name, "events": 0}
        assert len(store.read()) == 1


def test_a_run_without_a_store_gets_one_to_remember_the_erasure():
    assert "had no store beside it" in forget().stderr
    assert forget().stderr == ""
    with closing(RatingStore("run.ratings.db")) as store:
        assert len(store.erasures()) == 1


def test_versions_marks_the_refused_and_the_staged(solved, ratings):
    solved.save("run", stage=True)
    with pytest.raises(recsys.RefusedError):
        recsys.train(ratings[:1000], out="run", epochs=0, lists=False)
    listed = json.loads(CliRunner().invoke(main, ["versions", "run", "--json"]).stdout)["versions"]
    rows = CliRunner().invoke(main, ["versions", "run"]).stdout.splitlines()[1:]
    expected = ["refused", "staged", "current"]
    assert [version["status"] for version in listed] == [row.split()[1] for row in rows] == expected
