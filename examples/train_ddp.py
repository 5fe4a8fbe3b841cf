"""DistributedDataParallel: `torchrun --nproc-per-node 2 examples/train_ddp.py`.

With `--sampler`, torch's DistributedSampler shares out the samples in place of the loader.
"""

import sys

import torch.distributed as dist
from small_torch_model import make_model, make_optimizer, train_epoch, training_set
from torch.nn.parallel import DistributedDataParallel
from torch.utils.data import DistributedSampler

from fastloader import DataLoader


def main(use_sampler=False):
    dataset = training_set()
    if use_sampler:
        sampler = DistributedSampler(dataset)
        loader = DataLoader(dataset, batch_size=8, sampler=sampler, num_workers=2)
    else:
        loader = DataLoader(dataset, batch_size=8, shuffle=True, distributed=True, num_workers=2)
    model = DistributedDataParallel(make_model())
    optimizer = make_optimizer(model)
    if dist.get_rank() == 0:
        print(loader.explain())
    for epoch in range(3):
        if use_sampler:
            sampler.set_epoch(epoch)
        loss = train_epoch(model, optimizer, loader)
        if dist.get_rank() == 0:
            print(f"epoch {epoch}: loss {loss:.3f}")


if __name__ == "__main__":
    dist.init_process_group("gloo")
    main(use_sampler="--sampler" in sys.argv)
    dist.destroy_process_group()
