import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from recsys.data.search import TitleSearch

# The most popular first, so that each title that is asked for has a more popular rival.
TITLES = [
    "Another Lighthouse Keeper (2002)",
    "Tell Her Everything (1972)",
    "Italian Summer, The (2012)",
    "Harbour, The (1972)",
    "Harbour: Part III, The (1990)",
    "Harbour: Part II, The (1974)",
    "Return to the Harbour (1984)",
    "Harbour (1931)",
    "Her (2013)",
    "It (2017)",
    "Keeper's List (1993)",
    "Sailor\u2019s Eleven (2001)",
    "Wall of Echoes (2010)",
    "WALL·E (2008)",
    "Beetle-Man 2 (2004)",
    "Beetle-Man (2002)",
    "1984 (1956)",
    "Salt & Pepper (1968)",
    "Night Train (Égarés, Les) (2003)",
    "Große Søen (1999)",
    "Ёлки зелёные (2010)",
    "海辺の小さな家 (2001)",
    "바다의 노래 (2003)",
    "?!",
]


def found(search, query, names):
    return [names[row] for row in search.find(query, -np.arange(len(names)))]


@pytest.mark.parametrize(
    ("query", "first"),
    [
        ("her", "Her (2013)"),
        ("IT", "It (2017)"),
        ("1984", "1984 (1956)"),
        ("keepers list", "Keeper's List (1993)"),
        ("Keeper\u2019s List", "Keeper's List (1993)"),
        ("sailor's 11", "Sailor\u2019s Eleven (2001)"),
        ("wall-e", "WALL·E (2008)"),
        ("walle", "WALL·E (2008)"),
        ("beetleman", "Beetle-Man (2002)"),
        ("beetlemna", "Beetle-Man (2002)"),
        ("beetle man ii", "Beetle-Man 2 (2004)"),
        ("harbour 2", "Harbour: Part II, The (1974)"),
        ("harbor part two", "Harbour: Part II, The (1974)"),
        ("the harbour", "Harbour, The (1972)"),
        ("harbour 1931", "Harbour (1931)"),
        ("the salt and pepper", "Salt & Pepper (1968)"),
        ("ligthouse kee", "Another Lighthouse Keeper (2002)"),
        ("house", "Another Lighthouse Keeper (2002)"),
        ("les egares", "Night Train (Égarés, Les) (2003)"),
        ("grosse soen", "Große Søen (1999)"),
        ("елки", "Ёлки зелёные (2010)"),
        ("家", "海辺の小さな家 (2001)"),
        ("노래", "바다의 노래 (2003)"),
        ("?", "?!"),
    ],
)
def test_the_title_that_was_meant_comes_first(query, first):
    assert found(TitleSearch(TITLES), query, TITLES)[0] == first


def test_whole_words_come_before_parts_and_typos_are_a_last_resort():
    names = ["Mother", "Heroes", "Hen", "Tell Her", "Ask Her"]
    search = TitleSearch(names)
    assert found(search, "her", names) == ["Tell Her", "Ask Her", "Heroes", "Mother"]
    assert found(search, "her zebra", names) == []
    assert found(search, " ", names) == names


def test_an_exact_id_comes_first():
    ids = [*map(str, range(2000, 0, -1)), "a1", "A_1", "A-1", "vii"]
    search = TitleSearch(ids)
    for id in ids[-103:]:
        assert found(search, id, ids)[0] == id
    assert found(search, "2001", ids) == []


@given(st.lists(st.text().map(str.strip).filter(bool), min_size=1, max_size=8, unique=True))
def test_any_name_finds_itself(names):
    search = TitleSearch(names)
    assert [found(search, name, names)[0] for name in names] == names


def test_renamed_and_added_rows_are_found_even_with_a_typo():
    search = TitleSearch([]).renamed(["Winter", "Spring"]).renamed(["Summer", "Spring", "Autumn"])
    rows = [search.find(query, np.ones(3)).tolist() for query in ("winter", "sumer", "spring", "autunm")]
    assert rows == [[], [0], [1], [2]]


def test_movielens_titles(real_data):
    folder = real_data("ml-latest-small")
    titles = pd.read_csv(folder / "movies.csv", index_col="movieId")["title"]
    counts = pd.read_csv(folder / "ratings.csv")["movieId"].value_counts().reindex(titles.index, fill_value=0)
    search = TitleSearch(titles.tolist())
    years = {"schindlers list": 1993, "oceans eleven": 2001, "wall-e": 2008, "spiderman": 2002}
    years |= {"godfather 2": 1974, "her": 2013, "it": 2017, "the matirx": 1999}
    for query, year in years.items():
        first = titles.iloc[search.find(query, counts.to_numpy())[0]]
        assert first.endswith(f"({year})"), query
        assert first.lower().startswith(query.removeprefix("the ")[:3]), query
