import operator
import random
from datetime import UTC, datetime

import numpy as np
import pandas as pd
import pytest

from recsys.data.catalogue import Catalogue
from recsys.data.dataset import load_dataset
from recsys.data.side import filters
from recsys.errors import RecsysError

HOURS = [1_714_521_600 + 3600 * hour for hour in range(4)]
VALUES = {
    "price": [0, 1.5, 20, 50],
    "stock": [0, 3, 9],
    "organic": [True, False],
    "brand": ["Acme", "ACME", "Acme Two", "Straße"],
    "brand_id": [7, 8, 70],
    "category": ["Pets", "Pets > Dog Food", "Pets > Dog Food > Dry", "Pets and More", "Toys"],
    "published_at": HOURS,
    "title": ["Kite", "Ball"],
    "size": [1, 2, "Large"],  # only ever posted
}
ORDERS = {"$lt": operator.lt, "$lte": operator.le, "$gt": operator.gt, "$gte": operator.ge}


def iso(seconds):
    return datetime.fromtimestamp(seconds, UTC).isoformat()


def drawn(rng):
    item = {name: rng.choice([*values, None]) for name, values in VALUES.items()}
    item["category"] = rng.sample(VALUES["category"], rng.randrange(3))
    return item | {"published_at": item["published_at"] and iso(item["published_at"])}


@pytest.fixture(scope="module")
def world():
    rng = random.Random(0)
    items = {str(n): drawn(rng) | {"size": None} for n in range(40)}
    frame = pd.DataFrame(items.values()).drop(columns="size").assign(sku=list(items))
    table = load_dataset(pd.DataFrame({"user": [1, 2], "sku": [1, 2], "rating": [3, 4]}), items=frame).items
    posts = {str(n): drawn(rng) for n in range(30, 50)}
    catalogue = Catalogue.of(table.ids, table).with_ids(["bare"])
    changes = [{"item_id": id, "features": features} for id, features in posts.items()]
    return catalogue.updated(changes), items | posts | {"bare": {}}


def random_filter(rng, depth=0):
    if depth < 2 and rng.random() < 0.4:
        return {rng.choice(["$and", "$or"]): [random_filter(rng, depth + 1) for _ in range(2)]}
    name = rng.choice([*VALUES, "item_id"])
    values = VALUES.get(name, ["3", 35, 45, "bare", "BARE"])
    if name in ("price", "stock", "published_at", "size") and rng.random() < 0.5:
        return {name: {test: rng.choice(values[:2]) for test in rng.sample(list(ORDERS), 2)}}
    values = [
        *values,
        None,
        *{"brand": ["STRASSE"], "brand_id": ["7"], "published_at": [iso(HOURS[0])]}.get(name, []),
    ]
    test = rng.choice(["$eq", "$ne", "$in", "$nin"])
    return {name: {test: rng.sample(values, rng.randrange(3)) if "in" in test else rng.choice(values)}}


def passes(item, where):
    ((name, tests),) = where.items()
    if name in ("$and", "$or"):
        return (all if name == "$and" else any)(passes(item, part) for part in tests)

    def plain(value):
        if name == "published_at" and isinstance(value, str):
            value = int(datetime.fromisoformat(value).timestamp())
        return str(value) if name == "item_id" else value.casefold() if isinstance(value, str) else value

    cell = item.get(name)
    cells = [plain(each) for each in (cell if isinstance(cell, list) else [cell]) if each is not None]

    def has(value):
        return not cells if value is None else any(f"{c} > ".startswith(f"{plain(value)} > ") for c in cells)

    def holds(test, operand):
        if test in ORDERS:
            return any(not isinstance(each, str) and ORDERS[test](each, operand) for each in cells)
        return any(map(has, operand if "in" in test else [operand])) != (test in ("$ne", "$nin"))

    return all(holds(*each) for each in tests.items())


def found(catalogue, where):
    return set(catalogue.describe(np.flatnonzero(catalogue.matching(where)))["item_id"])


def test_filters_agree_with_brute_force(world):
    (catalogue, items), rng = world, random.Random(1)
    for _ in range(600):
        where = random_filter(rng)
        assert found(catalogue, where) == {
            id for id in items if passes(items[id] | {"item_id": id}, where)
        }, where


def test_short_forms_and_other_names(world):
    catalogue, items = world
    assert found(catalogue, {}) == set(items)
    assert found(catalogue, {"sku": 3}) == {"3"}
    full = {"$and": [{"category": {"$eq": "Pets > Dog Food"}}, {"brand_id": {"$eq": 7}}]}
    assert found(catalogue, {"tags": "pets>dog food", "Brand ID": 7.0}) == found(catalogue, full) != set()


def nested(depth):
    return {"$or": [nested(depth - 1)]} if depth else {"price": 1}


@pytest.mark.parametrize(
    ("where", "message"),
    [
        ({"prise": 1}, "did you mean price"),
        ({"price": {"lte": 1}}, r"did you mean \$lte"),
        ({"price": {"$where": "1"}}, "no operator"),
        ({"$nor": []}, r"did you mean \$or"),
        ({"$or": []}, "one or more filters"),
        ({"$or": ["price"]}, "a filter is a dict"),
        ({"price": "cheap"}, "price holds numbers"),
        ({"price": {}}, "price holds numbers"),
        ({"price": {"$lt": None}}, "price holds numbers"),
        ({"price": {"$lt": 10**400}}, "price holds numbers"),
        ({"published_at": {"$gt": "yesterday"}}, "ISO 8601"),
        ({"brand": {"$lt": 3}}, "brand holds labels"),
        ({"brand": ["Acme"]}, r"\$in and \$nin take a list"),
        ({"brand": {"$in": "Acme"}}, r"\$in and \$nin take a list"),
        ({"brand": {"$in": [["Acme"]]}}, "give text or a number"),
        ({"brand": {"$in": ["x"] * (filters.MOST_VALUES + 1)}}, "1,000 values"),
        ({"$or": [{"price": 1}] * filters.MOST_KEYS}, "100 fields"),
        ({"brand": "x" * (filters.MOST_CHARACTERS + 1)}, "1,000 characters"),
        (nested(filters.MOST_DEPTH + 1), "5 deep"),
    ],
)
def test_a_wrong_filter_is_refused_with_its_cause(world, where, message):
    with pytest.raises(RecsysError, match=message):
        world[0].matching(where)
