import pytest
import train_ddp
from torch.utils import data

from fastloader import DataLoader

from .common import assert_ran_natively, assert_shared_out, contents, indices, numbered


@pytest.mark.parametrize("use_sampler", [False, True])
def test_the_example(run_example, use_sampler):
    run_example(train_ddp.main, use_sampler)


def test_a_distributed_sampler_gives_torchs_order(images):
    dataset = numbered(images)
    sampler = data.DistributedSampler(dataset)
    loader = DataLoader(dataset, 4, sampler=sampler, num_workers=2)
    for epoch in range(2):
        sampler.set_epoch(epoch)
        batches = [contents(*batch) for batch in loader]
        assert indices(batches) == list(sampler)
        assert_shared_out(batches)
    assert_ran_natively(loader)


def test_distributed_finds_the_group_and_reshuffles(images):
    loader = DataLoader(numbered(images), 4, shuffle=True, num_workers=2, distributed=True)
    first, second = ([contents(*batch) for batch in loader] for _ in range(2))
    assert_shared_out(first)
    assert_shared_out(second)
    assert set(indices(first)) != set(indices(second))
    assert_ran_natively(loader)
