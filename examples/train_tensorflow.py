"""A hand-written TensorFlow loop: output="tensorflow" gives NHWC tensors without a copy."""

import discs
import keras
import tensorflow as tf

from fastloader import Loader, datasets
from fastloader import transforms as T

transform = T.Compose([T.RandomResizedCrop(32, scale=(0.5, 1)), T.ToTensor()])
dataset = datasets.ImageFolder(discs.make_folder(), transform)
loader = Loader(dataset, 16, shuffle=True, num_workers=2, seed=0, output="tensorflow")
print(loader.explain())

keras.utils.set_random_seed(0)
model = keras.Sequential(
    [
        keras.Input((32, 32, 3)),
        keras.layers.Conv2D(8, 3, strides=2, activation="relu"),
        keras.layers.GlobalAveragePooling2D(),
        keras.layers.Dense(len(discs.CLASSES)),
    ]
)
optimizer = keras.optimizers.Adam(0.03)


@tf.function
def step(images, labels):
    with tf.GradientTape() as tape:
        loss = tf.reduce_mean(tf.nn.sparse_softmax_cross_entropy_with_logits(labels, model(images)))
    optimizer.apply(tape.gradient(loss, model.trainable_weights), model.trainable_weights)
    return loss


losses = []
for epoch in range(4):
    losses.append(float(tf.reduce_mean([step(images, labels) for images, labels in loader])))
    print(f"epoch {epoch}: loss {losses[-1]:.3f}")
