"""to_tf_dataset()."""

import gc
import itertools
import json
import shutil
import tarfile
import weakref

import numpy as np
import pytest
from ground import (
    SIZE,
    Records,
    address,
    assert_equal,
    check_example,
    epochs_of,
    folder,
    images,
    loader_of,
    page_blocks,
    watch_addresses,
)
from keras_cases import mean_sum, summing_model
from PIL import Image

from fastloader import Loader, collate, samplers
from fastloader import transforms as T
from fastloader.datasets import Arrays, ImageFolder, ImageList, Ragged, Stream, WebDataset

tf = pytest.importorskip("tensorflow")


def shapes(loader):
    return [spec.shape.as_list() for spec in tf.nest.flatten(loader.to_tf_dataset().element_spec)]


def test_the_example_learns():
    check_example("train_tf_dataset.py")


def test_the_page_runs(tmp_path, monkeypatch):
    for name in "train", "val":
        (tmp_path / name).symlink_to(folder())
    monkeypatch.chdir(tmp_path)
    names, blocks = {}, page_blocks()
    assert blocks
    for block in blocks:
        exec(block, names)


def test_each_pass_is_the_next_epoch_and_nothing_is_copied(monkeypatch):
    wanted = epochs_of(loader_of(layout="NHWC"), 5)
    loader = loader_of(persistent_workers=True)
    dataset = loader.to_tf_dataset()
    assert isinstance(dataset, tf.data.Dataset) and len(dataset) == 12
    assert dataset.element_spec == (
        tf.TensorSpec((None, *SIZE, 3), tf.float32),
        tf.TensorSpec((None,), tf.int64),
    )
    written = watch_addresses(monkeypatch)
    first = list(dataset)
    assert [address(x) for x, _ in first] == written
    assert_equal(list(dataset.repeat(2).prefetch(2)), wanted[1] + wanted[2])

    @tf.function
    def total():
        return dataset.reduce(0.0, lambda so_far, batch: so_far + tf.reduce_sum(batch[0]))

    assert float(total()) == pytest.approx(46 * mean_sum(wanted[3]), rel=1e-5)
    assert_equal([[x.transpose(0, 2, 3, 1), y] for x, y in loader], wanted[4])
    loader.close()
    assert_equal(first, wanted[0])


@pytest.mark.parametrize("persistent", [False, True])
def test_a_look_uses_up_no_epoch(persistent):
    wanted = epochs_of(loader_of(layout="NHWC"), 8)
    loader = loader_of(persistent_workers=persistent)
    before = loader.state_dict()
    dataset = loader.to_tf_dataset()
    unused = iter(dataset)
    assert_equal(next(iter(dataset)), wanted[0][0])
    assert_equal(list(dataset.take(2)), wanted[0][:2])
    assert loader.state_dict() == before
    assert_equal(list(dataset), wanted[0])
    assert_equal(list(dataset.take(9)), wanted[1][:9])
    assert_equal(next(unused), wanted[2][0])
    loader.set_epoch(4)
    del unused
    assert_equal(list(dataset), wanted[4])
    firsts = [next(iter(dataset)) for _ in range(6)]
    assert_equal(firsts, [wanted[epoch][0] for epoch in (5, 5, 5, 5, 6, 7)])


def test_an_iterator_outlives_its_dataset_and_then_lets_go_of_the_loader():
    loader = loader_of()
    iterator, alive = iter(loader.to_tf_dataset().map(lambda x, y: y)), weakref.ref(loader)
    del loader
    gc.collect()
    assert_equal(next(iterator), next(iter(loader_of()))[1])
    del iterator
    gc.collect()
    assert alive() is None


def test_a_samplers_own_epoch_is_not_shifted():
    def loader():
        sampler = samplers.Weighted(np.ones(20))
        return Loader(Arrays(np.arange(20)), 20, sampler=sampler, native=True)

    assert_equal(
        list(loader().to_tf_dataset().repeat(2)), [*itertools.chain(*epochs_of(loader(), 2))]
    )


def test_passes_side_by_side():
    first, second = epochs_of(loader_of(layout="NHWC"), 2)
    dataset = loader_of().to_tf_dataset()
    assert_equal(list(tf.data.Dataset.zip(dataset, dataset)), list(zip(first, second, strict=True)))
    dataset = loader_of(persistent_workers=True).to_tf_dataset()
    with pytest.raises(tf.errors.OpError, match="one at a time"):
        list(tf.data.Dataset.zip(dataset, dataset))


