import json

import numpy as np
import pandas as pd
from click.testing import CliRunner

import recsys
from recsys.cli import main


def test_the_files_hold_the_models_vectors(solved, tmp_path):
    solved.save(tmp_path / "run")
    result = CliRunner().invoke(
        main, ["export", str(tmp_path / "run"), "--out", str(tmp_path / "a/b"), "--json"]
    )
    assert result.exit_code == 0, result.output
    for side, vectors in ("users", solved.user_embeddings()), ("items", solved.item_embeddings()):
        written = pd.read_parquet(tmp_path / f"a/b/{side}.parquet")
        assert written.columns.tolist() == ["id", "vector"]
        assert written["id"].tolist() == vectors.index.tolist()
        np.testing.assert_allclose(np.stack(written["vector"]), vectors, atol=1e-6)
        assert json.loads(result.stdout)[side] == {"count": len(vectors), "dimensions": vectors.shape[1]}


def test_a_versions_own_files_of_the_same_names_are_not_overwritten(solved, tmp_path):
    version = solved.save(tmp_path / "run")
    result = CliRunner().invoke(main, ["export", str(tmp_path / "run"), "--out", str(version)])
    assert (result.exit_code, "choose another --out" in result.output) == (2, True)
    recsys.load(tmp_path / "run")


def test_a_plain_cosine_search_finds_the_similar_items(solved):
    vectors = solved.item_embeddings().drop("unrated")
    vectors = vectors.div(np.linalg.norm(vectors, axis=1), axis=0)
    found = []
    for item in vectors.index[::6]:
        nearest = (vectors @ vectors.loc[item]).drop(item).nlargest(10).index
        found.append(solved.similar_items(item)["item_id"].isin(nearest).sum())
    assert np.mean(found) >= 8
