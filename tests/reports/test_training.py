import json
import re

import pytest

import recsys
from recsys.reports.training import training_report, verdict

DATA = "synthetic:ratings=4000"


@pytest.mark.parametrize(
    ("options", "label"),
    [
        ({}, "fine"),
        ({"embeddings": "learned", "epochs": 3, "weight_decay": 1, "lists": False}, "underfitting"),
        ({"epochs": 2, "validation_fraction": 1e-6, "lists": False}, "unknown"),
        ({"epochs": 0, "test_fraction": 0}, "fine"),
        ({"ratings": False}, "fine"),
    ],
)
def test_the_verdict_heads_a_self_contained_page(options, label):
    record = recsys.train(DATA, **options).record
    files = training_report(record)
    assert verdict(record).startswith(label.capitalize())
    assert json.loads(files["report.json"])["verdict"]["label"] == label
    assert f"Verdict: {label}" in files["report.html"]
    assert not re.search(r"https?:|<script|\bsrc=|url\(|\bnan\b|`", files["report.html"])


def test_without_ratings_the_page_goes_by_ndcg():
    record = recsys.train(DATA, ratings=False).record
    page = training_report(record)["report.html"]
    assert "MSE" not in page
    for lists in (record.lists.validation, record.lists.test):
        assert f"{lists.ndcg_at_10:.4f}" in page
        assert f"{lists.popularity.ndcg_at_10:.4f}" in page


def test_the_page_shows_the_figures_and_labels_the_leaky_one():
    record = recsys.train(DATA, epochs=3, lists=False).record
    page = training_report(record)["report.html"]
    for group in (*record.test.by_user_activity, *record.test.by_item_popularity):
        assert f"{group.rmse:.4f}" in page
        assert f"{group.baseline_rmse:.4f}" in page
    assert f"best: epoch {record.history.kept_epoch}" in page
    assert "Calibration" in page
    assert DATA in page
    assert "--epochs 3" in page
    assert "not a held-out score" in page
