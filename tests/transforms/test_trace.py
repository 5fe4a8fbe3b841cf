"""Each step of a Trace against the library's call, alone and in random chains."""

import io
import random
import threading
import weakref
from functools import partial

import numpy as np
import pytest
import torch
from helpers import photograph
from PIL import Image, ImageEnhance, ImageFilter, ImageOps
from torchvision.transforms import InterpolationMode, v2
from torchvision.transforms import functional as v1_functional

from fastloader import _core
from fastloader._base.dtypes import DType
from fastloader._base.recognition import Unsupported
from fastloader.transforms._trace import Math, Scaling, Trace


def noise(rng, mode=None, size=None):
    mode = mode or rng.choice(["RGB", "RGB", "L"])
    width, height = size or (rng.choice([1, 2, 7, 33, 70, 131]) + rng.randrange(3) for _ in "xy")
    return Image.frombytes(mode, (width, height), rng.randbytes(width * height * len(mode)))


def trace_of(image):
    return Trace.of_pixels(np.asarray(image))


def assert_equal(trace, image, note=None):
    pixels = trace.compute(interleaved=True)
    assert trace.size == image.size, note
    assert np.array_equal(pixels, np.asarray(image).reshape(pixels.shape)), note


def colour(rng, image):
    return tuple(rng.randrange(256) for _ in image.getbands())


# Each of these draws one call, and returns Pillow's result and the trace's.


def crop(rng, image, trace):
    left, top = (rng.randint(-5, side) for side in image.size)
    width, height = (rng.randint(1, side + 9) for side in image.size)
    return image.crop((left, top, left + width, top + height)), trace.crop(left, top, width, height)


def pad(rng, image, trace):
    margins, fill = tuple(rng.randrange(9) for _ in range(4)), colour(rng, image)
    return ImageOps.expand(image, margins, fill), trace.pad(*margins, fill)


def transpose(rng, image, trace):
    method = rng.randrange(7)
    return image.transpose(method), trace.transpose(method)


def resize(rng, image, trace):
    size = [rng.choice([side, rng.randint(1, 150), rng.randint(1, 12)]) for side in image.size]
    box, resample = None, rng.randrange(6)
    if rng.random() < 0.6:
        draw = rng.choice([rng.uniform, rng.randint])
        left, top = (draw(0, side - 1) for side in image.size)
        box = left, top, draw(int(left) + 1, image.width), draw(int(top) + 1, image.height)
        if rng.random() < 0.2:
            size = [max(round(box[2] - left), 1), max(round(box[3] - top), 1)]
    return image.resize(size, resample, box), trace.resize(*size, resample, box)


def reduce(rng, image, trace):
    factors = [rng.choice([1, 2, 2, 3, 4, 5, 7, 20, 200]) for _ in "xy"]
    left, top = (rng.randrange(side) for side in image.size)
    box = left, top, rng.randint(left + 1, image.width), rng.randint(top + 1, image.height)
    box = rng.choice([None, box])
    return image.reduce(factors, box), trace.reduce(*factors, box)


def transform(rng, image, trace):
    size = rng.choice([image.size, (rng.randint(1, 90), rng.randint(1, 90))])
    data = [
        rng.choice([same, same, round(rng.uniform(-spread, spread)), rng.uniform(-spread, spread)])
        for same, spread in [(1, 2), (0, 1), (0, 30), (0, 1), (1, 2), (0, 30)]
    ]
    method = rng.choice([Image.Transform.AFFINE, Image.Transform.PERSPECTIVE])
    if method == Image.Transform.PERSPECTIVE:
        data += [rng.choice([0, rng.uniform(-0.4, 2) / side]) for side in size]
    resample, fill = rng.choice([0, 2, 3]), colour(rng, image)
    return (
        image.transform(size, method, data, resample, fillcolor=fill),
        trace.transform(*size, method, data, resample, fill),
    )


def paste(rng, image, trace):
    other = noise(rng, image.mode)
    other, other_trace = rng.choice([(other, trace_of(other)), (image, trace)])
    other, other_trace = rng.choice([transpose, point])(rng, other, other_trace)
    corner = tuple(rng.randint(-40, side + 3) for side in image.size)
    result = image.copy()
    result.paste(other, corner)
    return result, trace.paste(other_trace, *corner)


