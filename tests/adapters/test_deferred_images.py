"""A deferred PIL image answers as the real one does, and Pillow is left as it was."""

import gc
import io
import pickle
import re
import sys
from concurrent.futures import ThreadPoolExecutor
from unittest import mock

import numpy as np
import pytest
import torch
import torchvision.transforms as v1
import user_datasets as user
from helpers import assert_same, photograph
from PIL import Image, ImageFile, ImageOps, JpegImagePlugin, PngImagePlugin
from pillow_calls import with_alpha
from programs import is_deferred
from test_mixed_route import in_a_worker
from torch.utils import data
from torchvision import tv_tensors
from torchvision.transforms import v2

import fastloader
from fastloader import _core
from fastloader._adapters.hooks import hooked
from fastloader._adapters.pillow.images import image_of
from fastloader.transforms._trace import Trace

pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning")


@pytest.fixture(params=["plain", "with exif"])
def path(request, tmp_path):
    exif = Image.Exif()
    exif[0x0112] = 6
    options = {"exif": exif, "comment": "a cat"} if request.param == "with exif" else {}
    photograph(150, 120).save(tmp_path / "a.jpg", dpi=(90, 90), **options)
    return tmp_path / "a.jpg"


def _after(use):
    def state(path):
        image = Image.open(path)
        use(image)
        return image

    return state


def _left(path, use):
    with Image.open(path) as image:
        use(image)
    return image


def _annotated(path):
    image = Image.open(path)
    image.info["seen"] = True
    converted = image.convert("L")
    image.info["later"] = True
    return converted


STATES = {
    "opened": lambda path: Image.open(path),  # which is looked up in the worker
    "from memory": lambda path: Image.open(io.BytesIO(path.read_bytes())),
    "converted": lambda path: Image.open(path).convert("RGB"),
    "annotated": _annotated,
    "after convert": _after(lambda image: image.convert("RGB")),
    "after a transform": _after(v1.Resize(9)),
    "closed": _after(lambda image: (image.convert("RGB"), image.close())),
    "left": lambda path: _left(path, lambda image: image.size),
    "left after use": lambda path: _left(path, lambda image: image.convert("RGB")),
}
ARGUMENTS = {
    "convert": ["L"],
    "crop": [(1, 2, 30, 40)],
    "draft": ["RGB", (20, 20)],
    "getchannel": [0],
    "getpixel": [(3, 4)],
    "putalpha": [9],
    "reduce": [2],
    "resize": [(9, 9)],
    "rotate": [20],
    "seek": [0],
    "thumbnail": [(20, 20)],
    "transpose": [1],
}
START_OTHER_PROGRAMS = ("show", "load_djpeg", "toqimage", "toqpixmap")


def outcome(function):
    try:
        value = function()
    except Exception as error:
        return type(error).__name__
    if isinstance(value, Image.Image):
        return value.size, value.info, outcome(value.tobytes)
    if isinstance(value, io.IOBase):
        return type(value).__name__, str(getattr(value, "name", "")), value.closed
    return re.sub("0x[0-9a-fA-F]+", "", repr(dict(value) if type(value) is Image.Exif else value))


def answer(image, name):
    value = getattr(image, name)
    return value(*ARGUMENTS.get(name, [])) if callable(value) else value


@pytest.mark.filterwarnings("ignore::ResourceWarning", "ignore::UserWarning")
@pytest.mark.parametrize("state", STATES)
def test_every_public_attribute_is_the_real_images(path, state):
    make = STATES[state]
    with make(path) as real:
        names = [name for name in dir(real) if name[0] != "_" and name not in START_OTHER_PROGRAMS]

    def answers():
        found = {"dir": [name for name in dir(make(path)) if name[0] != "_"]}
        for name in [*names, "__repr__"]:
            image = make(path)
            found[name] = outcome(lambda: answer(image, name)), outcome(lambda: image)  # noqa: B023
        return [repr(item) for item in found.items()]

    assert in_a_worker(answers) == in_a_worker(answers, data.DataLoader)


def test_reading_info_decodes_nothing(path):
    opened = fastloader.open_image(path)
    image = opened.convert("RGB")
    with Image.open(path) as real:
        assert image.info == opened.info == real.info
    assert is_deferred(image) and is_deferred(opened)
    assert type(image) is Image.Image and type(opened) is type(real)


