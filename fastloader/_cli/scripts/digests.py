"""Compares batches by digests of their parts, so that no batch has to be kept."""

import hashlib
import pickle
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from PIL import Image

from ..._base.frameworks import is_tensor, loaded

_PLAIN = (str, bytes, int, float, complex, type(None), np.generic)
_DEEPEST = 12


class Digest(NamedTuple):
    """Has a part's type and shape in words, and a hash of its values if those can be read."""

    kind: str
    values: str | None


# It holds a digest of each part of a batch, under an expression such as "batch[0]['mask']".
Digests = dict[str, Digest]


def _hash(data: Any) -> str:
    return hashlib.sha256(data).hexdigest()


def _of_tensor(tensor: Any) -> Digest:
    torch = loaded("torch")
    kind = f"a {type(tensor).__name__} of {tensor.dtype} and shape {tuple(tensor.shape)}"
    dense = tensor.detach().cpu().as_subclass(torch.Tensor).resolve_conj().contiguous()
    flat = dense.as_strided([dense.numel()], [1])
    return Digest(kind, _hash(flat.view(torch.uint8).numpy()))


def _of_leaf(value: Any) -> Digest:
    if isinstance(value, np.ndarray):
        kind = f"an array of {value.dtype} and shape {value.shape}"
        return Digest(kind, _hash(value.tobytes()))
    if isinstance(value, Image.Image):
        return Digest(
            f"an image of mode {value.mode} and size {value.size}", _hash(value.tobytes())
        )
    kind = f"a {type(value).__name__}"
    try:
        if is_tensor(value):
            return _of_tensor(value)
        is_plain = isinstance(value, _PLAIN)
        return Digest(kind, _hash(ascii(value).encode() if is_plain else pickle.dumps(value)))
    except Exception:
        return Digest(kind, None)


def _members(value: Any) -> list[tuple[str, Any]] | None:
    """Returns what a container holds, each with the way to it, or None for anything else."""
    if is_tensor(value):
        if value.is_nested:
            return [(f"[{i}]", row) for i, row in enumerate(value.unbind())]
        if value.layout != loaded("torch").strided:
            sparse = value.to_sparse_coo().coalesce()
            return [(".indices()", sparse.indices()), (".values()", sparse.values())]
        return None
    if isinstance(value, np.ndarray):
        return [(".tolist()", value.tolist())] if value.dtype.hasobject else None
    if isinstance(value, (*_PLAIN, Image.Image)) or callable(value):
        return None
    if isinstance(value, Mapping):
        return [(f"[{key!r}]", member) for key, member in value.items()]
    if isinstance(value, list | tuple):
        return [(f"[{i}]", member) for i, member in enumerate(value)]
    slots = [name for name in getattr(value, "__slots__", ()) if hasattr(value, name)]
    names = [*getattr(value, "__dict__", ()), *(s for s in slots if not s.startswith("__"))]
    return [(f".{name}", getattr(value, name)) for name in names] or None


def _parts(value: Any, path: str, outer: tuple[int, ...]) -> Iterator[tuple[str, Digest]]:
    if id(value) in outer:
        return
    if len(outer) == _DEEPEST or (members := _members(value)) is None:
        yield path, _of_leaf(value)
        return
    yield path, Digest(f"a {type(value).__name__} of {len(members)}", "")
    for step, member in members:
        yield from _parts(member, path + step, (*outer, id(value)))


def digests_of(batch: Any) -> Digests:
    return dict(_parts(batch, "batch", ()))


def differences(torchs: Sequence[Digests], others: Sequence[Digests]) -> dict[str, str]:
    """Returns the parts that differ in any batch, each with a sentence on the first such batch."""
    found = {}
    if len(torchs) != len(others):
        found["the length"] = f"there are {len(others)} batches, where torch gives {len(torchs)}"
    for number, (expected, given) in enumerate(zip(torchs, others, strict=False), 1):
        for path in expected | given:
            theirs, ours = (side.get(path, Digest("missing", "")) for side in (expected, given))
            if theirs.kind != ours.kind:
                what = f"is {ours.kind}, where torch's is {theirs.kind}"
            elif theirs.values != ours.values:
                what = "has other values than torch's"
            else:
                continue
            found.setdefault(path, f"in batch {number}, {path} {what}")
    return found


def unreadable_parts(batches: Sequence[Digests]) -> list[str]:
    """Returns the parts of which only the type can be compared."""
    paths = (path for batch in batches for path, digest in batch.items() if digest.values is None)
    return list(dict.fromkeys(paths))
