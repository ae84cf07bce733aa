import json
import re

import numpy as np
import pandas as pd
import pytest

from recsys.data.dataset import load_dataset
from recsys.data.options import ReadOptions
from recsys.data.side import with_changes
from recsys.data.side.features import DIRECTIONS, Encoder
from recsys.errors import RecsysError

RATINGS = pd.DataFrame({"user": [1, 2], "item": [1, 2], "rating": [3, 4]})
ITEMS = pd.DataFrame(
    {
        "title": ["Dune (1980)", "Élan (1990)", None, "Fog, The (2000)"],
        "movieId": [4, 3, 2, 1],
        "genres": ["Drama|Noir", "drama", "(no genres listed)", "Noir|Drama"],
        "price": [1.0, None, 3.0, 2.0],
    }
)


def items(table, **options):
    return load_dataset(RATINGS, ReadOptions(**options), items=table).items


def encoded(encoder, posted):
    rows = np.arange(len(posted))
    before = np.zeros((len(posted), len(encoder.names)), np.float32)
    return encoder.revised(before, rows, encoder.with_posts({}, rows, posted, 0), "features")


def features(table):
    return dict(zip(table.encoder.names, table.features.T.astype(float).round(2).tolist(), strict=True))


@pytest.mark.parametrize("form", ["frame", "csv", "parquet", "lists"])
def test_titles_tags_and_features_from_every_form(write, form):
    table = items(
        {
            "frame": ITEMS,
            "csv": write(ITEMS.to_csv(sep=";", decimal=",")),
            "parquet": write(ITEMS.to_parquet(), "items.parquet"),
            "lists": ITEMS.assign(genres=ITEMS["genres"].str.split("|")),
        }[form]
    )
    assert table.ids.ids.to_pylist() == ["1", "2", "3", "4"]
    assert table.titles.to_pylist() == ["Fog, The (2000)", None, "Élan (1990)", "Dune (1980)"]
    assert table.tags.to_pylist() == [["Noir", "Drama"], [], ["drama"], ["Drama", "Noir"]]
    assert features(table) == {
        "genres=drama": [1, 0, 1, 1],
        "genres=noir": [1, 0, 0, 1],
        "price": [0, 1.22, 0, -1.22],
        "year": [1.22, 0, 0, -1.22],
    }


@pytest.mark.parametrize(
    "cells",
    [
        ["$1.50", "$2.50", "n/a", "$3.50"],
        ["1 kg", "2 kg", "", "3 kg"],
        ["500.5", "1,500.5", "?", "2,500.5"],
        ["500,5", "1.500,5", "-", "2.500,5"],
        ["1990-01-01", "01-Jan-2000", None, "1/2/2010"],
        pd.to_datetime(["2024-05-01 06:00", "2024-05-01 12:00", None, "2024-05-01 18:00"]),
    ],
)
def test_amounts_and_dates_are_numbers(cells):
    assert features(items(pd.DataFrame({"id": [1, 2, 3, 4], "x": cells}))) == {"x": [-1.22, 0, 0, 1.22]}


def test_identifiers_free_text_and_constants_give_no_feature():
    n = np.arange(200)
    columns = {"imdbId": n * 7, "plot": [f"Plot {k}" for k in n], "shop": "main", "raw": [{"a": 1}] * 200}
    table = items(pd.DataFrame({"id": n, "brand_id": n % 2, **columns}))
    assert table.encoder.names == ["brand_id=0", "brand_id=1"]
    assert (table.titles, table.tags) == (None, None)
    assert table.unused == {
        "imdbId": "identifiers or free text",
        "plot": "identifiers or free text",
        "shop": "empty, or the same in every row",
        "raw": "empty, or nested records",
    }


