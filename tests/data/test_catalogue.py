import copy
import io
import json
import os
import pickle
import random
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from recsys.data.catalogue import Catalogue
from recsys.data.dataset import load_dataset
from recsys.data.ids import Vocabulary
from recsys.data.side import with_changes
from recsys.data.side.changes import changed_items
from recsys.errors import RecsysError

RATINGS = pd.DataFrame({"user": [1, 2], "item": [1, 2], "rating": [3, 4]})
SHOP = pd.DataFrame(
    {
        "id": [1, 2, 3, 4],
        "name": ["Kite (2001)", "Ball (2003)", None, "Bone"],
        "category": ["Toys", "Toys|Sport", "Pets > Dog Food", None],
        "brand": ["Acme", "acme", "Zed", None],
        "price": [1.0, None, 3.0, 2.0],
        "published_at": ["2024-05-01T06:00:00Z", "2024-05-01T12:00:00Z", None, "2024-05-01T18:00:00Z"],
        "blurb": ["It flies in any wind", None, "Dogs like it a lot, they say", "n/a"],
        "stock": [5, 0, None, 1],
        "embedding": [[0.5, 1.0, 0.0], [1.5, 3.0, 0.0], None, [1.0, 2.0, 3.0]],
    }
)
ROWS = np.arange(4)
NOON = 1_000.0


def side(frame=SHOP):
    return replace(load_dataset(RATINGS, items=frame).items, modified=NOON)


def saved(table):
    file = io.BytesIO()
    pq.write_table(Catalogue.of(table.ids, table).table, file)
    return Catalogue(pq.read_table(file))


@pytest.fixture(scope="module")
def shop():
    return saved(side())


def found(catalogue, where):
    return sorted(catalogue.describe(np.flatnonzero(catalogue.matching(where)))["item_id"])


def put(catalogue, id, **features):
    return catalogue.updated([{"item_id": id, "features": features}])


def groups(catalogue, field, rows):
    starts, codes = catalogue.labels(field, rows)
    return [part.tolist() for part in np.split(codes, starts[1:-1])]


def state(catalogue):
    ids = sorted(set(catalogue.describe(np.arange(len(catalogue)))["item_id"]) - {""})
    rows = catalogue.rows(ids)
    matrices = (catalogue.features(rows), catalogue.vectors(rows))
    return (
        catalogue.describe(rows),
        [array.tolist() for array in (*matrices, catalogue.available[rows], catalogue.described[rows])],
        catalogue.texts(rows).to_pylist(),
        catalogue.commonest_tags(9),
        [
            groups(catalogue, field, rows)
            for field in ("brand", "price", "tags", "published_at", "year", "stock")
        ],
        [found(catalogue, where) for where in ({"colour": 1939}, {"colour": {"$gt": 1}}, {"tags": "pets"})],
    )


CELLS = [
    1939,
    2.5,
    "1939",
    "unknown",
    "1,234",
    "1,5",
    "$3",
    "Acme",
    "a|b",
    "['x', 'y']",
    ["Zed", 7],
    True,
    None,
]
CELLS += [
    0,
    "2024-06-01",
    "13/02/2024",
    "01/02/2024",
    [0.5, 1, 2],
    [[1], 2],
    {"a": {}},
    10**400,
    "\ud800",
    "",
    [],
]
NAMES = ["price", "Price", "brand", "category", "tags", "year", "published_at", "blurb", "embedding", "stock"]
NAMES += ["colour", "Colour", "description", "name", "item_id", "$"]


def random_change(rng):
    fields = {
        "title": rng.choice(["A (1990)", "B", None]),
        "tags": rng.choice([["Toys"], [], "Pets > Cats|New"]),
        "available": rng.random() < 0.5,
        "available_at": rng.choice([NOON - 1, NOON + 1]),
    }
    features = {name: rng.choice(CELLS) for name in rng.sample(NAMES, 3)}
    return {
        "item_id": rng.choice("1235678"),
        "features": features,
        **dict(rng.sample(list(fields.items()), 2)),
    }


