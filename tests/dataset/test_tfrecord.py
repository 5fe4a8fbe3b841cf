import pickle
import re
import struct

import numpy as np
import pytest
from helpers import ROOT, run_python
from shard_files import checksummed, encoded, example, in_windows, message, outcomes, record, varint

import fastloader
from fastloader import transforms
from fastloader.datasets import TFRecord

TENSORFLOW = ROOT / ".venv-tensorflow/bin/python"
SMALL = transforms.Compose([transforms.Resize((8, 8)), transforms.ToImage()])


def records(count):
    return [record(example(image=encoded(i), label=i)) for i in range(count)]


def labels_of(path, **options):
    dataset = TFRecord(path, fields=("image", "label"), transform=SMALL)
    with fastloader.Loader(dataset, 2, native=True, **options) as loader:
        return [label for _, labels in loader for label in labels.tolist()], loader.errors


@pytest.mark.skipif(not TENSORFLOW.exists(), reason="needs TensorFlow's environment")
def test_against_tensorflow(tmp_path):
    script = """
        import pickle, sys
        import numpy as np, tensorflow as tf

        rng, written = np.random.default_rng(0), []
        with tf.io.TFRecordWriter(sys.argv[1]) as writer:
            for count in [1, 0, 1, 2, 5, 3000, 1]:
                example = tf.train.Example()
                features = example.features.feature
                features["n"].int64_list.value.extend(rng.integers(-2**63, 2**63 - 1, count))
                features["x/y"].float_list.value.extend(rng.normal(size=count))
                sizes = rng.integers(0, 60, count)
                features["é"].bytes_list.value.extend([rng.bytes(size) for size in sizes])
                features["blob"].bytes_list.value.append(rng.bytes(40 * count + 30))
                writer.write(example.SerializeToString())
        kinds = {"n": tf.int64, "x/y": tf.float32, "é": tf.string, "blob": tf.string}
        schema = {name: tf.io.VarLenFeature(kind) for name, kind in kinds.items()}
        for record in tf.data.TFRecordDataset(sys.argv[1]):
            parsed = tf.io.parse_single_example(record, schema)
            written.append([parsed[name].values.numpy().tolist() for name in kinds])
        pickle.dump(written, open(sys.argv[2], "wb"))
    """
    path, names = tmp_path / "a.tfrecord", ["n", "x/y", "é", "blob"]
    run_python(script, path, tmp_path / "theirs", python=TENSORFLOW)
    theirs = pickle.loads((tmp_path / "theirs").read_bytes())
    as_lists = TFRecord(path, fields=[f"{name}[]" for name in names])
    assert [list(map(list, sample)) for sample in as_lists] == theirs
    streamed = in_windows(as_lists, path.read_bytes(), 1000)
    assert [list(map(list, row)) for _, row in streamed] == theirs
    assert {(sample[0].dtype.name, sample[1].dtype.name) for sample in as_lists} == {
        ("int64", "float32")
    }
    for sample, expected in zip(TFRecord(path, fields=names), theirs, strict=True):
        for value, values in zip(sample, expected, strict=True):
            assert [value] == values if len(values) == 1 else list(value) == values


def test_published_files(shared_data, cpu_level):
    dataset = TFRecord(shared_data / "formats/tfrecord/tfx/test", fields=("image", "label", "id"))
    samples = list(dataset)
    assert len(samples) == 228 and {label for _, label, _ in samples} == set(range(10))
    assert all(image.size == (32, 32) and name.startswith(b"test") for image, _, name in samples)


