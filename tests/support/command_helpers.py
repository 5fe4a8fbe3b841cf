"""Runs the `fastloader` command in this process."""

import contextlib
import io
import json
import os
import runpy
import tarfile
from typing import NamedTuple
from unittest import mock

import pytest
from helpers import photograph


class Result(NamedTuple):
    status: int
    out: str
    err: str


def main(arguments):
    """Does what `python -m fastloader` does, and returns its exit status."""
    with mock.patch("sys.argv", ["fastloader", *arguments]), pytest.raises(SystemExit) as ended:
        runpy.run_module("fastloader", run_name="__main__")
    return ended.value.code


def run(*arguments):
    out, err = io.StringIO(), io.StringIO()
    with contextlib.redirect_stdout(out), contextlib.redirect_stderr(err):
        status = main(list(map(os.fsdecode, map(_text, arguments))))
    return Result(status, out.getvalue(), err.getvalue())


def _text(argument):
    return argument if isinstance(argument, os.PathLike) else str(argument)


def run_json(*arguments, status=0):
    result = run(*arguments, "--json")
    assert result.status == status, result.err
    return json.loads(result.out)


def refusal(*arguments, status=2):
    """The one line with which the command ends."""
    result = run(*arguments)
    assert (result.status, result.out, result.err.count("\n")) == (status, "", 1), result
    assert result.err.startswith("fastloader: ")
    return result.err


def write(path, data):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(data)
    return path


def image_bytes(image, format="JPEG", **options):
    file = io.BytesIO()
    image.save(file, format, **options)
    return file.getvalue()


def jpeg(seed=0, size=(48, 32), **options):
    return image_bytes(photograph(*size, seed=seed), **options)


def write_tar(path, members, mode="w"):
    with tarfile.open(path, mode) as tar:
        for name, data in members.items():
            entry = tarfile.TarInfo(name)
            entry.size = len(data)
            tar.addfile(entry, io.BytesIO(data))
    return path


def packed_samples(folder):
    """As the webdataset library groups them, undecoded."""
    from webdataset import WebDataset

    shards = sorted(map(str, folder.glob("*.tar")))
    return [
        {name: value for name, value in sample.items() if not name.startswith("__")}
        for sample in WebDataset(shards, shardshuffle=False)
    ]
