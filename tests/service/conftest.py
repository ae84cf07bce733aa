import multiprocessing
import os
import re
import runpy
import shutil
import socket
import subprocess
import sys
import time
from contextlib import contextmanager
from pathlib import Path

import httpx
import numpy as np
import pandas as pd
import psutil
import pytest
from prometheus_client.parser import text_string_to_metric_families

import recsys

MARKUP_TITLE = '<img src=x onerror="window.hacked=1"> & </li>Sons'


class Forked:
    """As `subprocess.Popen` of a `recsys` command, without the seconds that it takes to import torch."""

    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(["recsys.cli", "recsys_service.process", "recsys.training.ranking"])

    def __init__(self, *launch):
        script = str(Path(__file__).with_name("forked.py"))
        self._process = self.context.Process(target=runpy.run_path, args=(script, {"launch": launch}))
        self._process.start()
        self.pid, self.kill, self.terminate = self._process.pid, self._process.kill, self._process.terminate

    def poll(self):
        return self._process.exitcode

    def wait(self, seconds):
        self._process.join(seconds)
        assert self.poll() is not None, f"still running after {seconds} s"
        return self.poll()


class Server:
    """A real `recsys serve` process on a free loopback port, started beside a user's own service.py."""

    def __init__(self, folder, run, *options, key=None, fork=True):
        self.run, self.folder, self._log = run, folder, folder / "server.log"
        (folder / "service.py").write_text("raise SystemExit('the wrong service was imported')")
        environment = {name: value for name, value in os.environ.items() if not name.startswith("RECSYS_")}
        environment |= {"TMPDIR": str(folder), "RECSYS_API_KEY": key or ""}
        arguments = ["serve", str(run), "--port", "0", *options]
        with self._log.open("w") as log:
            if fork:
                self.process = Forked(arguments, folder, environment, self._log)
            else:
                command = [sys.executable, "-m", "recsys", *arguments]
                self.process = subprocess.Popen(command, cwd=folder, env=environment, stdout=log, stderr=log)
        self._headers = {"Authorization": f"Bearer {key}"} if key else {}

    def __enter__(self):
        try:
            wait_for(lambda: "curl" in self.log() or self.process.poll() is not None, seconds=90)
            assert self.process.poll() is None, self.log()
        except BaseException:
            self.process.kill()
            raise
        self.url = re.search(r"Serving at (http://\S+),", self.log())[1]
        self.port = int(self.url.rpartition(":")[2])
        self.http = self.client()
        return self

    def __exit__(self, *_):
        self.http.close()
        self.process.terminate()
        self.process.wait(30)

    def client(self):
        # No certificates are loaded for plain HTTP, which would take longer than the request.
        return httpx.Client(
            base_url=self.url, headers=self._headers, timeout=30, trust_env=False, verify=False
        )

    def workers(self):
        children = psutil.Process(self.process.pid).children()
        return [child for child in children if "--multiprocessing-fork" in child.cmdline()]

    @contextmanager
    def client_of_each_worker(self):
        """Of two workers. Each connection is made while the other worker is stopped."""
        with self.client() as first, self.client() as second:
            for client, other in zip((first, second), self.workers(), strict=True):
                other.suspend()
                try:
                    client.get("/healthz")
                finally:
                    other.resume()
            yield first, second

    def refuses_connections(self):
        with socket.socket() as late:
            return late.connect_ex(("127.0.0.1", self.port)) != 0

    def log(self):
        return self._log.read_text()

    def get(self, path, **query):
        return self._answer(self.http.get(path, params=query))

    def post(self, path, **body):
        return self._answer(self.http.post(path, json=body))

    def put(self, path, **body):
        return self._answer(self.http.put(path, json=body))

    def refusal(self, method, path, **request):
        """The status, and where the first fault is."""
        response = self.http.request(method, path, **request)
        return response.status_code, *response.json()["detail"][0]["loc"]

    def delete(self, path, **query):
        return self._answer(self.http.delete(path, params=query))

    def rate(self, user_id, ratings):
        rows = [{"user_id": user_id, "item_id": item, "rating": rating} for item, rating in ratings.items()]
        return self.post("/v1/ratings", ratings=rows)

    def metric(self, name, **labels):
        families = text_string_to_metric_families(self.http.get("/metrics").text)
        samples = [sample for family in families for sample in family.samples if sample.name == name]
        return sum(sample.value for sample in samples if labels.items() <= sample.labels.items())

    @staticmethod
    def _answer(response):
        assert response.status_code == 200, response.text
        return response.json()


def wait_for(condition, seconds=20):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, f"still not so after {seconds} s"
        time.sleep(0.02)


@pytest.fixture(scope="session")
def eventually():
    return wait_for


