"""Deferred tensors reach the batch without being computed early, and are torch's once touched."""

import gc
import io
import threading
import warnings
import weakref
from unittest import mock

import numpy as np
import pytest
import torch
import torchvision
from helpers import assert_same, photograph, seed_all
from PIL import Image
from torch.utils import data
from torchvision import transforms as v1
from torchvision import tv_tensors
from torchvision.transforms import functional as F1
from torchvision.transforms import v2
from torchvision.transforms.functional import to_tensor
from torchvision.transforms.v2 import functional as F2

import fastloader
from fastloader._adapters.hooks import hooked
from fastloader._adapters.torch.deferred import is_deferred

pytestmark = pytest.mark.filterwarnings(
    "ignore:This DataLoader will create", "ignore::DeprecationWarning"
)


def encoded(seed, mode="RGB", format="JPEG", **options):
    file = io.BytesIO()
    photograph(300, 260, seed, mode).save(file, format, **options)
    return file.getvalue()


JPEGS = [encoded(seed) for seed in range(4)]
MASKS = [encoded(seed, "P", "PNG") for seed in range(4)]


def opened(seed=0, files=JPEGS):
    return Image.open(io.BytesIO(files[seed]))


def decoded(seed=0):
    return torchvision.io.decode_image(torch.frombuffer(bytearray(JPEGS[seed]), dtype=torch.uint8))


def by_hand(seed):
    pixels = F1.pil_to_tensor(opened(seed))[:, 10:250, 20:].float() / 255
    return (pixels * 2 - 1).unsqueeze(0).flip(-1)[0].contiguous()


def with_boxes(seed):
    boxes = tv_tensors.BoundingBoxes(
        [[10.0, 20, 200, 220], [150, 5, 290, 100]], format="XYXY", canvas_size=(260, 300)
    )
    mask = tv_tensors.Mask(opened(seed, MASKS))
    steps = [
        v2.ToImage(),
        v2.RandomPhotometricDistort(p=0.8),
        v2.RandomZoomOut({tv_tensors.Image: (123, 117, 104), "others": 0}, (1, 2)),
        v2.RandomIoUCrop(),
        v2.RandomHorizontalFlip(),
        v2.Resize((220, 220), v2.InterpolationMode.BICUBIC),
        v2.ToDtype({tv_tensors.Image: torch.float32, "others": None}, scale=True),
    ]
    return v2.Compose(steps)(opened(seed), {"boxes": boxes, "mask": mask})


SAMPLES = {
    "functional": lambda seed: F1.normalize(to_tensor(opened(seed)), [0.4], [0.2], inplace=True),
    "by hand": by_hand,
    "decoded": lambda seed: F2.to_dtype(F2.center_crop(decoded(seed), 240), scale=True),
    "mask": lambda seed: F1.pil_to_tensor(opened(seed, MASKS))[0].long(),
    "with boxes": with_boxes,
    "from_numpy": lambda seed: torch.from_numpy(np.array(opened(seed))).permute(2, 0, 1) / 255,
    "array": lambda seed: F1.normalize(to_tensor(np.array(opened(seed))), [0.4], [0.2]),
}


def stack_by_hand(samples):
    images = [sample[0] if type(sample) is tuple else sample for sample in samples]
    return torch.stack(images).float(), torch.cat([image[None] for image in images])


def padded(samples):
    images = [sample[0] if type(sample) is tuple else sample for sample in samples]
    batch = images[0].new_zeros(len(images), *(side + 2 for side in images[0].shape))
    for row, image in zip(batch, images, strict=True):
        row[tuple(map(slice, image.shape))].copy_(image)
    return batch


class Samples(data.Dataset):
    def __init__(self, make):
        self.make = make

    def __len__(self):
        return 4

    def __getitem__(self, index):
        return self.make(index)


def leaves(value):
    return torch.utils._pytree.tree_leaves(value)


def assert_equal_tensors(found, expected):
    assert_same(found, expected)
    for ours, theirs in zip(leaves(found), leaves(expected), strict=True):
        assert type(ours) is type(theirs)
        assert (ours.stride(), vars(ours)) == (theirs.stride(), vars(theirs))


