"""`create_app`, in a user's own program."""

import asyncio
import copy
from contextlib import closing, suppress

import httpx
import pytest
import torch
from fastapi import Depends, FastAPI, HTTPException, Request, Response
from fastapi.middleware.cors import CORSMiddleware
from fastapi.responses import PlainTextResponse
from fastapi.testclient import TestClient
from recsys_service import create_app
from recsys_service.worker import Worker

from recsys.store import RatingStore, default_store

PAIR = {"user_id": 1, "item_id": 2}
REQUESTS = [
    ("POST", "/v1/predict", {"json": PAIR}),
    ("GET", "/v1/predict", {"params": PAIR | {"distribution": True}}),
    ("POST", "/v1/recommend", {"json": {"user_id": 1, "reasons": 1}}),
    ("POST", "/v1/predict/batch", {"json": {"user_ids": [1], "item_ids": [2]}}),
    ("DELETE", "/v1/users", {"params": {"user_id": "nobody"}}),
    ("POST", "/v1/predict", {"json": {"user_id": 1}}),
    ("POST", "/v1/recommend", {"content": b"{}"}),
]
STATUSES = [200, 200, 200, 200, 200, 422, 415]


@pytest.fixture
def app(own_run):
    return create_app(own_run)


def responses(app, prefix="", **options):
    with TestClient(app, **options) as client:
        return [client.request(method, prefix + path, **request) for method, path, request in REQUESTS]


def statuses(app, prefix="", **options):
    return [response.status_code for response in responses(app, prefix, **options)]


def members_only(request: Request):
    if "x-member" not in request.headers:
        raise HTTPException(403, "Members only")


def assert_members_only(app, prefix=""):
    refusals = [(response.status_code, response.json()) for response in responses(app, prefix)]
    assert refusals == [(403, {"detail": "Members only"})] * len(REQUESTS)
    assert statuses(app, prefix, headers={"x-member": "ada"}) == STATUSES


def test_the_fast_path_answers_as_fastapi_does(app, monkeypatch):
    routed, route = [], app.router.middleware_stack

    async def note(scope, receive, send):
        routed.append(scope.get("path"))
        await route(scope, receive, send)

    monkeypatch.setattr(app.router, "middleware_stack", note)
    fast = responses(app)
    assert [response.status_code for response in fast] == STATUSES
    assert set(routed) == {None, "/v1/users"}
    app.dependency_overrides[members_only] = lambda: None
    slow = responses(app)
    assert {"/v1/predict", "/v1/recommend"} <= set(routed)
    assert [(r.json(), dict(r.headers)) for r in slow] == [(r.json(), dict(r.headers)) for r in fast]


def test_a_dependency_guards_all_that_a_key_would(own_run):
    app = create_app(own_run, dependencies=[Depends(members_only)])
    assert_members_only(app)
    assert TestClient(app).get("/healthz").status_code == 200
    app.dependency_overrides[members_only] = lambda: None
    assert statuses(app) == STATUSES


@pytest.mark.parametrize("to_each_route", [False, True])
def test_a_dependency_holds_even_if_it_is_added_after_the_first_request(app, to_each_route):
    assert statuses(app) == STATUSES
    for owner in app.own_routes if to_each_route else [app.router]:
        owner.dependencies.append(Depends(members_only))
    assert_members_only(app)


def test_middleware_sees_every_answer_even_a_missing_key(own_run):
    app = create_app(own_run, api_key="secret")
    app.add_middleware(CORSMiddleware, allow_origins=["https://shop.example"])
    origin = {"origin": "https://shop.example"}
    answers = responses(app, headers=origin | {"authorization": "Bearer secret"}) + responses(
        app, headers=origin
    )
    assert [answer.status_code for answer in answers] == STATUSES + [401] * len(STATUSES)
    assert all("access-control-allow-origin" in answer.headers for answer in answers)


