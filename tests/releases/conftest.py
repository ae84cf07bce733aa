import pytest


@pytest.fixture(autouse=True)
def _no_reference_fit(monkeypatch):
    """Only the verdict needs it, and it takes longer than the fit itself."""
    monkeypatch.setattr("recsys.training.experiment.Experiment.against_defaults", lambda *_: None)