@pytest.mark.parametrize("collate", [data.default_collate, stack_by_hand, padded])
@pytest.mark.parametrize("sample", SAMPLES)
def test_nothing_is_computed_before_the_batch(sample, collate):
    seed_all(0)
    expected = collate([SAMPLES[sample](seed) for seed in range(3)])
    seed_all(0)
    with hooked(settle=True) as report:
        samples = [SAMPLES[sample](seed) for seed in range(3)]
        found = collate(samples)
        assert is_deferred(leaves(samples)[0])
    # Only the sample's own `numpy.array(image)` may have needed pixels.
    early = [call.split()[0] for call, line in report.forced if line.startswith(__file__)]
    assert early == ["numpy.array(image)"] * (sample in ("from_numpy", "array"))
    assert len(early) == len(report.forced)
    assert_equal_tensors(found, expected)


@pytest.mark.parametrize("workers", [0, 1])
@pytest.mark.parametrize("collate", [None, stack_by_hand, list])
@pytest.mark.parametrize("sample", ["by hand", "with boxes", "from_numpy"])
def test_a_loader_gives_torchs_batches(sample, collate, workers):
    def batches(kind):
        seed_all(0)
        return list(kind(Samples(SAMPLES[sample]), 2, num_workers=workers, collate_fn=collate))

    assert_equal_tensors(batches(fastloader.DataLoader), batches(data.DataLoader))


@pytest.mark.parametrize("workers", [0, 1])
def test_a_users_own_stack_is_still_deferred_as_the_batch_leaves(workers):
    def collate(samples):
        return [is_deferred(joined) for joined in stack_by_hand(samples)]

    dataset = Samples(SAMPLES["functional"])
    loader = fastloader.DataLoader(dataset, 4, num_workers=workers, collate_fn=collate)
    assert list(loader) == [[True, True]]


def test_views_that_a_worker_returns_share_their_memory():
    def views(seed):
        whole = to_tensor(opened(seed))
        return whole[1], whole

    part, whole = next(iter(fastloader.DataLoader(Samples(views), None, num_workers=1)))
    part.zero_()
    assert whole[0].any() and not whole[1].any()


def test_a_worker_sends_a_tensor_that_cpp_still_holds():
    def held(seed):
        tensor = to_tensor(opened(seed))
        return tensor, torch.from_dlpack(torch.utils.dlpack.to_dlpack(tensor))

    found = next(iter(fastloader.DataLoader(Samples(held), None, num_workers=1)))
    assert_equal_tensors(found, [to_tensor(opened())] * 2)


def test_what_a_dataset_keeps_is_real_after_the_fetch():
    kept = []

    def keeping(seed):
        kept.append(to_tensor(opened(seed)))
        return kept[-1] * 2

    next(iter(fastloader.DataLoader(Samples(keeping), 2)))
    assert_equal_tensors(kept, [to_tensor(opened(seed)) for seed in range(2)])
    assert kept[0].resize_(4, 300, 300) is kept[0]


@pytest.mark.parametrize("module", [F1, F2])
@pytest.mark.parametrize("mode", ["RGB", "L"])
def test_contrast_rounds_the_mean_of_a_large_image_as_torch_does(module, mode):
    image = photograph(640, 480, 1, mode)
    factors = np.random.default_rng(0).uniform(0, 2, 10).tolist()
    expected = [module.adjust_contrast(F1.pil_to_tensor(image), factor) for factor in factors]
    with hooked() as report:
        found = [module.adjust_contrast(F1.pil_to_tensor(image), factor) for factor in factors]
    assert report.in_c["torchvision's adjust_contrast"] == len(factors)
    assert_equal_tensors([tensor.clone() for tensor in found], [t.clone() for t in expected])


@pytest.mark.parametrize("name", ["read_image", "decode_image", "decode_jpeg"])
def test_torchvision_decodes_in_c(name, tmp_path):
    (path := tmp_path / "photo.jpg").write_bytes(JPEGS[0])
    file = str(path) if name == "read_image" else torchvision.io.read_file(str(path))
    decode = getattr(torchvision.io, name)
    with hooked(settle=True) as report:
        found = decode(file)
    assert report.in_c["torchvision's decode_image"] == 1
    assert_equal_tensors(found, decode(file))


def test_torchcodec_decodes_in_c_unless_it_would_turn_the_image():
    decoders = pytest.importorskip("torchcodec.decoders")
    files = []
    for order in "<>":
        for orientation in 1, 6:
            exif = Image.Exif()
            exif.endian, exif[0x0112] = order, orientation
            files.append(encoded(0, exif=exif.tobytes()))
    expected = list(map(decoders.decode_image, files))
    with hooked(settle=True) as report:
        found = list(map(decoders.decode_image, files))
    assert report.in_c["torchcodec's decode_image"] == 2
    assert_equal_tensors(found, expected)