def test_a_resumed_epoch_is_shorter_than_the_cardinality():
    first, second = epochs_of(loader_of(layout="NHWC"), 2)
    loader = loader_of()
    iterator = iter(loader.to_tf_dataset())
    for _ in range(9):
        next(iterator)
    resumed = loader_of()
    resumed.load_state_dict(json.loads(json.dumps(loader.state_dict())))
    dataset = resumed.to_tf_dataset()
    next(iter(dataset))
    assert_equal(epochs_of(dataset, 2), [first[9:], second])


def test_sizes_are_static_where_they_are_certain():
    assert shapes(loader_of(drop_last=True)) == [[4, *SIZE, 3], [4]]
    assert shapes(loader_of(drop_last=True, on_error="skip"))[1] == [None]
    assert shapes(loader_of(layout="NCHW"))[0] == [None, 3, *SIZE]
    assert shapes(loader_of(batch_transform=T.MixUp(num_classes=3)))[1] == [None, 3]
    assert shapes(loader_of(native=False))[0] == [None, *SIZE, 3]
    loose = [None, None, None, 3]
    assert shapes(loader_of(native=False, shuffle=False))[0] == loose
    assert shapes(loader_of(drop_last=True, batch_transform=lambda x, y: x)) == [loose]
    unsized = loader_of(ImageFolder(folder(), T.ToTensor()), 1)
    assert shapes(unsized)[0] == loose
    assert len({tuple(x.shape) for x, _ in unsized.to_tf_dataset()}) > 1
    half = loader_of(images(T.ToImage(), T.ToDtype(tf.bfloat16, scale=True))).to_tf_dataset()
    assert half.element_spec[0].dtype == next(iter(half))[0].dtype == tf.bfloat16


def test_dicts_strings_padding_and_single_samples():
    dataset = Loader(Records(), 4, shuffle=True, drop_last=True).to_tf_dataset()
    assert dataset.element_spec == {
        "image": tf.TensorSpec((4, *SIZE, 3), tf.float32),
        "label": tf.TensorSpec((4,), tf.int64),
        "name": tf.TensorSpec((4,), tf.string),
        "more": (tf.TensorSpec((4,), tf.float64), tf.TensorSpec((4,), tf.bool)),
    }
    for batch in dataset.as_numpy_iterator():
        assert [name.decode() for name in batch["name"]] == [f"née {i}" for i in batch["label"]]

    last = list(Loader(Records(), None).to_tf_dataset())[-1]
    assert (last["image"].shape, last["label"], last["name"]) == ((*SIZE, 3), 9, "née 9")

    rows = Arrays(tokens=Ragged([[1], [2, 3], [4, 5, 6]]), row=np.eye(3))
    padded = Loader(rows, 2, collate_fn=collate.pad, native=True)
    assert shapes(padded) == [[None, 3], [None, None], [None, None]]
    assert_equal(list(padded.to_tf_dataset()), list(padded))


@pytest.mark.parametrize("native", [True, False])
def test_masks_are_stacked_and_boxes_ragged(tmp_path, native):
    paths = sorted(folder().glob("red/*"))[:5]
    masks = [tmp_path / f"{i}.png" for i in range(5)]
    for path, mask in zip(paths, masks, strict=True):
        Image.open(path).getchannel(0).save(mask)
    boxes, labels = [[[1, 2, 20, 30]] * i for i in range(5)], [[7] * i for i in range(5)]

    def loader(*labels, transform=T.Resize(SIZE), **targets):  # noqa: B008
        dataset = ImageList(paths, *labels, transform=transform, **targets)
        return loader_of(dataset, 3, native=native)

    assert shapes(loader(masks=masks)) == [[None, *SIZE, 3], [None, *SIZE]]
    assert_equal(list(loader(masks=masks).to_tf_dataset()), list(loader(masks=masks)))
    dataset = loader(labels, masks=masks, boxes=boxes).to_tf_dataset()
    assert dataset.element_spec[1]["boxes"] == tf.RaggedTensorSpec((None, None, 4), tf.float32, 1)
    for (_, got), (_, wanted) in zip(
        dataset, loader(labels, masks=masks, boxes=boxes), strict=True
    ):
        for name in "boxes", "labels", "mask":
            assert_equal(list(got[name]), [target[name] for target in wanted])
    with pytest.raises(ValueError, match="different sizes"):
        loader(masks=masks, transform=None).to_tf_dataset()