@pytest.mark.parametrize(
    "use",
    [
        lambda image: image.convert("RGB").resize((40, 30)).crop((1, 2, 30, 20)),
        lambda image: image.thumbnail((20, 20)) or image,
        lambda image: image.draft("L", None) and image,
        lambda image: pickle.loads(pickle.dumps(image)),
        ImageOps.exif_transpose,
    ],
)
def test_open_image_gives_what_pillow_opens(path, use):
    with Image.open(path) as real:
        assert outcome(lambda: use(fastloader.open_image(path))) == outcome(lambda: use(real))


class Keeping(data.Dataset):
    def __init__(self, path):
        self.path, self.kept = path, []

    def __len__(self):
        return 2

    def __getitem__(self, index):
        self.kept.append(Image.open(self.path).convert("RGB").resize((20, 20 + index)))
        return is_deferred(self.kept[-1])


def test_kept_images_are_real_and_pillow_is_untouched_after_a_fetch(path):
    with hooked(settle=True):
        user.open_rgb(path)
    gc.collect()  # Images of earlier tests may still need our `Image.im`.
    before, ours, stock = dict(vars(Image.Image)), Keeping(path), Keeping(path)
    assert "fastloader" not in getattr(before.get("im"), "fget", Image.open).__module__
    for batch in fastloader.DataLoader(ours):
        assert batch.all() and not any(map(is_deferred, ours.kept))
        assert dict(vars(Image.Image)) == before
    list(data.DataLoader(stock))
    assert ours.kept == stock.kept