def test_torchscript_reads_the_values():
    scripted = torch.jit.CompilationUnit("def f(x):\n  return x[None].flip(-1) * x.size(0)\n")
    expected = scripted.f(to_tensor(opened()))
    with hooked():
        assert torch.equal(scripted.f(to_tensor(opened())), expected)


@pytest.mark.filterwarnings("ignore::FutureWarning")
def test_a_scripted_transform_reads_the_values():
    scripted = torch.jit.script(torch.nn.Sequential(v1.CenterCrop(99), v1.Normalize([0.4], [0.2])))
    expected = scripted(to_tensor(opened()))
    with hooked(settle=True):
        found = scripted(to_tensor(opened()))
    assert_equal_tensors(found, expected)


@pytest.mark.parametrize("backend", ["eager", "aot_eager"])
def test_a_compiled_function_reads_the_values(backend):
    def transform(image):
        return F2.normalize(F2.hflip(image).sin(), [0.4], [0.2])

    compiled = torch.compile(transform, backend=backend, fullgraph=True)
    with hooked(settle=True):
        found = [compiled(to_tensor(opened(seed))) for seed in range(3)]
    assert_equal_tensors(found, [transform(to_tensor(opened(seed))) for seed in range(3)])


def test_a_compiled_function_may_start_from_an_array():
    compiled = torch.compile(lambda a: torch.from_numpy(a) / 255, backend="eager", fullgraph=True)
    pixels = np.array(opened())
    with hooked(settle=True):
        found = compiled(pixels)
    assert_equal_tensors(found, torch.from_numpy(pixels) / 255)


@pytest.mark.parametrize(
    ("source", "start"),
    [(np.array, torch.from_numpy), (to_tensor, torch.clone)],
    ids=["array", "deferred"],
)
def test_a_function_that_torch_gives_up_compiling_runs_without_a_warning(source, start):
    def transform(images):
        for _ in range(2):
            torch._dynamo.graph_break()
            image = start(images.pop()).flip(0) / 255
        return image

    torch.compiler.reset()
    with hooked(settle=True), warnings.catch_warnings():
        warnings.simplefilter("error", UserWarning)
        found = torch.compile(transform, backend="eager")([source(opened()), source(opened())])
    assert_equal_tensors(found, transform([source(opened())] * 2))


def test_assigning_to_data_shares_the_values():
    with hooked():
        holder = torch.zeros(1)
        holder.data = to_tensor(opened())
        values = holder.tolist()
    assert values == to_tensor(opened()).tolist()


def test_a_parameter_can_be_made_of_it():
    with hooked():
        assert type(torch.nn.Parameter(to_tensor(opened()))) is torch.nn.Parameter


def test_a_patched_method_runs_once():
    def halving(tensor):
        return torch._C.TensorBase.float(tensor) / 2

    with mock.patch.object(torch.Tensor, "float", halving):
        expected = F1.pil_to_tensor(opened()).float()
        with hooked():
            assert torch.equal(F1.pil_to_tensor(opened()).float(), expected)


def test_threads_may_all_read_it_at_once():
    expected = [float(channel.sum()) for channel in to_tensor(opened())] * 2
    for _ in range(10):
        with hooked():
            channels = list(to_tensor(opened())) * 2
        sums, barrier = {}, threading.Barrier(len(channels))

        def add_up(index, channels=channels, sums=sums, barrier=barrier):
            barrier.wait()
            sums[index] = float(channels[index].sum())

        threads = [threading.Thread(target=add_up, args=(i,)) for i in range(len(channels))]
        for thread in threads:
            thread.start()
        for thread in threads:
            thread.join()
        assert [sums[index] for index in range(len(channels))] == expected


def test_it_keeps_its_weak_references_and_needs_no_collector():
    gc.disable()
    try:
        with hooked():
            touched, untouched = to_tensor(opened()), to_tensor(opened())[0]
            references = weakref.ref(touched), weakref.ref(untouched)
            touched.sum()
            assert type(touched) is torch.Tensor and references[0]() is touched
            del touched, untouched
            assert [reference() for reference in references] == [None, None]
    finally:
        gc.enable()
