"""Lowers transform objects, ours or another library's, to a program for C.

A lowering reads one object's attributes, adds nodes to a Builder, and says what the sample looks
like afterwards. It raises Unsupported for whatever it cannot do exactly.
"""

from __future__ import annotations

import enum
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

from .._base.dtypes import DType
from .._base.recognition import Unsupported, known_class
from .._base.versions import has_changed, require_supported
from .._batch.outputs import Output, Role
from ._generators import Generator

MAX_SIDE = 1 << 24
_MAX_NESTING = 24


class Node(NamedTuple):
    """Holds one operation of a program, in the form that csrc/python/recipe.c reads."""

    op: str
    args: dict[str, float]
    values: tuple[float, ...] = ()
    children: tuple[Node, ...] = ()
    version: int = 2
    on_tensor: bool = False


class Family(enum.Enum):
    """Names the library whose behaviour a transform has. Each value starts its classes' names."""

    OURS = "fastloader."
    V1 = "torchvision.transforms."
    V2 = "torchvision.transforms.v2."
    TIMM = "timm."


class Layout(enum.Enum):
    """Says what torchvision's version of an operation does to the order of a tensor in memory."""

    UNCHANGED = enum.auto()
    VIEW = enum.auto()  # The result is a slice of the input.
    RESIZED = enum.auto()  # Only v2 keeps channels interleaved, and only if the input is no slice.
    PLANAR = enum.auto()


class ImageType(enum.Enum):
    """Names the Python type that the image would have between two transforms."""

    PIL = "a PIL image"
    ARRAY = "a NumPy image"  # Its channels come last, and ours treat it as a PIL image.
    TENSOR = "a tensor"
    IMAGE = "a tv_tensors.Image"

    __hash__ = object.__hash__  # Enum's own is slow, and each call of a transform needs several.


@dataclass(frozen=True)
class SampleSpec:
    """Holds what is known about every sample at one point of a pipeline."""

    kind: ImageType
    channels: int
    dtype: DType = DType.UINT8
    size: tuple[int, int] | None = None  # This is (height, width), or None if it varies.
    has_mask: bool = False
    has_boxes: bool = False
    has_box_labels: bool = False
    # Once the image has been split, these give each view's spec and the type that holds the views.
    views: tuple[SampleSpec, ...] = ()
    container: type = list

    @property
    def on_tensor(self) -> bool:
        return self.kind in (ImageType.TENSOR, ImageType.IMAGE)

    @property
    def images(self) -> tuple[SampleSpec, ...]:
        return self.views or (self,)

    def outputs(self, interleaved: bool | None = None) -> tuple[Output, ...]:
        """Returns the outputs for the views, then the mask, then the boxes and their origins.

        By default tensors are planar and other images interleaved.
        """
        outputs = [
            Output(
                Role.IMAGE,
                view.dtype,
                not view.on_tensor if interleaved is None else interleaved,
                view.size and (view.channels, view.size[0], view.size[1]),
            )
            for view in self.images
        ]
        if self.has_mask:
            outputs.append(Output(Role.MASK, shape=self.size and (1, self.size[0], self.size[1])))
        if self.has_boxes:
            outputs += [Output(Role.BOXES), Output(Role.BOX_ORIGIN)]
        return tuple(outputs)


@dataclass(frozen=True)
class Program:
    """Holds lowered transforms, and what is known about their draws and results."""

    root: Node
    result: SampleSpec
    generators: frozenset[Generator]  # The original transforms draw from these.
    inexact: str  # It names the first transform whose draws C cannot repeat from those, if any.
    is_ours: bool  # No other library's transform draws in it
    # explain() lists each outermost transform, after the count of the root's children before it.
    titles: tuple[tuple[int, str], ...]
    layouts: Mapping[str, Layout] = field(compare=False)  # The keys are the operations' names.
    writes_to_input: bool  # The original transforms may change the caller's tensor in place.
    originals: tuple[Any, ...] = field(compare=False)  # It stands for these transforms.

    @property
    def draws_exactly(self) -> bool:
        return not self.inexact


