"""imageio and scikit-image read through Pillow, and so need no hooks of their own."""

import importlib
import random

import pytest
from helpers import photograph
from sample_files import write_turned_photograph

from fastloader._adapters.hooks import hooked
from fastloader._io.store import jpeg_index_store


def outcome(read, path, options):
    try:
        pixels = read(path, **options)
    except Exception as error:
        return type(error), str(error)
    return type(pixels), pixels.dtype, pixels.shape, pixels.flags.writeable, pixels.tobytes()


@pytest.fixture(scope="module")
def paths(tmp_path_factory):
    """The first file is an ordinary JPEG."""
    folder, rng = tmp_path_factory.mktemp("readers"), random.Random(0)
    paths = [write_turned_photograph(folder / "turned.jpg", (90, 70), 6)]
    for name in "L.jpg", "CMYK.jpg", "RGB.png", "RGBA.png", "P.png", "RGB.webp", "P.gif":
        paths.append(folder / name)
        photograph(61, 47, mode=paths[-1].stem).save(paths[-1])
    for number in range(60):
        original = rng.choice(paths[:4])
        data = bytearray(original.read_bytes())
        at = rng.randrange(250, len(data))  # Damage to a signature would start other plugins.
        data[at : len(data) if number % 4 == 0 else at + 1] = rng.randbytes(1)
        paths.append(folder / f"{number}{original.suffix}")
        paths[-1].write_bytes(data)
    return paths


@pytest.mark.parametrize(
    ("module", "options"),
    [
        ("imageio.v2", {}),
        ("imageio.v3", {}),
        ("imageio.v3", {"mode": "L", "rotate": True}),
        ("skimage.io", {}),
        ("skimage.io", {"as_gray": True}),
    ],
)
def test_imread_is_unchanged_and_decodes_in_c(paths, module, options):
    pytest.importorskip(module.partition(".")[0])
    read = importlib.import_module(module).imread
    with hooked(jpeg_index_store("memory")) as report:
        found = [outcome(read, paths[0], options)]
        assert report.in_c
        found += [outcome(read, path, options) for path in paths[1:]]
    for path, ours in zip(paths, found, strict=True):
        assert ours == outcome(read, path, options), path
