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
        """Returns where the loader stands, counting only the batches that it has handed over.

        A batch that raised counts as handed over. A timeout, a worker's death, an error from the
        sampler or the stream, and a next() that Ctrl-C interrupts count as no batch.
        """
        return runtime_of(self).state(self)

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        """Has the next iter() go on from a saved state.

        It raises ValueError if the state is from another loader. To tell, it compares the dataset's
        class and length, the transforms' arguments, the sampler, `batch_size`, `drop_last`, `seed`,
        `distributed`, the names and sizes of all shards, and the names, labels or rows of 256
        samples from all over the dataset. Of a ConcatDataset it compares the transforms of the
        first 8 parts.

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

        The result has `samples`, the `max_difference` in the output's units, and the `worst` file
        or sample. Without torchvision, a step that Pillow cannot repeat, such as an affine map,
        raises ImportError.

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

        - It takes any dataset that can be read more than once, in every `layout` and `output`.
        - Several views of a sample stand side by side, on one scale.
        - Normalize is undone. Values whose scaling cannot be found are stretched from black to
          white.
        - Labels get their names from the dataset's `class_to_idx` or `classes`, unless it has a
          `target_transform`.
        - A `batch_transform` is applied, so MixUp and CutMix show, with both classes and their
          shares.
        - Masks and boxes are known by torchvision's types, or by keys such as "mask" and "boxes".
          An integer plane after the image is a mask too.
        - With a sampler of your own, the samples are the first that a copy of it gives.

        Args:
            file: Where to save the picture as well.
            samples: How many samples to show.
            seed: Chooses the samples and their augmentation.
        """
        return preview(*runtime_of(self).view(self), one_batch, file, samples, seed)

    def fingerprint(self, contents: bool = False) -> Fingerprint:
        """Returns a hash of the data's names, sizes and labels, the transforms and the sampling.

        The result also has a manifest, which reads well in a diff.

        Its `text` is that manifest as JSON, `manifest` is the text parsed, `hash` is the text's
        SHA-256, and `save(file)` writes it. The manifest holds:

        - each file's name, size and label, with any mask and boxes. Names start from the folder
          that holds them all, and a missing file's size is null;
        - the name and size of each file of shards or tables;
        - each row of arrays, or a hash of a long row;
        - the transforms' classes and arguments, and a hash of the source of your own. A release of
          torchvision that adds an argument adds it here too;
        - the order or the sampler, `batch_size`, `drop_last`, `seed`, `distributed`, `on_error` and
          any `collate_fn`.

        Of your own dataset it holds the class, the length, the attributes `transform`,
        `target_transform` and `transforms`, and any list or array with an item for each sample that
        is called `samples`, `data`, `images`, `paths`, `image_paths`, `files`, `filenames`,
        `targets` or `labels`.

        Workers, caches, the device, the type of the arrays, the rank and libraries' versions are
        left out. A URL loses its user name, password and signature, and arguments and keys with a
        name such as `password`, `token`, `api_key` or `headers` are dropped.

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
        """Returns a `tf.data.Dataset` of the batches. Each pass over it is the next epoch.

        It reads one batch to find the element spec, so an error in that batch is raised at once.
        Lists become tuples, and strings become `tf.string`. Detection targets become one dict, with
        ragged "boxes" and "labels" and a stacked "mask". Images or masks of different sizes raise.
        The cardinality is `len(loader)`, or unknown if the loader has no length.

        These sizes are static in the spec:

        - the batch, with `drop_last=True` and without `on_error="skip"`;
        - the channels of images, and their height and width if the transform fixes those;
        - labels and the rows of Arrays, except for the axis that `collate.pad` fills;
        - what a Python dataset or a `target_transform` makes, with `shuffle=True` and batches of
          two or more, since any two samples must then stack.

        What your `collate_fn` or `batch_transform` makes is never static. `tf.ensure_shape` in a
        `map` fixes the sizes that you know.

        A pass begins at its first batch. A pass that is dropped within 8 batches, before its end,
        is a probe, and the next pass gets the same epoch. There are three limits to that:

        - From the fourth probe in a row, each counts as an epoch, so that a loop around `take`
          moves on.
        - Under a strategy, Keras' probe reads about four batches, so it uses up an epoch that has
          no more than that.
        - After a probe the source starts over. An iterator or a generator cannot, so its batches
          are put back. A dataset that only wraps an iterator or a queue loses them: pass the
          iterator itself, or a Stream of it.

        With `persistent_workers=True`, a loader serves one pass at a time. The auto-shard policy is
        OFF for a distributed loader, and DATA otherwise.
        """
        from .tf_data.dataset import dataset_of  # It imports TensorFlow, which is optional.

        return dataset_of(self)

    def close(self) -> None:
        """Ends the workers and frees spare memory. Batches stay valid, and the loader usable."""
        runtime_of(self).close()

    def __enter__(self: Self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()
