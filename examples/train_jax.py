"""A hand-written JAX loop: output="jax" gives NHWC arrays without a copy, here in bfloat16."""

import discs
import jax
import jax.numpy as jnp

from fastloader import Loader, datasets
from fastloader import transforms as T

transform = T.Compose(
    [
        T.RandomResizedCrop(32, scale=(0.5, 1)),
        T.ToImage(),
        T.ToDtype(jnp.bfloat16, scale=True),
        T.Normalize([0.5], [0.25]),
    ]
)
dataset = datasets.ImageFolder(discs.make_folder(), transform)
loader = Loader(dataset, 16, shuffle=True, num_workers=2, drop_last=True, seed=0, output="jax")
print(loader.explain())


def loss_of(weights, images, labels):
    features = jax.nn.relu(images @ weights["pixels"]).mean(axis=(1, 2))
    log_shares = jax.nn.log_softmax(features @ weights["classes"])
    return -jnp.take_along_axis(log_shares, labels[:, None], axis=1).mean()


@jax.jit
def step(weights, images, labels):
    loss, gradients = jax.value_and_grad(loss_of)(weights, images, labels)
    return jax.tree.map(lambda weight, gradient: weight - 0.3 * gradient, weights, gradients), loss


first, second = jax.random.split(jax.random.key(0))
weights = {
    "pixels": 0.3 * jax.random.normal(first, (3, 16)),
    "classes": 0.3 * jax.random.normal(second, (16, len(discs.CLASSES))),
}
losses = []
for epoch in range(4):
    total = 0
    for images, labels in loader:
        weights, loss = step(weights, images, labels)
        total += loss
    losses.append(float(total) / len(loader))
    print(f"epoch {epoch}: loss {losses[-1]:.3f}")
