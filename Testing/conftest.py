"""Fixtures that all tests share."""

import os
from contextlib import closing
from pathlib import Path

import pytest

from spinemetry.batch.pool import Pool


@pytest.fixture(scope="session")
def data():
    """The folder of real scans and films. Tests that ask for it are skipped without one."""
    if not os.environ.get("SPINEMETRY_DATA"):
        pytest.skip("SPINEMETRY_DATA names no data folder")
    return Path(os.environ["SPINEMETRY_DATA"]).resolve()


@pytest.fixture(scope="module")
def a_pool():
    with closing(Pool()) as pool:
        yield pool
