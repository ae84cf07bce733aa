import socket
from contextlib import closing
from pathlib import Path

import pytest

from recsys.errors import RecsysError
from recsys.store import RatingStore, StoreError, database_url, default_store


@pytest.mark.parametrize(
    "address",
    [
        "postgresql://me:hunter2@127.0.0.1:{port}/db",
        "postgres://me@127.0.0.1:{port}/db?password=hunter2",
        "postgresql://me@127.0.0.1:{port}/db?sslpassword=hunter2",
        "postgresql://me@127.0.0.1:{port}/db?Password=hunter2",
        "postgresql://me@127.0.0.1:{port}/db?sslmode=require;password=hunter2",
        "postgresql://me@127.0.0.1:{port}/db&password=hunter2",
        "postgresql://me@127.0.0.1:{port}/db password=hunter2",
        "postgresql://me@127.0.0.1:{port};Pwd=hunter2",
        "postgresql://127.0.0.1:{port}/db?password=x@hunter2",
        "postgresql://127.0.0.1:{port}/me:hunter2@db",
        "postgresql://me;hunter2@127.0.0.1:{port}/db",
        "postgresql://me:x@hunter2@127.0.0.1:{port}/db",
        "postgresql://me:x@y/hunter2@127.0.0.1:{port}/db",
        "postgresql://me:x@y?hunter2=z@127.0.0.1:{port}/db",
        "postgresql://me:hunter2/db",
        "postgresql://me:hunter2127.0.0.1:{port}/db",
        "postgresql://127.0.0.1:{port}@me:hunter2/db",
        "postgresql:/me:hunter2@127.0.0.1:{port}/db",
        "postgresql//me:hunter2@127.0.0.1:{port}/db",
        "//me:hunter2@127.0.0.1:{port}/db",
        "me:hunter2@127.0.0.1:{port}/db",
        "me/hunter2@127.0.0.1:{port}/db",
        "'postgresql://me:hunter2@127.0.0.1:{port}/db'",
        "jdbc:postgresql://127.0.0.1:{port}/db?user=me&password=hunter2",
        "mysql://me:hunter2@127.0.0.1:{port}/db",
        "sqlite://me:hunter2@127.0.0.1:{port}/db",
        "host=127.0.0.1 port={port} password=hunter2",
        "Host=127.0.0.1;Port={port};Password=hunter2",
        "Server=127.0.0.1;Uid=me;Pwd=hunter2",
        "host=127.0.0.1 dbname=db",
        "127.0.0.1:{port}/db",
        "postgres:db",
    ],
)
def test_a_wrong_address_makes_no_file_and_shows_no_password(address, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        with pytest.raises(RecsysError) as refusal:
            RatingStore(address.format(port=closed.getsockname()[1])).create()
    assert "hunter2" not in str(refusal.value)
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize(
    "path",
    [
        "a.db",
        "env=prod/a.db",
        "me@work/a.db",
        r"C:\me@work\a.db",
        "/srv/postgres/a.db",
        "2026-01-01T10:30.db",
    ],
)
def test_an_odd_path_is_still_a_path(path):
    assert database_url(path).database == path


def test_a_password_may_hold_what_a_url_should_have_escaped():
    url = database_url("postgresql+psycopg2://me:a/b?c#d%40@[::1]:5433/db?sslmode=require")
    assert (url.password, url.query["host"], url.query["port"]) == ("a/b?c#d@", "::1", "5433")


@pytest.mark.parametrize("url", ["sqlite://", "sqlite:///:memory:", ":memory:", ""])
def test_a_store_in_memory_is_refused(url):
    with pytest.raises(StoreError, match="needs a file"):
        RatingStore(url)


def test_the_default_store_is_beside_the_run_however_that_is_spelt(tmp_path, monkeypatch):
    (tmp_path / "v1.2").mkdir()
    monkeypatch.chdir(tmp_path / "v1.2")
    assert default_store(Path()) == default_store(Path("../v1.2/")) == tmp_path / "v1.2.ratings.db"


@pytest.mark.parametrize("first_served_as", ["live", "monday"])
def test_repointing_a_runs_link_keeps_its_store(tmp_path, first_served_as):
    """Release 0.1.0 put the store beside the link's target, as serving `monday` itself does."""
    for folder in "monday", "tuesday":
        (tmp_path / folder).mkdir()
    link = tmp_path / "live"
    link.symlink_to("monday")
    with closing(RatingStore(str(default_store(tmp_path / first_served_as)))) as store:
        store.create()
        store.put({("u", "a"): 4})
    assert len(RatingStore(default_store(link)).read()) == 1
    link.unlink()
    link.symlink_to("tuesday")
    assert len(RatingStore(default_store(link)).read()) == 1