@pytest.mark.parametrize("seed", range(10))
def test_the_state_depends_only_on_each_items_merged_fields(shop, seed):
    rng = random.Random(seed)
    changes = [{"item_id": "9", "features": {"colour": "red"}}, *(random_change(rng) for _ in range(20))]
    running = shop
    for change in changes:
        running = running.updated([change])
    merged = list(changed_items({}, changes).values())
    rng.shuffle(merged)
    assert (
        state(running) == state(shop.updated(changes)) == state(shop.updated(merged[:3]).updated(merged[3:]))
    )
    trained = saved(with_changes(side(), changes))
    for name, test in (("price", {"$gt": 2}), ("colour", {"$gte": 0}), ("colour", "red"), ("colour", None)):
        assert found(trained, {name: test}) == found(running, {name: test})
    ids = list(running.updates)
    assert trained.available[trained.rows(ids)].tolist() == running.available[running.rows(ids)].tolist()


def test_an_update_leaves_the_old_catalogue_and_its_copies_as_they_were(shop):
    first = put(shop, "5", colour=1939, brand="Zed")
    before = state(first)
    first.with_ids(["6"]).updated([{"item_id": n, "title": "X", "features": {"stock": 0}} for n in "15"])
    assert before == state(first) == state(copy.deepcopy(first)) == state(pickle.loads(pickle.dumps(first)))


def test_a_cell_that_does_not_fit_is_missing_whatever_else_is_in_its_batch(shop):
    cells = ["unknown", "n/a", "?", "$3", 3, [3]]
    changed = shop.updated([{"item_id": f"n{n}", "features": {"price": c}} for n, c in enumerate(cells)])
    assert found(changed, {"price": 3}) == ["3", "n3", "n4"]
    price = side().encoder.names.index("price")
    assert changed.features(np.arange(5, 11))[:, price] == pytest.approx([0, 0, 0, 1.22, 1.22, 0], abs=0.01)


def test_an_id_that_nobody_described_is_available_only_where_there_is_no_list_of_items(shop):
    bare = Catalogue.of(Vocabulary(pa.array(["1"])), None)
    grown = bare.with_ids(["2", "1", "2"])
    assert grown.with_ids(["2"]) is grown
    assert (grown.available.tolist(), grown.described.tolist()) == ([True, False, True], [True, False, False])
    assert put(grown, "3").with_ids(["4"]).available.tolist() == [True, False, False, True, False]
    assert not shop.with_ids(["new"]).available[-1]
    assert (bare.features(ROWS[:2]).shape, bare.vectors(ROWS[:2]).shape) == ((2, 0), (2, 0))
    assert (bare.texts(ROWS[:2]).to_pylist(), bare.has_titles, bare.commonest_tags(3)) == (
        ["", ""],
        False,
        [],
    )
    assert put(bare, "1", category="Toys").tagged("toys").tolist() == [0]


@pytest.mark.parametrize(
    ("name", "cells"),
    [
        ("stock", [3, 0, None]),
        ("Stock Quantity", ["1,200", "-1", ""]),
        ("inventory", [1.0, 0.0, 2.0]),
        ("availability", ["preorder", "out of stock", "In stock (22 available)"]),
        ("availability", ["https://schema.org/InStock", "https://schema.org/OutOfStock", "backorder"]),
        ("stock_status", ["instock", "Not in stock", None]),
        ("out_of_stock", [False, True, None]),
        ("sold_out", ["no", "yes", "0"]),
    ],
)
def test_stock_decides_availability_in_a_table_and_in_a_post(name, cells):
    table = side(pd.DataFrame({"id": [1, 2, 3], name: cells}))
    assert (table.available.tolist(), table.encoder.names) == ([True, False, True], [])
    swapped = put(put(saved(table), "1", **{name: cells[1]}), "2", **{name: cells[0]})
    assert swapped.available.tolist() == [False, True, True, False]


@pytest.mark.parametrize(
    ("at", "expected"), [(NOON - 1, [True, False, False]), (NOON + 1, [False, True, False])]
)
def test_the_newer_word_on_stock_wins(shop, at, expected):
    changes = [{"item_id": id, "available": id == "2", "available_at": at} for id in "123"]
    assert shop.updated(changes).available[:3].tolist() == expected
    assert with_changes(side(), changes).available[:3].tolist() == expected


