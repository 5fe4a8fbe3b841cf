"""The native decoders give Pillow's pixels, or decline."""

import io
import random
import struct
import zlib

import numpy as np
import pytest
from PIL import ExifTags, Image, ImageCms, ImageOps
from PIL.TiffImagePlugin import IFDRational

from fastloader import _core

pytestmark = pytest.mark.filterwarnings("ignore:::PIL")

XMP = b'<rdf:Description tiff:Orientation="6"/>'
PNG_XMP = b"XML:com.adobe.xmp\0\0\0\0\0"


def pillow(data, mode="RGB", exif=False, shrink=1):
    image = Image.open(io.BytesIO(data))
    if shrink > 1:
        image.draft(None, (image.width // shrink, image.height // shrink))
    if exif:
        image = ImageOps.exif_transpose(image)
    if mode == "labels":
        assert image.mode in ("L", "P")
    else:
        image = image.convert(mode)
    return np.atleast_3d(np.asarray(image)).transpose(2, 0, 1)


def native(data, mode="RGB", exif=False, region=None, shrink=1, store=None):
    result = _core.decode(data, mode, exif, region, shrink, store)
    return None if result is None else result[0]


def random_region(rng, width, height):
    x, y = rng.randrange(width), rng.randrange(height)
    sides = [rng.choice([1, room, rng.randint(1, room)]) for room in (width - x, height - y)]
    return x, y, *sides


def cut(pixels, region):
    x, y, width, height = region
    return pixels[:, y : y + height, x : x + width]


def assert_native(data, mode="RGB", exif=False, shrink=1, regions=6, store=None):
    expected = pillow(data, mode, exif, shrink)
    assert np.array_equal(native(data, mode, exif, None, shrink, store), expected)
    rng = random.Random(len(data))
    for _ in range(regions):
        region = random_region(rng, expected.shape[2], expected.shape[1])
        actual = native(data, mode, exif, region, shrink, store)
        assert np.array_equal(actual, cut(expected, region)), region


def check_if_accepted(data, rng, exif, store=None):
    """Returns whether a region was decoded natively, having checked it against Pillow."""
    try:
        if max(Image.open(io.BytesIO(data)).size) > 2000:
            return False  # a damaged size, which would only make the test slow
        expected = pillow(data, exif=exif)
    except Exception:
        assert native(data, exif=exif, region=(0, 0, 1, 1), store=store) is None
        return False
    region = random_region(rng, expected.shape[2], expected.shape[1])
    actual = native(data, exif=exif, region=region, store=store)
    assert actual is None or np.array_equal(actual, cut(expected, region)), region
    return actual is not None


def encode(format, mode="RGB", size=(83, 61), **options):
    noise = np.random.default_rng(0).integers(0, 256, (24, 32, 4), np.uint8)
    image = Image.fromarray(noise, "CMYK" if mode == "CMYK" else "RGBA").resize(size)
    file = io.BytesIO()
    image.convert(mode).save(file, format, **options)
    return file.getvalue()


def camera_exif(orientation, endian="<"):
    exif = Image.Exif()
    exif.endian = endian
    tags, gps = ExifTags.Base, ExifTags.GPS
    exif[tags.Make] = "Camera"
    exif[tags.Orientation] = orientation
    exif[tags.XResolution] = IFDRational(72)
    exif[tags.ResolutionUnit] = 2
    exif[ExifTags.IFD.Exif] = {
        tags.ExifVersion: b"0230",
        tags.ExposureBiasValue: IFDRational(-1, 3),
        ExifTags.IFD.Interop: {1: "R98"},
    }
    exif[ExifTags.IFD.GPSInfo] = {gps.GPSAltitudeRef: b"\0", gps.GPSAltitude: IFDRational(25, 2)}
    return exif.tobytes()


def png_chunk(name, body):
    return struct.pack(">I", len(body)) + name + body + struct.pack(">I", zlib.crc32(name + body))


def png_chunks(data):
    at = 8
    while at < len(data):
        size, name = struct.unpack_from(">I4s", data, at)
        yield name, data[at + 8 : at + 8 + size]
        at += size + 12


def png_of(chunks):
    return b"\x89PNG\r\n\x1a\n" + b"".join(png_chunk(*chunk) for chunk in chunks)


def png_with(name, body, position=1, mode="RGB"):
    chunks = list(png_chunks(encode("PNG", mode)))
    chunks.insert(position, (name, body))
    return png_of(chunks)


def jpeg_with(marker, body):
    data = encode("JPEG")
    return data[:2] + struct.pack(">BBH", 0xFF, marker, len(body) + 2) + body + data[2:]


def without_segments(jpeg, marker):
    while (at := jpeg.find(bytes([0xFF, marker]))) >= 0:
        jpeg = jpeg[:at] + jpeg[at + 2 + int.from_bytes(jpeg[at + 2 : at + 4], "big") :]
    return jpeg


def padded(jpeg):
    """A byte too many after the scan leaves a file to libjpeg-turbo."""
    return jpeg[:-2] + b"\0" + jpeg[-2:]


def ordinary_files():
    profile = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
    return {
        "jpeg-444": encode("JPEG", subsampling=0),
        "jpeg-422": encode("JPEG", subsampling=1),
        "jpeg-420": encode("JPEG", subsampling=2, optimize=True),
        "jpeg-grey": encode("JPEG", "L"),
        **{f"jpeg-padded-{kind}": padded(encode("JPEG", subsampling=kind)) for kind in range(3)},
        "jpeg-padded-grey": padded(encode("JPEG", "L")),
        "jpeg-cmyk": encode("JPEG", "CMYK"),
        "jpeg-rgb": encode("JPEG", keep_rgb=True),
        "jpeg-progressive": encode("JPEG", progressive=True),
        "jpeg-progressive-422": encode(
            "JPEG", progressive=True, subsampling=1, restart_marker_rows=1
        ),
        "jpeg-progressive-grey": encode("JPEG", "L", progressive=True),
        "jpeg-progressive-cmyk": encode("JPEG", "CMYK", progressive=True),
        "jpeg-restarts": encode("JPEG", restart_marker_blocks=2),
        "jpeg-metadata": encode("JPEG", exif=camera_exif(6), xmp=XMP, icc_profile=profile),
        "jpeg-trailing": encode("JPEG") + b"\xff\xc0 more",
        "jpeg-default-tables": without_segments(encode("JPEG"), 0xC4),
        "jpeg-mpo": encode("MPO", save_all=True, append_images=[Image.new("RGB", (9, 9))]),
        **{f"png-{mode}": encode("PNG", mode) for mode in ("1", "L", "LA", "P", "RGB", "RGBA")},
        "png-4-bit": encode("PNG", "P", bits=4, transparency=3),
        "png-metadata": encode("PNG", exif=camera_exif(8), icc_profile=profile, dpi=(72, 72)),
        "png-long-text": png_with(
            b"zTXt", b"k\0\0" + zlib.compress(random.Random(0).randbytes(3000))
        ),
        "png-xmp": png_with(b"iTXt", PNG_XMP + XMP.replace(b"6", b"1"), position=-1),
        "webp-lossy": encode("WEBP"),
        "webp-lossless": encode("WEBP", lossless=True),
        "webp-lossy-alpha": encode("WEBP", "RGBA"),
        "webp-lossless-alpha": encode("WEBP", "RGBA", lossless=True),
        "webp-metadata": encode("WEBP", exif=camera_exif(5), xmp=XMP, icc_profile=profile),
    }


ORDINARY = ordinary_files()
JPEGS = [name for name in ORDINARY if name.startswith("jpeg")]


@pytest.fixture(params=["no index", "indexed"])
def store(request):
    return _core.Store(None, 0, 1 << 26) if request.param == "indexed" else None


@pytest.mark.parametrize("name", ORDINARY)
def test_ordinary_files_are_native(name, store, cpu_level):
    for mode in ("RGB", "L"):
        for exif in (False, True):
            assert_native(ORDINARY[name], mode, exif, store=store)


@pytest.mark.parametrize(
    ("name", "decoder"),
    [("jpeg-420", "jpeg"), ("jpeg-progressive", "jpeg"), ("jpeg-padded-2", "libjpeg")],
)
def test_without_an_index_the_seeking_decoder_still_comes_first(name, decoder):
    assert _core.decode(ORDINARY[name], "RGB", False, None, 1, None)[1] == decoder


@pytest.mark.parametrize("name", JPEGS)
@pytest.mark.parametrize("shrink", [2, 4, 8])
def test_shrinking_equals_draft(name, shrink, store):
    assert_native(ORDINARY[name], exif=True, shrink=shrink, store=store)


@pytest.mark.parametrize("format", ["JPEG", "PNG", "WEBP"])
@pytest.mark.parametrize("size", [(1, 1), (2, 40), (5, 3), (40, 1), (17, 33)])
def test_tiny_images(format, size):
    assert_native(encode(format, size=size))


@pytest.mark.parametrize("format", ["JPEG", "PNG", "WEBP"])
@pytest.mark.parametrize("orientation", range(10))
def test_orientation(format, orientation):
    for endian in "<>":
        data = encode(format, size=(150, 70), exif=camera_exif(orientation, endian))
        assert_native(data, exif=True)
        assert native(data).shape == (3, 70, 150)


@pytest.mark.parametrize("format", ["JPEG", "WEBP"])
def test_exif_overrides_xmp(format):
    assert_native(encode(format, xmp=XMP, exif=camera_exif(1)), exif=True)


def test_orientations_on_which_versions_of_pillow_disagree_are_left_to_it():
    entries = [struct.pack("<HHII", ExifTags.Base.Orientation, 3, 1, value) for value in (6, 3)]
    repeated = b"Exif\0\0II*\0" + struct.pack("<IH", 8, 2) + b"".join(entries) + bytes(4)
    for data in (
        encode("JPEG", exif=repeated),
        encode("JPEG", xmp=XMP),
        encode("WEBP", xmp=XMP),
        png_with(b"iTXt", PNG_XMP + XMP),
    ):
        assert native(data, exif=True) is None
        assert_native(data)


def test_chunk_that_older_pillow_refuses_is_declined():
    assert_native(png_with(b"cHRM", bytes(32)))
    assert native(png_with(b"cHRM", bytes(33))) is None


@pytest.mark.parametrize("name", ORDINARY)
def test_labels_are_the_stored_values(name):
    data = ORDINARY[name]
    if Image.open(io.BytesIO(data)).mode in ("L", "P"):
        assert_native(data, "labels")
    else:
        assert native(data, "labels") is None


def test_indexes_beyond_the_palette():
    chunks = png_chunks(encode("PNG", "P"))
    kept = [(name, body[:30] if name == b"PLTE" else body) for name, body in chunks]
    assert_native(png_of(chunk for chunk in kept if chunk[0] != b"tRNS"))


def test_orientation_behind_a_broken_chunk_is_not_used():
    *chunks, end = png_chunks(encode("PNG"))
    sound, broken = (
        png_of([*chunks, (name, b""), (b"eXIf", camera_exif(3)[6:]), end])
        for name in (b"goOd", b"b@d!")
    )
    # Pillow stops at the broken chunk, so it turns only the sound file.
    assert not np.array_equal(pillow(sound, exif=True), pillow(broken, exif=True))
    assert_native(sound, exif=True)
    assert native(broken, exif=True) is None


def must_be_native(path):
    rare_jpegs = {"test.1x1.jpg", "testimgari.jpg", "testorig12.jpg"}  # arithmetic or 12-bit
    if path.suffix == ".png":
        return not path.name.endswith("0g16.png")
    return path.suffix in (".jpg", ".mpo", ".webp") and path.name not in rare_jpegs


def test_shared_formats(shared_data, store):
    suffixes = Image.registered_extensions()
    paths = [path for path in (shared_data / "formats").rglob("*") if path.suffix in suffixes]
    assert len(paths) > 200
    for path in paths:
        data = path.read_bytes()
        if not must_be_native(path):
            assert native(data, store=store) is None, path
            continue
        assert_native(data, regions=3, store=store)
        assert_native(data, "L", exif=True, regions=1, store=store)
        if path.parent.name == "jpegn":
            for shrink in (2, 4, 8):
                assert_native(data, shrink=shrink, regions=2, store=store)


def refused_by_pillow():
    bomb = zlib.compress(bytes(2**20 + 4096))
    rows = b"\0\0" * 7 + b"\x09\0"
    grey_header = struct.pack(">IIBBBBB", 1, 8, 8, 0, 0, 0, 0)
    jpeg = encode("JPEG")
    return {
        "empty": b"",
        "text": b"not an image\n" * 9,
        "jpeg-no-quantisation": without_segments(jpeg, 0xDB),
        "jpeg-marker-in-scan": jpeg[:-20] + b"\xff\xc0\x00\x02" + jpeg[-16:],
        "jpeg-short-jfif": jpeg_with(0xE0, b"JFIF\0"),
        "jpeg-short-adobe": jpeg_with(0xEE, b"Adobe"),
        "jpeg-short-profile": jpeg_with(0xE2, b"ICC_PROFILE\0\1"),
        "jpeg-short-photoshop": jpeg_with(0xED, b"Photoshop 3.0\08BIM\4\4"),
        "png-text-bomb": png_with(b"zTXt", b"k\0\0" + bomb, position=-1),
        "png-profile-bomb": png_with(b"iCCP", b"k\0\0" + bomb),
        "png-text-method": png_with(b"zTXt", b"k\0\1" + zlib.compress(b"text")),
        "png-short-resolution": png_with(b"pHYs", bytes(8), position=-1),
        "png-checksum": png_with(b"tEXt", b"key\0text").replace(b"text", b"next"),
        "png-last-filter": png_of(
            [(b"IHDR", grey_header), (b"IDAT", zlib.compress(rows)), (b"IEND", b"")]
        ),
    }


@pytest.mark.parametrize(("name", "data"), refused_by_pillow().items(), ids=refused_by_pillow())
def test_what_pillow_refuses_is_declined(name, data, store):
    with pytest.raises((OSError, ValueError, SyntaxError)):
        pillow(data)
    assert native(data, region=(0, 0, 1, 1), store=store) is None


def test_files_left_to_pillow():
    progressive = ORDINARY["jpeg-progressive"]
    frames = {"save_all": True, "append_images": [Image.new("RGB", (83, 61))]}
    for data in (
        progressive[: progressive.rindex(b"\xff\xda")] + b"\xff\xd9",
        encode("PNG", "I;16"),
        encode("PNG", **frames),
        encode("WEBP", **frames),
        encode("BMP"),
    ):
        assert pillow(data).shape == (3, 61, 83)
        assert native(data) is None


@pytest.mark.parametrize(
    "name", [name for name in ORDINARY if name not in ("jpeg-trailing", "jpeg-mpo")]
)
def test_cut_off_files_are_declined_whatever_the_region(name, store):
    data = ORDINARY[name]
    for size in [*range(0, len(data), 37), *range(len(data) - 16, len(data))]:
        assert native(data[:size], region=(0, 0, 1, 1), store=store) is None, size


def mutate_bytes(data, rng):
    data = bytearray(data)
    for _ in range(rng.choice([1, 1, 2, 4])):
        at = rng.randrange(min(len(data), rng.choice([300, len(data)])) or 1)
        byte = bytes([rng.choice([0, 0xFF, rng.randrange(13), rng.randrange(256)])])
        data[at : at + rng.choice([1, 1, 1, 1, 1, 0, 2])] = byte
    return bytes(data)


def mutate(data, rng):
    """Most damage to a PNG is put where its checksums do not give it away."""
    if not data.startswith(b"\x89PNG") or rng.random() < 0.2:
        return mutate_bytes(data, rng)
    chunks = list(png_chunks(data))
    name, body = chunks.pop(at := rng.randrange(len(chunks)))
    if rng.random() < 0.2:
        at = rng.randrange(len(chunks))
    elif name == b"IDAT" and body.startswith(b"x\x9c") and rng.random() < 0.5:
        body = zlib.compress(mutate_bytes(zlib.decompressobj().decompress(body), rng))
    else:
        body = mutate_bytes(body, rng)
    chunks.insert(at, (name, body))
    return png_of(chunks)


@pytest.mark.parametrize("name", ORDINARY)
def test_damaged_files_are_declined_or_equal(name, store):
    rng = random.Random(name)
    accepted = 0
    for _ in range(100):
        data = mutate(ORDINARY[name], rng)
        accepted += check_if_accepted(data, rng, exif=rng.random() < 0.5, store=store)
    assert accepted > 0


def test_damaged_exif_is_declined_or_equal():
    rng = random.Random(0)
    exif = camera_exif(6)
    files = (jpeg_with(0xE1, mutate_bytes(exif, rng)) for _ in range(600))
    assert sum(check_if_accepted(data, rng, exif=rng.random() < 0.7) for data in files) > 100