def paste_on_plain(rng, image, trace):
    size, fill = (rng.randint(1, 150), rng.randint(1, 150)), colour(rng, image)
    result, canvas = Image.new(image.mode, size, fill), Trace.plain(*size, fill)
    for _ in range(3):
        corner = tuple(rng.randint(-20, side) for side in size)
        result.paste(image, corner)
        canvas = canvas.paste(trace, *corner)
    return result, canvas


def erase(rng, image, trace):
    left, top, width, height = (rng.randint(low, 50) for low in (-9, -9, 1, 1))
    result, fill = image.copy(), colour(rng, image)
    result.paste(fill, (left, top, left + width, top + height))
    return result, trace.erase(left, top, width, height, fill)


def blend(rng, image, trace):
    other = noise(rng, image.mode, image.size)
    alpha = rng.choice([0, 1, 0.5, rng.random(), rng.uniform(-3, 3), 900])
    return Image.blend(image, other, alpha), trace.blend(trace_of(other), alpha)


def point(rng, image, trace):
    table = rng.randbytes(256 * trace.channels)
    return image.point(list(table)), trace.point(table)


def convert(rng, image, trace):
    mode = "L" if image.mode == "RGB" else "RGB"
    return image.convert(mode), trace.grayscale(len(mode))


def split_and_merge(rng, image, trace):
    order = [rng.randrange(trace.channels) for _ in range(3)]
    merged = Image.merge("RGB", [image.getchannel(index) for index in order])
    if trace.channels == 3 and rng.random() < 0.5:
        return merged, trace.permute_channels(*order)
    return merged, Trace.merge(*map(trace.channel, order))


def enhance(rng, image, trace):
    factor = rng.choice([0, 1, rng.random(), rng.uniform(0, 4)])
    enhancer, step = rng.choice([
        (ImageEnhance.Brightness, trace.brightness),
        (ImageEnhance.Contrast, trace.contrast),
        (ImageEnhance.Color, trace.saturation),
        (ImageEnhance.Sharpness, trace.sharpness),
    ])  # fmt: skip
    return enhancer(image).enhance(factor), step(factor)


def tone(rng, image, trace):
    name, *args = rng.choice([
        ["invert"], ["autocontrast"], ["equalize"],
        ["posterize", rng.randint(1, 8)], ["solarize", rng.randint(0, 256)],
    ])  # fmt: skip
    return getattr(ImageOps, name)(image, *args), getattr(trace, name)(*args)


def hue(rng, image, trace):
    shift = rng.uniform(-0.5, 0.5)
    return v1_functional.adjust_hue(image, shift), trace.hue(shift)


def blur(rng, image, trace):
    x, y = (rng.choice([0, 1, rng.uniform(0, 3), rng.uniform(0, 20)]) for _ in "xy")
    radii = x, rng.choice([x, y])
    if rng.random() < 0.5:
        return image.filter(ImageFilter.BoxBlur(radii)), trace.box_blur(*radii)
    return image.filter(ImageFilter.GaussianBlur(radii)), trace.gaussian_blur(*radii)


CALLS = [
    crop, pad, transpose, resize, reduce, transform, paste, paste_on_plain, erase, blend, point,
    convert, split_and_merge, enhance, tone, hue, blur,
]  # fmt: skip


@pytest.mark.parametrize("call", CALLS, ids=lambda call: call.__name__)
def test_each_step_equals_pillow(call, cpu_level):
    for seed in range(120):
        rng = random.Random(f"{seed}{cpu_level}")
        image = noise(rng)
        expected, trace = call(rng, image, trace_of(image))
        assert_equal(trace, expected, seed)


@pytest.mark.parametrize("factor", [0.1, 0.28, 0.9, 1.1, 1.3, 1.9])
def test_blends_by_round_factors_equal_pillow(factor, cpu_level):
    """Many results are nearly whole, so it matters whether Pillow's build fuses the sum."""
    ramp = Image.linear_gradient("L")
    turned = ramp.transpose(Image.Transpose.TRANSPOSE)
    assert_equal(trace_of(ramp).blend(trace_of(turned), factor), Image.blend(ramp, turned, factor))
    image = noise(random.Random(0), "RGB", (128, 128))
    trace = trace_of(image)
    assert_equal(trace.contrast(factor), ImageEnhance.Contrast(image).enhance(factor))
    assert_equal(trace.saturation(factor), ImageEnhance.Color(image).enhance(factor))
    assert_equal(trace.sharpness(factor), ImageEnhance.Sharpness(image).enhance(factor))


