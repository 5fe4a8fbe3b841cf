"""Decides whether a Source can run natively, on the engine or as gathered rows."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from .. import _core
from .._base.config import Config
from .._base.dtypes import DType
from .._base.recognition import Unsupported
from .._batch.padding import Padding
from .._io.store import jpeg_index_store
from ..datasets._native.feed_builder import DIFFERENT_KINDS, FeedBuilder
from ..datasets._native.feeds import Pipeline
from ..datasets._native.row_table import NOTHING_TO_PAD, NotRows, Table, TableBuilder
from ..datasets._source import Source
from ..transforms._lowering import ImageType, Node, SampleSpec
from ..transforms._mixing import recognise_mixer
from .draws import choose_draws
from .plan import EnginePlan, RowPlan

_ON_THE_CONSUMER = "batch_transform runs on the thread that iterates"


def _common_result(pipelines: Sequence[Pipeline]) -> SampleSpec:
    def comparable(form: SampleSpec, sized: bool) -> SampleSpec:
        return replace(
            form,
            kind=ImageType.TENSOR if form.on_tensor else ImageType.PIL,
            size=form.size if sized else None,
            views=tuple(comparable(view, sized) for view in form.views),
        )

    if len({(pipeline.has_targets, pipeline.arrangement) for pipeline in pipelines}) == 1:
        for sized in True, False:
            results = {comparable(pipeline.program.result, sized) for pipeline in pipelines}
            if len(results) == 1:
                return results.pop()
    raise Unsupported(DIFFERENT_KINDS)


def _find_table(source: Source, padding: Padding | None, with_images: bool = False) -> Table | None:
    """Returns None unless all of the source is plain rows."""
    builder = TableBuilder(with_images)
    try:
        return builder.table(source.locator(builder), padding)
    except NotRows:
        return None


def plan_native(
    source: Source, options: Config, needs_tensors: bool, padding: Padding | None = None
) -> EnginePlan | RowPlan:
    """Returns the plan that runs the source natively, or raises Unsupported with the reason."""
    source = source.keyed
    if rows := _find_table(source, padding):
        return RowPlan(rows, "" if options.batch_transform is None else _ON_THE_CONSUMER)
    builder = FeedBuilder(jpeg_index_store(options.jpeg_index))
    feed = source.feed(builder)
    result = _common_result(builder.pipelines)
    if needs_tensors and not all(view.on_tensor for view in result.images):
        raise Unsupported(
            "the transform ends in a PIL image, which torch cannot stack; add ToTensor"
        )
    table = _find_table(source, padding, with_images=True) if builder.has_other_columns else None
    if table is None and builder.has_other_columns:
        raise Unsupported(DIFFERENT_KINDS)
    if table is None and padding is not None:
        raise Unsupported(NOTHING_TO_PAD)
    has_targets = builder.pipelines[0].has_targets
    mixer, note = None, ""
    if options.batch_transform is not None:
        try:
            is_pair = has_targets and builder.pipelines[0].arrangement is None
            if result.views or result.has_mask or not is_pair:
                raise Unsupported("the batch is not images and labels")
            mixer = recognise_mixer(options.batch_transform, result.dtype)
            note = "in C: batch_transform"
        except Unsupported as reason:
            note = f"{_ON_THE_CONSUMER}: {reason}"
    draws = choose_draws(builder.pipelines, options)
    return EnginePlan(feed, builder.pipelines, result, has_targets, mixer, note, table, *draws)


def finishing_obstacle(plan: EnginePlan) -> str | None:
    """Returns why the images cannot travel as uint8 and be finished on the GPU, if they cannot.

    This only saves trying, since the engine itself finishes any image that turns out to hold more
    than 256 values in a channel.
    """
    if not _core.FINISH_PTX:
        return "fastloader was built without the CUDA Toolkit"
    if all(view.dtype is DType.UINT8 for view in plan.result.images):
        return "the images stay uint8"
    if plan.mixer is not None:
        return "the images are mixed after they are normalised"
    for pipeline in plan.pipelines:
        ops = _ops_in_order(pipeline.program.root)
        on_floats = ops[ops.index("to_float") :] if "to_float" in ops else ops
        if any(op.endswith("erasing") for op in on_floats):
            return "the images are erased after they are normalised"
    return None


def _ops_in_order(node: Node) -> list[str]:
    return [node.op, *(op for child in node.children for op in _ops_in_order(child))]
