import json
import re
import shutil
import subprocess
from pathlib import Path

import pytest
from fastapi.testclient import TestClient
from recsys_service import create_app

ROOT = Path(__file__).parents[2]


@pytest.mark.parametrize("page", ["README.md", "docs/http-api.md"])
def test_the_documented_curl_lines_get_answers(writable, page, unavailable):
    if not shutil.which("curl"):
        unavailable("curl is not on the path")
    lines = re.findall(r"^curl (.*)", (ROOT / page).read_text("utf-8").replace("\\\n", ""), re.MULTILINE)
    assert lines
    for line in lines:
        command = "curl --silent --fail --noproxy '*' " + line.replace("http://127.0.0.1:8000", writable.url)
        assert "model" in json.loads(subprocess.check_output(["bash", "-c", command]))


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