@pytest.mark.parametrize("form", ["file", "folder", "zip"])
@pytest.mark.parametrize(("exported", "available"), [(NOON - 1, False), (NOON + 1, True)])
def test_an_export_overrides_only_what_was_posted_before_it_was_written(write, form, exported, available):
    older, file = write("id,stock\n2,5\n", "items/1.csv"), write("id,stock\n1,5\n", "items/2.csv")
    archive = shutil.make_archive(file.parent, "zip", file.parent)
    for path, time in ((older, 0), (file, exported), (archive, exported)):
        os.utime(path, (time, time))
    table = load_dataset(RATINGS, items={"file": file, "folder": file.parent, "zip": archive}[form]).items
    changes = [{"item_id": 1, "available": False, "available_at": NOON}]
    assert saved(table).updated(changes).available[0] == available
    assert saved(with_changes(table, changes)).available[0] == available


def test_na_is_a_label_among_codes_and_missing_among_names():
    columns = {"id": [1, 2, 3], "region": ["NA", "EU|Global", "n/a"], "brand": ["NA", "Acme", "Zed"]}
    catalogue = put(saved(side(pd.DataFrame(columns))), "4", region="NA", brand="Zed")
    assert found(catalogue, {"region": "NA"}) == ["1", "4"]
    assert (found(catalogue, {"region": None}), found(catalogue, {"brand": None})) == (["3"], ["1"])


def test_stock_that_only_posts_state_is_saved_as_a_mask():
    table = with_changes(side(SHOP.drop(columns="stock")), [{"item_id": 2, "available": False}])
    assert np.arange(5)[saved(table).available].tolist() == [0, 2, 3]


def test_texts_hold_titles_and_descriptions(shop):
    changed = put(put(shop, "5", description="New and good", colour="red"), "2", blurb="Round")
    assert changed.texts(np.arange(6)).to_pylist() == [
        "Kite (2001) It flies in any wind",
        "Ball (2003) Round",
        "Dogs like it a lot, they say",
        "Bone",
        "",
        "New and good",
    ]


def test_vectors_are_centred_and_keep_their_width(shop):
    vectors = put(shop, "5", embedding=[2, 2, 2]).vectors(np.array([0, 2, 4, 5]))
    assert vectors.dtype == np.float32
    assert vectors.tolist() == [[-0.5, -1, -1], [0, 0, 0], [0, 0, 0], [1, 0, 1]]


def test_a_posted_vector_is_kept_by_training_and_is_no_field(shop):
    changes = [{"item_id": "5", "features": {"embedding": [2, 2, 2]}}]
    for catalogue in (shop.updated(changes), saved(with_changes(side(), changes))):
        assert catalogue.vectors(catalogue.rows(["5"])).tolist() == [[1, 0, 1]]
        assert catalogue.fields == shop.fields
        with pytest.raises(RecsysError, match="it is a vector"):
            catalogue.matching({"embedding": 2})


def test_long_vectors_are_compressed_to_256_columns():
    vectors = np.random.default_rng(0).normal(size=(40, 300))
    catalogue = saved(side(pd.DataFrame({"id": range(40), "embedding": list(vectors)})))
    kept, centred = catalogue.vectors(np.arange(40)), vectors - vectors.mean(0)
    assert (kept.shape, catalogue.features(ROWS).shape) == ((40, 256), (4, 16))
    np.testing.assert_allclose(kept @ kept.T, centred @ centred.T, atol=0.01)
    twin = put(catalogue, "twin", embedding=vectors[7].tolist())
    np.testing.assert_allclose(twin.vectors(np.array([41]))[0], kept[7], atol=1e-5)


def test_labels_are_numbered_alike_in_the_table_and_in_posts(shop):
    changed = put(put(shop, "5", brand=["ZED", "zed", "New"], price=3), "1", brand="new")
    assert groups(changed, "brand", np.arange(6)) == [[2], [0], [1], [], [], [2, 1]]
    assert groups(changed, "price", np.array([5, 2, 1])) == [[2], [2], []]
    assert groups(changed, "category", ROWS) == [[2], [1, 2], [0], []]
    with pytest.raises(RecsysError, match="did you mean brand"):
        changed.labels("brnd", ROWS)


