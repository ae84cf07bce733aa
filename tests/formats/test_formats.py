"""What a release stored must open in every later one. Never regenerate a sample: add one for a new format.

The samples were made with `--dim 4 --hidden 4`: format 1 from `synthetic:ratings=400,users=20,items=30`,
format 2 from `synthetic:ratings=1500,users=50,items=60`, and format 3 from twice the ratings, of 60 users and
90 items. The learned one of format 2 has `--no-lists`. Format 4 is from
`synthetic:ratings=3000,users=1000,items=120`, with `--no-ratings --no-time`. Format 5 has the data of
format 2, and a made-up shop with kinds, sessions, titles and a sequence network.

To record a new sample, save a run as `run-N/NAME`, with users and items numbered from 1, and call `record`.
"""

import json
import math
from pathlib import Path

import pandas as pd
import pytest

import recsys
from recsys.runs.folder import FORMAT

HERE = Path(__file__).parent
SAMPLES = [
    (1, "solved"),
    (1, "learned"),
    (2, "solved"),
    (2, "learned"),
    (2, "clicks"),
    (3, "solved"),
    (4, "clicks"),
    *sorted((5, path.stem) for path in HERE.glob("run-5/*.json")),
]


def answers(model):
    """One of each kind, so that every stored tensor is read."""
    history = model.history(3).query("source == 'fitted'")
    found = {
        "recommend": model.recommend(2, 5),
        "similar": model.similar_items(1, 3),
        "history": history.drop(columns="source"),
    }
    if model.scale is not None:
        found["predict"] = model.predict([1, 2, "new", 3], [1, 5, 2, "new"], times=4e9, distribution=True)
        found["mood"] = model.predict(3, [1, 2], times=history["time"].max())
        found["test"] = pd.DataFrame([model.evaluate().model_dump(include={"mse", "baseline_mse"})])
        found["fold-in"] = model.recommend(ratings={1: 5, 2: 1}, n=3)
    return found


def record(number, kind):
    found = answers(recsys.load(HERE / f"run-{number}" / kind))
    tables = {name: json.loads(answer.to_json(orient="records")) for name, answer in found.items()}
    (HERE / f"run-{number}" / f"{kind}.json").write_text(json.dumps(tables))


def opened(number, kind):
    recorded = json.loads((HERE / f"run-{number}" / f"{kind}.json").read_text())
    return recsys.load(HERE / f"run-{number}" / kind), {
        name: pd.DataFrame(t).fillna(math.nan) for name, t in recorded.items()
    }


def assert_same(found, recorded):
    found = found[recorded.columns].reset_index(drop=True)
    pd.testing.assert_frame_equal(found, recorded.reset_index(drop=True), atol=1e-4, check_dtype=False)


def test_every_format_has_samples():
    assert {number for number, _ in SAMPLES} == set(range(1, FORMAT + 1))


@pytest.mark.parametrize(("number", "kind"), [sample for sample in SAMPLES if sample[0] >= 5])
def test_a_released_run_gives_its_recorded_answers(number, kind):
    model, recorded = opened(number, kind)
    found = answers(model)
    assert found.keys() == recorded.keys()
    for name, answer in found.items():
        assert_same(answer, recorded[name])


@pytest.mark.parametrize(("number", "kind"), [sample for sample in SAMPLES if 1 < sample[0] < 5])
def test_an_earlier_run_keeps_its_ratings_and_events_also_when_saved_again(number, kind, tmp_path):
    """Its lists are fitted again, so only the ratings of the items that it listed must be the same."""
    model, recorded = opened(number, kind)
    found = answers(model)
    assert found.keys() == recorded.keys()
    for name in found.keys() - {"recommend", "fold-in", "similar"}:
        assert_same(found[name], recorded[name])
    assert (len(found["recommend"]), len(found["similar"])) == (5, 3)
    assert not set(found["recommend"]["item_id"]) & set(model.history(2)["item_id"])
    if model.scale is not None:
        listed = recorded["recommend"]
        assert_same(model.predict(2, listed["item_id"]), listed[["rating", "std"]])
        listed = recorded["fold-in"]
        assert_same(model.predict(None, listed["item_id"], ratings={1: 5, 2: 1}), listed[["rating", "std"]])
    model.save(tmp_path)
    for name, answer in answers(recsys.load(tmp_path)).items():
        assert_same(answer, found[name])


@pytest.mark.parametrize(("number", "kind"), [sample for sample in SAMPLES if sample[0] < 5])
def test_an_earlier_run_holds_all_of_its_events(number, kind):
    model, _ = opened(number, kind)
    counts = model.record.counts
    assert len(model.snapshot.model.events()) + len(model.test_events) == counts.ratings + counts.unrated


@pytest.mark.parametrize("kind", ["solved", "learned"])
def test_format_1_gives_its_recorded_ratings_also_when_saved_again(kind, tmp_path):
    """Its lists are drawn afresh, so only the ratings of the items that it listed must be the same."""
    model, recorded = opened(1, kind)
    model.save(tmp_path)
    for each in (model, recsys.load(tmp_path)):
        found = answers(each)
        assert_same(found["predict"], recorded["predict"])
        assert_same(found["test"], recorded["test"])
        assert_same(found["history"].sort_values("item_id"), recorded["history"].sort_values("item_id"))
        listed = recorded["recommend"]
        assert_same(each.predict(2, listed["item_id"]), listed[["rating", "std"]])
        if kind == "solved":
            listed = recorded["fold-in"]
            assert_same(
                each.predict(None, listed["item_id"], ratings={1: 5, 2: 1}), listed[["rating", "std"]]
            )
        assert (len(found["recommend"]), len(found["similar"])) == (5, 3)
