"""Writes files that are laid out like those of well-known data sets."""

import h5py
import lmdb
import numpy as np
from helpers import photograph
from PIL import ExifTags, Image
from shard_files import encoded, example, record


def write_photographs(folder, count):
    """Returns the paths of JPEGs that have ImageNet's usual sizes and samplings."""
    folder.mkdir(parents=True, exist_ok=True)
    sizes = [(500, 375), (375, 500), (500, 333), (640, 427), (213, 160)]
    paths = [folder / f"{i:03}.jpg" for i in range(count)]
    for i, path in enumerate(paths):
        photograph(*sizes[i % 5], seed=i).save(path, quality=92, subsampling=i % 3)
    return paths


def write_turned_photograph(path, size, orientation):
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = orientation
    photograph(*size, seed=orientation).save(path, exif=exif)
    return path


def write_segmentation(folder):
    """Returns a JPEG, its palette mask as in Pascal VOC, and that mask as .npy with -1 for 255."""
    classes = np.zeros((338, 500), np.uint8)
    classes[40:300, 60:260], classes[50:290, 70:250], classes[100:200, 330:420] = 255, 15, 5
    mask = Image.fromarray(classes)
    mask.putpalette(np.random.default_rng(0).bytes(768))
    paths = folder / "image.jpg", folder / "mask.png", folder / "mask.npy"
    photograph(500, 338).save(paths[0])
    mask.save(paths[1])
    np.save(paths[2], np.where(classes == 255, -1, classes.astype(np.int32)))
    return paths


def write_hdf5_pair(folder):
    """Returns two files of ten rows. The second is compressed, and has labels of another type."""
    paths = [folder / "plain.h5", folder / "compressed.h5"]
    data = np.arange(20 * 240, dtype=np.float32).reshape(2, 10, 8, 6, 5)
    labels = np.arange(20).reshape(2, 10, 1)
    for i, (dtype, compression) in enumerate([(np.float32, None), (np.uint8, "gzip")]):
        with h5py.File(paths[i], "w") as file:
            file.create_dataset("data", data=data[i], compression=compression)
            file.create_dataset("label", data=labels[i].astype(dtype), compression=compression)
    return paths


def write_image_lmdb(path, count):
    """Writes a database without a lock file, whose keys count from 1."""
    with lmdb.open(str(path), lock=False) as database, database.begin(write=True) as transaction:
        for i in range(count):
            transaction.put(b"image-%09d" % (i + 1), encoded(i))
        transaction.put(b"num-samples", b"%d" % count)
    return path


def write_tfrecord(path, count):
    """Each record has a PNG, one of ten labels and an id, as in TensorFlow's CIFAR-10."""
    rows = (example(image=encoded(i, "PNG"), label=i % 10, id=b"test_%d" % i) for i in range(count))
    path.write_bytes(b"".join(map(record, rows)))
    return path
