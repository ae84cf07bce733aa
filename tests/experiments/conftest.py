import copy

import pytest


@pytest.fixture
def versions(solved, tmp_path):
    """A run in `tmp_path` with a current version and a staged one. Gives their names."""
    return [copy.copy(solved).save(tmp_path / "run", stage=stage).name for stage in (False, True)]


@pytest.fixture
def run(versions, tmp_path):
    return tmp_path / "run"