def test_an_added_exception_handler_is_used(app):
    app.add_exception_handler(422, lambda request, error: PlainTextResponse("Wrong", 400))
    assert TestClient(app).post("/v1/predict", json={}).text == "Wrong"


def test_a_mounted_app_follows_the_store_and_the_run_without_its_lifespan(app, own_run, model, eventually):
    def stored():
        return len(client.get("/recs/v1/ratings?user_id=ada").json()["ratings"])

    shop = FastAPI()
    shop.mount("/recs", app)
    with closing(RatingStore(str(default_store(own_run)))) as store, TestClient(shop) as client:
        store.put({("ada", "1"): 5})
        assert stored() == 1
        store.put({("ada", "2"): 5})
        eventually(lambda: stored() == 2)
        version = copy.copy(model).save(own_run).name
        eventually(lambda: client.get("/recs/readyz").json()["model"] == version)
        assert 'route="/v1/ratings"' in client.get("/recs/metrics").text
        assert client.get("/recs/static/index.html").status_code == 200


@pytest.mark.parametrize("owner", ["shop", "section"])
def test_the_dependencies_of_an_outer_app_hold(app, owner):
    shop, section = FastAPI(), FastAPI()
    shop.mount("/section", section)
    section.mount("/recs", app)
    assert statuses(shop, "/section/recs") == STATUSES
    {"shop": shop, "section": section}[owner].router.dependencies.append(Depends(members_only))
    assert_members_only(shop, "/section/recs")


@pytest.mark.parametrize("mounted", [False, True])
def test_a_dependency_may_read_the_body_and_set_headers(app, mounted):
    async def echo(request: Request, response: Response):
        response.headers["x-user"] = f"{request.app.title} {(await request.json())['user_id']}"

    outer = FastAPI(title="shop") if mounted else app
    outer.router.dependencies.append(Depends(echo))
    if mounted:
        outer.mount("", app)
    response = TestClient(outer).post("/v1/predict", json=PAIR)
    assert (response.json()["item_id"], response.headers["x-user"]) == ("2", f"{outer.title} 1")


def test_included_routes_keep_the_key_and_take_further_dependencies(own_run):
    shop = FastAPI()
    shop.include_router(create_app(own_run).router, prefix="/open", dependencies=[Depends(members_only)])
    shop.include_router(create_app(own_run, api_key="secret").router, prefix="/keyed")
    assert_members_only(shop, "/open")
    assert set(statuses(shop, "/keyed")) == {401}


def test_the_loop_can_end_even_if_a_check_swallows_its_cancellation(own_run):
    worker, calls = Worker(own_run, str(default_store(own_run))), []

    async def stubborn():
        calls.append(None)
        if len(calls) > 2:
            raise asyncio.CancelledError  # lets the test fail, where it would hang
        with suppress(asyncio.CancelledError):
            await asyncio.sleep(60 if len(calls) == 2 else 0)

    async def start_and_leave():
        worker.checks = [stubborn]
        await worker.start()
        while len(calls) < 2:
            await asyncio.sleep(0.01)

    asyncio.run(start_and_leave())
    assert len(calls) == 2


def test_torch_keeps_to_the_cores_of_a_container(own_run, monkeypatch):
    monkeypatch.setattr("recsys_service.app.usable_cores", lambda: 1)
    before = torch.get_num_threads()
    torch.set_num_threads(3)
    create_app(own_run)
    after = torch.get_num_threads()
    torch.set_num_threads(before)
    assert after == 1


def test_a_host_name_must_be_the_servers_own_or_an_allowed_one(own_run):
    async def status(host):
        async with httpx.AsyncClient(transport=httpx.ASGITransport(app)) as client:
            return (await client.get("http://test/v1/model", headers={"host": host})).status_code

    app = create_app(own_run, allowed_hosts=["shop.example"])
    assert [asyncio.run(status(host)) for host in ("test", "shop.example", "other.example")] == [
        200,
        200,
        403,
    ]
