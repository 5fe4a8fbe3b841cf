"""One numbering of classes for Parquet files that each number their own."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any


def _nested_names(feature: Any, place: str = "") -> Iterator[tuple[str, list[str]]]:
    """Yields each ClassLabel of one of Hugging Face's features, with the keys that lead to it."""
    if isinstance(feature, list):
        for item in feature:
            yield from _nested_names(item, f"{place}[]")
    elif isinstance(feature, dict) and isinstance(feature.get("names"), list):
        yield place, feature["names"]
    elif isinstance(feature, dict):
        for key, item in feature.items():
            # Releases of datasets differ in how they nest lists and dicts.
            yield from _nested_names(item, place + ("[]" if key == "feature" else f".{key}"))


def _conflict(names: Mapping[str, list[str]]) -> str | None:
    """Describes a number that stands for different classes in two files, if there is one."""
    longest = max(names, key=lambda path: len(names[path]))
    for path, own in names.items():
        for number, (name, other) in enumerate(zip(own, names[longest], strict=False)):
            if name != other:
                return f"class {number} is {other!r} in {longest} but {name!r} in {path}"
    return None


def merge_classes(
    column: str, features: Mapping[str, Any]
) -> tuple[list[str], dict[str, list[int]]]:
    """Returns a column's class names and, if the files disagree, each file's new numbers.

    `features` has the column's feature, or None, for the path of each file.
    """
    by_place: dict[str, dict[str, list[str]]] = {}
    for path, feature in features.items():
        for place, own in _nested_names(feature):
            by_place.setdefault(place and place.replace("[]", "") + ".", {})[path] = own
    for place, names in by_place.items():
        if conflict := _conflict(names):
            is_unique = all(len(set(own)) == len(own) for own in names.values())
            if not place and is_unique and len(names) == len(features):
                classes = list(dict.fromkeys(name for own in names.values() for name in own))
                numbers = {name: number for number, name in enumerate(classes)}
                return classes, {path: [numbers[n] for n in own] for path, own in names.items()}
            raise ValueError(
                f"the files number the classes of column {column!r} differently: {conflict}. "
                "Write them with one list of names"
            )
    return max(by_place.get("", {}).values(), key=len, default=[]), {}


def renumber(label: Any, numbers: Sequence[int]) -> Any:
    """Returns a label's common number. Hugging Face's -1, for no label, stays as it is."""
    if label is None or label < 0:
        return label
    if label >= len(numbers):
        raise ValueError(f"the label is {label}, but its file names only {len(numbers)} classes")
    return numbers[label]
