"""Keras' fit() on to_tf_dataset(), under tf.distribute. Without GPUs there is one replica."""

import discs
import keras
import tensorflow as tf

from fastloader import Loader, datasets
from fastloader import transforms as T

transform = T.Compose([T.RandomResizedCrop(32, scale=(0.5, 1)), T.ToTensor()])
dataset = datasets.ImageFolder(discs.make_folder(), transform)
loader = Loader(dataset, 16, shuffle=True, num_workers=2, drop_last=True, seed=0)
print(loader.explain())

keras.utils.set_random_seed(0)
devices = tf.config.list_logical_devices("GPU") or tf.config.list_logical_devices("CPU")
with tf.distribute.MirroredStrategy(devices).scope():
    model = keras.Sequential(
        [
            keras.Input((32, 32, 3)),
            keras.layers.Conv2D(8, 3, strides=2, activation="relu"),
            keras.layers.GlobalAveragePooling2D(),
            keras.layers.Dense(len(discs.CLASSES), activation="softmax"),
        ]
    )
    model.compile(keras.optimizers.Adam(0.03), "sparse_categorical_crossentropy")

# The batch size is the global one: the replicas split each batch. The loader does the shuffling.
history = model.fit(loader.to_tf_dataset(), epochs=4, shuffle=False, verbose=2)
losses = history.history["loss"]
