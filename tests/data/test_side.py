import numpy as np
import pandas as pd
import pytest

from recsys.data.dataset import load_dataset
from recsys.data.options import ReadOptions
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
        ["1990-05-01", "01-Jan-2000", None, "3/4/2010"],
        pd.to_datetime(["1990-05-01", "2000-01-01", None, "2010-04-03"]),
    ],
)
def test_amounts_and_dates_are_numbers(cells):
    assert features(items(pd.DataFrame({"id": [1, 2, 3, 4], "x": cells}))) == {"x": [-1.22, 0, 0, 1.22]}


def test_identifiers_free_text_and_constants_are_left_out():
    n = np.arange(200)
    columns = {"imdbId": n * 7, "plot": [f"Plot {k}" for k in n], "shop": "main", "raw": [{"a": 1}] * 200}
    table = items(pd.DataFrame({"id": n, "brand_id": n % 2, **columns}))
    assert table.encoder.names == ["brand_id=0", "brand_id=1"]
    assert (table.titles, table.tags) == (None, None)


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
