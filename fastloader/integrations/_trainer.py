"""The Hugging Face Trainer, with our loader in place of each one that it builds."""

from __future__ import annotations

import functools
from collections.abc import Callable, Mapping
from typing import Any
from unittest import mock

import transformers
from torch.utils.data import IterableDataset
from transformers.data.data_collator import DefaultDataCollator, default_data_collator

from .._adapters.sources import source_of
from .._base.versions import check_release, has_changed
from .._loader.data_loader import DataLoader
from .._order.access import Access
from ._accelerator import Accelerator
from ._model_inputs import ModelInputLoader, ModelInputs
from ._prepared import Prepared

check_release(
    "transformers",
    transformers.Trainer,
    "create_accelerator_and_postprocess",
    "_set_signature_columns_if_needed",
)
# Earlier releases call Accelerate's function, which would replace our loader with torch's.
_HAS_RESUME_HOOK = hasattr(transformers.Trainer, "get_resumed_dataloader")
if not _HAS_RESUME_HOOK:
    check_release("transformers", transformers.trainer, "skip_first_batches")

_WORKER_ARGUMENTS = (
    "num_workers",
    "pin_memory",
    "worker_init_fn",
    "multiprocessing_context",
    "prefetch_factor",
    "persistent_workers",
    "in_order",
)


def _arguments_of(stock: Any) -> dict[str, Any]:
    if stock.batch_size is None:
        order = ["batch_sampler"]
    elif (
        source_of(stock.dataset, isinstance(stock.dataset, IterableDataset)).access
        is not Access.INDEXED
    ):
        order = ["batch_size", "drop_last"]
    else:
        order = ["batch_size", "drop_last", "sampler"]
    workers = [name for name in _WORKER_ARGUMENTS if hasattr(stock, name)]  # in_order is recent.
    return {name: getattr(stock, name) for name in ("dataset", *order, *workers)}


class Trainer(transformers.Trainer):  # type: ignore[misc]
    """The Trainer of Transformers, which loads with fastloader.

    Args:
        *args: Are those of Transformers' Trainer.
        train_loader_options: Keyword arguments of DataLoader, which override those that the
            TrainingArguments give.
        eval_loader_options: The same for `evaluate` and `predict`.
        **kwargs: Are those of Transformers' Trainer.
    """

    def __init__(
        self,
        *args: Any,
        train_loader_options: Mapping[str, Any] | None = None,
        eval_loader_options: Mapping[str, Any] | None = None,
        **kwargs: Any,
    ) -> None:
        self._train_loader_options = dict(train_loader_options or {})
        self._eval_loader_options = dict(eval_loader_options or {})
        super().__init__(*args, **kwargs)

    def create_accelerator_and_postprocess(self) -> None:
        super().create_accelerator_and_postprocess()
        # The Trainer has no way to choose the class. Ours adds methods, and no state.
        self.accelerator.__class__ = Accelerator
        # The Trainer has bound the method of Accelerate's class already.
        self.gather_function = functools.partial(
            self.accelerator.gather_for_metrics, use_gather_object=self.args.eval_use_gather_object
        )

    def train(self, *args: Any, **kwargs: Any) -> Any:
        if _HAS_RESUME_HOOK:
            return super().train(*args, **kwargs)
        with mock.patch("transformers.trainer.skip_first_batches", self.get_resumed_dataloader):
            return super().train(*args, **kwargs)

    def get_resumed_dataloader(self, dataloader: Any, num_batches: int) -> Any:
        return self.accelerator.skip_first_batches(dataloader, num_batches)

    def get_train_dataloader(self) -> Any:
        return self._swapped(super().get_train_dataloader, True)

    def get_eval_dataloader(self, eval_dataset: Any = None) -> Any:
        return self._swapped(functools.partial(super().get_eval_dataloader, eval_dataset), False)

    def get_test_dataloader(self, test_dataset: Any) -> Any:
        return self._swapped(functools.partial(super().get_test_dataloader, test_dataset), False)

    def _get_dataloader(self, *args: Any, **kwargs: Any) -> Any:
        """The releases that have it build every loader here, also for a subclass's methods."""
        build = functools.partial(super()._get_dataloader, *args, **kwargs)
        return self._swapped(build, kwargs.get("is_training", False))

    def _swapped(self, build: Callable[[], Any], is_training: bool) -> Any:
        """The Trainer builds its loader as always, and we swap it on its way to Accelerate."""
        if "prepare" in vars(self.accelerator):
            return build()  # An outer call does the swap.
        prepare = self.accelerator.prepare

        def prepare_ours(*objects: Any, **options: Any) -> Any:
            if len(objects) == 1 and type(objects[0]) is transformers.trainer.DataLoader:
                objects = (self._our_loader(objects[0], is_training),)
            return prepare(*objects, **options)

        with mock.patch.object(self.accelerator, "prepare", prepare_ours):
            loader = build()
        # Another Trainer among the bases may build a loader of its own kind.
        is_stock = getattr(build, "func", build).__module__ == "transformers.trainer"
        if is_stock and not isinstance(loader, Prepared):
            detail = "its Trainer does not prepare a DataLoader"
            raise ImportError(has_changed("transformers", detail), name="transformers")
        return loader

    def _our_loader(self, stock: Any, is_training: bool) -> DataLoader[Any]:
        arguments, source = _arguments_of(stock), source_of(stock.dataset)
        arguments["seed"] = self.args.seed if self.args.data_seed is None else self.args.data_seed
        if is_training and source.access is Access.STREAMED:
            config = self.accelerator.dataloader_config
            may_shard = not (config.split_batches or config.dispatch_batches)
            strategy = getattr(self.args, "train_sampling_strategy", "random")
            arguments["shuffle"] = strategy != "sequential"
            arguments["distributed"] = may_shard and source.length is not None
        arguments |= self._train_loader_options if is_training else self._eval_loader_options
        if "collate_fn" in arguments or not self._has_default_collator():
            return DataLoader(**{"collate_fn": stock.collate_fn} | arguments)
        loader = ModelInputLoader(**arguments)
        loader.stand_in_for(stock.collate_fn, self._model_inputs())
        return loader

    def _has_default_collator(self) -> bool:
        collator = self.data_collator
        return collator is default_data_collator or collator == DefaultDataCollator()

    def _model_inputs(self) -> ModelInputs:
        self._set_signature_columns_if_needed()
        columns = self._signature_columns
        main = getattr(self.model, "main_input_name", columns[0])
        label = self.label_names[0] if len(self.label_names) == 1 else "labels"
        return ModelInputs((main, label), columns if self.args.remove_unused_columns else None)
