from dataclasses import replace

import numpy as np
import pytest

import recsys
from recsys import RecsysError
from recsys.evaluation.replay import replay, walk


@pytest.fixture(scope="module")
def early(moody):
    """Pairs of ratings share a time here, since neither may know of the other."""
    model = recsys.train(moody.assign(time=moody["time"] // 120 * 120), split="time", test_fraction=0.1)
    return recsys.Recommender(model.snapshot.with_lists())


def predictions(model, events):
    found, _ = walk(model.snapshot, events)
    return found


@pytest.fixture(scope="module")
def later(early):
    return early.test_events.take(early.test_events.times.argsort(kind="stable"))


@pytest.mark.parametrize("position", [40, 150])
def test_changing_a_rating_changes_no_prediction_up_to_its_time(early, later, position):
    moment, later = later.times[position], later.take(np.arange(position + 100))
    changed = replace(later, ratings=np.where(later.times >= moment, 6 - later.ratings, later.ratings))
    before, after = (predictions(early, events).rating for events in (later, changed))
    up_to = later.times <= moment
    np.testing.assert_allclose(before[up_to], after[up_to], atol=1e-5)
    assert np.abs(before - after)[~up_to].mean() > 0.3


def test_a_replay_gives_the_answers_of_asking_and_observing_in_turn(early, later):
    first, model = later.take(later.times <= later.times[60]), recsys.Recommender(early.snapshot)
    asked = []
    for _, step in first.to_table().to_pandas().groupby("time"):
        asked += model.predict(step)["rating"].tolist()
        model.observe(step)
    np.testing.assert_allclose(predictions(early, first).rating, asked, atol=1e-4)


def test_a_replay_beats_live_biases_which_beat_frozen_ones(early):
    steps = []
    found = replay(early.snapshot, early.test_events, steps.append)
    assert found.rmse < 0.85 * found.baseline_rmse
    assert found.baseline_rmse < early.record.test.baseline_rmse
    assert sum(steps) == found.count == sum(group.count for group in found.groups) / 2


def test_events_that_the_model_could_see_past_are_refused(live):
    with pytest.raises(RecsysError, match=r"earlier than some.*split='time'"):
        replay(live.snapshot, live.test_events)
    with pytest.raises(RecsysError, match="needs the time of every event"):
        replay(live.snapshot, replace(live.test_events, times=None))


@pytest.mark.parametrize("reading", [{"ratings": False}, {"unrated": 3}])
def test_later_events_are_read_as_the_training_read_its_own(moody, reading, tmp_path):
    late = moody["time"] > moody["time"].quantile(0.99)
    model = recsys.train(moody[~late], epochs=0, **reading)
    model.save(tmp_path)
    found = model.evaluate(moody[late], replay=True, against="current")
    assert found.replay == model.evaluate(moody[late], replay=True, **reading).replay
    assert found.against is not None


def test_the_stale_moods_of_a_time_split_do_not_turn_the_mood_off(early):
    assert early.record.mood_blend == 1
