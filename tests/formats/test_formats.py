"""What a release stored must open in every later one. Never regenerate a sample: add one for a new format.

The samples were made from `synthetic:ratings=400,users=20,items=30`, with `--dim 4 --hidden 4`.
"""

import json
from pathlib import Path

import pandas as pd
import pytest

import recsys
from recsys.evaluation.held_out import evaluate
from recsys.runs import folder as run_folder

HERE = Path(__file__).parent


def answers(model):
    """One of each kind, so that every stored tensor is read."""
    found = {
        "predict": model.predict([1, 2, "new", 3], [1, 5, 2, "new"], distribution=True),
        "recommend": model.recommend(2, 5),
        "similar": model.similar_items(1, 3),
        "history": model.history(3),
        "test": pd.DataFrame(
            [evaluate(model, model.test_ratings).model_dump(include={"mse", "baseline_mse"})]
        ),
    }
    if model.folds_in:
        found["fold-in"] = model.recommend(ratings={1: 5, 2: 1}, n=3)
    return found


@pytest.mark.parametrize("mode", ["solved", "learned"])
@pytest.mark.parametrize("number", range(1, run_folder.FORMAT + 1))
def test_a_released_run_gives_its_recorded_answers(number, mode):
    recorded = json.loads((HERE / f"run-{number}" / f"{mode}.json").read_text())
    found = answers(recsys.load(HERE / f"run-{number}" / mode))
    assert found.keys() == recorded.keys()
    for name, answer in found.items():
        pd.testing.assert_frame_equal(answer, pd.DataFrame(recorded[name]), atol=1e-4, check_dtype=False)