def test_threads_may_paste_into_one_image(path):
    def mosaic():
        tile, canvas = user.open_rgb(path).resize((4, 4)), Image.new("RGB", (160, 160))
        sys.setswitchinterval(1e-6)
        with ThreadPoolExecutor(4) as pool:
            list(pool.map(lambda n: canvas.paste(tile, (n % 40 * 4, n // 40 * 4)), range(1600)))
        return np.array(canvas)

    assert_same(in_a_worker(mosaic), in_a_worker(mosaic, data.DataLoader))


@pytest.mark.parametrize(
    ("owner", "name"),
    [
        (JpegImagePlugin.JpegImageFile, "load_read"),
        (ImageFile.ImageFile, "load_end"),
        (Image, "_getdecoder"),
        (Image.Image, "resize"),
        (Image.Image, "tobytes"),
    ],
)
def test_a_patch_to_pillow_runs_and_sees_real_cores(path, owner, name):
    original, cores = getattr(owner, name), []

    def patched(first, *arguments):
        result = original(first, *arguments)
        cores.append(type(getattr(first, "im", None)).__name__)
        return result

    def run():
        cores.clear()
        return user.open_rgb(path).resize((9, 9)).tobytes(), list(cores)

    with mock.patch.object(owner, name, patched):
        expected = run()
        with hooked():
            assert run() == expected and expected[1]


def test_a_call_without_a_step_is_reported_with_its_line(path):
    with hooked() as report:
        user.open_rgb(path).resize((9, 9)).getpixel((0, 0))
    assert report.in_c == {"Image.open": 1, "Image.copy": 1, "Image.resize": 1}
    [(call, line)] = report.forced
    assert call == "Image.getpixel" and line.startswith(__file__)


def test_an_image_in_memory_starts_a_trace_that_later_changes_leave_alone():
    array = np.array(photograph(60, 50, mode="L"))
    image = Image.fromarray(array)
    expected = image.resize((30, 20))
    with hooked():
        resized = image.resize((30, 20))
    array[:] = 0
    assert is_deferred(resized) and not is_deferred(image)
    assert resized == expected and image.getextrema() == (0, 0)


def test_a_png_that_follows_another_in_its_file_is_not_taken_for_that():
    file, images = io.BytesIO(), [photograph(20, 20, seed) for seed in range(2)]
    images[0].save(file, "PNG")
    start = file.tell()
    images[1].save(file, "PNG")
    file.seek(start)
    with hooked():
        assert PngImagePlugin.PngImageFile(file).tobytes() == images[1].tobytes()


def test_libraries_decoding_is_deferred(path):
    import datasets
    from webdataset.autodecode import imagehandler

    content = path.read_bytes()
    for decode in (
        lambda: datasets.Image().decode_example({"bytes": content, "path": None}),
        lambda: datasets.Image(mode="L").decode_example({"bytes": None, "path": str(path)}),
        lambda: imagehandler("pil")("a.jpg", content),
        lambda: fastloader.datasets.ImageList([path], [0], exif=True)[0][0],
    ):
        with hooked():
            image = decode()
        assert is_deferred(image) and image == decode()


@pytest.mark.parametrize("read", [user.open_rgb, user.decode_rgb])
def test_threads_may_share_one_image(path, read):
    def crops():
        sys.setswitchinterval(1e-6)
        sums = []
        with ThreadPoolExecutor(4) as pool:
            for image in (read(path) for _ in range(150)):
                parts = pool.map(v1.functional.crop, *zip(*[(image, k, k, 9, 9) for k in range(4)]))  # noqa: B905
                sums += [int(np.asarray(part).sum()) for part in parts]
        return torch.tensor(sums)

    assert_same(in_a_worker(crops), in_a_worker(crops, data.DataLoader))


@pytest.mark.parametrize("read", [user.open_rgb, lambda path: user.open_rgb(path).copy()])
def test_a_resized_photograph_can_be_turned_upright(path, read):
    def upright():
        return np.array(ImageOps.exif_transpose(v1.Resize(40)(read(path))))

    assert_same(in_a_worker(upright), in_a_worker(upright, data.DataLoader))


def test_an_upright_dataset_is_not_turned_twice(path):
    def transform(image, resize=v1.Resize(40)):  # noqa: B008
        return np.array(ImageOps.exif_transpose(resize(image)))

    dataset = fastloader.datasets.ImageList([path], transform=transform, exif=True)
    [ours] = fastloader.DataLoader(dataset, num_workers=1)
    [stock] = data.DataLoader(dataset)
    assert_same(ours, stock)


@pytest.mark.parametrize("mode", ["RGB", "L"])
@pytest.mark.parametrize("format", ["png", "webp"])
def test_a_file_whose_alpha_is_dropped_is_deferred_and_still_has_its_alpha(tmp_path, format, mode):
    if format not in _core.formats():
        pytest.skip(f"this build does not decode {format}")
    with_alpha(photograph(50, 40)).save(path := tmp_path / f"a.{format}")
    with hooked() as report:
        opened = Image.open(path)
        converted = opened.convert(mode)
    assert is_deferred(converted) and not report.declined
    with Image.open(path) as real:
        assert converted == real.convert(mode) and opened == real


def test_views_that_are_collated_share_the_work_on_their_source():
    view = v1.Compose([v1.RandomResizedCrop(20, (0.5, 1)), v1.Lambda(ImageOps.flip), v1.ToTensor()])

    def views_of(image):
        torch.manual_seed(0)
        return data.default_collate([[view(image) for _ in range(4)]])

    pixels = np.array(photograph(60, 50))
    expected = views_of(ImageOps.invert(Image.fromarray(pixels)))
    with hooked():
        views = views_of(image_of(Trace.of_pixels(pixels).invert()))
        views[0].numpy()
        pixels[:] = 0  # A view that went back to the source would now be white.
        assert all(map(is_deferred, views[1:]))
    assert_same([view.clone() for view in views], expected)


@pytest.mark.parametrize("parts", ["mask", "boxes", "boxes masks labels"])
def test_an_image_stays_deferred_through_v2_with_a_target(path, parts):
    steps = [
        v2.RandomResize(60, 90),
        v2.RandomHorizontalFlip(),
        v2.RandomCrop(80, pad_if_needed=True),
        v2.ColorJitter(0.3, 0.3, 0.3, 0.1),
        v2.ToImage(),
        v2.ToDtype(torch.float32, scale=True),
        v2.Normalize([0.5] * 3, [0.2] * 3),
        v2.ToPureTensor(),
    ]
    known = {
        "mask": tv_tensors.Mask(photograph(150, 120, mode="L")),
        "masks": tv_tensors.Mask(torch.eye(120, 150, dtype=torch.bool)[None]),
        "boxes": tv_tensors.BoundingBoxes([[9, 9, 99, 99]], format="XYXY", canvas_size=(120, 150)),
        "labels": torch.ones(1),
    }
    target = known.get(parts, {name: known[name] for name in parts.split()})

    def sample():
        torch.manual_seed(0)
        return v2.Compose(steps)(user.open_rgb(path), target)

    with hooked(settle=True) as report:
        found = sample()
        assert is_deferred(found[0]) and not report.forced
    assert_same(found, sample())
