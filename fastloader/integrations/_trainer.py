"""The Hugging Face Trainer, with our loader in place of each one that it builds."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import transformers
from torch.utils.data import IterableDataset
from transformers.data.data_collator import DefaultDataCollator, default_data_collator

from .._streaming import Streamed
from .._torch.loader import DataLoader
from ._accelerator import Accelerator
from ._model_inputs import ModelInputLoader, ModelInputs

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
    elif isinstance(stock.dataset, IterableDataset | Streamed):
        order = ["batch_size", "drop_last"]
    else:
        order = ["batch_size", "drop_last", "sampler"]
    return {name: getattr(stock, name) for name in ("dataset", *order, *_WORKER_ARGUMENTS)}


class Trainer(transformers.Trainer):  # type: ignore[misc]
    """The Trainer of Transformers, which loads with fastloader.

    `train_loader_options` and `eval_loader_options` are keyword arguments of DataLoader, and
    override those that the TrainingArguments give. The second also serves `predict`.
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

    def get_resumed_dataloader(self, dataloader: Any, num_batches: int) -> Any:
        return self.accelerator.skip_first_batches(dataloader, num_batches)

    def _get_dataloader(self, dataset: Any, *args: Any, **kwargs: Any) -> Any:
        """The Trainer builds its loader as always, and we swap it on its way to Accelerate."""
        prepare, is_training = self.accelerator.prepare, kwargs.get("is_training", False)
        if isinstance(dataset, Streamed):
            kwargs["sampler_fn"] = None
        self.accelerator.prepare = lambda stock: prepare(self._our_loader(stock, is_training))
        try:
            return super()._get_dataloader(dataset, *args, **kwargs)
        finally:
            del self.accelerator.prepare

    def _our_loader(self, stock: Any, is_training: bool) -> DataLoader[Any]:
        arguments, dataset = _arguments_of(stock), stock.dataset
        arguments["seed"] = self.args.seed if self.args.data_seed is None else self.args.data_seed
        if is_training and isinstance(dataset, Streamed):
            config = self.accelerator.dataloader_config
            may_shard = not (config.split_batches or config.dispatch_batches)
            arguments["shuffle"] = self.args.train_sampling_strategy != "sequential"
            arguments["distributed"] = may_shard and dataset.length is not None
        arguments |= self._train_loader_options if is_training else self._eval_loader_options
        if "collate_fn" in arguments or not self._has_default_collator():
            return DataLoader(**{"collate_fn": stock.collate_fn} | arguments)
        loader = ModelInputLoader(**arguments)
        loader._stand_in_for(stock.collate_fn, self._model_inputs())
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
