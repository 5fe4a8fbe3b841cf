import contextlib

import pytest

from . import probe
from .sources import temporary_sources


@pytest.fixture(scope="package")
def sources():
    with temporary_sources(18) as sources:
        yield sources


@pytest.fixture
def slow_storage():
    """Brings out the threads that read ahead, in a build that has the probe."""
    with probe.slow_reads(2000) if probe.is_present() else contextlib.nullcontext():
        yield