def test_the_summary_names_the_columns_that_give_no_feature():
    table = pd.DataFrame({"id": [1, 2], "imdbId": [7, 8], "price_paid": [1, 3], "shop": "main"})
    summary = load_dataset(RATINGS.assign(note="x"), items=table).summary()
    assert "columns not needed: 'note'" in summary
    assert "1 feature from price_paid" in summary
    assert (
        "no feature: 'imdbId' (identifiers or free text); 'shop' (empty, or the same in every row)" in summary
    )


def test_the_most_frequent_labels_are_kept():
    tags = ["|".join(f"t{tag}" for tag in range(count)) for count in range(100)]
    table = items(pd.DataFrame({"id": range(100), "tags": tags}))
    assert table.encoder.names == [f"tags=t{tag}" for tag in range(64)]


def test_a_table_without_a_header(write):
    table = items(write("1,Fog,Noir|Drama\n2,Dune,Drama\n"))
    assert (table.titles.to_pylist(), table.tags.to_pylist()[0]) == (["Fog", "Dune"], ["Noir", "Drama"])


def test_titles_are_plain_composed_text():
    table = items(pd.DataFrame({"id": [1], "name": ["Cafe\u0301\xa0\x1bNoir\n"]}))
    assert table.titles.to_pylist() == ["Café Noir"]


def test_the_last_row_of_a_repeated_id_wins(caplog):
    assert items(pd.DataFrame({"id": [1, 1], "title": ["Old", "New"]})).titles.to_pylist() == ["New"]
    assert "dropped 1 earlier row" in caplog.text


def test_users_and_a_chosen_id_column():
    users = pd.DataFrame({"age": [20, 40], "who": [2, 1]})
    dataset = load_dataset(
        RATINGS.rename(columns={"user": "who"}), ReadOptions(user_column="who"), users=users
    )
    assert features(dataset.users) == {"age": [1, -1]}


def test_a_table_of_other_ids_is_refused():
    with pytest.raises(RecsysError, match="describes none of the items"):
        items(pd.DataFrame({"id": ["tt1", "tt2"], "genre": "Drama"}))


@pytest.mark.parametrize(
    ("name", "cells"),
    [
        ("genres", [["Café", None, "Sci-Fi"], None]),
        ("genres", ["['Café', 'Sci-Fi']", "[]"]),
        ("genres", ["['Café' 'Sci-Fi']", ""]),
        ("genres", [json.dumps(["Café", "Sci-Fi"]), None]),
        ("genres", ["{Café,Sci-Fi}", "{}"]),
        ("genres", ["[{'id': 1, 'name': 'Café'}, {'id': 2, 'name': 'Sci-Fi'}]", "[]"]),
        ("genres", [[{"id": 1, "name": "Café"}, {"id": 2, "name": "Sci-Fi"}], []]),
        ("categories", [[["Café"], ["Sci-Fi"]], []]),
        ("class:token_seq", ["Café|Sci-Fi", ""]),
        ("genre:token_seq", ["Café Sci-Fi", ""]),
        ("moods", ["['Café', 'Sci-Fi']", "[]"]),
    ],
)
def test_tags_in_every_way_of_writing_a_list(name, cells):
    assert items(pd.DataFrame({"id": [1, 2], name: cells})).tags.to_pylist() == [["Café", "Sci-Fi"], []]


@pytest.mark.parametrize(
    ("content", "title"),
    [
        ('"id";"title"\n"1";"The \\"Red\\" Pot"\n"2";"B"\n', 'The "Red" Pot'),
        ('id,title\n1,"C:\\ and ""\\""x"\n2,"two\nlines"\n', 'C:\\ and "\\"x'),
        ('id\ttitle\n1\t"Red" Pot\n2\tB\n', '"Red" Pot'),
        ("1,1990,Oil, Salt and Tea\n2,NULL,B\n3,1992,C\n", "Oil, Salt and Tea"),
        ("Game_ID\tGame Name\n1\tQuest\n2\tB\n", "Quest"),
    ],
)
def test_titles_arrive_whole(write, content, title):
    assert items(write(content)).titles[0].as_py() == title


