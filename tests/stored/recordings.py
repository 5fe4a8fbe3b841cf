"""Records what the released commit stores and gives, and opens those recordings elsewhere.

To record again, run this in the root of a built checkout of that commit:

    PYTHONPATH=path/to/these/tests python -m stored.recordings

A pickled dataset holds absolute paths, and the times of its files. So the inputs always lie in a
folder whose path has one length, and `Recordings` overwrites those bytes of each pickle.
"""

import io
import json
import os
import pickle
import tarfile
import tempfile
import time
from pathlib import Path

import torch
from stored import cases

RECORDED = Path(__file__).with_name("release-2b4d1d3")
PLACEHOLDER = b"/inputs/".ljust(200, b"_")
MODIFIED = 1_700_000_000


def input_folder(parent):
    folder = Path(f"{parent.resolve()}/".ljust(len(PLACEHOLDER), "_"))
    folder.mkdir()
    return folder


def read_archive(name):
    with tarfile.open(RECORDED / name) as archive:
        return {member.name: archive.extractfile(member).read() for member in archive}


def write_archive(name, files):
    with tarfile.open(RECORDED / name, "w:xz") as archive:
        for path, data in files.items():
            member = tarfile.TarInfo(path)
            member.size = len(data)
            archive.addfile(member, io.BytesIO(data))


def unpack_inputs(folder, pause=0):
    """Returns the time of each file's last change of status, which only the system can set."""
    times = {}
    for name, data in read_archive("inputs.tar.xz").items():
        time.sleep(pause)
        (path := folder / name).parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(data)
        os.utime(path, (MODIFIED, MODIFIED))
        times[name] = path.stat().st_ctime_ns
    return times


class Recordings:
    """The stored pickles and states, made to fit a new copy of their inputs."""

    def __init__(self, parent):
        self.folder = input_folder(parent)
        self.files = read_archive("stored.tar.xz")
        then = json.loads(self.files.pop("times.json"))
        changes = {PLACEHOLDER: os.fsencode(self.folder)}
        for name, now in unpack_inputs(self.folder).items():
            changes[then[name].to_bytes(8, "little")] = now.to_bytes(8, "little")
        for old, new in changes.items():
            assert len(old) == len(new)
            self.files = {key: data.replace(old, new) for key, data in self.files.items()}


def record(parent):
    folder = input_folder(parent)
    # The pause gives each file a time of its own, by which the pickles' bytes are found again.
    files, digests = {"times.json": json.dumps(unpack_inputs(folder, pause=0.02)).encode()}, {}
    for key, value in cases.objects(folder):
        files[key] = pickle.dumps(value, protocol=4)
        digests[key] = cases.behaviour(key, pickle.loads(files[key]), folder)
    transforms = cases.transforms()
    for name, value in {"checkpoint": transforms, "flip": transforms["RandomVerticalFlip"]}.items():
        torch.save(value, file := io.BytesIO())
        files[f"{name}.pt"] = file.getvalue()
    for name, make in cases.datasets(folder).items():
        digests[f"fingerprint/{name}"] = cases.fingerprints(make)
    for name, make in cases.loaders(folder).items():
        digests[f"epochs/{name}"] = cases.two_epochs(make)
        for moment, state in cases.states(make).items():
            files[key := f"state/{name}/{moment}"] = json.dumps(state).encode()
            digests[key] = cases.two_epochs(make, json.loads(files[key]))
    for key, loader in cases.pickled_loaders(folder):
        files[key] = pickle.dumps(loader, protocol=4)
        digests[key] = cases.next_epoch(pickle.loads(files[key]))
    files = {key: data.replace(os.fsencode(folder), PLACEHOLDER) for key, data in files.items()}
    write_archive("stored.tar.xz", files)
    lines = (f" {json.dumps(key)}: {json.dumps(value)}" for key, value in digests.items())
    (RECORDED / "digests.json").write_text("{\n" + ",\n".join(lines) + "\n}\n")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        os.environ["FASTLOADER_CACHE_DIR"] = f"{scratch}/cache"
        record(Path(scratch))
