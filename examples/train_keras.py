"""Keras 3 on its JAX backend, which needs no TensorFlow. KERAS_BACKEND picks another."""

import os

os.environ.setdefault("KERAS_BACKEND", "jax")

import discs
import keras

from fastloader import Loader, datasets
from fastloader import transforms as T
from fastloader.integrations.keras import adapt

training = T.Compose([T.RandomResizedCrop(32, scale=(0.5, 1)), T.ToTensor()])
evaluation = T.Compose([T.Resize(32), T.CenterCrop(32), T.ToTensor()])
loader = Loader(
    datasets.ImageFolder(discs.make_folder(), training), 16, shuffle=True, num_workers=2, seed=0
)
validation = Loader(datasets.ImageFolder(discs.make_folder(48, seed=1), evaluation), 16)
print(loader.explain())

keras.utils.set_random_seed(0)
model = keras.Sequential(
    [
        keras.layers.Conv2D(8, 3, strides=2, activation="relu"),
        keras.layers.GlobalAveragePooling2D(),
        keras.layers.Dense(len(discs.CLASSES), activation="softmax"),
    ]
)
model.compile(keras.optimizers.Adam(0.03), "sparse_categorical_crossentropy", metrics=["accuracy"])
history = model.fit(adapt(loader), validation_data=adapt(validation), epochs=4, verbose=2)
losses = history.history["loss"]
