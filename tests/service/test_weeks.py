"""A shop's first weeks, on a real server with two workers, and with the nightly script of the docs."""

import re
import subprocess
import threading
import time
from contextlib import chdir, closing, contextmanager
from pathlib import Path
from subprocess import PIPE

import httpx
import numpy as np
import pandas as pd
import psutil
import pyarrow.parquet as pq
from click.testing import CliRunner

import recsys
from recsys import releases
from recsys.cli import main
from recsys.store import RatingStore

ROOT = Path(__file__).parents[2]
WEEK, ANN = 7 * 86_400, "ann@example.org"


class Shop:
    """200 users and 100 items. A user likes the items of their own parity, and good ones more."""

    def __init__(self, folder, store):
        self.folder, self.run, self.store = folder, folder / "run", store
        self.random = np.random.default_rng(0)
        self.clock = time.time() - 8 * WEEK
        self.pairs = iter(self.random.permutation(200 * 100))
        self.acknowledged = {}
        self.export = pd.DataFrame(self.week(5000))
        self.export.to_csv(folder / "export.csv", index=False)
        items = pd.DataFrame({"item_id": range(100), "genres": ["Even", "Odd"] * 50})
        items.assign(title="Item " + items["item_id"].astype(str)).to_csv(folder / "items.csv", index=False)
        script = re.search(r"```bash\n(.*?)```", (ROOT / "docs/deployment.md").read_text("utf-8"), re.DOTALL)
        (folder / "nightly.sh").write_text(script[1])

    def week(self, count):
        """Ratings of pairs that have none yet, spread over the next week."""
        rows = []
        for _ in range(count):
            user, item = divmod(int(next(self.pairs)), 100)
            stars = (3.8 if user % 2 == item % 2 else 2.2) + (item % 5 - 2) / 3 + self.random.normal(0, 0.5)
            self.clock += WEEK / count
            ids = {"user_id": ANN if user == 7 else str(user), "item_id": str(item)}
            rows.append(ids | {"rating": min(max(round(stars), 1), 5), "time": self.clock})
        return rows

    def post(self, server, rows):
        route = "ratings" if "rating" in rows[0] else "events"
        with server.client() as client:
            assert client.post(f"/v1/{route}", json={route: rows}).json()["accepted"] == len(rows)
        self.acknowledged |= {(row["user_id"], row["item_id"]): row.get("rating") for row in rows}

    def night(self, data="export.csv"):
        """The shell runs the script, and hands each `recsys` command to this process, which is quicker."""
        script = r"""recsys() { printf '%s\t' "$@"; echo; read status; return "$status"; }; . ./nightly.sh"""
        command, errors = ["sh", "-c", script, "sh", data, "run", self.store, "--items", "items.csv"], ""
        with chdir(self.folder), subprocess.Popen(command, stdin=PIPE, stdout=PIPE, text=True) as shell:
            for line in shell.stdout:
                result = CliRunner().invoke(main, line.split("\t")[:-1])
                errors += result.stderr
                print(result.exit_code, file=shell.stdin, flush=True)
        return subprocess.CompletedProcess(command, shell.returncode, stderr=errors)

    def current(self):
        return next(version["version"] for version in releases.versions(self.run) if version["current"])

    def stored(self):
        with closing(RatingStore(self.store)) as store:
            rows = store.read().to_table().to_pylist()
        return {(r["user_id"], r["item_id"]): None if np.isnan(r["rating"]) else r["rating"] for r in rows}

    def files_that_hold(self, text):
        files = [*self.run.rglob("*"), *Path(self.store).parent.glob(f"{Path(self.store).name}*")]
        return [file for file in files if file.is_file() and text.encode() in content(file)]


def content(file):
    return str(pq.read_table(file).to_pydict()).encode() if file.suffix == ".parquet" else file.read_bytes()


def ask(server, path, body=None, **query):
    """On a new connection, so that either worker may get it."""
    with server.client() as client:
        response = client.post(path, json=body) if body else client.get(path, params=query)
    return response.raise_for_status().json()


def listed(server, user):
    return [item["item_id"] for item in ask(server, "/v1/recommend", {"user_id": user, "n": 200})["items"]]


def is_stranger(server, user):
    known = ask(server, "/v1/predict", user_id=user, item_id="1")["user_known"]
    return not known and not ask(server, "/v1/history", user_id=user)["ratings"]


