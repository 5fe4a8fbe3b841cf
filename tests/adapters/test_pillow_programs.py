"""Random programs of Pillow's calls see the same, whether or not their images are deferred."""

from pillow_calls import CALLS, SOURCES, write_files
from programs import compare_programs


def test_random_programs_see_what_they_would_without_hooks(tmp_path):
    compare_programs(SOURCES, CALLS, write_files(tmp_path))
