"""Items that only their titles, or the vectors that a user brings, can place."""

import numpy as np
import pandas as pd
import pytest

import recsys

# Two topics in a script that has no spaces, and two in one that has capitals.
TOPICS = [
    ("", ["足球", "比赛", "冠军", "球员", "教练", "联赛", "进球", "球场"]),
    ("", ["股票", "银行", "市场", "利率", "投资", "基金", "经济", "货币"]),
    (" ", ["Погода", "дождь", "ветер", "мороз", "туман", "гроза", "солнце", "снег"]),
    (" ", ["Театр", "балет", "опера", "сцена", "премьера", "актёр", "пьеса", "зал"]),
]


def articles(prefix, count, seed):
    """Article `n` is on topic `n % 4`."""
    random = np.random.default_rng(seed)
    titles = [TOPICS[n % 4][0].join(random.permutation(TOPICS[n % 4][1])[:4]) for n in range(count)]
    return pd.DataFrame({"item_id": [f"{prefix}{n}" for n in range(count)], "title": titles})


def readings(readers, items, topics):
    random = np.random.default_rng(0)
    read = [
        (reader, f"old{n}")
        for reader in range(readers)
        for n in random.choice(np.arange(reader % topics, items, topics), 6, replace=False)
    ]
    return pd.DataFrame(read, columns=["user_id", "item_id"])


def topics_of(answer, topics=4):
    return answer["item_id"].str.extract(r"(\d+)")[0].astype(int) % topics


@pytest.fixture(scope="module")
def news():
    return recsys.train(readings(300, 400, 4), items=articles("old", 400, 0))


@pytest.fixture
def live(news):
    return recsys.Recommender(news.snapshot.with_lists())


@pytest.mark.parametrize("count", [200, 1000])
def test_new_articles_are_ordered_for_each_reader(live, count):
    new = articles("new", count, 1)
    live.update_items([{**each, "features": {"day": 2}} for each in new.to_dict("records")])
    for reader in range(4):
        for options in ({"include": new["item_id"]}, {"where": {"day": 2}}):
            assert (topics_of(live.recommend(reader, 20, **options)) == reader).all()


def test_the_places_that_explore_suit_the_reader(live):
    live.update_items(articles("new", 200, 1))
    for reader in range(4):
        answer = live.recommend(reader, 20, explore=0.25)
        assert topics_of(answer[answer["explored"]]).tolist() == [reader] * 5


def test_an_article_that_is_put_has_neighbours_and_tells_of_its_reader(live):
    live.update_items(
        [{"item_id": "put", "title": "ОПЕРА и БАЛЕТ"}, {"item_id": "also", "title": "今天银行利率上升"}]
    )
    for item, topic in (("put", 3), ("also", 1)):
        assert (topics_of(live.similar_items(item, 5)) == topic).all()
        assert (topics_of(live.recommend(events=[item], n=5)) == topic).all()


def test_a_change_of_stock_does_not_move_an_item(solved):
    model, ids = recsys.Recommender(solved.snapshot.with_lists()), solved.items.ids.to_pylist()
    before = model.recommend("1", 1000), model.item_embeddings()
    model.update_items([{"item_id": id, "available": True} for id in ids])
    pd.testing.assert_frame_equal(model.recommend("1", 1000), before[0], atol=1e-5)
    pd.testing.assert_frame_equal(model.item_embeddings(), before[1], atol=1e-5)


def test_a_change_of_stock_does_not_move_an_article(live):
    before = live.item_embeddings()
    live.update_items([{"item_id": f"old{n}", "available": True} for n in range(400)])
    pd.testing.assert_frame_equal(live.item_embeddings(), before, atol=1e-5)


def test_vectors_that_users_bring_tell_many_topics_apart():
    random, topics = np.random.default_rng(0), 40
    vectors = np.tile(random.normal(size=(topics, 96)), (12, 1)) + random.normal(0, 0.7, (12 * topics, 96))
    ids = [f"old{n}" for n in range(400)] + [f"new{n}" for n in range(400, 480)]
    table = pd.DataFrame({"item_id": ids, "embedding": list(vectors)})
    model = recsys.train(readings(240, 400, topics), items=table[:440])
    model.update_items(
        [{"item_id": id, "features": {"embedding": list(v)}} for id, v in table[440:].to_numpy()]
    )
    for reader in range(topics):
        assert (topics_of(model.recommend(reader, 2, include=ids[400:]), topics) == reader).all()
