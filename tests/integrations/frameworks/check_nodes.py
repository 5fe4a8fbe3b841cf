"""What docs/distributed.md says that each node reads and caches. A node here is one process."""

import os

from fastloader import DataLoader

from .common import (
    assert_ran_natively,
    assert_shared_out,
    contents,
    indices,
    numbered,
    of_all_ranks,
    paths_in,
    streamed,
)


def test_there_are_two_nodes():
    assert sorted(of_all_ranks(os.environ["GROUP_RANK"])) == ["0", "1"]


def test_a_node_reads_and_indexes_only_its_share(folder, tmp_path):
    """Each has its own copy of the files, under another path, and its own cache."""
    loader = DataLoader(numbered(folder), 4, shuffle=True, distributed=True, jpeg_index=tmp_path)
    first = indices(batches := [contents(*batch) for batch in loader])
    assert_shared_out(batches)
    assert loader.stats().bytes_read == sum(paths_in(folder)[i].stat().st_size for i in first)
    second = indices(contents(*batch) for batch in loader)
    assert loader.stats().decoded["jpeg_first_visit"] == len({*first, *second}) > len(first)
    assert_ran_natively(loader)


def test_a_node_streams_whole_shards_of_its_own(streamed_shards):
    dataset = streamed(streamed_shards)
    loader = DataLoader(dataset, 4, shuffle=True, distributed=True)
    batches = [contents(*batch) for batch in loader]
    assert_shared_out(batches)
    assert len({index // 6 for index in indices(batches)}) == 2
    assert_ran_natively(loader)
