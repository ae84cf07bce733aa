import pytest

from recsys.data.dataset import load_dataset
from recsys.data.options import ReadOptions


@pytest.fixture
def write(tmp_path):
    """Writes text or bytes exactly as given, and returns the path."""

    def write(content, name="ratings.csv"):
        path = tmp_path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return path

    return write


@pytest.fixture
def load(write):
    def load(content, name="ratings.csv", **options):
        return load_dataset(write(content, name), ReadOptions(**options))

    return load


@pytest.fixture(scope="session")
def rows():
    """Ratings as a list of (user id, item id, rating)."""
    return lambda ratings: list(zip(*ratings.to_table().select([0, 1, 2]).to_pydict().values(), strict=True))
