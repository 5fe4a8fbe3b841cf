"""A new container format is one class, which loaders and the command then read."""

from pathlib import Path

import numpy as np
import pytest
from command_helpers import packed_samples, run, run_json
from table_helpers import SMALL, assert_like_stock, encoded

from fastloader import Loader
from fastloader._base.errors import reading
from fastloader.datasets._records.dataset import require_fields
from fastloader.datasets._tables.table import TableDataset


class HexLines(TableDataset, file_name=r"\.hex$"):
    """Text files with a line for each sample: its label, and its image file in hexadecimal."""

    @classmethod
    def _field_names(cls, file):
        return ["image", "label"]

    def _open_files(self, files):
        self._lines = []
        for file in files:
            with reading(file.path):  # An error then names the file.
                require_fields(self._fields.names, self._field_names(file))
                self._lines.append(Path(file.path).read_text().splitlines())
        return map(len, self._lines)

    def _read(self, keys):
        rows = [self._lines[file][row].split() for file, row in self._rows.locate(keys)]
        records = [{"image": bytes.fromhex(data), "label": int(label)} for label, data in rows]
        return [[record[name] for record in records] for name in self._fields.names]


@pytest.fixture
def data(tmp_path):
    (folder := tmp_path / "data").mkdir()
    for name, samples in ("a.hex", range(4)), ("b.hex", range(4, 7)):
        (folder / name).write_text("".join(f"{i % 2} {encoded(i).hex()}\n" for i in samples))
    return folder


def test_a_loader_reads_it_natively(data):
    dataset = HexLines(data, fields=("image", "label"), transform=SMALL)
    assert [label for _, label in map(dataset.__getitem__, range(7))] == [0, 1, 0, 1, 0, 1, 0]
    assert_like_stock(dataset, "native", num_workers=2)


def test_the_command_checks_and_packs_it(data, tmp_path):
    report = run_json("check", data)
    assert report["formats"] == {"JPEG": 7}
    assert [(row["label"], row["count"]) for row in report["classes"]] == [(0, 4), (1, 3)]
    assert run("pack", data, tmp_path / "out").status == 0
    packed = {sample["source.txt"]: sample["jpg"] for sample in packed_samples(tmp_path / "out")}
    assert len(packed) == 7 and packed[b"b.hex, row 1"] == encoded(5)


def test_a_bad_record_is_named_by_both(data):
    (data / "c.hex").write_text("1 not-hexadecimal\n")
    (broken,) = run_json("check", data, status=1)["broken"]
    assert broken["name"] == f"{data}/c.hex, row 0"
    loader = Loader(HexLines(data, fields=("image", "label")), 8, on_error="skip")
    assert np.concatenate([labels for _, labels in loader]).tolist() == [0, 1, 0, 1, 0, 1, 0]
    assert [bad.path for bad in loader.errors] == [broken["name"]]


def test_a_wrong_field_and_an_unreadable_file_are_named_at_once(data):
    with pytest.raises(ValueError, match=r"a\.hex.*no field 'kind'; there are: .*image"):
        HexLines(data, fields=("image", "kind"))
    (data / "c.hex").write_bytes(b"\xff")
    with pytest.raises(RuntimeError, match=r"c\.hex: UnicodeDecodeError"):
        HexLines(data, fields="image")
