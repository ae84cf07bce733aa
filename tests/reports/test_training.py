import json
import re

import pytest

import recsys
from recsys.reports.training import training_report, verdict

DATA = "synthetic:ratings=4000"
UNREGULARISED = {
    "embeddings": "learned",
    "weight_decay": 0,
    "dropout": 0,
    "noise": 0,
    "early_stopping": False,
}


@pytest.mark.parametrize(
    ("options", "label"),
    [
        ({"epochs": 5}, "fine"),
        (UNREGULARISED | {"epochs": 15, "batch_size": 256, "learning_rate": 0.02}, "overfitting"),
        ({"embeddings": "learned", "epochs": 3, "weight_decay": 1}, "underfitting"),
        ({"epochs": 2, "validation_fraction": 1e-6}, "unknown"),
        ({"epochs": 0, "test_fraction": 0}, "fine"),
    ],
)
def test_a_real_fit_gets_the_right_verdict_on_a_self_contained_page(options, label):
    record = recsys.train(DATA, **options).record
    files = training_report(record)
    assert verdict(record).startswith(label.capitalize())
    assert json.loads(files["report.json"])["verdict"]["label"] == label
    assert f"Verdict: {label}" in files["report.html"]
    assert not re.search(r"https?:|<script|\bsrc=|url\(|\bnan\b", files["report.html"])


def test_the_page_shows_the_figures_and_labels_the_leaky_one():
    record = recsys.train(DATA, epochs=3).record
    page = training_report(record)["report.html"]
    for group in (*record.test.by_user_activity, *record.test.by_item_popularity):
        assert f"{group.rmse:.4f}" in page
        assert f"{group.baseline_rmse:.4f}" in page
    assert f"best: epoch {record.history.kept_epoch}" in page
    assert "Calibration" in page
    assert "not a held-out score" in page