Lowering = Callable[["Builder", Any], None]
_lowerings: dict[str, tuple[Family, Lowering]] = {}


def lowers(*names: str) -> Callable[[Lowering], Lowering]:
    """Registers a lowering for classes by name, so that their libraries need not be imported."""

    def register(lowering: Lowering) -> Lowering:
        for name in names:
            families = (Family.OURS, Family.V2, Family.TIMM)
            family = next((f for f in families if name.startswith(f.value)), Family.V1)
            _lowerings[name] = family, lowering
        return lowering

    return register


def registered_classes() -> Mapping[str, tuple[Family, Lowering]]:
    return _lowerings


class _NamedUnsupported(Unsupported):
    """Gives a reason that already names its transform."""


class Builder:
    """Collects the nodes of a program, and tracks the sample's spec from one to the next."""

    def __init__(self, spec: SampleSpec) -> None:
        self.spec = spec
        self.family = Family.OURS  # This follows the transform that is being lowered.
        self.inexact = ""
        self.is_ours = True
        self.generators: set[Generator] = set()
        self.titles: list[tuple[int, str]] = []
        self.layouts: dict[str, Layout] = {}
        self.writes_to_input = False
        self._source = spec
        self._title = ""  # This names the transform that is being lowered.
        self._nodes: list[Node] = []
        self._nesting = 0

    @property
    def version(self) -> int:
        return 2 if self.family in (Family.OURS, Family.V2) else 1

    def node(
        self,
        op: str,
        /,
        *,
        values: Iterable[float] = (),
        children: Iterable[Node] = (),
        **args: Any,
    ) -> Node:
        return Node(op, args, tuple(values), tuple(children), self.version, self.spec.on_tensor)

    def add(self, op: str, /, *, layout: Any = Layout.UNCHANGED, **args: Any) -> None:
        """Appends a node for the FL_OP of this name. It also takes the arguments of `node`."""
        self._nodes.append(self.node(op, **args))
        self.layouts[op] = layout

    def add_random(self, op: str, /, **args: Any) -> None:
        """Appends a node whose original draws from torch's generator."""
        self.draws_from(Generator.TORCH)
        self.add(op, **args)

    def works_in_place(self) -> None:
        """Notes that the original overwrites its tensor, which is the caller's until converted."""
        self.writes_to_input |= self._source.on_tensor and self.spec.dtype is self._source.dtype

    def draws_from(self, *generators: Generator, exactly: bool = True) -> None:
        self.generators.update(generators)
        self.inexact = self.inexact or ("" if exactly else self._title)
        self.is_ours &= self.family is Family.OURS

    def update(self, **changes: Any) -> None:
        """Changes the spec, and that of each view."""
        views = tuple(replace(view, **changes) for view in self.spec.views)
        self.spec = replace(self.spec, **changes, views=views)

    def require(self, condition: object, otherwise: str) -> None:
        """Raises Unsupported, with `otherwise` as its reason, unless the condition holds."""
        if not condition:
            raise Unsupported(otherwise)

    def require_image(self, *dtypes: DType) -> None:
        """Requires an input that the original accepts, with one of `dtypes` if any are given."""
        spec = self.spec
        self.require(
            spec.kind is not ImageType.ARRAY or self.family is Family.OURS,
            "it does not take NumPy images",
        )
        self.require(
            not dtypes or spec.dtype in dtypes,
            f"it is not native on {spec.dtype.label} images; move it before the conversion",
        )

    def require_single_image(self) -> None:
        spec = self.spec
        self.require(not spec.views, "the image has been split into views already")
        self.require(not spec.has_mask and not spec.has_boxes, "it takes no mask or boxes")

    def lower(self, transform: Any) -> None:
        name = known_class(transform, _lowerings)
        title = getattr(transform, "__name__", type(transform).__name__)
        if not name:
            raise _NamedUnsupported(f"{title} is not a transform that fastloader knows")
        outer, listed, place = self.family, len(self.titles), len(self._nodes)
        self.family, lowering = _lowerings[name]
        outer_title, self._title = self._title, title
        library = name.partition(".")[0]
        self._nesting += 1
        try:
            require_supported(library)
            self.require(self._nesting <= _MAX_NESTING, "it is nested too deeply")
            if self.spec.views and not name.endswith(".Compose"):
                self._require_shared_draw()
            if (
                self.family is not Family.OURS
                and self.version == 1
                and self.spec.kind is ImageType.IMAGE
            ):
                self.update(kind=ImageType.TENSOR)
            if vars(transform).get("inplace"):
                self.works_in_place()
            lowering(self, transform)
            if not name.endswith((".Compose", ".Sequential")):
                self.titles[listed:] = [(place, title)]
        except _NamedUnsupported:
            raise
        except Unsupported as reason:
            raise _NamedUnsupported(f"{title}: {reason}") from None
        except (AttributeError, TypeError, ValueError, IndexError, KeyError) as error:
            is_missing = isinstance(error, AttributeError) and type(error.obj) is type(transform)
            if is_missing and self.family is not Family.OURS:
                raise _NamedUnsupported(f"{title}: {has_changed(library, error)}") from error
            # A foreign object may hold anything. Run as Python, it reports its own mistakes.
            raise _NamedUnsupported(f"{title}: its arguments are unusual ({error})") from error
        finally:
            self.family, self._title = outer, outer_title
            self._nesting -= 1

    def _require_shared_draw(self) -> None:
        """Requires one draw for all views. v2 does that, except on plain tensors."""
        spec = self.spec
        self.require(spec.container is tuple, "it comes after MultiView; put it into each view")
        self.require(
            self.family is Family.OURS
            or (self.family is Family.V2 and spec.kind is not ImageType.TENSOR),
            "it does not apply to every one of several crops",
        )

    def branch(self, transforms: Sequence[Any]) -> tuple[Node, SampleSpec]:
        """Lowers transforms on the side, leaving the builder's nodes and spec as they are."""
        nodes, spec = self._nodes, self.spec
        self._nodes = []
        try:
            for transform in transforms:
                self.lower(transform)
            return Node("compose", {}, children=tuple(self._nodes)), self.spec
        finally:
            self._nodes, self.spec = nodes, spec

    def merge(self, specs: Iterable[SampleSpec]) -> None:
        """Continues after a random choice among branches that have these results."""
        first, *rest = specs
        sizes = {spec.size for spec in (first, *rest)}
        self.require(
            all(replace(spec, size=first.size) == first for spec in rest),
            "its branches give images of different types or channels",
        )
        self.require(len(sizes) == 1 or not first.views, "its branches differ in size")
        self.spec = first if len(sizes) == 1 else replace(first, size=None)


def lower(transform: Any, spec: SampleSpec) -> Program:
    return lower_all([] if transform is None else [transform], spec)


def lower_all(transforms: Sequence[Any], spec: SampleSpec) -> Program:
    builder = Builder(spec)
    root, result = builder.branch(transforms)
    if spec.dtype in (DType.FLOAT16, DType.BFLOAT16):
        # The engine takes all floats as float32; this tells the steps how to round.
        narrowing = Node("to_float", {"dtype": spec.dtype, "scaling": 0})
        root = root._replace(children=(narrowing, *root.children))
        builder.titles = [(place + 1, title) for place, title in builder.titles]
    return Program(
        root,
        result,
        frozenset(builder.generators),
        builder.inexact,
        builder.is_ours,
        tuple(builder.titles),
        builder.layouts,
        builder.writes_to_input,
        tuple(transforms),
    )