@pytest.mark.parametrize("resample", [0, 2, 3])
def test_warps_by_round_numbers_equal_pillow(resample, cpu_level):
    image = noise(random.Random(0), "RGB", (120, 96))
    for method, data in [
        (Image.Transform.AFFINE, (1, 0.3, 0, 0, 1, 0)),
        (Image.Transform.AFFINE, (0.9, 0.1, 2, -0.2, 1.1, 0.3)),
        (Image.Transform.PERSPECTIVE, (0.7, 0.3, 2, 0.1, 0.9, 0, 0, 0)),
        (Image.Transform.PERSPECTIVE, (1.1, 0.3, 2, 0.1, 1, 0, 0.001, 0.002)),
    ]:
        found = trace_of(image).transform(*image.size, method, data, resample)
        assert_equal(found, image.transform(image.size, method, data, resample), data)


def test_branching_chains_equal_pillow_in_any_order_of_computing():
    for seed in range(150):
        rng = random.Random(seed)
        image = noise(rng)
        pairs = [(image, trace_of(image))]
        for _ in range(12):
            pairs.append(rng.choice(CALLS)(rng, *rng.choice(pairs[-3:])))
            if rng.random() < 0.15:
                assert_equal(*rng.choice(pairs)[::-1], seed)
            if rng.random() < 0.3:
                del pairs[rng.randrange(len(pairs) - 1)]
        for expected, trace in rng.choices(pairs, k=8):
            assert_equal(trace, expected, seed)


@pytest.mark.parametrize("size", [(3, 700), (700, 3), (40, 300)])
def test_resizing_a_strip_takes_the_axes_in_the_order_of_pillow(size):
    rng = random.Random(0)
    image = noise(rng, "RGB", size)
    for _ in range(40):
        expected, trace = resize(rng, image, trace_of(image))
        assert_equal(trace, expected)


def planar_trace(tensor):
    return Trace.of_pixels(tensor.numpy().transpose(1, 2, 0))


@pytest.mark.parametrize(
    ("functional", "math"), [(v1_functional, Math.V1), (v2.functional, Math.V2)]
)
@pytest.mark.parametrize("name", ["brightness", "contrast", "saturation", "sharpness", "hue"])
def test_adjustments_of_uint8_tensors_equal_torchvision(name, functional, math):
    for seed in range(40):
        rng = random.Random(seed)
        tensor = v1_functional.pil_to_tensor(noise(rng))
        tensor = tensor.contiguous() if seed % 2 else tensor
        amount = rng.uniform(-0.5, 0.5) if name == "hue" else rng.uniform(0, 2)
        expected = getattr(functional, f"adjust_{name}")(tensor, amount)
        found = getattr(planar_trace(tensor), name)(amount, math).compute()
        assert np.array_equal(found, expected), seed


@pytest.mark.parametrize("mode", ["nearest", "nearest-exact", "bilinear", "bicubic"])
def test_resizing_a_uint8_tensor_equals_v2(mode):
    for seed in range(40):
        rng = random.Random(seed)
        tensor = v1_functional.pil_to_tensor(noise(rng))
        width, height, antialias = rng.randint(1, 99), rng.randint(1, 99), seed % 2 == 0
        expected = v2.functional.resize(
            tensor, [height, width], InterpolationMode(mode), antialias=antialias
        )
        found = planar_trace(tensor).resize_tensor(width, height, mode, antialias, Math.V2)
        assert np.array_equal(found.compute(), expected), seed


def test_values_equal_torch():
    tensor = v1_functional.pil_to_tensor(noise(random.Random(0), "RGB", (70, 9)))
    trace, unit = planar_trace(tensor), tensor.float() / 255
    floats = trace.to_float(DType.FLOAT32, Scaling.DIVIDED)
    mean, std = [0.4, 0.5, 0.6], [0.2, 0.3, 0.7]
    table = torch.arange(256.0).sqrt()
    for found, expected in [
        (floats.normalize(mean, std), v1_functional.normalize(unit, mean, std)),
        (floats.arithmetic("*", 2.1).arithmetic("-", 1), unit * 2.1 - 1),
        (planar_trace(unit).arithmetic("/", 0.7).arithmetic("+", 0.1), unit / 0.7 + 0.1),
        (trace.invert().look_up(table.numpy()), table[255 - tensor.long()]),
        (floats.to_uint8(True), v1_functional.convert_image_dtype(unit, torch.uint8)),
        (planar_trace(unit).transpose(5).transpose(0), unit.transpose(1, 2).flip(2)),
        (trace.to_float(DType.FLOAT16), tensor.half()),
    ]:
        assert np.array_equal(found.compute(), expected.numpy())


