import http.client
import json
import subprocess
import sys
from contextlib import closing

import pytest

JSON = {"Content-Type": "application/json"}


def rating(value):
    return b'{"ratings": [{"user_id": 1, "item_id": 1, "rating": %s}]}' % value


BAD_BODIES = {
    "broken": ("/v1/predict", b'{"user_id": 1,', []),
    "empty": ("/v1/predict", b"", []),
    "not an object": ("/v1/predict", b"[1, 2]", []),
    "deep": ("/v1/predict", b"[" * 100_000 + b"]" * 100_000, []),
    "nested": ("/v1/predict", b'{"user_id": [[[1]]], "item_id": 1}', ["user_id"]),
    "endless digits": ("/v1/predict", b'{"user_id": %s, "item_id": 1}' % (b"9" * 100_000), []),
    "huge integer": ("/v1/predict", b'{"user_id": %d, "item_id": 1}' % 2**128, ["user_id"]),
    "surrogate": ("/v1/predict", rb'{"user_id": "\ud800", "item_id": 1}', ["user_id"]),
    "surrogate name": ("/v1/predict", rb'{"user_id": 1, "item_id": 1, "\ud800": 1}', []),
    "surrogate tag": ("/v1/recommend", rb'{"tag": "\ud800"}', ["tag"]),
    "latin-1": ("/v1/predict", b'{"user_id": 1, "item_id": "caf\xe9"}', ["item_id"]),
    "NUL": ("/v1/predict", rb'{"user_id": "a\u0000", "item_id": 1}', ["user_id"]),
    "blank": ("/v1/predict", b'{"user_id": " ", "item_id": 1}', ["user_id"]),
    "long id": ("/v1/predict", b'{"user_id": "%s", "item_id": 1}' % (b"x" * 257), ["user_id"]),
    "boolean id": ("/v1/predict", b'{"user_id": true, "item_id": 1}', ["user_id"]),
    "float id": ("/v1/predict/batch", b'{"user_ids": [1, 1.5], "item_ids": [1, 2]}', ["user_ids", 1]),
    "long batch": ("/v1/predict/batch", json.dumps({"item_ids": [1] * 50_001}), ["item_ids"]),
    "many faults": ("/v1/recommend", json.dumps({str(name): 0 for name in range(1000)}), []),
    "misspelt": ("/v1/recommend", b'{"userid": 1}', ["userid"]),
    "large n": ("/v1/recommend", b'{"n": 1001}', ["n"]),
    "zero n": ("/v1/recommend", b'{"n": 0}', ["n"]),
    "no time": ("/v1/predict", b'{"user_id": 1, "item_id": 1, "time": "yesterday"}', ["time"]),
    "distant time": ("/v1/recommend", b'{"time": 1e300}', ["time"]),
    "boolean time": ("/v1/predict/batch", b'{"item_ids": [1], "times": [true]}', ["times", 0]),
    "below 0": ("/v1/recommend", b'{"events": [{"item_id": 1, "weight": -1}]}', ["events", 0, "weight"]),
    "large diversity": ("/v1/recommend", b'{"diversity": 1.5}', ["diversity"]),
    "empty placement": ("/v1/recommend", b'{"placement": ""}', ["placement"]),
    "NUL placement": ("/v1/recommend", rb'{"placement": "a\u0000"}', ["placement"]),
    "surrogate placement": ("/v1/recommend", rb'{"placement": "\ud800"}', ["placement"]),
    "negative offset": ("/v1/recommend", b'{"offset": -1}', ["offset"]),
    **{
        value.decode()[:10]: ("/v1/ratings", rating(value), ["ratings", 0, "rating"])
        for value in (b"NaN", b"-Infinity", b"1e999", b'"4"', b"true", b"null", b"9" * 400)
    },
}


@pytest.mark.parametrize(("path", "body", "field"), BAD_BODIES.values(), ids=BAD_BODIES)
def test_a_bad_body_gets_422_and_the_field_is_named(server, path, body, field):
    response = server.http.post(path, content=body, headers=JSON)
    assert response.status_code == 422
    assert [fault["loc"] for fault in response.json()["detail"]] == [["body", *field]]
    assert len(response.content) < 500


