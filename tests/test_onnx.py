import re
from pathlib import Path

import onnxruntime
import pytest

PAGE = (Path(__file__).parents[1] / "docs/python.md").read_text("utf-8")
(RECIPE,) = re.findall(r"```python\n(import onnxruntime.*?)```", PAGE, re.DOTALL)


@pytest.mark.parametrize("mode", ["solved", "learned"])
def test_the_recipes_one_file_gives_the_ratings_in_any_batch_size(
    mode, request, ratings, tmp_path, monkeypatch
):
    model = request.getfixturevalue(mode)
    monkeypatch.chdir(tmp_path)
    exec(RECIPE, {"model": model})  # as the page's earlier blocks leave it
    assert {path.name for path in tmp_path.iterdir()} == {"model.onnx"}
    session = onnxruntime.InferenceSession(Path("model.onnx").read_bytes())

    users = ["stranger", "1", "stranger", *ratings["user_id"].sample(200, random_state=0)]
    items = ["1", "unrated", "unknown", *ratings["item_id"].sample(200, random_state=1)]
    expected = model.predict(users, items)["rating"].to_numpy()
    for size in 1, len(users):
        rows = {"users": model.users.rows(users[:size]), "items": model.items.rows(items[:size])}
        (answers,) = session.run(None, rows)
        assert answers == pytest.approx(expected[:size], abs=1e-4)
