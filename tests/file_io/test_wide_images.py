"""Images of more than 8 bits keep their values, are scaled, or are refused."""

import io

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from PIL import Image
from torchvision import transforms as T

from fastloader import DataLoader, Loader, transforms
from fastloader.datasets import ImageList, Parquet

RAMP = np.linspace(0, 0.99, 48, dtype=np.float32).reshape(6, 8)
SHORTS = (RAMP * 60000).astype(np.uint16)
TOO_WIDE = [(RAMP, "F"), (SHORTS.astype(np.int32) * 9, "I"), (SHORTS.astype(np.int32) - 99, "I")]


def saved(folder, values):
    Image.fromarray(values).save(folder / "a.tif")
    return folder / "a.tif"


@pytest.mark.parametrize("workers", [0, 2])
@pytest.mark.parametrize("mode", ["RGB", "L", "I;16"])
@pytest.mark.parametrize(("values", "right"), TOO_WIDE)
def test_the_error_names_the_mode_that_keeps_the_values(tmp_path, values, right, mode, workers):
    dataset = ImageList([saved(tmp_path, values)], mode=mode)
    with pytest.raises(ValueError, match=rf'a\.tif: .*mode="{right}" gives the real values'):
        list(Loader(dataset, num_workers=workers))


@pytest.mark.parametrize("library", [T, transforms])
@pytest.mark.parametrize(("values", "mode"), TOO_WIDE)
def test_that_mode_gives_the_real_values(tmp_path, values, mode, library):
    paths = [saved(tmp_path, values)]
    assert np.array_equal(next(iter(Loader(ImageList(paths, mode=mode))))[0, :, :, 0], values)
    for last in library.ToTensor(), library.PILToTensor():
        steps = [library.Resize((3, 4)), library.RandomHorizontalFlip(1.0), last]
        dataset = ImageList(paths, mode=mode, transform=library.Compose(steps))
        expected = np.asarray(T.Resize((3, 4))(Image.fromarray(values)))[:, ::-1]
        for options in {}, {"num_workers": 1}:
            (batch,) = DataLoader(dataset, **options)
            assert np.array_equal(batch[0, 0], expected)


@pytest.mark.parametrize("mode", ["I", "F", "I;16", "I;16B"])
@pytest.mark.parametrize("dtype", ["<u2", ">u2", "<i4"])
def test_16_bits_keep_their_values_in_any_wide_mode(tmp_path, dtype, mode):
    image = ImageList([saved(tmp_path, SHORTS.astype(dtype))], mode=mode)[0]
    assert image.mode == mode
    assert np.array_equal(image, SHORTS)


@pytest.mark.parametrize("decoder", [bytes, lambda data: Image.open(io.BytesIO(data))])
def test_records_follow_the_same_rules(tmp_path, decoder):
    files = [saved(tmp_path, values).read_bytes() for values in (RAMP, SHORTS)]
    pq.write_table(pa.table({"x": files}), tmp_path / "a.parquet")
    loader = Loader(Parquet(tmp_path, fields=[("x", decoder)], mode="L"), 2, on_error="skip")
    ((images,),) = loader
    assert np.array_equal(images, np.round(SHORTS / 257)[None, :, :, None])
    (bad,) = loader.errors
    assert "a.parquet, row 0" in str(bad.error)
    assert np.array_equal(Parquet(tmp_path, fields=[("x", decoder)], mode="F")[0][0], RAMP)