@pytest.mark.parametrize("form", ["columns", "lists", "json", "numpy"])
def test_embeddings_keep_their_likeness_and_push_nothing_out(write, form):
    random, n = np.random.default_rng(0), np.arange(300)
    vectors = random.normal(size=(3, 384))[n % 3] + random.normal(size=(300, 384))
    embedding = {
        "columns": lambda: pd.DataFrame(vectors).add_prefix("emb_"),
        "lists": lambda: pd.DataFrame({"embedding": list(vectors)}),
        "json": lambda: pd.DataFrame({"embedding": map(json.dumps, vectors.tolist())}),
        "numpy": lambda: pd.DataFrame({"embedding": map(str, vectors)}),
    }[form]()
    frame = pd.concat([pd.DataFrame({"id": n, "genres": [f"g{k % 60}" for k in n]}), embedding], axis=1)
    table = items(frame if form == "lists" else write(frame.to_csv(index=False)))
    assert sum(name.startswith("genres=") for name in table.encoder.names) == 60
    compressed = table.features[:, [name.startswith("emb") for name in table.encoder.names]]
    assert compressed.shape[1] == DIRECTIONS
    assert ((compressed @ compressed[:3].T).argmax(1) == n % 3).all()
    record = {"embedding": vectors[7].tolist()} | embedding.iloc[7].to_dict()
    np.testing.assert_allclose(
        encoded(table.encoder, [{"tags": ["g7"], "features": record}])[0], table.features[7], atol=1e-4
    )


BOOKS = pd.DataFrame({"user": 1, "book_id": range(1, 7), "rating": 3})
TITLES = [f"Book {n}" for n in range(1, 7)]


@pytest.mark.parametrize(
    "columns",
    [
        {"shop_book_id": range(2, 8), "isbn": list("abcdef"), "book_id": range(1, 7)},
        {"id": range(6, 0, -1), "book_id": range(1, 7)},
        {"isbn": list("abcdef"), "author_id": [1, 1, 2, 2, 3, 3], "id": range(1, 7)},
        {"id": range(1, 7), "book": TITLES},
        {"number": range(1, 7), "isbn": list("abcdef")},
    ],
)
def test_the_column_that_matches_the_ratings_is_joined(columns):
    table = load_dataset(BOOKS, items=pd.DataFrame({**columns, "title": TITLES})).items
    assert (table.ids.ids.to_pylist(), table.titles.to_pylist()) == (list("123456"), TITLES)


def test_two_plausible_joins_are_refused_until_one_is_chosen():
    table = pd.DataFrame({"id": range(1, 7), "book_id": range(3, 19, 3), "title": TITLES})
    with pytest.raises(RecsysError, match=r"'id' matches 6 items.*'book_id' matches 2.*items_id_column"):
        load_dataset(BOOKS, items=table)
    chosen = load_dataset(BOOKS, ReadOptions(items_id_column="id"), items=table)
    assert chosen.items.titles.to_pylist() == TITLES


def test_a_table_that_goes_by_another_column_of_the_ratings_is_refused():
    ratings = pd.DataFrame({"user": 1, "asin": ["a", "b2"], "parent_asin": ["a", "b"], "rating": 3})
    table = pd.DataFrame({"title": ["A", "B"], "parent_asin": ["a", "b"]})
    with pytest.raises(RecsysError, match=r"goes by 'parent_asin'.*'asin'.*item_column"):
        load_dataset(ratings, items=table)
    assert (
        load_dataset(ratings, ReadOptions(item_column="parent_asin"), items=table).items.encoder.id_column
        == "parent_asin"
    )


def test_an_item_table_shows_that_users_and_items_are_swapped(write):
    ratings = write("pot,ann,3\npan,bob,4\n")
    assert "if 'pot' is not a user and 'ann' an item" in load_dataset(ratings).summary()
    with pytest.raises(RecsysError, match=re.escape("describes its column 1, not 2")):
        load_dataset(ratings, items=pd.DataFrame({"title": ["Pot", "Pan"], "sku": ["pot", "pan"]}))


