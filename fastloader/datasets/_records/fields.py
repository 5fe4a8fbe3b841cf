"""The `fields` argument of record datasets: what to read, and how a sample holds it."""

import re
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from .._schema import Nest

Decoder = Callable[[Any], Any]
FieldArgument = str | tuple[str, Decoder]
FieldsArgument = str | Sequence[FieldArgument] | Mapping[Any, FieldArgument]

LABEL_NAME = re.compile(r"(^|[^a-z])(labels?|targets?|cls|class)$", re.IGNORECASE)


class Fields:
    """The parsed argument: each field's name in the format, and the user's decoder or None."""

    def __init__(self, fields: FieldsArgument) -> None:
        given: Sequence[Any]
        if isinstance(fields, Mapping):
            self.nest, given = Nest(tuple(fields)), list(fields.values())
        elif isinstance(fields, str):
            self.nest, given = Nest(is_bare=True), [fields]
        elif isinstance(fields, tuple | list):
            self.nest, given = Nest(), fields
        else:
            raise TypeError(f"fields must be a name, or a tuple or dict of names, not {fields!r}")
        if not given:
            raise ValueError("fields must name at least one field")
        pairs = [_name_and_decoder(field) for field in given]
        self.names = tuple(name for name, _ in pairs)
        self.decoders = tuple(decoder for _, decoder in pairs)

    def __len__(self) -> int:
        return len(self.names)

    def __repr__(self) -> str:
        return repr(self.nest.sample(self.names))

    def label(self, transformed: int) -> int | None:
        """Returns the first other field that is named like a label, or else the first other."""
        others = [i for i in range(len(self)) if i != transformed]
        for names in self.nest.keys or self.names, self.names:
            for i in others:
                if LABEL_NAME.search(str(names[i])):
                    return i
        return others[0] if others else None


def _name_and_decoder(field: Any) -> tuple[str, Decoder | None]:
    match field:
        case str():
            return field, None
        case (str() as name, decoder) if callable(decoder):
            return name, decoder
    raise TypeError(
        "each of the fields is a name or a pair of a name and its decoder, as in "
        f'fields=("image", ("meta", json.loads)), but one is {field!r}'
    )
