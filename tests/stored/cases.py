"""What the recordings hold. It uses public names only, so that the released commit can run it."""

import enum
import hashlib
import json
import operator
import random
from collections.abc import Mapping
from functools import partial

import numpy as np
import torch
from PIL import Image

from fastloader import DataLoader, Loader, collate, features, install, open_image, samplers
from fastloader import datasets as D
from fastloader import transforms as T

COUNT = 12
LABELS = [i % 3 for i in range(COUNT)]
_MEMBERS = ("jpg;png", "npy", "npz", "txt", "json", "__key__")


class OwnDataset:
    """A user's class, which takes the mixed route or the Python route."""

    def __init__(self, folder, transform):
        self.paths, self.transform = sorted(map(str, folder.glob("images/*/*"))), transform

    def __len__(self):
        return len(self.paths)

    def __getitem__(self, index):
        return self.transform(Image.open(self.paths[index]).convert("RGB")), index


class OwnIterable(torch.utils.data.IterableDataset):
    def __iter__(self):
        worker = torch.utils.data.get_worker_info()
        return iter(range(worker.id, COUNT, worker.num_workers) if worker else range(COUNT))


class OwnShards(D.WebDataset):
    pass


def seed_all():
    torch.manual_seed(5)
    random.seed(5)
    np.random.seed(5)