@contextmanager
def visitors(server):
    """Reads all the while, with no retries, and fails if a read did. Holding the lock pauses it."""
    turn, done, outcomes = threading.Lock(), threading.Event(), []

    def visit():
        while not done.wait(0.2):
            with turn:
                try:
                    ask(server, "/v1/predict", user_id="1", item_id="2")
                    outcomes.append(bool(listed(server, "2")))
                except httpx.HTTPError as error:
                    outcomes.append(error)

    (thread := threading.Thread(target=visit)).start()
    try:
        yield turn
    finally:
        done.set()
        thread.join()
    assert set(outcomes) == {True}


def workers(server):
    children = psutil.Process(server.process.pid).children()
    return [child for child in children if any(c.laddr.port == server.port for c in child.net_connections())]


def test_weeks_of_service_lose_nothing_and_fail_no_read(serve, new_store_url, tmp_path, eventually):
    shop = Shop(tmp_path, new_store_url())
    recsys.train(tmp_path / "export.csv", items=tmp_path / "items.csv", out=shop.run, fit_test=True)

    def everywhere(condition):
        eventually(lambda: all(condition() for _ in range(20)), seconds=120)

    def is_served(version):
        eventually(lambda: ask(server, "/readyz")["model"] == version, seconds=120)
        eventually(lambda: server.metric("recsys_model_workers", model=version) == 2, seconds=120)

    def released():
        before, night = shop.current(), shop.night()
        assert night.returncode == 0, night.stderr
        assert shop.current() != before
        is_served(shop.current())
        return shop.current()

    def refused(reason, *data):
        before, night = shop.current(), shop.night(*data)
        assert (night.returncode, shop.current()) == (1, before), night.stderr
        assert reason in night.stderr

    def catalogue_is_right():
        items = listed(server, "a visitor")
        return "kite" in items and "4" not in items

    options = "--workers", "2", "--store", shop.store
    with serve(shop.run, *options) as server:
        server.http.headers["Connection"] = "close"  # a kept connection would die with its worker
        first = shop.current()
        is_served(first)
        with visitors(server) as pause:
            # Week 1: ratings and purchases arrive, one item is new, and one is withdrawn.
            shop.post(server, shop.week(400))
            server.put("/v1/items", items=[{"item_id": "kite", "title": "Kite", "tags": ["Odd"]}])
            server.put("/v1/items", items=[{"item_id": "4", "available": False}])
            shop.post(
                server, [{"user_id": str(u), "item_id": "kite", "time": shop.clock} for u in range(11, 31, 2)]
            )
            everywhere(catalogue_is_right)
            released()
            everywhere(catalogue_is_right)
            assert "kite" in recsys.load(shop.run).items.ids.to_pylist()

            # Week 2: an export is cut off. Then a client inverts its ratings, until it is mended.
            shop.export[:600].to_csv(tmp_path / "cut.csv", index=False)
            refused("--replace", "cut.csv")
            honest = shop.week(800)
            shop.post(server, [row | {"rating": 6 - row["rating"]} for row in honest])
            refused("contradict")
            shop.post(server, honest)

            # Week 3: a user is erased, and stays so under a version that was fitted on her.
            assert not is_stranger(server, ANN)
            server.delete("/v1/users", user_id=ANN)
            shop.acknowledged = {pair: r for pair, r in shop.acknowledged.items() if pair[0] != ANN}
            everywhere(lambda: is_stranger(server, ANN))
            assert releases.rollback(shop.run) == first
            is_served(first)
            everywhere(lambda: is_stranger(server, ANN) and catalogue_is_right())

            # Week 4: a worker is killed between two writes. The night's version has never heard of her.
            week = [row for row in shop.week(400) if row["user_id"] != ANN]
            shop.post(server, week[:200])
            with pause:  # a request that is inside the worker would die with it
                (killed := workers(server)[0]).kill()
                eventually(lambda: not killed.is_running() or killed.status() == psutil.STATUS_ZOMBIE)
            shop.post(server, week[200:])
            last = released()
            assert shop.files_that_hold(ANN)
            releases.prune(shop.run, 1)
            assert shop.files_that_hold(ANN) == []

        # The whole server is killed right after it has acknowledged a write.
        shop.post(server, [{"user_id": "last", "item_id": "1", "rating": 5}])
        for process in [psutil.Process(server.process.pid), *workers(server)]:
            process.kill()

    assert shop.stored() == shop.acknowledged
    with serve(shop.run, "--store", shop.store) as server:
        assert (server.get("/readyz")["model"], is_stranger(server, ANN)) == (last, True)
        assert catalogue_is_right()
        for user in {user for user, _ in shop.acknowledged}:
            answer = server.get("/v1/ratings", user_id=user)
            found = {row["item_id"]: row.get("rating") for row in answer["ratings"] + answer["events"]}
            assert found == {item: r for (who, item), r in shop.acknowledged.items() if who == user}
