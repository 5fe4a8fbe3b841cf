"""Opens the folders that Hugging Face's `save_to_disk` writes."""

import json
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from ..._base.frameworks import required
from ..._base.text import some_of
from ...datasets import HuggingFace
from ...datasets._records.content import is_image
from ...datasets._records.dataset import IMAGE
from ...datasets._records.formats import ContainerDataset, Examples, first_values
from ..output import UsageError, ending_with, reading_json
from .records import Records
from .samples import Choices

_SPLITS_FILE = "dataset_dict.json"


def _load(folder: str) -> Any:
    """The format that was saved with the dataset might hide columns."""
    with ending_with(UsageError, f"{folder}: "):
        path = os.path.abspath(folder)
        return required("datasets").load_from_disk(path, keep_in_memory=False).with_format(None)


class SavedDataset(HuggingFace, ContainerDataset):
    """One split. It is made from a list that holds its folder, as formats are from their files."""

    def __init__(self, folders: list[str], *, fields: Any, table: Any = None) -> None:
        (self._folder,) = folders
        super().__init__(_load(self._folder) if table is None else table, fields=fields, exif=False)

    @classmethod
    def _examine(cls, files: list[str], wanted: Sequence[str]) -> Examples:
        table, examples = _load(*files), Examples({}, [], {})
        for name in table.column_names if len(table) else ():
            column = cls(files, fields=name, table=table)
            values = examples.values[name] = first_values(column)
            if column._decoder(name) is IMAGE or any(map(is_image, values)):
                examples.image_fields.append(name)
        return examples

    def _name(self, key: int) -> str:
        return f"{self._folder}, row {key}"


class SavedRecords(Records):
    def short_name(self, key: int) -> str:
        return f"row {key}"


def open_saved(folder: str, choices: Choices) -> Records | None:
    """Opens a saved Dataset, or a DatasetDict of one split. Returns None for any other folder."""
    split, listing = folder, Path(folder, _SPLITS_FILE)
    if listing.is_file():
        with reading_json(str(listing)):
            splits = json.loads(listing.read_bytes())["splits"]
            split = os.path.join(folder, splits[0])
        if len(splits) > 1:
            raise UsageError(
                f"{folder} holds the splits {some_of(splits)}; give one, such as {split}"
            )
    elif not all(Path(folder, name).is_file() for name in ("state.json", "dataset_info.json")):
        return None
    return SavedRecords(folder, [split], SavedDataset, choices)
