"""Writes the tiny files that the recordings read. They are stored, since encoders differ.

Run `PYTHONPATH=tests:tests/support python -m stored.inputs`, and then record again.
"""

import gzip
import io
import json
import shutil
import tempfile
from pathlib import Path

import h5py
import lmdb
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from helpers import photograph
from shard_files import example, npy, record, write_tar
from stored.cases import COUNT
from stored.recordings import write_archive


def encoded(image, format):
    file = io.BytesIO()
    image.save(file, format)
    return file.getvalue()


def write_inputs(folder):
    rng = np.random.default_rng(0)
    images = [photograph(32 + i % 5, 24 + i % 3, seed=i) for i in range(COUNT)]
    files = [encoded(image, "JPEG" if i else "PNG") for i, image in enumerate(images)]
    labels = [i % 3 for i in range(COUNT)]
    names = [f"images/{'abc'[i % 3]}/{i:02}.{'jpg' if i else 'png'}" for i in range(COUNT)]
    (folder / "masks").mkdir()
    for i, (name, image) in enumerate(zip(names, images, strict=True)):
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(files[i])
        image.convert("L").point(lambda value: value // 64).save(folder / f"masks/{i:02}.png")
    rows = [f"{name},{'xyz'[i % 3]},{i % 2}\n" for i, name in enumerate(names)]
    (folder / "list.csv").write_text("file,label,odd\n" + "".join(rows))

    pixels = rng.integers(0, 4, (COUNT, 10, 12, 3), dtype=np.uint8) * 80
    np.save(folder / "pixels.npy", pixels)
    np.save(folder / "values.npy", np.arange(COUNT * (COUNT + 1) // 2))
    np.save(folder / "offsets.npy", np.arange(COUNT + 1).cumsum())

    np.savez(npz := io.BytesIO(), x=[1, 2])
    for shard, numbers in enumerate(np.array_split(range(COUNT), 2)):
        members, records = [], []
        for i in map(int, numbers):
            members += [(f"{i}.{names[i][-3:]}", files[i]), (f"{i}.cls", b"%d" % labels[i])]
            members += [(f"{i}.json", json.dumps({"n": i}).encode()), (f"{i}.npy", npy([i, 1]))]
            members += [(f"{i}.txt", b"text"), (f"{i}.npz", npz.getvalue())]
            records.append(record(example(image=files[i], label=labels[i])))
        write_tar(folder / f"{shard}.tar", members)
        (folder / f"{shard}.tfrecord").write_bytes(b"".join(records))
        for name in (f"{shard}.tar", f"{shard}.tfrecord"):
            (folder / f"{name}.gz").write_bytes(gzip.compress((folder / name).read_bytes()))

    (folder / "damaged").write_bytes((folder / "0.tar").read_bytes()[:20000])

    # A compressed column of more than 64 MiB is read through the cache.
    large = pa.table({"text": [f"{i}".ljust(6 << 20) for i in range(COUNT)]})
    pq.write_table(large, folder / "large.parquet", compression="zstd", row_group_size=1)
    table = pa.table({"image": files, "label": labels, "tokens": [[i, 1] for i in range(COUNT)]})
    pq.write_table(table, folder / "plain.parquet", compression="none", use_dictionary=False)
    pq.write_table(table, folder / "zstd.parquet", compression="zstd", row_group_size=5)
    with h5py.File(folder / "table.h5", "w") as file:
        file["x"], file["y"] = pixels, labels
        file.create_dataset("chunked", data=pixels, compression="gzip")
        encodings = file.create_dataset("files", (COUNT,), h5py.vlen_dtype(np.uint8))
        for i, data in enumerate(files):
            encodings[i] = np.frombuffer(data, np.uint8)
    with lmdb.open(str(folder / "db"), lock=False) as database, database.begin(write=True) as db:
        for i, data in enumerate(files):
            db.put(b"image-%03d" % i, data)
            db.put(b"label-%03d" % i, b"%d" % labels[i])
            db.put(b"named-%c" % (97 + i), b"%d" % i)
    shutil.move(folder / "db/data.mdb", folder / "table.lmdb")
    (folder / "db").rmdir()


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        write_inputs(Path(scratch))
        paths = sorted(filter(Path.is_file, Path(scratch).rglob("*")))
        write_archive("inputs.tar.xz", {str(p.relative_to(scratch)): p.read_bytes() for p in paths})
