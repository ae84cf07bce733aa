import json
import shutil
import threading
from concurrent.futures import ThreadPoolExecutor
from copy import copy

import pandas as pd
import pytest
import torch

import recsys
from recsys.runs import folder as run_folder

RATINGS = {"1": 5.0, "2": 1.0}


def truncate(folder):
    tensors = next(folder.glob("*.safetensors"))
    tensors.write_bytes(tensors.read_bytes()[:1000])


def claim_a_newer_format(folder):
    (folder / "manifest.json").write_text(json.dumps({"format": 99}))


def publish(model, run, damage=None):
    """Saves elsewhere and copies in, so that a version is damaged before the server can see it."""
    folder = model.save(run.with_name("elsewhere"))
    copied = shutil.copytree(folder, run / "versions" / folder.name)
    if damage:
        damage(copied)
    (run / "pointer").write_text(f"{folder.name}\n{(run / 'current').read_text()}")
    (run / "pointer").replace(run / "current")
    return folder.name


def expected_answers(model):
    model = copy(model)
    model.observe(
        pd.DataFrame({"user_id": "ada", "item_id": list(RATINGS), "rating": list(RATINGS.values())})
    )
    known, stored = model.predict([1, "ada"], 21)["rating"]
    return [[known], [stored], [known, stored] * 150, model.recommend("ada")["rating"].tolist()]


def answers(client):
    """Each kind of request, as (version, ratings)."""
    for user in 1, "ada":
        one = client.get("/v1/predict", params={"user_id": user, "item_id": 21}).raise_for_status().json()
        yield one["model"], [one["rating"]]
    body = {"user_ids": [1, "ada"] * 150, "item_ids": [21] * 300}
    batch = client.post("/v1/predict/batch", json=body).raise_for_status().json()
    yield batch["model"], batch["ratings"]
    listed = client.post("/v1/recommend", json={"user_id": "ada"}).raise_for_status().json()
    yield listed["model"], [item["rating"] for item in listed["items"]]


def test_swaps_under_load_fail_no_request_and_mix_no_models(serve, own_run, other_model, repeats, eventually):
    models = [recsys.load(own_run), copy(other_model)]
    first, second = map(expected_answers, models)
    assert all(one != pytest.approx(other, abs=1e-3) for one, other in zip(first, second, strict=True))
    poisoned = recsys.load(own_run)
    with torch.inference_mode():
        for parameter in poisoned.module().parameters():
            parameter.fill_(torch.nan)
    faults = [
        (models[0], truncate),
        (poisoned, None),
        (models[0], claim_a_newer_format),
        (models[0], shutil.rmtree),
    ]
    expected, seen, stop = {models[0].version: first}, [], threading.Event()

    def load(server):
        with server.client() as client:
            while not stop.is_set():
                seen.extend(enumerate(answers(client)))

    with serve(own_run) as server, ThreadPoolExecutor(3) as pool:
        server.rate("ada", RATINGS)
        clients = [pool.submit(load, server) for _ in range(3)]
        try:
            eventually(lambda: seen)
            for swap in range(repeats("RECSYS_TEST_SWAPS", 4)):
                model, damage = faults[swap % 4]
                publish(model, own_run, damage)
                eventually(lambda swap=swap: server.log().count("was refused") == swap + 1)
                assert server.get("/readyz")["status"] == "degraded"
                version = publish(models[1 - swap % 2], own_run)
                expected[version] = (second, first)[swap % 2]
                eventually(lambda version=version: seen[-1][1][0] == version)
        finally:
            stop.set()
        assert [client.exception() for client in clients] == [None] * 3
        assert server.get("/readyz")["status"] == "ready"
        assert server.metric("recsys_model_rejections_total") == len(expected) - 1
        assert (
            server.metric("recsys_model_workers") == server.metric("recsys_model_workers", model=version) == 1
        )

        models[0].save(own_run)
        eventually(lambda: server.get("/v1/model")["model"] == models[0].version)
        run_folder.rollback(own_run)
        eventually(lambda: server.get("/v1/model")["model"] == version)

        late = publish(models[1], own_run, truncate)
        eventually(lambda: not server.get("/readyz")["model_is_current"])
        whole = own_run.with_name("elsewhere") / "versions" / late
        shutil.copytree(whole, own_run / "versions" / late, dirs_exist_ok=True)  # a slow copy finishes
        eventually(lambda: server.get("/v1/model")["model"] == late)

    assert {version for _, (version, _) in seen} == expected.keys()
    for kind, (version, ratings) in seen:
        assert ratings == pytest.approx(expected[version][kind], abs=1e-5)
