"""Small datasets for the tests of a loader's order."""

from torch.utils import data

from fastloader import Loader
from fastloader import transforms as T
from fastloader.datasets import ImageFolder


def augmented(folder, size=16):
    steps = [T.RandomResizedCrop(size), T.RandomHorizontalFlip(), T.ToTensor()]
    return ImageFolder(folder, T.Compose(steps))


class Numbers:
    def __len__(self):
        return 12

    def __getitem__(self, index):
        return index


class Lines(data.IterableDataset):
    def __iter__(self):
        info = data.get_worker_info()
        return iter(range(info.id, 11, info.num_workers) if info else range(11))


def one_rank(stream, epoch=0, skip=0, **options):
    """Returns an epoch's values. With `skip`, it is resumed from a state after so many."""
    options = {"seed": 0, "distributed": "exact" if "rank" in options else False, **options}
    with Loader(stream, None, **options) as loader:
        loader.set_epoch(epoch)
        if skip:
            loader.load_state_dict({**loader.state_dict(), "batches": skip})
        return list(loader)
