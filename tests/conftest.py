import os
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    max_examples=50,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")

SHARED_DATA = Path(__file__).resolve().parents[2] / "shared" / "data"


@pytest.fixture(scope="session")
def shared_data():
    """Gives a folder of reference data that the project may not ship."""

    def folder(name):
        if not (SHARED_DATA / name).is_dir():
            refuse = pytest.fail if os.environ.get("FITKIT_REQUIRE_REFERENCE_DATA") else pytest.skip
            refuse(f"the reference data in ../shared/data/{name} is not beside this clone")
        return SHARED_DATA / name

    return folder
