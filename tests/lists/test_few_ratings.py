"""Clicks with a few ratings among them, so that some held-out rows have no rating at all."""

import numpy as np
import pytest

import recsys
from recsys import RecsysError
from recsys.reports.verdict import assess
from recsys.selection.cross_validation import cross_validate


def rated_where(shop, rated):
    return shop.assign(rating=shop["rating"].where(rated))


def test_the_verdict_goes_by_ndcg_if_no_validation_row_is_rated(shop):
    model = recsys.train(rated_where(shop, shop["time"] < shop["time"].median()), split="time", sweeps=1)
    verdict = assess(model.record)
    assert verdict.label == "fine"
    assert "nDCG" in verdict.reason


def test_training_says_if_the_test_rows_hold_every_rating(shop, caplog):
    late = rated_where(shop, shop["time"] > shop["time"].quantile(0.95))
    assert recsys.train(late, split="time", epochs=0).scale is None
    assert "Every rating is in the test rows" in caplog.text


def test_cross_validation_names_the_way_out_before_it_trains(shop):
    with pytest.raises(RecsysError, match=r"folds have no rating to score; give ratings=False"):
        cross_validate(rated_where(shop, np.arange(len(shop)) < 3))
