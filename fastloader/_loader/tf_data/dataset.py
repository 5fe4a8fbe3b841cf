"""A loader as a `tf.data.Dataset`."""

from __future__ import annotations

import atexit
import contextlib
import threading
import time
import weakref
from collections.abc import Callable, Iterator
from typing import Any

from ..._adapters.tensorflow import map_on_this_thread, worker_count
from ..._base.frameworks import required
from ..._batch.values import length_of
from ..runtime import order_of, runtime_of
from .element_spec import converter, element_spec
from .passes import Pass, check_options

tf = required("tensorflow")

# For a prefetching thread to hand over its batch, ask for the next and learn of the end.
_LAST_CALL_SECONDS = 0.2
_EXIT_SECONDS = 2


class _Outlet(Iterator[int]):
    """Where one tf.data iterator collects its batches.

    from_generator() knows when an iterator begins and ends, but carries NumPy arrays, which
    TensorFlow copies or lets go of late. So it carries only this outlet's number, once, and a
    py_function, which can return a tensor from DLPack, comes for each batch.
    """

    def __init__(self, loader: Any) -> None:
        self.loader, self.is_busy = loader, False
        self._pass, self._number = Pass(loader), iter([id(self)])
        self._to_element = converter(loader)
        _outlets[id(self)] = self

    def __next__(self) -> int:
        return next(self._number)

    def take(self) -> Any:
        self.is_busy = True
        try:
            return self._to_element(next(self._pass))
        finally:
            self.is_busy = False


_outlets: weakref.WeakValueDictionary[int, _Outlet] = weakref.WeakValueDictionary()
_exiting = threading.Event()


def _open_outlets() -> list[_Outlet]:
    """Unlike values(), this is safe while another thread adds one."""
    return [outlet for reference in _outlets.valuerefs() if (outlet := reference())]


@atexit.register
def _let_prefetching_end() -> None:
    """A thread of tf.data's that wants the GIL once the interpreter is ending never returns, and
    its iterator's destructor waits for it. So every pass ends now, while Python still answers."""
    _exiting.set()
    deadline = time.monotonic() + _EXIT_SECONDS
    for loader in {outlet.loader for outlet in _open_outlets()}:
        loader.close()
    while _outlets and time.monotonic() < deadline:
        was_busy = any(outlet.is_busy for outlet in _open_outlets())
        time.sleep(_LAST_CALL_SECONDS)
        if not was_busy:
            return


def _fits(tensor: Any, spec: Any) -> bool:
    """This is several times faster than the spec's own is_compatible_with()."""
    return bool(tensor.dtype == spec.dtype and spec.shape.is_compatible_with(tensor.shape))


def _collector(loader: Any, spec: Any) -> Callable[[Any], Any]:
    """Returns the function that turns an outlet's number into the dataset of its batches."""
    parts = tf.nest.flatten(spec, expand_composites=True)

    def collect(number: Any) -> Any:
        element = _outlets[int(number)].take()
        with contextlib.suppress(TypeError, ValueError):
            tf.nest.assert_same_structure(element, spec, expand_composites=True)
            tensors = tf.nest.flatten(element, expand_composites=True)
            if all(map(_fits, tensors, parts)):
                return tensors
        raise ValueError(
            "the batches of a tf.data.Dataset must be alike in nesting, types and fixed sizes. "
            f"The first gave the element spec {spec}, but this one is "
            f"{tf.nest.map_structure(tf.type_spec_from_value, element)}"
        )

    def in_graph(number: Any) -> Any:
        tensors = tf.py_function(collect, [number], [part.dtype for part in parts])
        for tensor, part in zip(tensors, parts, strict=True):
            tensor.set_shape(part.shape)
        return tf.nest.pack_sequence_as(spec, tensors, expand_composites=True)

    def batches(number: Any) -> Any:
        numbers = tf.data.Dataset.from_tensors(number).repeat()
        return map_on_this_thread(numbers, tf.autograph.experimental.do_not_convert(in_graph))

    return batches


def _with_cardinality(dataset: Any, length: int) -> Any:
    """assert_cardinality() would fail in a resumed epoch, which is shorter. A choice that never
    falls on its endless second option counts as endless, yet stops when the first does."""
    always_first = tf.data.Dataset.from_tensors(tf.constant(0, tf.int64)).repeat()
    return tf.data.Dataset.choose_from_datasets(
        [dataset, dataset.repeat()], always_first, stop_on_empty_dataset=True
    ).take(length)


def _dataset_options(loader: Any) -> Any:
    ours, options = runtime_of(loader).options, tf.data.Options()
    policies = tf.data.experimental.AutoShardPolicy
    options.experimental_distribute.auto_shard_policy = (
        policies.OFF if ours.distributed else policies.DATA
    )
    # The loader works ahead already. A second queue would hold more batches in memory, and have
    # state_dict() count them as received.
    options.experimental_optimization.inject_prefetch = False
    return options


def dataset_of(loader: Any) -> Any:
    check_options(loader, "to_tf_dataset()")
    if worker_count() > 1:
        # tf.distribute gives each worker a part of every batch, so all must shuffle alike.
        order_of(loader).agree_across_processes()
    look = Pass(loader, only_looks=True)
    try:
        with tf.init_scope():
            spec = element_spec(loader, converter(loader)(next(look)))
    except StopIteration:
        raise ValueError("the loader gives no batch from which to take an element spec") from None
    finally:
        look.close()
    numbers = tf.data.Dataset.from_generator(
        lambda: () if _exiting.is_set() else _Outlet(loader),
        output_signature=tf.TensorSpec((), tf.int64),
    )
    batches = numbers.flat_map(tf.autograph.experimental.do_not_convert(_collector(loader, spec)))
    if (length := length_of(loader)) is not None:
        batches = _with_cardinality(batches, length)
    return batches.with_options(_dataset_options(loader))
