import socket

import httpx
import pytest
from click.testing import CliRunner

from recsys.cli.serve import serve as serve_command
from recsys.errors import RecsysError

PUBLIC = {"/", "/healthz", "/readyz"}


@pytest.mark.parametrize(
    "authorization", [None, "Bearer", "Bearer open-sesam", "Basic open-sesame", b"Bearer \xff"]
)
def test_every_route_but_the_public_ones_needs_the_key(learned_server, authorization):
    headers = {"Authorization": authorization} if authorization else {}
    with httpx.Client(base_url=learned_server.url, headers=headers, trust_env=False) as stranger:
        for path, methods in stranger.get("/openapi.json").json()["paths"].items():
            for method, operation in methods.items():
                response = stranger.request(method, path)
                assert response.status_code == (200 if path in PUBLIC else 401)
                assert ("security" in operation) == ("www-authenticate" in response.headers)


def test_the_key_is_never_logged(learned_server):
    assert learned_server.http.get("/v1/model", headers={"Host": "recsys.internal"}).status_code == 200
    assert "open-sesame" not in learned_server.log()


@pytest.mark.parametrize(
    ("host", "status"),
    [
        ("LOCALHOST:8000", 200),
        ("127.0.0.1", 200),
        ("[::1]:8000", 200),
        ("other.example", 403),
        ("localhost.other.example:8000", 403),
        ("127.0.0.1.other.example", 403),
        ("[", 403),
    ],
)
def test_without_a_key_a_foreign_host_name_is_refused(server, host, status):
    assert server.http.get("/v1/model", headers={"Host": host}).status_code == status


@pytest.mark.parametrize(
    "content_type", [None, "text/plain", "text/plain; application/json", "application/x-www-form-urlencoded"]
)
def test_what_a_foreign_page_may_post_unasked_is_refused(server, content_type):
    body = b'{"ratings": [{"user_id": "forged", "item_id": 1, "rating": 5}]}'
    headers = {"Content-Type": content_type} if content_type else {}
    assert server.http.post("/v1/ratings", content=body, headers=headers).status_code == 415
    assert server.get("/v1/ratings", user_id="forged")["ratings"] == []


def test_no_other_origin_is_granted_anything(server):
    headers = {"Origin": "http://other.example", "Access-Control-Request-Method": "DELETE"}
    for method in "OPTIONS", "GET":
        response = server.http.request(method, "/v1/ratings?user_id=1", headers=headers)
        assert "access-control-allow-origin" not in response.headers


def refusal(*arguments, key=None):
    environment = {"RECSYS_API_KEY": key, "OMP_NUM_THREADS": "1"}
    error = CliRunner().invoke(serve_command, list(map(str, arguments)), env=environment).exception
    assert isinstance(error, RecsysError)
    return str(error)


@pytest.mark.parametrize("host", ["0.0.0.0", "0", ""])
@pytest.mark.parametrize("key", [None, " "])
def test_it_does_not_listen_beyond_loopback_without_a_key(tmp_path, host, key):
    assert "set RECSYS_API_KEY" in refusal(tmp_path, "--host", host, "--port", 0, key=key)


@pytest.mark.parametrize(("options", "key"), [(["--open"], None), ([], "secret")])
def test_a_key_or_open_lifts_that_refusal(tmp_path, options, key):
    missing = tmp_path / "no-such-run"
    assert "no-such-run" in refusal(missing, "--host", "0.0.0.0", "--port", 0, *options, key=key)
    assert list(tmp_path.iterdir()) == []


def test_a_busy_port_is_one_message(run):
    with socket.create_server(("127.0.0.1", 0)) as busy:
        assert "cannot listen on" in refusal(run, "--port", busy.getsockname()[1])


def test_an_unusable_store_is_one_message(run, tmp_path):
    assert "Cannot use the ratings store" in refusal(run, "--port", 0, "--store", tmp_path)