def test_unpacked_numbers_and_unknown_fields(tmp_path):
    integers = message(3, b"\x08" + varint(-1) + message(1, b"\x02\x03") + b"\x10\x09")
    floats = message(2, b"\x0d" + struct.pack("<f", 0.5))
    payload = example(n=[integers], x=[floats], none=[b""], twice=1) + message(2, b"lists")
    (path := tmp_path / "a").write_bytes(record(payload + example(twice=2, blob=bytes(40))))
    for more in (), ("none",):  # from the index, and from the record
        n, x, twice, blob, *none = TFRecord(path, fields=("n", "x", "twice", "blob", *more))[0]
        assert (n.tolist(), x, type(x), twice, blob) == ([-1, 2, 3], 0.5, np.float32, 2, bytes(40))
        assert none == [[]] * len(more)


@pytest.mark.parametrize("fields", [("blob", "label"), ("label",)])
def test_every_flipped_byte_is_noticed(tmp_path, fields, recwarn):
    first, second, third = (record(example(blob=bytes([i]) * 30, label=i)) for i in range(3))
    (path := tmp_path / "intact").write_bytes(first + second + third)
    intact = TFRecord(path, fields=fields)
    for at in range(len(second)):
        data = bytearray(first + second + third)
        data[len(first) + at] ^= 1 << at % 8
        (tmp_path / f"{at}.bad").write_bytes(data)
        streamed = in_windows(intact, bytes(data), 50)
        assert streamed[1][0] == len(first) and "wrong checksum" in str(streamed[1][1])
        assert len(streamed) == (2 if at < 12 else 3)
    found = iter(outcomes(TFRecord(f"{tmp_path}/{{0..{len(second) - 1}}}.bad", fields=fields)))
    for at in range(len(second)):
        assert next(found) == intact[0]
        assert re.search(rf"/{at}\.bad.*(?=.*byte {len(first)}\b).*wrong checksum", next(found))
        assert at < 12 or next(found) == intact[2]


@pytest.mark.parametrize("workers", [0, 2])
def test_the_engine_verifies_the_label_with_the_image(tmp_path, workers):
    parts = records(4)
    parts[2] = parts[2][:-5] + b"\x07" + parts[2][-4:]
    (path := tmp_path / "a.tfrecord").write_bytes(b"".join(parts))
    with pytest.raises(OSError, match=r"a\.tfrecord, record 2 at byte \d+.*wrong checksum"):
        labels_of(path, num_workers=workers)
    labels, errors = labels_of(path, num_workers=workers, on_error="skip")
    assert labels == [0, 1, 3] and len(errors) == 1


@pytest.mark.parametrize("kept", [1, 12, 200, -1])
def test_cut_off(tmp_path, kept):
    *whole, last = records(4)
    (path := tmp_path / "a.tfrecord").write_bytes(b"".join(whole) + last[:kept])
    with pytest.warns(UserWarning, match="cut off"):
        labels, (bad,) = labels_of(path, on_error="skip")
    assert labels == [0, 1, 2]
    assert f"a.tfrecord: the shard is cut off at byte {sum(map(len, whole))}" in str(bad)


@pytest.mark.parametrize("length", [2**31, 2**63, 2**64 - 13])
def test_absurd_length_allocates_nothing(tmp_path, length):
    data = checksummed(struct.pack("<Q", length)) + bytes(100)
    (path := tmp_path / "a").write_bytes(data)
    with pytest.warns(UserWarning, match="cut off"):
        dataset = TFRecord(path, fields="x")
    assert "cut off at byte 0" in outcomes(dataset)[0]
    assert "longer than 1 GiB" in str(in_windows(dataset, data, 20)[0][1])


def test_missing_feature_and_other_payloads(tmp_path):
    parts = [example(label=1, blob=bytes(40)), example(blob=bytes(40), cls=2), b"some text", b""]
    (path := tmp_path / "a").write_bytes(b"".join(map(record, parts)))
    good, missing, text, empty = outcomes(TFRecord(path, fields=("blob", "label")))
    assert good == (bytes(40), 1)
    assert re.search(r"/a, record 1 at byte \d+: .*feature 'label'.*'blob', 'cls'", missing)
    assert "not a tf.train.Example" in text and "there are: none" in empty
    with pytest.raises(TypeError, match="fields"):
        TFRecord(path)
