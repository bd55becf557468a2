import os
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

import sysid2c
from support.plants import simulate_known_model

settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")

# The tests already run on every core, so more threads in a search would only wait for each other.
os.environ.setdefault("LOKY_MAX_CPU_COUNT", "1")

ROOT = Path(__file__).parent.parent


@pytest.fixture(scope="session")
def root():
    """Return the root directory of the repository."""
    return ROOT


@pytest.fixture(scope="session")
def public_data():
    """Return the directory of the public data sets, which cannot be distributed with the tests."""
    if not (directory := os.environ.get("SYSID2C_DATA")):
        pytest.skip("set SYSID2C_DATA to the directory of public data sets")
    return Path(directory)


@pytest.fixture(scope="session")
def model():
    """Return a small NARX model that adapts by RLS."""
    return sysid2c.fit(simulate_known_model(0), lags=2, degree=2, adapt=sysid2c.RLS(0.99))