@pytest.mark.parametrize("dtype", ["uint8", "int32", "int64", "float16", "float32"])
def test_any_layout_is_written_and_nothing_around_it(dtype):
    for seed in range(40):
        rng = random.Random(seed)
        image = noise(rng)
        expected = np.atleast_3d(image)[:, ::-1].transpose(2, 0, 1)
        trace = trace_of(image).transpose(0)
        trace = trace.to_float() if dtype.startswith("float") else trace
        order = rng.sample(range(3), 3)
        steps = [rng.choice([1, 1, 1, -1, 2]) for _ in order]
        room = [
            side * abs(step) + rng.randrange(2)
            for side, step in zip(expected.shape, steps, strict=True)
        ]
        memory = np.full([room[axis] for axis in order], 7, dtype).transpose(np.argsort(order))
        target = memory[tuple(slice(None, None, step) for step in steps)]
        target = target[tuple(map(slice, expected.shape))]
        trace.compute_into(target)
        assert np.array_equal(target, expected), seed
        target[...] = 7
        assert (memory == 7).all(), seed


def test_pillows_four_bytes_a_pixel_are_read_and_written():
    image = noise(random.Random(0), "RGB", (67, 5))
    padded = np.zeros((5, 67, 4), np.uint8)
    trace_of(image).compute_into(padded.transpose(2, 0, 1))
    assert np.array_equal(padded, image.convert("RGBA"))
    assert_equal(Trace.of_pixels(padded[:, :, :3]), image)


@pytest.mark.parametrize(
    "array",
    [np.zeros((3, 4, 4), "uint8"), np.zeros((3, 4, 5), "float32"), np.zeros((4, 4, 5), "uint8")],
)
def test_an_array_of_another_shape_or_kind_is_refused(array):
    with pytest.raises(ValueError, match=r"shape \(3, 4, 5\)"):
        Trace.plain(5, 4, (1, 2, 3)).compute_into(array)


def test_odd_arguments_are_unsupported():
    trace = Trace.plain(20, 10, (1, 2, 3))
    for step in [
        partial(trace.crop, 0, 0, 0, 5),
        partial(trace.crop, 0, 0, 10**30, 5),
        partial(trace.pad, -1, 0, 0, 0),
        partial(trace.pad, 1, 0, 0, 0, 256),
        partial(trace.transpose, 7),
        partial(trace.resize, 5, 5, 9),
        partial(trace.resize, 5, 5, 2, (0, 0, 21, 10)),
        partial(trace.reduce, 0, 1),
        partial(trace.transform, 9, 9, 2, (1, 0, 0, 0, 1, 0, -1, 0), 0),
        partial(trace.transform, 9, 9, 0, (1, 0, 0), 0),
        partial(trace.paste, trace.channel(0), 0, 0),
        partial(trace.blend, trace.transpose(5), 0.5),
        partial(trace.merge, trace, trace),
        partial(trace.point, bytes(300)),
        partial(trace.channel, 3),
        partial(trace.brightness, float("nan")),
        partial(trace.brightness, "1"),
        partial(trace.gaussian_blur, -1, 1),
        partial(trace.normalize, 0, 1),
        partial(trace.to_float().equalize),
        partial(trace.to_float().resize_tensor, 5, 5, "bilinear", False, Math.V2),
        partial(Trace.of_pixels, np.zeros((2, 2, 4), np.uint8)),
        partial(Trace.plain, 0, 1, (0,)),
    ]:
        with pytest.raises(Unsupported):
            step()


def test_a_long_chain_is_computed_on_the_way_and_lets_go_of_its_source():
    pixels = np.zeros((4, 4), np.uint8)
    alive, trace = weakref.ref(pixels), Trace.of_pixels(pixels)
    del pixels
    for _ in range(2000):
        trace = trace.point(bytes([*range(1, 256), 0]))
    assert alive() is None
    assert len(trace.steps()) <= 512
    assert (trace.compute() == 2000 % 256).all()


