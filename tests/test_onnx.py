import onnxruntime
import pytest
import torch


@pytest.mark.parametrize("mode", ["solved", "learned"])
def test_onnxruntime_gives_the_models_ratings_in_any_batch_size(mode, request, ratings, tmp_path):
    model = request.getfixturevalue(mode)
    torch.onnx.export(
        model.module(),
        (torch.tensor([0, 1]), torch.tensor([0, 1])),
        tmp_path / "model.onnx",
        input_names=["users", "items"],
        dynamic_shapes=({0: "batch"}, {0: torch.export.Dim.DYNAMIC}),
        verbose=False,
    )
    session = onnxruntime.InferenceSession(tmp_path / "model.onnx")

    users = ["stranger", "1", "stranger", *ratings["user_id"].sample(200, random_state=0)]
    items = ["1", "unrated", "unknown", *ratings["item_id"].sample(200, random_state=1)]
    expected = model.predict(users, items)["rating"].to_numpy()
    for size in 1, len(users):
        rows = {"users": model.users.rows(users[:size]), "items": model.items.rows(items[:size])}
        (answers,) = session.run(None, rows)
        assert answers == pytest.approx(expected[:size], abs=1e-4)
