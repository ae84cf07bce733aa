import numpy as np
import pandas as pd
import pytest
import torch

import recsys
from recsys import RecsysError


def test_the_mood_lowers_the_test_error_and_costs_the_timeless_answer_nothing(timed, moody):
    timeless = recsys.train(moody, timed.record.config.replace(time=False)).record.test.mse
    today = timed.evaluate(timed.test_events.to_table().to_pandas().drop(columns="time")).mse
    assert timed.record.test.mse < 0.6 * timeless
    assert today < 1.03 * timeless


def test_long_after_the_data_and_long_before_it_the_answer_is_the_timeless_one(timed):
    rows = torch.tensor(timed.users.rows([1, 2])), torch.tensor(timed.items.rows([3, 4]))
    for times in (None, "1980-01-01", [None, 4e9]):
        np.testing.assert_allclose(
            timed.predict([1, 2], [3, 4], times=times)["rating"], timed.module()(*rows), atol=1e-5
        )


def test_a_time_is_one_time_in_every_spelling(timed, moody):
    moment = int(moody["time"][0])
    spellings = (
        moment,
        moment * 1000,
        pd.Timestamp(moment, unit="s"),
        pd.Timestamp(moment, unit="s").isoformat(),
    )
    answers = {timed.predict(0, 7, times=spelling)["rating"][0] for spelling in spellings}
    assert len(answers) == 1
    assert timed.predict(0, 7)["rating"][0] not in answers


def test_a_pair_gets_the_same_answer_alone_and_in_a_large_batch(timed, moody):
    frame = pd.concat([moody, moody]).sample(frac=1, random_state=0, ignore_index=True)
    batch = timed.predict(frame)["rating"]
    for n, row in frame[::2000].iterrows():
        alone = timed.predict(row["user_id"], row["item_id"], times=row["time"])["rating"][0]
        assert alone == pytest.approx(batch[n], abs=1e-4)


def test_a_rating_without_a_time_counts_for_taste_and_for_no_mood(timed):
    undated = [{"item_id": item, "rating": 1} for item in range(3)]
    dated = [rating | {"time": 1.5e9} for rating in undated]
    stranger = timed.predict(None, 50)["rating"][0]
    without, long_ago, just_now = (
        timed.predict(None, 50, ratings=given, times=moment)["rating"][0]
        for given, moment in ((undated, 1.5e9), (dated, 1.7e9), (dated, 1.5e9 + 60))
    )
    assert just_now + 0.2 < without == pytest.approx(long_ago, abs=1e-5)
    assert without < stranger


def test_times_must_match_the_pairs(timed):
    assert len(timed.predict(1, 3, times=[1, 2])) == 2
    with pytest.raises(RecsysError, match="2 times for 3 pairs"):
        timed.predict(1, [1, 2, 3], times=[1, 2])


def test_no_time_gives_the_model_of_data_without_times(moody):
    ignoring = recsys.train(moody, time=False, lists=False, epochs=1)
    lacking = recsys.train(moody.drop(columns="time"), lists=False, epochs=1)
    assert ignoring.predict(moody).equals(lacking.predict(moody))
