"""What leaves the model: vectors, and a saved run after an erasure."""

import numpy as np
import pandas as pd
import pyarrow.parquet as pq
import pytest

import recsys


def test_no_exported_vector_is_all_zero(solved):
    model = recsys.Recommender(solved.snapshot)
    model.update_items([{"item_id": "bare"}])
    model.observe(
        [{"user_id": "grump", "item_id": "1", "rating": 1}, {"user_id": "lost", "item_id": "ghost"}]
    )
    users, items = model.user_embeddings(), model.item_embeddings()
    assert set(users.index) == set(model.user_ids()) >= {"grump", "lost"}
    assert set(items.index) >= set(model.items.ids.to_pylist())
    for vectors in (users, items):
        np.testing.assert_allclose(np.linalg.norm(vectors, axis=1), 1, atol=1e-4)


def test_users_have_vectors_even_where_nothing_links_their_items():
    model = recsys.train(pd.DataFrame({"user": range(20), "item": range(20)}), test_fraction=0)
    np.testing.assert_allclose(np.linalg.norm(model.user_embeddings(), axis=1), np.ones(20), atol=1e-4)


def test_one_more_genre_leaves_the_width_of_the_vectors_alone(solved, ratings, titles):
    more = titles.assign(genres=titles["genres"].mask(titles.index % 5 == 0, "Western"))
    other = recsys.train(ratings, items=more, sweeps=1, epochs=0)
    widths = {each.shape[1] for m in (solved, other) for each in (m.item_embeddings(), m.user_embeddings())}
    assert len(widths) == 1


@pytest.mark.parametrize("options", [{}, {"fit_test": True}, {"ratings": False}], ids=str)
def test_a_run_that_is_saved_after_forgetting_holds_no_trace_of_the_id(ratings, options, tmp_path):
    secret, events = "zebulon@example.org", ratings[:1500]
    user = events["user_id"].value_counts().index[0]
    model = recsys.train(events.replace({"user_id": {user: secret}}), test_fraction=0.3, epochs=0, **options)

    def traces(folder):
        tables = {path.name: pq.read_table(path) for path in folder.glob("*.parquet")}
        columns = {
            name: table["user_id"].chunk(0)
            for name, table in tables.items()
            if "user_id" in table.column_names
        }
        found = {
            name for name, ids in columns.items() if secret in getattr(ids, "dictionary", ids).to_pylist()
        }
        return found | {path.name for path in folder.iterdir() if secret.encode() in path.read_bytes()}

    assert len(traces(model.save(tmp_path / "before"))) >= 2
    events_before, others = len(model.snapshot.model.events()), model.history("2")
    fitted = (model.history(secret)["source"] == "fitted").sum()
    model.forget(secret)
    assert not traces(model.save(tmp_path / "after"))
    loaded = recsys.load(tmp_path / "after")
    assert len(loaded.snapshot.model.events()) == events_before - fitted
    assert loaded.history("2").equals(others)
    assert loaded.recommend(secret).equals(loaded.recommend("nobody"))
    if model.scale is not None:
        pd.testing.assert_frame_equal(loaded.predict("2", range(1, 30)), model.predict("2", range(1, 30)))