def _plain(value):
    if isinstance(value, Mapping):
        return {str(key): _plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    if isinstance(value, torch.Tensor | np.ndarray | np.generic | Image.Image):
        array = np.asarray(value)
        return [array.dtype.name, array.shape, array.tobytes().hex()]
    return repr(value)


def digest(value):
    return hashlib.sha256(json.dumps(_plain(value)).encode()).hexdigest()[:16]


def augment():
    crop = T.RandomResizedCrop(8, interpolation=T.InterpolationMode.BICUBIC)
    return T.Compose([crop, T.RandomHorizontalFlip(), T.ColorJitter(0.4, 0.4), T.PILToTensor()])


def transforms():
    """Makes each public transform, and each member of the public enumerations."""
    flips = [T.RandomHorizontalFlip(), T.RandomVerticalFlip()]
    arguments = {
        "CenterCrop": [9],
        "ColorJitter": [0.4, 0.3, 0.2, 0.1],
        "Compose": [[T.Resize(12), augment()]],
        "ConvertImageDtype": [torch.float16],
        "FiveCrop": [9],
        "GaussianBlur": [3],
        "Lambda": [np.asarray],
        "MultiView": [[augment(), T.CenterCrop(5)]],
        "Normalize": [(0.4, 0.5, 0.6), (0.2, 0.3, 0.4)],
        "Pad": [(1, 2), 7],
        "RandomAdjustSharpness": [2],
        "RandomAffine": [20, (0.1, 0.2), (0.8, 1.2), 5, T.InterpolationMode.BILINEAR],
        "RandomApply": [flips],
        "RandomChoice": [flips],
        "RandomCrop": [16, 2],
        "RandomOrder": [[T.RandomCrop(16), T.RandomRotation(30)]],
        "RandomPosterize": [3],
        "RandomResize": [10, 20],
        "RandomResizedCrop": [9],
        "RandomRotation": [30],
        "RandomShortestSize": [[10, 14]],
        "RandomSolarize": [128],
        "Resize": [(9, 11), T.InterpolationMode.LANCZOS],
        "ScaleJitter": [(16, 16)],
        "TenCrop": [9],
        "ToDtype": [torch.float32, True],
        "native": [augment()],
    }
    made = {}
    for name in T.__all__:
        maker = getattr(T, name)
        if isinstance(maker, enum.EnumMeta):
            made[name] = list(maker)
        elif name in ("MixUp", "CutMix"):
            made[name] = maker(num_classes=3)
        else:
            made[name] = maker(*arguments.get(name, ()))
    return made


def _paths(folder):
    return sorted(map(str, folder.glob("images/*/*")), key=lambda path: path[-6:])


def _annotated(folder, transform, masks=True):
    boxes = [[[2, 3, 20, 18], [8, 1, 30, 9]][: 1 + i % 2] for i in range(COUNT)]
    return D.ImageList(
        _paths(folder),
        [[1, 2][: len(rows)] for rows in boxes],
        masks=sorted(folder.glob("masks/*")) if masks else None,
        boxes=boxes,
        transform=transform,
    )


def use_transform(name, transform, folder):
    """Returns what the transform gives when it is called, or in a loader if it needs one."""
    if isinstance(transform, list):
        return [(type(member) is getattr(T, name), member.name) for member in transform]
    if name in ("MixUp", "CutMix"):
        dataset = D.ImageFolder(folder / "images", T.Compose([T.CenterCrop(8), T.ToTensor()]))
        return list(Loader(dataset, 4, batch_transform=transform, seed=1))
    if name.endswith(("BoundingBoxes", "IoUCrop")):
        steps = [T.RandomCrop(20), transform, T.Resize((8, 8)), T.PILToTensor()]
        return list(Loader(_annotated(folder, T.Compose(steps), masks=False), 4, seed=1))
    images = [Image.open(path).convert("RGB") for path in _paths(folder)[:6]]
    if name in ("Normalize", "RandomErasing", "ToDtype", "ConvertImageDtype", "ToPureTensor"):
        images = map(T.ToTensor() if name == "Normalize" else T.PILToTensor(), images)
    return [repr(transform), *map(transform, images)]


def _hugging_face(folder, **options):
    import datasets

    images = [{"bytes": open(path, "rb").read(), "path": None} for path in _paths(folder)]  # noqa: SIM115
    features = {"image": datasets.Image(), "label": datasets.ClassLabel(names=list("abc"))}
    rows = {"image": images, "label": LABELS}
    return D.HuggingFace(datasets.Dataset.from_dict(rows, datasets.Features(features)), **options)


def datasets(folder):
    """Returns, by name, a function that makes each form of each public dataset."""
    at = partial("{}/{}".format, folder)
    image = {"transform": augment()}
    pair = {"fields": ("image", "label"), **image}
    tar = {"fields": ("jpg;png", "cls"), **image}
    members = {"fields": {name: name for name in _MEMBERS}, **image}
    stream = {"length": COUNT, "shuffle_buffer": 4}
    numbers = partial(D.Stream, range(COUNT))
    return {
        "ImageFolder": lambda: D.ImageFolder(at("images"), augment(), operator.neg),
        "ImageList": lambda: D.ImageList(_paths(folder), LABELS, mode="L", **image),
        "ImageList of strings": lambda: D.ImageList(_paths(folder), list("abc" * 4), **image),
        "ImageList without labels": lambda: D.ImageList(_paths(folder), **image),
        "ImageList with masks": lambda: D.ImageList(
            _paths(folder), masks=sorted(folder.glob("masks/*")), **image
        ),
        "ImageList with boxes": lambda: _annotated(folder, augment()),
        "from_csv": lambda: D.ImageList.from_csv(at("list.csv"), label="label", **image),
        "from_csv, numbers": lambda: D.ImageList.from_csv(at("list.csv"), label=["odd"], **image),
        "Arrays": lambda: D.Arrays(np.load(at("pixels.npy")), LABELS, **image),
        "Arrays by name": lambda: D.Arrays(x=torch.arange(COUNT), y=list("abc" * 4)),
        "Arrays from a file": lambda: D.Arrays(at("pixels.npy"), LABELS, **image),
        "Arrays from a map": lambda: D.Arrays(np.load(at("pixels.npy"), mmap_mode="r")),
        "Ragged": lambda: D.Arrays(D.Ragged([[7] * (i + 1) for i in range(COUNT)]), LABELS),
        "Ragged from files": lambda: D.Arrays(D.Ragged(at("values.npy"), at("offsets.npy"))),
        "WebDataset": lambda: D.WebDataset(at("{0..1}.tar"), **tar),
        "WebDataset of members": lambda: D.WebDataset(at("*.tar"), **members),
        "WebDataset damaged": lambda: D.WebDataset(at("damaged"), **tar),
        "WebDataset streamed": lambda: D.WebDataset(at("*.tar.gz"), **tar, **stream),
        "WebDataset of streamed members": lambda: D.WebDataset(at("*.tar.gz"), **members),
        "WebDataset by URL": lambda: D.WebDataset(f"file://{folder}/{{0..1}}.tar.gz", **tar),
        "WebDataset subclass": lambda: OwnShards(at("*.tar.gz"), **tar),
        "TFRecord": lambda: D.TFRecord(at("*.tfrecord"), **pair),
        "TFRecord streamed": lambda: D.TFRecord(at("*.tfrecord.gz"), **pair, **stream),
        "Parquet": lambda: D.Parquet(at("plain.parquet"), **pair),
        "Parquet compressed": lambda: D.Parquet(
            at("zstd.parquet"), fields=("image", ("label", float), "tokens"), **image
        ),
        "Parquet large": lambda: D.Parquet(at("large.parquet"), fields={"n": ("text", len)}),
        "HDF5": lambda: D.HDF5(at("table.h5"), fields=("x", "y"), **image),
        "HDF5 chunked": lambda: D.HDF5(at("table.h5"), fields="chunked", **image),
        "HDF5 of files": lambda: D.HDF5(at("table.h5"), fields=("files", "y"), **image),
        "LMDB": lambda: D.LMDB(
            at("table.lmdb"), fields=("image-{:03d}", ("label-{:03d}", int)), **image
        ),
        "LMDB by name": lambda: D.LMDB(at("table.lmdb"), fields={"n": ("named-{}", int)}),
        "HuggingFace": lambda: _hugging_face(folder, **image),
        "Stream": lambda: numbers(length=COUNT),
        "Stream.map": lambda: numbers().map(operator.neg),
        "Stream.map in batches": lambda: numbers().map(sorted, batch_size=5),
        "Stream.shuffle": lambda: numbers().shuffle(4, seed=2),
        "Stream.take": lambda: numbers().take(7),
        "Stream.interleave": lambda: numbers().interleave(range(50, 55), weights=[2, 1]),
        "Stream of shards": lambda: D.Stream(D.WebDataset(at("*.tar.gz"), **tar)).shuffle(3),
        "Stream of a stream": lambda: D.Stream(numbers().map(operator.neg)).take(9),
    }


def use_dataset(name, dataset, folder):
    """Returns the samples, and a shuffled epoch with its route."""
    if name in ("WebDataset damaged", "Parquet large"):
        return len(dataset), dataset[1]
    is_indexed = not isinstance(dataset, torch.utils.data.IterableDataset)
    samples = [dataset[i] for i in range(len(dataset))] if is_indexed else list(iter(dataset))
    pad = collate.pad if name.startswith("Ragged") else None
    shuffle = not isinstance(dataset, D.Stream)
    with Loader(dataset, 5, shuffle, num_workers=2, collate_fn=pad, seed=1) as loader:
        return samples, loader.explain().route, list(loader), getattr(dataset, "classes", None)


def others():
    return {
        "Weighted": samplers.Weighted(range(COUNT), 9, seed=1),
        "ClassBalanced": samplers.ClassBalanced([0] * 9 + [1] * 3, seed=2),
        "LengthBuckets": samplers.LengthBuckets(range(1, COUNT + 1), max_tokens=24, seed=3),
        "functions": [features, install, open_image, T.native],
        "pad": collate.pad,
        "pad with options": collate.pad(value=-1, multiple=4),
        "Padded": collate.pad([[1], [2, 3]]),
        "Ragged": D.Ragged([[1], [2, 3]]),
        "a row of Ragged": D.Arrays(D.Ragged([[1], [2, 3]]))[1],
    }


def results(folder):
    """Returns what a loader's methods give, which a script may put into its checkpoint."""
    dataset = D.ImageList([_paths(folder)[1], folder / "list.csv"], transform=augment())
    with Loader(dataset, 2, on_error="skip", seed=1) as loader:
        list(loader)
        methods = ("explain", "fingerprint", "stats", "verify")
        return {"errors": loader.errors[0], **{name: getattr(loader, name)() for name in methods}}


def use_result(name, value, folder):
    attributes = {
        "errors": ["index"],
        "explain": ["route", "reasons"],
        "fingerprint": ["hash", "manifest"],
        "stats": ["batches", "samples", "errors"],
        "verify": ["samples", "max_difference"],
    }
    return bool(str(value)), [getattr(value, attribute) for attribute in attributes[name]]


def use_other(name, value, folder):
    if name == "functions":
        return value == [features, install, open_image, T.native]
    if callable(value):
        return value([[1], [2, 3]])
    if name == "Ragged":
        return D.Arrays(value)[1]
    return list(value), list(value)


def loaders(folder):
    """Returns, by name, a function that makes a loader of each kind of order and executor."""
    make = datasets(folder)

    def ours(name, **options):
        return lambda: Loader(make[name](), 2, **{"seed": 3, "num_workers": 2, **options})

    def torchs(dataset, **options):
        return lambda: DataLoader(dataset(), 2, **{"shuffle": True, **options})

    def sampled(name, argument):
        return lambda: Loader(make["ImageList"](), seed=3, **{argument: others()[name]})

    def with_generator():
        generator = torch.Generator().manual_seed(4)
        return DataLoader(make["ImageFolder"](), 2, True, generator=generator)

    def with_torchs_sampler():
        sampler = torch.utils.data.DistributedSampler(range(COUNT), 2, 1)
        return DataLoader(make["ImageFolder"](), 2, sampler=sampler, seed=3)

    def joined():
        subset = torch.utils.data.Subset(make["ImageFolder"](), [7, 1, 4, 2])
        return torch.utils.data.ConcatDataset([subset, make["ImageFolder"]()])

    ranks = {"shuffle": True, "distributed": True, "rank": 1, "world_size": 2}
    own = partial(OwnDataset, folder, augment())
    return {
        "engine, in order": ours("ImageFolder"),
        "engine, shuffled": ours("ImageFolder", shuffle=True),
        "engine, no workers": ours("ImageList with boxes", shuffle=True, num_workers=0),
        "engine, distributed": ours("ImageFolder", **ranks),
        "engine, torch's seed": torchs(make["ImageFolder"], num_workers=2),
        "engine, torch's generator": with_generator,
        "engine, torch's sampler": with_torchs_sampler,
        "engine, subsets": torchs(joined, seed=3),
        "engine, weighted": sampled("Weighted", "sampler"),
        "engine, balanced": sampled("ClassBalanced", "sampler"),
        "engine, buckets": sampled("LengthBuckets", "batch_sampler"),
        "engine, shards": ours("WebDataset", shuffle=True),
        "engine, table": ours("Parquet", shuffle=True),
        "engine, streamed shards": ours("WebDataset streamed", shuffle=True),
        "engine, distributed shards": ours("TFRecord streamed", **ranks),
        "rows": ours("Arrays from a map", shuffle=True),
        "rows, padded": ours("Ragged", shuffle=True, collate_fn=collate.pad),
        "threads, python": ours("ImageFolder", shuffle=True, native=False),
        "threads, mixed": lambda: Loader(own(), 2, shuffle=True, seed=3, num_workers=2),
        "threads, stream": ours("Stream.shuffle"),
        "no workers, mixed": torchs(own),
        "processes, python": torchs(own, num_workers=2, native=False),
        "processes, mixed": torchs(own, num_workers=2),
        "processes, seeded": torchs(own, num_workers=2, seed=3),
        "processes, iterable": torchs(OwnIterable, shuffle=False, num_workers=2),
        "processes, stream": torchs(make["Stream.map"], shuffle=False, num_workers=2),
    }


def two_epochs(make_loader, state=None):
    seed_all()
    with make_loader() as loader:
        if state is not None:
            loader.load_state_dict(state)
        return [loader.explain().route, digest(list(loader)), digest(list(loader))]


def states(make_loader):
    """Returns a state from between the first two epochs, and one from within the second."""
    seed_all()
    with make_loader() as loader:
        list(loader)
        between = loader.state_dict()
        batches = iter(loader)
        next(batches)
        return {"between epochs": between, "in mid-epoch": loader.state_dict()}


def pickled_loaders(folder):
    """Yields a key and a loader: one that is in its second epoch, and one with a loaded state."""
    makers = loaders(folder)
    makers["unseeded"] = lambda: Loader(D.Arrays(LABELS), 2, True, num_workers="auto")
    makers["torch's, distributed"] = lambda: DataLoader(
        D.Arrays(LABELS), 2, distributed=True, rank=1, world_size=2
    )
    for name, make in makers.items():
        seed_all()
        with make() as loader:
            list(loader)
            next(iter(loader))
            yield f"loader/{name}/in mid-epoch", loader
            loader.load_state_dict(loader.state_dict())
            yield f"loader/{name}/with a loaded state", loader


def next_epoch(loader):
    """Returns the place that a loader reports, and a digest of its next epoch."""
    seed_all()
    with loader:
        state = loader.state_dict()
        return [state["epoch"], state["batches"], digest(list(loader))]


def fingerprints(make_dataset):
    loader = Loader(make_dataset(), 4, seed=1)
    has_files = not isinstance(loader.dataset, D.HuggingFace | D.Stream)
    return [loader.fingerprint(contents).hash[:16] for contents in (False, has_files)]


# By kind of object, the function that shows how one behaves.
USES = {
    "transform": use_transform,
    "dataset": use_dataset,
    "result": use_result,
    "other": use_other,
}


def behaviour(key, value, folder):
    """Returns a digest of what the object with a key such as "dataset/LMDB/used" does."""
    kind, name, *_ = key.split("/")
    seed_all()
    return digest(USES[kind](name, value, folder))


def objects(folder):
    """Yields a key and an object. Each comes twice, since its first use may fill its caches."""
    makers = datasets(folder)
    kinds = {
        "transform": transforms().items(),
        "dataset": ((name, make()) for name, make in makers.items()),
        "result": results(folder).items(),
        "other": others().items(),
    }
    for kind, items in kinds.items():
        for name, value in items:
            yield f"{kind}/{name}/unused", value
            behaviour(f"{kind}/{name}", value, folder)
            yield f"{kind}/{name}/used", value
