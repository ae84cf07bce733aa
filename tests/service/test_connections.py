"""What proxies, load balancers and unusual clients need of a real server."""

import json
import re
import shutil
import socket
import subprocess
import time
from urllib.parse import urljoin

import httpx
import pytest

PUBLIC_URL = "https://shop.example/recs"  # where a proxy would put the server; nothing connects to it
HEALTH = b"GET /healthz HTTP/1.1\r\nHost: localhost\r\n\r\n"
OFFER = "Connection: Upgrade, HTTP2-Settings\r\nUpgrade: h2c\r\nHTTP2-Settings: AAMAAABkAAQAoAAAAAIAAAAA"


def connect(server):
    return socket.create_connection(("127.0.0.1", server.port), 20)


def test_curl_may_offer_http2(server, unavailable):
    if not shutil.which("curl"):
        unavailable("curl is not on the path")
    body = json.dumps({"user_ids": [1] * 50_000, "item_ids": [2] * 50_000})
    command = ["curl", "--http2", "--silent", "--noproxy", "*", "-H", "Content-Type: application/json"]
    output = subprocess.check_output(
        [*command, "-d", "@-", f"{server.url}/v1/predict/batch"], input=body.encode()
    )
    assert len(json.loads(output)["ratings"]) == 50_000


@pytest.mark.parametrize("apart", [False, True])
@pytest.mark.parametrize(
    ("framing", "body"),
    [("Content-Length: 8", b'{"n": 1}'), ("Transfer-Encoding: chunked", b'8\r\n{"n": 1}\r\n0\r\n\r\n')],
)
def test_an_offer_of_http2_loses_neither_the_body_nor_the_next_request(server, framing, body, apart):
    head = f"POST /v1/recommend HTTP/1.1\r\nHost: localhost\r\n{OFFER}\r\n{framing}\r\n"
    head += "Content-Type: application/json\r\n\r\n"
    rest = body + b"GET /healthz HTTP/1.0\r\n\r\n"
    with connect(server) as connection:
        for part in [head.encode(), rest] if apart else [head.encode() + rest]:
            connection.sendall(part)
            time.sleep(0.05)
        answers = connection.makefile("rb").read()
    assert (answers.count(b"200 OK"), answers.count(b'"item_id"')) == (2, 1)
    assert "upgrade" not in server.log()


@pytest.mark.parametrize("path", [b"/healthz", b"/readyz"])
def test_a_health_check_needs_no_host(server, path):
    with connect(server) as connection:
        connection.sendall(b"GET %s HTTP/1.0\r\n\r\n" % path)
        assert b"200 OK" in connection.makefile("rb").readline()


def test_the_reference_works_under_a_prefix_that_the_server_does_not_know(server):
    document = urljoin(f"{PUBLIC_URL}/docs", re.search(r"url: '(.*)'", server.http.get("/docs").text)[1])
    assert document == f"{PUBLIC_URL}/openapi.json"
    assert urljoin(document, server.get("/openapi.json")["servers"][0]["url"]) == f"{PUBLIC_URL}/"


@pytest.mark.parametrize("path", ["/docs/", "/v1/predict/batch//", "/v1/predict/?user_id=a%20b&item_id=1"])
def test_a_trailing_slash_redirects_within_the_scheme_and_the_prefix(server, path):
    response = server.http.get(path)
    assert response.status_code == 307
    target = urljoin(PUBLIC_URL + path.replace("//", "/extra/"), response.headers["location"])
    assert target == PUBLIC_URL + re.sub(r"/+(?=\?|$)", "", path)


def test_an_idle_connection_stays_open_for_as_long_as_is_asked(server, serve, own_run):
    with connect(server) as patient:
        patient.sendall(HEALTH)
        idle_since = time.monotonic()
        with serve(own_run, "--keep-alive", "1") as brief, connect(brief) as connection:
            connection.sendall(HEALTH)
            assert connection.recv(1)
            connection.settimeout(4)
            assert b"alive" in connection.makefile("rb").read()  # returns when the server closes
        time.sleep(max(0, idle_since + 5.5 - time.monotonic()))  # uvicorn's own default is 5 s
        patient.sendall(b"GET /healthz HTTP/1.0\r\n\r\n")
        assert patient.makefile("rb").read().count(b"200 OK") == 2


@pytest.mark.skipif(not socket.has_dualstack_ipv6(), reason="this machine has no IPv6")
@pytest.mark.parametrize("workers", [(), ("--workers", "2")])
def test_listening_on_all_of_ipv6_takes_ipv4_too(serve, own_run, workers):
    with serve(own_run, "--host", "::", *workers, key="secret") as server:
        for host in "127.0.0.1", "[::1]":
            assert httpx.get(f"http://{host}:{server.port}/healthz", trust_env=False, timeout=30).is_success