@pytest.mark.parametrize(
    ("query", "field"),
    [("", "item_id"), ("item_id=%ff", "item_id"), ("item_id=1&item_id=2", "item_id"), ("item_id=1&n=x", "n")],
)
def test_a_bad_query_gets_422_and_the_field_is_named(server, query, field):
    response = server.http.get(f"/v1/similar?{query}")
    assert (response.status_code, response.json()["detail"][0]["loc"]) == (422, ["query", field])


def test_a_byte_order_mark_and_a_charset_change_nothing(server):
    body = '{"user_id": "é", "item_id": 1}'.encode("utf-8-sig")
    headers = {"Content-Type": "Application/JSON; charset=utf-8"}
    answer = server.http.post("/v1/predict", content=body, headers=headers).json()
    assert answer == server.get("/v1/predict", user_id="é", item_id=1)


def test_the_longest_batch_is_answered(server):
    answer = server.post("/v1/predict/batch", user_ids=[1] * 50_000, item_ids=[2] * 50_000)
    assert len(answer["ratings"]) == 50_000


def test_a_large_body_is_refused_before_it_is_sent(server):
    with closing(http.client.HTTPConnection("127.0.0.1", server.port, timeout=10)) as connection:
        connection.request("POST", "/v1/predict", headers=JSON | {"Content-Length": str(4 * 2**20 + 1)})
        assert connection.getresponse().status == 413


@pytest.mark.parametrize(("extra", "status"), [(0, 200), (1, 413)])
def test_a_chunked_body_has_the_same_limit(server, extra, status):
    chunks = [b"{}", b" " * (4 * 2**20 - 2 + extra)]
    assert server.http.post("/v1/recommend", content=iter(chunks), headers=JSON).status_code == status


@pytest.mark.parametrize(("path", "status"), [("/v1/nothing", 404), ("/v1/recommend", 405)])
def test_an_unknown_route_is_refused_in_the_same_shape(server, path, status):
    response = server.http.get(path)
    assert (response.status_code, response.json()["detail"][0]["loc"]) == (status, ["path"])


def test_a_wrong_method_is_told_all_of_the_right_ones(server):
    assert server.http.put("/v1/ratings").headers["allow"] == "POST, GET, DELETE"


def test_no_answer_about_a_user_may_be_cached(server):
    for path in "/v1/predict?user_id=1&item_id=1", "/v1/history?user_id=1", "/v1/history":
        assert server.http.get(path).headers["cache-control"] == "no-store"


def test_head_has_the_status_of_get(server):
    assert [server.http.head(f"/v1/similar?item_id={item}").status_code for item in (1, 999)] == [200, 404]


def test_every_route_is_documented(server):
    paths = server.get("/openapi.json")["paths"]
    assert {path: sorted(methods) for path, methods in paths.items()} == {
        "/v1/predict": ["get", "post"],
        "/v1/ratings": ["delete", "get", "post"],
        "/v1/items": ["get", "put"],
        "/v1/users": ["delete"],
        **{path: ["post"] for path in ("/v1/predict/batch", "/v1/recommend", "/v1/events")},
        **{path: ["get"] for path in ("/v1/similar", "/v1/audience", "/v1/history", "/v1/model")},
        **{path: ["get"] for path in ("/", "/healthz", "/readyz", "/metrics")},
    }
    assert "swagger-ui" in server.http.get("/docs").text


def test_schemathesis_finds_no_fault(serve, own_run, tmp_path, repeats):
    # Left out: that valid input is always accepted. No schema can say that two lists are equally long.
    checks = "--checks all --exclude-checks positive_data_acceptance --phases coverage,fuzzing"
    options = f"{checks} --seed 0 --max-examples {repeats('RECSYS_TEST_EXAMPLES', 10)}".split()
    with serve(own_run, key="secret") as server:
        command = [sys.executable, "-m", "schemathesis.cli", "run", f"{server.url}/openapi.json", *options]
        command += ["--header", "Authorization: Bearer secret"]
        result = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=False)
    assert result.returncode == 0, result.stdout + result.stderr
    assert "Traceback" not in server.log()