def test_tags_are_found_however_they_were_posted(shop):
    changed = put(shop, "5", category="toys").updated([{"item_id": 1, "tags": ["Sport"]}])
    assert (changed.tagged(" TOYS").tolist(), changed.tagged("pets").tolist()) == ([1, 5], [2])
    assert shop.commonest_tags(2) == ["Toys", "Pets > Dog Food"]
    with pytest.raises(RecsysError, match="no item has the tag 'toy'; some are: toys"):
        shop.tagged("toy")


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"features": {"pirce": 1}}, "did you mean price"),
        ({"features": {"Catagory": "x"}}, "did you mean category"),
        ({"features": {"in_stok": False}}, "did you mean in_stock"),
        ({"features": {1: 1}}, "name must be text"),
        ({"features": [1]}, "features must be a dict"),
        ({"available": "no"}, "true or false"),
        ({"price": 1}, "any of title"),
        ({"item_id": None}, "not an id"),
    ],
)
def test_a_malformed_change_is_refused(shop, change, message):
    shop.check(
        [{"item_id": 1, "tags": "a|b", "features": {"Price": "x", "price_eur": 1, "grand": 1, "qty": 1}}]
    )
    with pytest.raises(RecsysError, match=message):
        shop.check([{"item_id": 1, **change}])


@pytest.mark.parametrize("path", sorted(Path(__file__).parents[1].glob("formats/run-[1-4]/**/items.parquet")))
def test_the_tables_of_older_runs_give_the_same_features(path):
    table = pq.read_table(path)
    first = table.slice(0, 1).to_pylist()[0]
    catalogue = Catalogue(table).updated([{"item_id": "twin", "tags": first["tags"]}])
    rows = catalogue.rows([first["item_id"], "twin"])
    np.testing.assert_allclose(catalogue.features(rows), [first.get("features", [])] * 2, atol=1e-6)
    assert set(rows) <= set(catalogue.tagged(first["tags"][0]))


def test_an_older_run_still_takes_a_date_for_its_year():
    encoder = {"groups": [{"columns": ["released"], "mean": [2000], "deviation": [10]}]}
    columns = {"item_id": ["1"], "features": pa.array([[0]], pa.list_(pa.float32(), 1))}
    catalogue = Catalogue(pa.table(columns, metadata={"encoder": json.dumps(encoder), "centre": "[0]"}))
    assert put(catalogue, "1", released="2010-05-01").features(ROWS[:1]).tolist() == [[1]]


@pytest.mark.parametrize("seed", range(5))
def test_any_stored_changes_can_be_trained_on_without_a_table_and_then_replayed(seed):
    rng = random.Random(seed)
    changes = [random_change(rng) for _ in range(12)]
    trained = saved(with_changes(None, changes))
    replayed, rows = trained.updated(changes), np.arange(len(trained))
    assert replayed.describe(rows) == trained.describe(rows)
    assert replayed.available.tolist() == trained.available.tolist()
    np.testing.assert_allclose(replayed.features(rows), trained.features(rows), atol=1e-5)


@pytest.mark.parametrize(
    "cells",
    [
        pd.to_datetime(["2024-05-13 01:00", "2024-05-13 09:00"]).tz_localize("Europe/Berlin"),
        pd.to_datetime(["2024-05-12", "2024-05-14"]).date,
        ["12/05/2024", "14/05/2024"],
        [1_715_500_000, 1_715_600_000],
        [1_715_500_000_000, 1_715_600_000_000],
    ],
)
def test_dates_keep_their_time_in_any_form(cells):
    catalogue = saved(side(pd.DataFrame({"id": [1, 2], "published_at": cells})))
    changed = put(catalogue, "3", published_at=cells[1])
    assert found(changed, {"published_at": {"$gte": "2024-05-13T00:00:00Z"}}) == ["2", "3"]


def test_descriptions_are_found_by_their_name_or_their_words():
    cells = {"notes": "A kite for any wind", "説明": "どんな風でもよく飛ぶ凧です", "body_html": "Red"}
    cells |= {"content_type": "video", "path": "Toys and Games for Children > Kites"}
    catalogue = saved(side(pd.DataFrame({"id": [1], **cells})))
    assert catalogue.texts(ROWS[:1]).to_pylist() == ["Red A kite for any wind どんな風でもよく飛ぶ凧です"]
    assert found(catalogue, {"path": "toys and games for children", "notes": "a kite for any wind"}) == ["1"]
