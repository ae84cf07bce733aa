import json
import random
import re
import shutil
import subprocess
from contextlib import closing
from pathlib import Path

import pandas as pd
import pytest
from click.testing import CliRunner
from fastapi.testclient import TestClient
from recsys_service import create_app

import recsys
from recsys.cli import main
from recsys.store import RatingStore

ROOT = Path(__file__).parents[2]


@pytest.fixture
def curl(unavailable):
    """Gives a server's answers to the curl lines of a page."""
    if not shutil.which("curl"):
        unavailable("curl is not on the path")

    def answers(page, server):
        text, found = (ROOT / page).read_text("utf-8").replace("\\\n", ""), []
        for line in re.findall(r"^curl (.*)", text, re.MULTILINE):
            assert ":8000/" in line  # or it would go to some other server
            command = "curl --silent --fail --noproxy '*' " + line.replace(":8000/", f":{server.port}/")
            found.append(json.loads(subprocess.check_output(["bash", "-c", command])))
        return found

    return answers


@pytest.mark.parametrize("page", ["README.md", "docs/http-api.md"])
def test_the_documented_curl_lines_get_answers(writable, page, curl):
    answers = curl(page, writable)
    assert answers
    assert all("model" in answer for answer in answers)


def reference_examples(client):
    """Each operation's example, as the keywords of a request."""
    for path, operations in client.get("/openapi.json").json()["paths"].items():
        for method, operation in operations.items():
            query = {p["name"]: p["example"] for p in operation.get("parameters", ()) if p["required"]}
            body = None
            if method in ("post", "put"):
                body = operation["requestBody"]["content"]["application/json"]["example"]
            yield {"method": method, "url": path, "params": query, "json": body}


def real_answers(client):
    moment = {"n": 100, "time": 1.8e9}
    return [
        client.get("/v1/model").json(),
        client.get("/v1/items", params={"n": 100}).json(),
        client.get("/v1/similar", params={"item_id": 1, "n": 100}).json(),
        client.post("/v1/recommend", json=moment).json(),
        client.post("/v1/recommend", json={"user_id": 1, **moment}).json(),
    ]


@pytest.fixture(params=["stars and titles", "clicks", "another scale and no item table"])
def any_run(request, clicks_run, run, tmp_path):
    if request.param == "stars and titles":
        return shutil.copytree(run, tmp_path / "run")
    if request.param == "clicks":
        return shutil.copytree(clicks_run, tmp_path / "run")
    rows = [(user, item, user * item % 8) for user in range(40) for item in range(user % 3, 30, 2)]
    ratings = pd.DataFrame(rows, columns=["user_id", "item_id", "rating"])
    recsys.train(ratings, scale=(0, 7), sweeps=2, epochs=1).save(tmp_path / "run")
    return tmp_path / "run"


def test_every_example_in_the_reference_works_and_changes_nothing(any_run, tmp_path):
    url = str(tmp_path / "store.db")
    with TestClient(create_app(any_run, store=url)) as client, closing(RatingStore(url)) as store:
        before, examples = real_answers(client), list(reference_examples(client))
        for example in random.Random(0).sample(2 * examples, 2 * len(examples)):
            response = client.request(**example)
            assert response.status_code == 200, (example, response.text)
            assert real_answers(client) == before, example
            assert (len(store.read()), store.items()) == (0, []), example  # what a training would take in
    assert any(example["url"] == "/v1/predict" for example in examples) == before[0]["has_ratings"]


def test_the_real_requests_that_the_reference_shows_are_accepted(own_run):
    with TestClient(create_app(own_run)) as client:
        paths = client.get("/openapi.json").json()["paths"]
        for method, path in ("post", "/v1/ratings"), ("post", "/v1/events"), ("put", "/v1/items"):
            shown = json.loads(paths[path][method]["requestBody"]["description"].split("`")[1])
            assert client.request(method, path, json=shown).json()["accepted"] == 1


def test_the_tutorials_server_takes_its_curl_lines(serve, curl, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    tutorial = (ROOT / "docs/tutorial.md").read_text("utf-8")
    exec(re.search(r"```python\n(.*?)```", tutorial, re.DOTALL)[1], {})
    training, serving = (
        re.search(rf"^recsys ({name} .*)", tutorial, re.MULTILINE)[1] for name in ("train", "serve")
    )
    assert CliRunner().invoke(main, training.split(), catch_exceptions=False).exit_code == 0
    _, run, *flags = serving.split()
    with serve(tmp_path / run, *flags) as server:
        listed, stored = curl("docs/tutorial.md", server)
        assert (listed["user_known"], len(listed["items"])) == (True, 5)
        assert (stored["accepted"], stored["unknown_items"]) == (1, [])
        assert curl("docs/tutorial.md", server)[0]["items"] != listed["items"]
    assert (tmp_path / "shop.ratings.db").exists()
