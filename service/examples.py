"""Gives the API's reference examples that work against the model being served."""

import json
from copy import deepcopy
from typing import Any

from recsys.state.snapshot import Snapshot

# The reference is public, so it names no real user.
USER, ITEM = "example-user", "example-item"


def with_examples(openapi: dict[str, Any], snapshot: Snapshot) -> dict[str, Any]:
    model, popular = snapshot.model, snapshot.lists.order[: min(2, snapshot.catalogue.unknown)]
    first, second = model.catalogue.fitted.labels(popular[[0, -1]]).to_pylist()
    openapi = deepcopy(openapi)
    paths = openapi["paths"]
    bodies: dict[str, Any] = {
        "/v1/recommend": {"events": [{"item_id": first}], "n": 5, "reasons": 1},
    }
    rows: dict[str, dict[str, Any]] = {
        "events": {"user_id": USER, "item_id": ITEM},
        "items": {"item_id": ITEM, "title": "An example", "tags": ["Comedy"]},
    }
    if model.record.scale is None:
        del paths["/v1/predict"], paths["/v1/predict/batch"], paths["/v1/ratings"]["post"]
    else:
        ratings = [{"item_id": first, "rating": model.record.scale.high}]
        bodies |= {
            "/v1/predict": {"user_id": USER, "item_id": second, "ratings": ratings},
            "/v1/predict/batch": {"user_ids": [USER, USER], "item_ids": [first, second]},
            "/v1/recommend": {"ratings": ratings, "n": 5, "reasons": 1},
        }
        rows["ratings"] = {"user_id": USER, "item_id": ITEM, "rating": model.record.scale.high}
    # Even a row of made-up ids would move the trends and reach the next training, so a write sends none.
    notes = {}
    for name, row in rows.items():
        bodies[f"/v1/{name}"] = {name: []}
        notes[f"/v1/{name}"] = f"The example stores nothing. A real request: `{json.dumps({name: [row]})}`"
    ids = {"user_id": USER, "item_id": first}
    for path, operations in paths.items():
        for operation in operations.values():
            if path in bodies and "requestBody" in operation:
                operation["requestBody"]["content"]["application/json"]["example"] = bodies[path]
                if path in notes:
                    operation["requestBody"]["description"] = notes[path]
            for parameter in operation.get("parameters", ()):
                if parameter.get("required") and parameter["name"] in ids:
                    parameter["example"] = ids[parameter["name"]]
    return openapi