def test_a_side_table_has_its_own_encoding(write):
    ratings, table = (
        write("user,item,rating\n1,é,3\n".encode("utf-16")),
        write("id,title\né,Crème\n", "i.csv"),
    )
    with pytest.raises(RecsysError, match="items_encoding"):
        load_dataset(ratings, ReadOptions(encoding="utf-16"), items=table)
    options = ReadOptions(encoding="utf-16", items_encoding="utf-8")
    assert load_dataset(ratings, options, items=table).items.titles.to_pylist() == ["Crème"]


@pytest.mark.parametrize(
    "cells", [[True, False, None], ["Yes", "no", ""], [12, 0, 3], ["in stock", "sold out", "1"]]
)
@pytest.mark.parametrize("name", ["available", "In Stock"])
def test_availability_is_no_feature(name, cells):
    table = items(pd.DataFrame({"id": [1, 2, 3], name: cells}))
    assert (table.available.tolist(), table.encoder.names) == ([True, False, True], [])


def test_a_saved_encoder_gives_a_new_item_the_features_of_its_twin():
    table = items(ITEMS)
    encoder = Encoder.model_validate_json(table.encoder.model_dump_json())
    given = {"Price": "1", "colour": "red"}
    twin = {"title": "Another (1980)", "tags": ["NOIR", "Drama", "New"], "features": given}
    np.testing.assert_array_equal(encoded(encoder, [twin])[0], table.features[3])


def test_changes_leave_the_rest_as_it_is():
    before = items(ITEMS)
    changes = [
        {"item_id": 1, "features": {"price": 3}},
        {"item_id": "9", "title": "New (1980)", "tags": ["Noir"]},
        {"item_id": "1", "available": False, "title": None},
    ]
    table = with_changes(before, changes)
    assert table.titles.to_pylist() == [*before.titles.to_pylist(), "New (1980)"]
    assert table.tags.to_pylist() == [*before.tags.to_pylist(), ["Noir"]]
    assert table.available.tolist() == [False, True, True, True, True]
    assert features(table) == {
        "genres=drama": [1, 0, 1, 1, 0],
        "genres=noir": [1, 0, 0, 1, 1],
        "price": [1.22, 1.22, 0, -1.22, 0],
        "year": [1.22, 0, 0, -1.22, -1.22],
    }
    assert table.take(table.available).ids.ids.to_pylist() == ["2", "3", "4", "9"]
    assert features(with_changes(before, [])) == features(before)


def test_changes_alone_make_a_table():
    changes = [{"item_id": n, "tags": ["ab"[n % 2]], "features": {"size": n % 2}} for n in range(4)]
    table = with_changes(None, changes)
    assert features(table) == {"size": [-1, 1, -1, 1], "tags=a": [1, 0, 1, 0], "tags=b": [0, 1, 0, 1]}
    assert with_changes(None, [{"item_id": 1, "available": False}]).available.tolist() == [False]


def test_a_row_of_totals_is_no_item(write):
    assert items(write("id,price\n1,2\n2,3\nTotal,5\n")).ids.ids.to_pylist() == ["1", "2"]
    write("id,price\n1,2\nTotal,2\n", "items/1.csv")
    folder = write("id,price\n2,3\nTOTAL,3\n", "items/2.csv").parent
    assert items(folder).ids.ids.to_pylist() == ["1", "2"]


def test_an_items_features_do_not_depend_on_how_the_others_in_its_batch_are_written():
    encoder = items(ITEMS).encoder
    by_text, by_list = {"features": {encoder.tags_column: "Noir|Drama"}}, {"tags": ["Noir", "Drama"]}
    alone = encoded(encoder, [by_list])
    assert alone.any()
    np.testing.assert_array_equal(encoded(encoder, [by_text, by_list]), alone.repeat(2, 0))
