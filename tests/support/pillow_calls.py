"""Pillow's public calls with random arguments, and torchvision's on PIL images, for programs.py."""

import copy
import io
import pickle
import random
import threading

import numpy as np
import torchvision.transforms as v1
from helpers import photograph
from PIL import (
    Image,
    ImageChops,
    ImageDraw,
    ImageEnhance,
    ImageFilter,
    ImageOps,
    ImageStat,
    PngImagePlugin,
)
from programs import Call
from torchvision.transforms import functional, v2

from fastloader import _core

SOURCES, CALLS = [], []
ANY = "RGB", "L", "P"
NEAREST, BILINEAR = v1.InterpolationMode.NEAREST, v1.InterpolationMode.BILINEAR


def _encoded(image, format, **options):
    file = io.BytesIO()
    image.save(file, format, **options)
    return file.getvalue()


def _with_text_at_the_end(png):
    file = io.BytesIO()
    PngImagePlugin.putchunk(file, b"tEXt", b"late\0text")
    return png[:-12] + file.getvalue() + png[-12:]


def with_alpha(image):
    image.putalpha(ImageOps.mirror(image.convert("L")))
    return image


def write_files(folder):
    """Returns the paths of files that C decodes, and of files that are left to Pillow."""

    def photo(seed, mode="RGB"):
        return photograph(*np.random.default_rng(seed).integers(17, 90, 2), seed, mode)

    def turned(orientation):
        exif = Image.Exif()
        exif[0x0112] = orientation
        return _encoded(photo(orientation), "JPEG", exif=exif, comment="turned")

    jpeg, png = _encoded(photo(0), "JPEG", dpi=(90, 90)), _encoded(photo(1), "PNG")
    native = {
        "plain.jpg": jpeg,
        "full.jpg": _encoded(photo(9), "JPEG", subsampling=0, quality=95),
        "grey.jpg": _encoded(photo(10, "L"), "JPEG"),
        "progressive.jpg": _encoded(photo(11), "JPEG", progressive=True),
        **{f"turned-{n}.jpg": turned(n) for n in range(2, 9)},
    }
    pngs = {
        "plain.png": png,
        "late.png": _with_text_at_the_end(png),
        "grey.png": _encoded(photo(12, "L"), "PNG", transparency=7),
        "keyed.png": _encoded(photo(13), "PNG", transparency=(1, 2, 3)),
        "mask.png": _encoded(photo(14, "P"), "PNG"),
        "few.png": _encoded(photo(15).quantize(9), "PNG", transparency=2),
        "alphas.png": _encoded(photo(16).quantize(20), "PNG", transparency=bytes(range(9))),
    }
    webps = {
        "lossy.webp": _encoded(photo(17), "WEBP"),
        "lossless.webp": _encoded(photo(18), "WEBP", lossless=True),
    }
    frames = {"save_all": True, "append_images": [photo(19).rotate(180)]}
    others = {
        "cut.jpg": jpeg[: len(jpeg) * 3 // 4],
        "cut.png": png[: len(png) // 2],
        "spoilt.png": png[:99] + bytes(40) + png[139:],
        "cmyk.jpg": _encoded(photo(20, "CMYK"), "JPEG"),
        "alpha.png": _encoded(with_alpha(photo(21)), "PNG"),
        "grey-alpha.png": _encoded(photo(24, "LA"), "PNG"),
        "alpha.webp": _encoded(with_alpha(photo(25)), "WEBP"),
        "bits.png": _encoded(photo(22, "1"), "PNG"),
        "plain.bmp": _encoded(photo(23), "BMP"),
        "empty.jpg": b"",
        **{
            f"moving.{kind}": _encoded(photo(19), kind, **frames) for kind in ("PNG", "GIF", "WEBP")
        },
    }
    for name, files in ("png", pngs), ("webp", webps):
        (native if name in _core.formats() else others).update(files)
    for name, data in (native | others).items():
        (folder / name).write_bytes(data)
    return [folder / name for name in native], [folder / name for name in others]


def _adding(table, covered):
    def add(name, run=None, weight=1):
        if run is None:
            return lambda run: add(name, run, weight)
        table.append(Call(name, run, covered, weight))
        return run

    return add


covered, uncovered = _adding(CALLS, True), _adding(CALLS, False)
source, uncovered_source = _adding(SOURCES, True), _adding(SOURCES, False)


def path(s):
    native, others = s.files
    if s.rng.random() < 0.85:
        return s.choice(*native)
    s.is_odd = True
    return s.choice(*others)


def size(s):
    width, height = s.rng.randint(2, 70), s.rng.randint(1, 70)
    odd = (
        (0, height),
        (-1, 3),
        (2.5, 3),
        (width,),
        "ab",
        np.array([width, height]),
        (1, 1),
        (1, 150),
    )
    return s.usually(s.choice((width, height), (width, height), [width, height]), *odd)


def inner_box(s, image, number=None):
    number = number or s.rng.randint
    left, top = number(0, max(image.width - 1, 0)), number(0, max(image.height - 1, 0))
    right, bottom = number(left + 1, image.width), number(top + 1, image.height)
    odd = (right, top, left, bottom), (-1, 0, 5, 5), (0, 0, 999, 5), (0, 0, 0, 0), (1, 2, 3)
    return s.usually((left, top, right, bottom), *odd, (0, 0, "4", 4))


def colour(s, mode):
    levels = tuple(s.rng.randrange(256) for _ in range(3))
    usual = s.choice(levels if mode == "RGB" else levels[0], levels[1], "red")
    return s.usually(usual, levels, 300, -1, 1.5, (1, 2), (1, 2, 3, 4), "no colour")


def resample(s, most=5):
    return s.usually(s.choice(*(range(6) if most == 5 else (0, 2, 3))), 1, 6, 9, None, "bicubic")


def factor(s):
    return s.usually(s.choice(s.rng.uniform(0, 2), s.rng.uniform(-1, 3), 0, 1), "1", 1e9)


def loaded(image):
    image.load()
    return image


def in_place(image, change):
    change(image)
    return image


# Sources


@source("with open", weight=2)
def _(s):
    with Image.open(path(s)) as image:
        image.load()
    return image


@source("open a file", weight=2)
def _(s):
    with path(s).open("rb") as file:
        return loaded(Image.open(file)), file.tell()


@source("open bytes", weight=2)
def _(s):
    file = io.BytesIO(path(s).read_bytes())
    return loaded(Image.open(file)), file


@uncovered_source("open and close the file", weight=0.3)
def _(s):
    with path(s).open("rb") as file:
        return Image.open(file)


@source("fromarray")
def _(s):
    array = np.array(photograph(s.rng.randint(4, 50), s.rng.randint(4, 50)))
    view = s.choice(array, array[1:, ::-1], np.asfortranarray(array))
    return Image.fromarray(view), array


@uncovered_source("fromarray, which shares")
def _(s):
    array = np.array(photograph(31, s.rng.randint(2, 50), mode=s.choice("L", "L", "RGBA", "F")))
    return Image.fromarray(array), array


@source("new")
def _(s):
    mode = s.usually(s.choice(*ANY), "RGBA", "1", "I", "no mode")
    return Image.new(mode, size(s), s.choice(colour(s, mode), None))


@uncovered_source("drop the alpha", weight=2)
def _(s):
    image = Image.open(s.choice(*(it for it in s.files[1] if it.stem.endswith(("alpha", "bits")))))
    return image.convert(s.choice("RGB", "L")), image


source("convert at once", lambda s: Image.open(str(path(s))).convert("RGB"), 5)
uncovered_source("open", lambda s: Image.open(path(s)), 4)
uncovered_source("in memory", lambda s: ImageChops.invert(photograph(40, 33, s.rng.randrange(9))))

# Covered calls

covered("copy", lambda s: s.choice(copy.copy, Image.Image.copy)(s.image(*ANY)))
covered("transpose", lambda s: s.image(*ANY).transpose(s.usually(s.rng.randrange(7), 7, 1.0)), 2)
covered("exif_transpose", lambda s: ImageOps.exif_transpose(s.image(*ANY)))
covered("mirror and flip", lambda s: s.choice(ImageOps.mirror, ImageOps.flip)(s.image(*ANY)))
covered("invert", lambda s: ImageOps.invert(s.image()))
covered("posterize", lambda s: ImageOps.posterize(s.image(), s.usually(s.rng.randint(1, 8), 0)))
covered("solarize", lambda s: ImageOps.solarize(s.image(), s.rng.uniform(-9, 300)))
covered("equalize", lambda s: ImageOps.equalize(s.image()))
covered("autocontrast", lambda s: ImageOps.autocontrast(s.image(), s.choice(0, 0, 4, (1, 9))))
covered("colorize", lambda s: ImageOps.colorize(s.image("L"), "blue", "yellow"), 2)
covered("split", lambda s: s.image().split())
covered("getchannel", lambda s: s.image("RGB").getchannel(s.usually(s.choice(0, 1, "B"), 3, -1)))
covered("load", lambda s: loaded(s.image(*ANY)))
covered("tobytes", lambda s: (image := s.image(*ANY), image.tobytes()))
covered("numpy.array", lambda s: (image := s.image(*ANY), s.choice(np.array, np.asarray)(image)), 2)
covered("histogram", lambda s: (image := s.image(*ANY), ImageStat.Stat(image).mean))
covered("getpalette", lambda s: (image := s.image(*ANY), str(image.getpalette())))
covered("fit", lambda s: ImageOps.fit(s.image(*ANY), size(s), resample(s), s.choice(0, 0.1)))


@covered("convert", weight=3)
def _(s):
    others = "RGBA", "P", "1", "HSV", "YCbCr", "F", "LA", None, "no mode"
    return s.image(*ANY).convert(s.usually(s.choice("RGB", "L"), *others))


@covered("crop", weight=3)
def _(s):
    image = s.image(*ANY)
    left, top = s.rng.uniform(-20, 60), s.rng.uniform(-20, 60)
    anywhere = left, top, left + s.rng.uniform(2, 50), top + s.rng.uniform(2, 50)
    return image.crop(s.choice(inner_box(s, image), anywhere, None))


@covered("resize", weight=5)
def _(s):
    image = s.image(*ANY)
    box = s.choice(None, inner_box(s, image), inner_box(s, image, s.rng.uniform))
    return image.resize(size(s), resample(s), box, s.choice(None, None, 1.0, 2.0))


@covered("reduce")
def _(s):
    image, factors = s.image(), (s.rng.randint(1, 6), s.rng.randint(1, 6))
    factors = s.usually(s.choice(factors, factors[0]), 0, 1.5, 200)
    return image.reduce(factors, s.choice(None, inner_box(s, image)))


@covered("thumbnail")
def _(s):
    bounds = s.rng.randint(4, 70), s.rng.randint(4, 70)
    return in_place(s.image(*ANY), lambda image: image.thumbnail(bounds, resample(s)))


@covered("turn upright in place")
def _(s):
    return in_place(s.image(*ANY), lambda image: ImageOps.exif_transpose(image, in_place=True))


@covered("rotate", weight=2)
def _(s):
    image, angle = s.image(*ANY), s.choice(s.rng.uniform(-360, 360), s.choice(0, 90, 180, 270))
    center, shift = s.choice(None, None, (3, 4.5)), s.choice(None, None, (-2, 7))
    fill = s.choice(None, colour(s, image.mode))
    return image.rotate(angle, resample(s, 3), s.choice(False, True), center, shift, fill)


@covered("transform", weight=3)
def _(s):
    image, near = s.image(*ANY), s.rng.gauss
    affine = [near(1, 0.3), near(0, 0.3), near(0, 9), near(0, 0.3), near(1, 0.3), near(0, 9)]
    method, data = s.usually(
        s.choice(
            (Image.Transform.AFFINE, affine),
            (Image.Transform.AFFINE, (1, 0, s.rng.randint(-9, 9), 0, 1, near(0, 9))),
            (Image.Transform.EXTENT, (near(0, 5), near(0, 5), near(40, 9), near(40, 9))),
            (Image.Transform.PERSPECTIVE, (*affine, near(0, 0.003), near(0, 0.003))),
        ),
        (Image.Transform.QUAD, (0, 0, 2, 30, 33, 31, 29, 1)),
        (Image.Transform.MESH, [((0, 0, 9, 9), (0, 0, 2, 30, 33, 31, 29, 1))]),
        (Image.Transform.AFFINE, affine[:5]),
        (Image.Transform.AFFINE, np.array(affine)),
    )
    fill = s.choice(None, colour(s, image.mode))
    return image.transform(size(s), method, data, resample(s, 3), fillcolor=fill)


@covered("paste", weight=3)
def _(s):
    image, other = s.image(), s.image(*ANY)
    s.is_odd |= image is other
    corner = s.usually((s.rng.randint(-30, 50), s.rng.randint(-30, 50)), (0, 0, 3, 3), (1.5, 2))
    # Pillow copies an image onto itself in an order that depends on the C library.
    return in_place(image, lambda _: image.paste(other.copy() if image is other else other, corner))


@covered("paste a colour")
def _(s):
    image = s.image(*ANY)
    return in_place(image, lambda _: image.paste(colour(s, image.mode), inner_box(s, image)))


@covered("letterbox", weight=2)
def _(s):
    image = s.image()
    canvas = Image.new(image.mode, (95, 80), colour(s, image.mode))
    canvas.paste(image, ((95 - image.width) // 2, (80 - image.height) // 2))
    return canvas


@covered("expand")
def _(s):
    image = s.image(*ANY)
    return ImageOps.expand(image, s.choice(3, (0, 5), (1, 2, 3, -1)), colour(s, image.mode))


@covered("pad")
def _(s):
    image = s.image(*ANY)
    s.is_odd |= not 0.2 < image.width / max(image.height, 1) < 5
    return ImageOps.pad(image, (30, s.rng.randint(20, 40)), resample(s), colour(s, image.mode))


@covered("point", weight=2)
def _(s):
    image, gain = s.image(*ANY), s.rng.uniform(-1, 3)
    table = [s.rng.randint(-20, 280) for _ in range(256 * len(image.getbands()))]
    table = s.usually(s.choice(table, lambda level: level * gain), table[1:], ["a"] * 256)
    return image.point(table, s.usually(None, "1", "L", "F", "P"))


@covered("enhance", weight=4)
def _(s):
    kinds = ImageEnhance.Brightness, ImageEnhance.Color, ImageEnhance.Contrast
    image = s.image()
    s.is_odd |= image.size == (1, 1)
    return s.choice(*kinds, ImageEnhance.Sharpness)(image).enhance(factor(s))


@covered("blend")
def _(s):
    image = s.image()
    return Image.blend(
        image, s.usually(s.image().convert(image.mode).resize(image.size), 3), factor(s)
    )


@covered("merge")
def _(s):
    bands = list(s.image("RGB").split())
    s.rng.shuffle(bands)
    return Image.merge(s.usually("RGB", "HSV", "L"), bands)


@covered("blur", weight=2)
def _(s):
    radius = s.choice(s.rng.uniform(0, 4), (s.rng.uniform(0, 3), s.rng.uniform(0, 9)), 0, 1)
    radius = s.usually(radius, -1, np.float32(2), "2", 99)
    return s.image().filter(s.choice(ImageFilter.GaussianBlur, ImageFilter.BoxBlur)(radius))


@covered("putpalette")
def _(s):
    layout = s.choice("RGB", "RGBA")
    colours = s.rng.randbytes(len(layout) * s.choice(5, 256))
    return in_place(s.image("L", "P"), lambda image: image.putpalette(colours, layout))


@covered("torchvision's functions", weight=4)
def _(s):
    module, image, side = s.choice(functional, v2.functional), s.image(), s.rng.randint(2, 50)
    s.is_odd |= not 0.1 < image.width / max(image.height, 1) < 10
    name, *arguments = s.choice(
        ("resize", side, s.choice(NEAREST, BILINEAR)),
        ("resized_crop", 1, 2, side, 20, [9, 14]),
        ("center_crop", [side, 30]),
        ("pad", [1, side, 3, 0], 9),
        ("hflip",),
        ("rotate", s.rng.uniform(-90, 90), BILINEAR),
        ("affine", 20, [1, 2], 1.1, [4.0, 0.0]),
        ("perspective", [[0, 0], [99, 0], [99, 99], [0, 99]], [[5, 0], [99, 4], [90, 99], [0, 97]]),
        ("adjust_gamma", s.rng.uniform(0.5, 2)),
        ("adjust_contrast", s.rng.uniform(0.5, 2)),
    )
    return getattr(module, name)(image, *arguments)


@uncovered("torchvision's classes", weight=4)
def _(s):
    module = s.choice(v1, v2)
    steps = [
        module.RandomResizedCrop(s.rng.randint(2, 40)),
        module.RandomCrop(20, pad_if_needed=s.choice(False, True)),
        module.RandomHorizontalFlip(),
        module.ColorJitter(0.4, 0.4, 0.4, 0.1),
        module.RandomGrayscale(0.5),
        module.RandomRotation(30),
        module.Resize(24),
        module.Pad(2),
        module.TrivialAugmentWide(),
        module.Lambda(lambda image: image.rotate(random.choice((0, 90)))),
    ]
    steps = s.rng.sample(steps, s.rng.randint(1, 3))
    transform, image = s.choice(module.Compose(steps), steps[0]), s.image()
    # A recognised class loads a file even if it then skips its work.
    return (result := loaded(transform(image))), result is image, repr(transform)


# Calls that need pixels, or that change what a deferred image has come from


def _drawn(image):
    ImageDraw.Draw(image).line((0, 0, 20, 9), fill=_white(image))


def _white(image):
    return (255,) * len(image.getbands()) if len(image.getbands()) > 1 else 1


class _OwnFilter(ImageFilter.MultibandFilter):
    def filter(self, image):
        return Image.core.blend(image, image.transpose(0), 0.5)


@uncovered("write through load()")
def _(s):
    image = s.image()
    access, before = image.load(), image.copy()
    access[0, 0] = _white(image)
    return image, before, access[s.choice(0, 1, 999), 0]


@uncovered("draw after a copy")
def _(s):
    image = s.image()
    draw, smaller = ImageDraw.Draw(image), image.resize((20, 20))
    draw.rectangle((0, 0, 9, 9), fill=_white(image))
    return smaller


@uncovered("write to an array", weight=2)
def _(s):
    s.pick(np.ndarray)[::2] = 9


@uncovered("paste with a mask")
def _(s):
    image, other = s.image(), s.image().copy()
    image.paste(other, (1, 1), s.choice(other.convert("L"), other))


@uncovered("save")
def _(s):
    return _encoded(s.image(), s.choice("PNG", "JPEG", "BMP"))


@uncovered("on another thread")
def _(s):
    image, results = s.image(), []
    loaded(image)
    thread = threading.Thread(target=lambda: results.append(ImageOps.mirror(image).copy()))
    thread.start()
    thread.join()
    return results


@uncovered("one of the other methods", weight=6)
def _(s):
    name, *arguments = s.choice(
        *[(name,) for name in ("getbbox", "getextrema", "entropy", "close", "verify", "tell")],
        *[(name,) for name in ("getcolors", "apply_transparency", "__repr__", "__exit__")],
        ("getpixel", (1, 0)),
        ("putpixel", (0, 0), 7),
        ("putalpha", 99),
        ("putdata", [1, 2, 3]),
        ("quantize", 7),
        ("seek", s.choice(0, 1)),
        ("draft", s.choice(None, "L"), s.choice((9, 9), (99, 99))),
        ("tobytes", "raw", s.choice("BGR", "L", "RGB")),
        ("frombytes", s.rng.randbytes(s.choice(9, 30000))),
        ("convert", "L", (0.2, 0.3, 0.4, 0)),
        ("remap_palette", [1, 0]),
        ("filter", s.choice(ImageFilter.SHARPEN, ImageFilter.MedianFilter, _OwnFilter(), 3)),
    )
    image = s.image()
    return getattr(image, name)(*arguments), image


uncovered("draw", lambda s: in_place(s.image(), _drawn))
uncovered("ImageChops", lambda s: ImageChops.add(s.image(), s.image()))
uncovered("histogram with a mask", lambda s: (it := s.image()).histogram(it.convert("L")))
uncovered("pickle", lambda s: pickle.loads(pickle.dumps(s.image())))
uncovered("deepcopy", lambda s: copy.deepcopy(s.image()))
uncovered("compare", lambda s: s.image() == s.image())
uncovered("the core", lambda s: type(loaded(s.image()).im))
uncovered("info", lambda s: s.image().info.update(seen=s.rng.random()))
uncovered("text", lambda s: s.image().text, 0.3)
uncovered("getexif", lambda s: dict(s.image().getexif()))
uncovered("back from an array", lambda s: Image.fromarray(s.pick(np.ndarray)))
