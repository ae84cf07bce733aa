import os
from pathlib import Path

import pytest
from hypothesis import settings

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=30, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def real_data():
    """Finds an unpacked public data set, and skips the test where there is none."""

    def find(name):
        folder = Path(os.environ.get("RECSYS_DATA_DIR", "")) / name
        if not folder.exists():
            pytest.skip(f"RECSYS_DATA_DIR does not hold {name}")
        return folder.resolve()

    return find
