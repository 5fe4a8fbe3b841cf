import contextlib
import sys

import pytest

from . import IS_FREE_THREADED, probe
from .sources import temporary_sources


@pytest.fixture(scope="package")
def sources():
    with temporary_sources(18) as sources:
        yield sources


@pytest.fixture(autouse=True)
def gil_stays_off():
    """An extension that has not declared itself safe would turn it on."""
    yield
    assert not (IS_FREE_THREADED and sys._is_gil_enabled())


@pytest.fixture
def slow_storage():
    """Brings out the threads that read ahead, in a build that has the probe."""
    with probe.slow_reads(2000) if probe.is_present() else contextlib.nullcontext():
        yield
