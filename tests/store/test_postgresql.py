"""PostgreSQL as it is deployed."""

import os
import shutil
import socket
import subprocess
import tempfile
import time
import uuid
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from pathlib import Path
from urllib.parse import quote

import psycopg
import pytest
import sqlalchemy as sa

from recsys.errors import RecsysError
from recsys.store import RatingStore, StoreError


@pytest.fixture
def server(unavailable):
    return sa.make_url(
        os.environ.get("RECSYS_TEST_POSTGRES") or unavailable("RECSYS_TEST_POSTGRES is not set")
    )


@pytest.fixture
def admin(server):
    with psycopg.connect(written(server), autocommit=True) as connection:
        yield connection


@pytest.fixture
def database(server, admin):
    """Makes a database with the given options, and returns its URL."""
    name = f"test_{uuid.uuid4().hex}"

    def create(options=""):
        admin.execute(f"CREATE DATABASE {name} TEMPLATE template0 {options}")
        return server.set(database=name)

    yield create
    admin.execute(f"DROP DATABASE IF EXISTS {name} WITH (FORCE)")


@pytest.fixture
def pgbouncer(server, unavailable):
    """The port of a PgBouncer in transaction mode, whose clients share two connections."""
    program = shutil.which("pgbouncer", path=f"{os.environ['PATH']}:/usr/sbin") or unavailable("no PgBouncer")
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    password = f"password={server.password}" if server.password else ""
    with tempfile.TemporaryDirectory() as folder:
        Path(folder).chmod(0o755)
        settings = Path(folder, "pgbouncer.ini")
        settings.write_text(
            "[databases]\n"
            f"* = host={server.host} port={server.port or 5432} user={server.username} {password}\n"
            f"[pgbouncer]\nlisten_addr = 127.0.0.1\nlisten_port = {port}\nunix_socket_dir =\n"
            "auth_type = any\npool_mode = transaction\ndefault_pool_size = 2\nserver_round_robin = 1\n"
        )
        settings.chmod(0o644)
        # It refuses to run as root.
        with subprocess.Popen(
            [program, "-q", settings], user="nobody" if os.geteuid() == 0 else None
        ) as process:
            try:
                while not listens(port):
                    assert process.poll() is None
                    time.sleep(0.02)
                yield port
            finally:
                process.kill()


def listens(port):
    with socket.socket() as client:
        return client.connect_ex(("127.0.0.1", port)) == 0


def written(url):
    return url.render_as_string(hide_password=False)


def check_that_replicas_can_share(url):
    def replica(user):
        with closing(RatingStore(url)) as store:
            store.create()
            for item in range(8):  # psycopg would prepare a statement at its fifth use
                store.put({(user, item): 3})
            store.put_items([{"item_id": user, "title": "😀"}])
            store.forget(f"{user}😀")
            assert store.delete(user, 0) == 1

    with ThreadPoolExecutor(3) as pool:
        list(pool.map(replica, "aéz"))
    with closing(RatingStore(url)) as store:
        events = store.read()
        assert (len(events), set(events.users.ids.to_pylist())) == (21, set("aéz"))
        assert store.items() == [{"item_id": id, "title": "😀"} for id in "azé"]
        assert len(store.erasures()) == 3


def test_behind_pgbouncer_in_transaction_mode(database, pgbouncer):
    check_that_replicas_can_share(written(database().set(host="127.0.0.1", port=pgbouncer)))


@pytest.mark.parametrize("level", ["repeatable read", "serializable"])
def test_whatever_the_default_isolation(database, admin, level):
    url = database()
    admin.execute(f"ALTER DATABASE {url.database} SET default_transaction_isolation = '{level}'")
    check_that_replicas_can_share(written(url))


@pytest.mark.parametrize("encoding", ["SQL_ASCII", "LATIN1"])
def test_whatever_the_encoding(database, encoding):
    check_that_replicas_can_share(written(database(f"ENCODING {encoding} LOCALE 'C'")))


def test_an_id_that_the_encoding_lacks_is_the_requests_fault(database):
    with closing(RatingStore(written(database("ENCODING LATIN1 LOCALE 'C'")))) as store:
        store.create()
        with pytest.raises(RecsysError, match=r"cannot hold .*LATIN1") as refusal:
            store.put({("a", "b"): 1, ("a", "😀"): 1})
        assert not isinstance(refusal.value, StoreError)
        assert len(store.read()) == 0


def test_urls_of_several_hosts_or_of_a_socket(database, admin):
    url = database()
    login = written(url).partition("@")[0]
    folder = admin.execute("SHOW unix_socket_directories").fetchone()[0].split(",")[0]
    port = url.port or 5432
    with ExitStack() as stack:
        closed = stack.enter_context(socket.socket())
        closed.bind(("127.0.0.1", 0))
        dead = closed.getsockname()[1]
        places = [
            f"127.0.0.1:{dead},{url.host}:{port}/{url.database}",
            f"{url.host},{url.host}/{url.database}?port={port}",
            f"/{url.database}?host=127.0.0.1,{url.host}&port={dead},{port}",
            f"/{url.database}?host=127.0.0.1:{dead}&host={url.host}:{port}",
        ]
        if Path(folder, f".s.PGSQL.{port}").exists():  # The server is on this machine.
            places += [
                f"{quote(folder, safe='')}:{port}/{url.database}",
                f"/{url.database}?host={folder}&port={port}",
            ]
        for count, place in enumerate(places, 1):
            store = stack.enter_context(closing(RatingStore(f"{login}@{place}")))
            store.create()
            store.put({("u", count): 1})
            assert len(store.read()) == count


@pytest.mark.parametrize("old_format", [None, 1, 2])
def test_every_write_works_when_all_tables_are_published(database, sql, load_sample, old_format):
    url = written(database())
    if old_format:
        load_sample(old_format, url)
    sql(url, "CREATE PUBLICATION everything FOR ALL TABLES")
    with closing(RatingStore(url)) as store:
        if not old_format:
            store.create()
        store.put({("u", "a"): 1, ("u", "b"): 1})
        store.put_items([{"item_id": "a"}])
        store.put_lists([("1", "u", "v", "home", None, time.time(), ["a"])])
        store.check_room(by_writing=True)
        assert (store.delete("u", "a"), store.forget("u")) == (1, 1)


def test_no_user_id_is_in_the_planners_statistics(database, sql, load_sample):
    url = written(database())
    load_sample(2, url)
    query = "SELECT count(*) FROM pg_stats WHERE tablename = 'recsys_users' AND attname = 'user_id'"
    assert sql(url, "ANALYZE", query) == [(1,)]
    with closing(RatingStore(url)) as store:
        store.create()
    assert sql(url, query) == sql(url, "ANALYZE", query) == [(0,)]