def test_the_image_whose_grey_was_counted_keeps_its_pixels():
    pixels = np.full((4, 4, 3), 9, np.uint8)
    trace = Trace.of_pixels(pixels).invert()
    assert trace.grayscale(1).histogram()[246] == 16
    pixels[...] = 0
    assert (trace.compute() == 246).all()


def test_histogram():
    image = noise(random.Random(0), "RGB", (30, 20))
    assert trace_of(image).invert().histogram() == ImageOps.invert(image).histogram()


def encoded(format, mode="RGB", **options):
    file = io.BytesIO()
    photograph(200, 120).convert(mode).save(file, format, **options)
    return file.getvalue()


FILES = {
    "jpeg": encoded("JPEG"),
    "grey": encoded("JPEG", "L"),
    "cmyk": encoded("JPEG", "CMYK"),
    "progressive": encoded("JPEG", progressive=True),
    "palette": encoded("PNG", "P"),
    "alpha": encoded("PNG", "RGBA"),
    "webp": encoded("WEBP"),
}


@pytest.fixture(params=["no index", "indexed"])
def store(request):
    return _core.Store(None, 0, 1 << 26) if request.param == "indexed" else None


@pytest.mark.parametrize("name", FILES)
def test_files_open_as_in_pillow(name, store):
    data, rng = FILES[name], random.Random(0)
    image = Image.open(io.BytesIO(data))
    for mode in "RGB", "L":
        trace = Trace.open(data, mode, store=store)
        for _ in range(4):
            assert_equal(*crop(rng, image.convert(mode), trace)[::-1])
    assert Trace.open(data, None, store=store).channels == (1 if name == "grey" else 3)
    if image.mode in ("L", "P"):
        assert_equal(Trace.open(data, "labels", store=store), image)
    else:
        assert Trace.open(data, "labels", store=store) is None
    assert Trace.open(data[: len(data) * 3 // 4], store=store) is None


def test_an_array_file_is_not_an_image():
    file = io.BytesIO()
    np.save(file, np.zeros((4, 4, 3), np.uint8))
    assert Trace.open(file.getvalue()) is None


def test_damage_that_pillow_passes_over_gives_its_pixels(store):
    data = FILES["jpeg"]
    damaged = data[:-600] + data[-2:]
    assert _core.decode(damaged, "RGB", False, None, 1, store) is None
    assert_equal(Trace.open(damaged, store=store), Image.open(io.BytesIO(damaged)))


def spoiled_after_the_first(views, pixels):
    """Computes views of borrowed pixels, which are zeroed once the first is done."""
    first = views[0].compute()
    pixels[...] = 0
    return [first, *(view.compute() for view in views[1:])]


def test_a_beginning_that_views_share_is_computed_once():
    image = noise(random.Random(0), "RGB", (90, 90))
    pixels = np.array(image)
    shared = Trace.of_pixels(pixels).resize(60, 60, 2)
    views = [shared.crop(left, 5, 30, 40).transpose(1) for left in (0, 10, 30)]
    del shared
    expected = np.asarray(image.resize((60, 60), 2)).transpose(2, 0, 1)
    for left, found in zip((0, 10, 30), spoiled_after_the_first(views, pixels), strict=True):
        assert np.array_equal(found, expected[:, 44:4:-1, left : left + 30])


def test_an_image_that_is_read_again_and_again_keeps_its_pixels_and_frees_its_source():
    pixels = np.array(noise(random.Random(0), "L", (90, 90)))
    alive, trace = weakref.ref(pixels), Trace.of_pixels(pixels).invert()
    expected = 255 - pixels
    del pixels
    for top in range(0, 90, 10):
        assert np.array_equal(trace.crop(0, top, 90, 10).compute()[0], expected[top : top + 10])
    assert alive() is None


def test_threads_compute_views_of_one_file_together(store):
    image = Image.open(io.BytesIO(FILES["jpeg"]))
    rng, source = random.Random(0), Trace.open(FILES["jpeg"], store=store)
    expected, traces = zip(*(crop(rng, image, source) for _ in range(40)), strict=True)
    arrays = [np.zeros((3, trace.height, trace.width), np.uint8) for trace in traces]

    def compute_all(traces, arrays):
        for trace, array in zip(traces, arrays, strict=True):
            trace.compute_into(array)

    threads = [
        threading.Thread(target=compute_all, args=(traces[i::4], arrays[i::4])) for i in range(4)
    ]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    for array, view in zip(arrays, expected, strict=True):
        assert np.array_equal(array.transpose(1, 2, 0), view)