def test_cardinality_of_streams_and_endless_samplers():
    dataset = Loader(Stream(lambda: iter(range(10))), 4).to_tf_dataset()
    assert dataset.cardinality() == tf.data.UNKNOWN_CARDINALITY
    assert [np.concatenate(list(dataset)).tolist() for _ in range(2)] == [list(range(10))] * 2
    assert len(Loader(Stream(lambda: iter(range(10)), length=10), 4).to_tf_dataset()) == 3
    endless = Loader(range(3), 2, sampler=itertools.cycle(range(3))).to_tf_dataset()
    assert np.concatenate(list(endless.take(3))).tolist() == [0, 1, 2, 0, 1, 2]


@pytest.mark.parametrize("suffix", ["tar", "tar.gz"])
def test_shards_local_or_streamed(tmp_path, suffix):
    shard = tmp_path / f"shard.{suffix}"
    with tarfile.open(shard, "w:gz" if suffix == "tar.gz" else "w") as archive:
        for path in sorted(folder().glob("*/*.jpg")):
            archive.add(path, path.name)
    dataset = WebDataset(str(shard), fields={"image": "jpg"}, transform=images().transform)
    batches = loader_of(dataset).to_tf_dataset()
    assert batches.element_spec == {"image": tf.TensorSpec((None, *SIZE, 3), tf.float32)}
    assert batches.cardinality() == (12 if suffix == "tar" else tf.data.UNKNOWN_CARDINALITY)
    assert_equal(epochs_of(batches, 2), epochs_of(loader_of(dataset, layout="NHWC"), 2))


def test_errors_name_their_cause(tmp_path):
    root = shutil.copytree(folder(), tmp_path / "copy")
    (root / "red/broken.jpg").write_bytes(b"no image")
    dataset = loader_of(images(root=root), shuffle=False).to_tf_dataset()
    with pytest.raises(tf.errors.OpError, match=r"broken\.jpg"):
        summing_model().fit(dataset, shuffle=False, verbose=0)
    assert len(list(dataset.ignore_errors())) == 11
    with pytest.raises(OSError, match=r"broken\.jpg"):
        loader_of(images(root=root), 64).to_tf_dataset()
    skipping = loader_of(images(root=root), on_error="skip")
    assert sum(len(y) for _, y in skipping.to_tf_dataset()) == 46 and len(skipping.errors) == 1

    class Understated(list):
        def __len__(self):
            return 1

    with pytest.raises(tf.errors.OpError, match="the epoch has more batches"):
        list(Loader(range(2), batch_sampler=Understated([[0], [1]])).to_tf_dataset())
    with pytest.raises(tf.errors.OpError, match="must be alike"):
        list(Loader([1, 2.5]).to_tf_dataset())
    with pytest.raises(TypeError, match="has a set"):
        Loader([1], collate_fn=set).to_tf_dataset()
    with pytest.raises(ValueError, match="no batch"):
        Loader([]).to_tf_dataset()


def test_the_gpu_is_left_to_tensorflow():
    with pytest.raises(ValueError, match="Leave device out"):
        loader_of(output="tensorflow", device="cuda")
    with pytest.raises(ValueError, match="Leave device out"):
        loader_of(output="dlpack", device="cuda").to_tf_dataset()


def test_replicas_split_each_batch_and_keras_probing_shifts_no_epoch():
    wanted = epochs_of(loader_of(layout="NHWC"), 3)
    # The default, collectives, would share their keys with the example's strategy.
    strategy = tf.distribute.MirroredStrategy(
        ["CPU:0", "CPU:1"], tf.distribute.ReductionToOneDevice()
    )
    with strategy.scope():
        model = summing_model()
    dataset = loader_of(persistent_workers=True).to_tf_dataset()
    losses = model.fit(dataset, epochs=2, shuffle=False, verbose=0).history["loss"]
    assert losses == pytest.approx([mean_sum(epoch) for epoch in wanted[:2]], rel=1e-5)
    steps = strategy.experimental_distribute_dataset(dataset)
    assert_equal([x.values for x, _ in steps], [np.split(x, 2) for x, _ in wanted[2]])


def test_workers_without_a_seed_shuffle_alike(monkeypatch):
    def two_epochs():
        dataset = Loader(Arrays(np.arange(64)), 64, shuffle=True).to_tf_dataset()
        return [batch.numpy().tolist() for _ in range(2) for (batch,) in dataset]

    assert two_epochs() != two_epochs()
    monkeypatch.setenv("TF_CONFIG", json.dumps({"cluster": {"chief": ["a"], "worker": ["b"]}}))
    first, second = two_epochs()
    assert [first, second] == two_epochs() and first != second
