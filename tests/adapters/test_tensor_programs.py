"""Random programs of calls on tensors see the same, whether or not those are deferred."""

from pillow_calls import write_files
from programs import SEEDS, compare_programs
from tensor_calls import CALLS, SOURCES


def test_random_programs_see_what_they_would_without_hooks(tmp_path):
    compare_programs(SOURCES, CALLS, write_files(tmp_path), range(2 * SEEDS))