@pytest.fixture(scope="session")
def repeats():
    """How often to repeat a slow trial: a few times, or as often as the named variable says."""
    return lambda variable, default: int(os.environ.get(variable, default))


@pytest.fixture(scope="session")
def train():
    """Fits 120 users and 60 items. Odd users prefer odd items, and even users even ones.

    With `clicks`, the data has times and no ratings, and holds only what the users liked.
    """

    def fit(seed=0, clicks=False, **options):
        random = np.random.default_rng(seed)
        users, items = np.nonzero(random.random((120, 60)) < 0.35)
        stars = np.where(users % 2 == items % 2, 4.2, 2.0) + random.normal(0, 0.6, len(users))
        ratings = pd.DataFrame(
            {"user_id": users + 1, "item_id": items + 1, "rating": stars.round().clip(1, 5)}
        )
        if clicks:
            ratings["time"] = 1.7e9 + 60 * random.permutation(len(ratings))
            ratings = ratings[ratings.pop("rating") >= 4]
        catalogue = pd.DataFrame({"item_id": range(1, 60)})  # item 60 has no title
        catalogue["title"] = [MARKUP_TITLE if item == 7 else f"Film {item}" for item in catalogue["item_id"]]
        catalogue["genres"] = np.where(catalogue["item_id"] % 2, "Comedy", "Drama")
        return recsys.train(ratings, items=catalogue, seed=seed, epochs=3, **options)

    return fit


@pytest.fixture(scope="session")
def markup_title():
    return MARKUP_TITLE


@pytest.fixture(scope="session")
def run(train, tmp_path_factory):
    folder = tmp_path_factory.mktemp("solved") / "run"
    train().save(folder)
    return folder


@pytest.fixture(scope="session")
def model(run):
    return recsys.load(run)


@pytest.fixture(scope="session")
def other_model(train):
    """Another version for `run`. Saving changes a model's `version`, so save a copy."""
    return train(seed=1)


@pytest.fixture(scope="session")
def clicks_run(train, tmp_path_factory):
    folder = tmp_path_factory.mktemp("clicks") / "run"
    train(clicks=True).save(folder)
    return folder


@pytest.fixture
def own_run(run, tmp_path):
    return shutil.copytree(run, tmp_path / "run")


@pytest.fixture(scope="session")
def serve(tmp_path_factory):
    return lambda *arguments, **options: Server(tmp_path_factory.mktemp("server"), *arguments, **options)


@pytest.fixture(scope="session")
def server(serve, run):
    """Answers as `model` does. A stored event would move its item for everyone, so store none here."""
    with serve(run, fork=False) as server:
        yield server


@pytest.fixture(scope="session")
def writable(serve, run, tmp_path_factory):
    """Shared, so each test stores events of its own users, and changes only items of its own."""
    with serve(shutil.copytree(run, tmp_path_factory.mktemp("writable") / "run")) as server:
        yield server


@pytest.fixture(scope="session")
def learned_server(serve, train, tmp_path_factory):
    """Has `learned` tables, and the API key `open-sesame`."""
    folder = tmp_path_factory.mktemp("learned") / "run"
    train(embeddings="learned").save(folder)
    with serve(folder, key="open-sesame") as server:
        yield server


@pytest.fixture(scope="session")
def clicks_server(serve, clicks_run, tmp_path_factory):
    """Its model was trained without ratings."""
    with serve(clicks_run, "--store", str(tmp_path_factory.mktemp("clicks") / "ratings.db")) as server:
        yield server


@pytest.fixture(scope="session")
def shop_run(tmp_path_factory):
    """Orders of items 1 to 40, which come in pairs (1 and 2, 3 and 4). User 1 has bought item 1 eight times.

    Item n costs 10 n, and is of one of four brands. Items 41 to 45 have no events.
    """
    random, rows = np.random.default_rng(0), []
    for user in range(1, 81):
        for order in range(8):
            first = 1 if user == 1 else 1 + 2 * ((user + random.integers(4)) % 20)
            session, moment = f"{user}-{order}", 1.7e9 + 86_400 * order + 60 * user
            rows.append((user, first, "purchase", session, moment))
            rows.append((user, first + 1, "view" if user == 1 else "purchase", session, moment + 1))
    events = pd.DataFrame(rows, columns=["user_id", "item_id", "kind", "session_id", "time"])
    items = pd.DataFrame(
        {
            "item_id": n,
            "title": f"Ware {n}",
            "brand": ("Acme", "Bolt", "Core", "Dyne")[n % 4],
            "price": 10 * n,
        }
        for n in range(1, 46)
    )
    folder = tmp_path_factory.mktemp("shop") / "run"
    recsys.train(events, items=items, test_fraction=0, epochs=3).save(folder)
    return folder


@pytest.fixture(scope="session")
def shop(serve, shop_run):
    """Store nothing here."""
    with serve(shop_run) as server:
        yield server
