import json
import re
import shutil
import subprocess
from pathlib import Path

import pytest
from click.testing import CliRunner
from fastapi.testclient import TestClient
from recsys_service import create_app

from recsys.cli import main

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


@pytest.mark.parametrize("options", [{}, {"clicks": True}, {"scale": (0, 7)}])
def test_every_example_in_the_reference_works(train, tmp_path, options):
    train(**options).save(tmp_path / "run")
    with TestClient(create_app(tmp_path / "run")) as client:
        paths = client.get("/openapi.json").json()["paths"]
        for path, operations in paths.items():
            for method, operation in operations.items():
                query = {p["name"]: p["example"] for p in operation.get("parameters", ()) if p["required"]}
                body = None
                if method in ("post", "put"):
                    body = operation["requestBody"]["content"]["application/json"]["example"]
                response = client.request(method, path, params=query, json=body)
                assert response.status_code == 200, (method, path, response.text)
    assert ("/v1/predict" in paths) == ("clicks" not in options)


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
