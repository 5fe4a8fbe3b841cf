"""Random programs of calls on tensors see the same, whether or not those are deferred."""

from pillow_calls import write_files
from programs import SEEDS, compare_programs
from tensor_calls import CALLS, SOURCES

from fastloader._adapters.torch import arrays


def test_random_programs_see_what_they_would_without_hooks(tmp_path, monkeypatch):
    monkeypatch.setattr(arrays, "SMALLEST_BYTES", 1)
    compare_programs(SOURCES, CALLS, write_files(tmp_path), range(2 * SEEDS))
