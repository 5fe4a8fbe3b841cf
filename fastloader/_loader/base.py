"""The methods that Loader and DataLoader share."""

from __future__ import annotations

import operator
import os
from collections.abc import Mapping
from typing import Any, TypeVar, cast

from PIL import Image

from .._base.errors import BadSample
from .._inspect.comparison import verify_plan
from .._inspect.description import describe
from .._inspect.explanation import Explanation, explain
from .._inspect.fingerprint import Fingerprint, fingerprint
from .._inspect.preview import preview
from .._inspect.stats import Stats, summarise
from .._inspect.verification import Verification
from .runtime import one_batch, order_of, runtime_of
from .states import describe_setup

Self = TypeVar("Self", bound="BaseLoader")


class BaseLoader:
    """Has no state of its own. Each method hands the call to the loader's Runtime."""

    def __iter__(self) -> Any:
        return runtime_of(self).iterate(self)

    def set_epoch(self, epoch: int) -> None:
        """Sets the number of the next epoch, here and on the sampler.

        Args:
            epoch: The number, from which a seeded order and its random transforms follow.
        """
        order_of(self).set_epoch(operator.index(epoch))

    def state_dict(self) -> dict[str, Any]:
        """Returns where the loader stands, counting only the batches that it has handed over."""
        return runtime_of(self).state(self)

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        """Has the next iter() go on from a saved state.

        Args:
            state: What state_dict() gave for the same dataset and sampling. An empty one
                restores nothing.
        """
        runtime_of(self).load_state(self, state)

    @property
    def errors(self) -> list[BadSample]:
        """The samples that `on_error` passed over in the latest epoch: `index`, `path`, `error`."""
        if "errors" in vars(self):
            return cast(list[BadSample], vars(self)["errors"])
        return list(runtime_of(self).errors.entries)

    @errors.setter
    def errors(self, value: Any) -> None:
        """After install(), a subclass that was written for torch may have its own."""
        vars(self)["errors"] = value

    def explain(self) -> Explanation:
        """Returns which route the next epoch takes (`route`), and why (`reasons`).

        Off the native route it makes a few samples in a copy of this process, and reports which
        calls ran in C, which needed pixels early, and where Python's time goes.
        """
        runtime = runtime_of(self)
        source, order = runtime.view(self)
        plan = runtime.plan(order.config, source)
        return explain(source, order, plan, runtime.cache.reasons)

    def verify(self, samples: int = 16) -> Verification:
        """Compares samples with what torchvision, or else Pillow, makes of the same random draws.

        Off the native route it compares what the dataset gives with and without our hooks.
        It leaves the loader's order and randomness as they are.

        Args:
            samples: How many samples to take, from all over the dataset.
        """
        if samples < 1:
            raise ValueError(f"samples must be positive, not {samples}")
        runtime = runtime_of(self)
        source, order = runtime.view(self)
        return verify_plan(source, order, runtime.plan(order.config, source), samples)

    def preview(
        self, file: str | os.PathLike[str] | None = None, *, samples: int = 16, seed: int = 0
    ) -> Image.Image:
        """Returns a grid of augmented samples with their labels, masks and boxes.

        It leaves the loader's order and randomness as they are.

        Args:
            file: Where to save the picture as well.
            samples: How many samples to show.
            seed: Chooses the samples and their augmentation.
        """
        return preview(*runtime_of(self).view(self), one_batch, file, samples, seed)

    def fingerprint(self, contents: bool = False) -> Fingerprint:
        """Returns a hash of the data's names, sizes and labels, the transforms and the sampling.

        The result also has a manifest, which reads well in a diff.

        Args:
            contents: Whether to read every file and hash its bytes too.
        """
        source, order = runtime_of(self).view(self)
        config, setup = order.config, describe_setup(source, order, in_full=True)
        if config.on_error != "raise":
            setup["on_error"] = config.on_error
        if not config.has_default_collate:
            setup["collate_fn"] = describe(config.collate_fn, in_full=True)
        return fingerprint(source, setup, contents)

    def stats(self) -> Stats:
        """Returns the counts and times since the loader was made, and what to try next."""
        return summarise(runtime_of(self).meter)

    def to_tf_dataset(self) -> Any:
        """Returns a `tf.data.Dataset` of the batches. Each pass over it is the next epoch."""
        from .tf_data.dataset import dataset_of  # It imports TensorFlow, which is optional.

        return dataset_of(self)

    def close(self) -> None:
        """Ends the workers and frees spare memory. Batches stay valid, and the loader usable."""
        runtime_of(self).close()

    def __enter__(self: Self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()
