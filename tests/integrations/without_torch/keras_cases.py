"""fastloader.integrations.keras, on this process's backend."""

import types

import numpy as np
import pytest
from ground import FRAMEWORK, SIZE, assert_equal, epochs_of, loader_of

from fastloader import Loader
from fastloader.datasets import Stream
from fastloader.integrations.keras import adapt


def summing_model(**options):
    """Its loss is the mean of its inputs, which tells what batches it has been given."""
    import keras

    assert keras.backend.backend() == FRAMEWORK
    model = keras.Sequential(
        [keras.layers.Flatten(), keras.layers.Dense(1, kernel_initializer="ones")]
    )
    model.compile(keras.optimizers.SGD(0.0), lambda _, total: total, **options)
    return model


def mean_sum(batches):
    return np.concatenate([x for x, _ in batches]).sum(axis=(1, 2, 3), dtype=np.float64).mean()


@pytest.mark.parametrize("batch_size", [4, 64])
def test_keras_epochs_are_the_loaders_in_spite_of_its_probing(batch_size):
    wanted = epochs_of(loader_of(batch_size=batch_size, layout="NHWC"), 5)
    loader, validation = (loader_of(batch_size=batch_size, persistent_workers=True) for _ in "12")
    model, batches = summing_model(), adapt(loader)
    logs = model.fit(batches, validation_data=adapt(validation), epochs=3, verbose=0).history
    assert logs["loss"] == pytest.approx([mean_sum(epoch) for epoch in wanted[:3]], rel=1e-5)
    assert logs["val_loss"] == pytest.approx(logs["loss"], rel=1e-5)
    assert model.evaluate(batches, verbose=0) == pytest.approx(mean_sum(wanted[3]), rel=1e-5)
    sums = np.concatenate([x for x, _ in wanted[4]]).sum(axis=(1, 2, 3))
    np.testing.assert_allclose(model.predict(batches, verbose=0)[:, 0], sums, rtol=1e-4)


def test_steps_per_epoch_and_per_execution_go_on_through_the_loaders_epoch():
    [wanted] = epochs_of(loader_of(layout="NHWC"), 1)
    model = summing_model(steps_per_execution=2)
    logs = model.fit(adapt(loader_of()), epochs=2, steps_per_epoch=4, verbose=0).history
    assert logs["loss"] == pytest.approx([mean_sum(wanted[:4]), mean_sum(wanted[4:8])], rel=1e-5)


def samples():
    return ((np.full((*SIZE, 3), index, np.float32), 0) for index in range(10))


@pytest.mark.parametrize(
    ("make", "epochs"), [(lambda: Stream(samples), 2), (lambda: Stream(samples()), 1), (samples, 1)]
)
def test_streams_of_unknown_length_lose_nothing_even_if_they_can_be_read_only_once(make, epochs):
    logs = summing_model().fit(adapt(Loader(make(), 4, num_workers=1)), epochs=epochs, verbose=0)
    assert logs.history["loss"] == pytest.approx([4.5 * 3 * np.prod(SIZE)] * epochs)


def test_a_batch_transform_gets_the_loaders_own_kind_of_array():
    def with_weights(images, labels):
        assert type(images) is np.ndarray and images.shape[1:] == (*SIZE, 3)
        return images, labels, np.full(len(labels), 2, np.float32)

    loss = summing_model().evaluate(adapt(loader_of(batch_transform=with_weights)), verbose=0)
    assert loss == pytest.approx(2 * mean_sum(loader_of(layout="NHWC")), rel=1e-5)


def test_what_keras_would_ignore_is_refused(monkeypatch):
    with pytest.raises(ValueError, match="class_weight"):
        summing_model().fit(adapt(loader_of()), class_weight={0: 2.0})
    with pytest.raises(ValueError, match="Leave device out"):
        adapt(loader_of(output="dlpack", device="cuda"))
    with pytest.raises(ValueError, match='choose "NHWC"'):
        adapt(loader_of(layout="channels_last"))

    two_processes = types.SimpleNamespace(num_processes=2, auto_shard_dataset=True)
    monkeypatch.setattr("keras.distribution.distribution", lambda: two_processes)
    with pytest.raises(ValueError, match="distributed=True"):
        next(adapt(loader_of()).get_numpy_iterator())
    shard = {"distributed": True, "rank": 1, "world_size": 2}
    batches = list(adapt(loader_of(**shard)).get_numpy_iterator())
    assert_equal(batches, list(loader_of(layout="NHWC", **shard)))
