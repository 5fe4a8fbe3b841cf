"""Both versions of the system layer keep their promises, and loaders work with the POSIX one."""

import errno
import os
import socket
import subprocess
import sys
import tempfile
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from unittest import mock

import pytest
from helpers import run_python

from fastloader import _core
from fastloader._adapters.torch import queues
from fastloader._base.system import linux, posix
from fastloader._inspect import rehearsal


@pytest.fixture(params=[linux, posix], ids=["linux", "posix"])
def system(request, monkeypatch):
    for module in queues, rehearsal:
        monkeypatch.setattr(module, "system", request.param)
    return request.param


def test_a_shared_file_has_no_path_and_its_mappings_outlive_it(system):
    descriptor = system.shared_file("fastloader-batch")
    assert os.fstat(descriptor).st_nlink == 0 and not os.get_inheritable(descriptor)
    os.ftruncate(descriptor, 5000)
    first, second = _core.map_shared(descriptor), _core.map_shared(descriptor)
    os.close(descriptor)
    first[4999] = 7
    del first
    assert (len(second), second[4999]) == (5000, 7)
    with pytest.raises(OSError):
        _core.map_shared(descriptor)


def test_the_name_of_a_shared_file_fits_macos():
    with mock.patch("_posixshmem.shm_open", wraps=posix._posixshmem.shm_open) as opening:
        os.close(posix.shared_file("x" * 16))
    assert len(opening.call_args.args[0]) <= 31


def test_a_queue_takes_more_than_its_socket_holds(system):
    channel, messages = queues.Queue(), [bytes([n]) * 300_000 for n in range(20)]
    for message in messages:
        channel.put(message)
    assert [channel.get(30) for _ in messages] == messages


def test_a_queue_waits_when_a_full_socket_answers_as_on_macos(system, monkeypatch):
    refusals = [OSError(errno.ENOBUFS, "No buffer space available")] * 3

    def send(end, packet):
        if refusals:
            raise refusals.pop()
        return socket.socket.send(end, packet)

    monkeypatch.setattr(queues.PacketSocket, "send", send)
    channel = queues.Queue()
    channel.put(1), channel.put(2)
    assert (channel.get(30), channel.get(30), refusals) == (1, 2, [])


def test_a_process_is_described_until_it_ends(system):
    command = [sys.executable, "-Sc", "print(flush=True); input()"]
    pipes = dict.fromkeys(["stdin", "stdout"], subprocess.PIPE)
    environment = os.environ | {"MARK": "a b"}
    with subprocess.Popen(command, env=environment, start_new_session=True, **pipes) as child:
        child.stdout.readline()
        assert child.pid in system.process_ids()
        assert system.parent_and_session(child.pid) == (os.getpid(), child.pid)
        assert system.command_line(child.pid) == os.fsencode("\0".join([*command, ""]))
        assert b"MARK=a b" in system.environment(child.pid).split(b"\0")
        assert system.has_terminal(child.pid) is False
        child.kill()
        os.waitid(os.P_PID, child.pid, os.WEXITED | os.WNOWAIT)
        assert system.parent_and_session(child.pid) is None
    assert system.command_line(child.pid) == system.environment(child.pid) == b""
    assert system.has_terminal(child.pid) is None


def test_the_processor_time_of_threads_and_processes_is_counted(system):
    def spent(task):
        return sum(ran for ran, _ in system.worker_times([task]).values())

    def compute():
        end = time.thread_time() + 0.05
        while time.thread_time() < end:
            pass

    if not system.worker_times([os.getpid()]):
        pytest.skip("this kernel keeps no such figures")
    with ThreadPoolExecutor(1) as pool:
        before = spent(thread := pool.submit(threading.get_native_id).result())
        pool.submit(compute).result()
        assert spent(thread) - before > 40e6
    code = "import time\nwhile time.process_time() < 0.1: pass\nprint(flush=True); input()"
    pipes = dict.fromkeys(["stdin", "stdout"], subprocess.PIPE)
    with subprocess.Popen([sys.executable, "-Sc", code], **pipes) as child:
        child.stdout.readline()
        assert 70e6 < spent(child.pid) < 500e6
        child.kill()
    assert system.worker_times([child.pid]) == {}


def test_the_two_versions_agree_on_the_machine():
    assert posix.resident_bytes() == pytest.approx(linux.resident_bytes(), rel=0.1)
    assert posix.container_memory() >= linux.container_memory() > posix.resident_bytes()
    assert posix.allowed_cpus() >= linux.allowed_cpus() >= 1


@pytest.mark.parametrize("fate", ["kept", "deleted", "replaced"])
def test_a_forked_copy_reads_on_without_moving_our_position(system, tmp_path, fate):
    (path := tmp_path / "file").write_bytes(b"abcdef")
    with open(path, "rb", buffering=0) as file:
        file.read(2)
        if fate != "kept":
            path.unlink()
        if fate == "replaced":
            path.write_bytes(b"uvwxyz")
        assert rehearsal.in_forked_copy(file.read, 60) == file.read() == b"cdef"


def test_a_forked_copy_cannot_read_a_large_file_that_has_no_path(monkeypatch):
    monkeypatch.setattr(rehearsal, "system", posix)
    monkeypatch.setattr(rehearsal, "_LARGEST_COPY", 3)
    with tempfile.TemporaryFile(buffering=0) as file:
        file.write(b"abcdef"), file.seek(0)
        with pytest.raises(OSError):
            rehearsal.in_forked_copy(file.read, 60)
        assert file.read() == b"abcdef"


# It takes away what Python lacks on macOS, and sets that system's limit on descriptors.
AS_ON_MACOS = """
import multiprocessing.synchronize, os, resource, socket, sys
del os.memfd_create, os.sched_getaffinity, os.posix_fadvise, socket.MSG_CMSG_CLOEXEC
del multiprocessing.synchronize.Semaphore.get_value
resource.setrlimit(resource.RLIMIT_NOFILE, (256, 256))

import torch, fastloader
from fastloader import datasets, transforms

class Rows(torch.utils.data.Dataset):
    def __len__(self):
        return 6

    def __getitem__(self, index):
        return torch.full((20_000,), index)

if __name__ == "__main__":
    assert fastloader._core.SYSTEM == "posix"
    steps = transforms.Compose([transforms.CenterCrop(48), transforms.ToTensor()])
    images = datasets.ImageFolder(sys.argv[1], steps)
    expected = torch.stack([image for image, _ in images])
    loader = fastloader.DataLoader(images, 8, num_workers=2, cache="memory")
    for _ in range(2):
        assert torch.equal(torch.cat([batch for batch, _ in loader]), expected)
    assert "native" in str(loader.explain()) and loader.stats().cache_hits

    loader = fastloader.DataLoader(Rows(), 2, num_workers=1, multiprocessing_context="spawn")
    batches = list(loader)
    assert torch.equal(torch.cat(batches), torch.stack([Rows()[n] for n in range(6)]))
    assert "/dev/shm/fastloader-batch" in open("/proc/self/maps").read()
    assert str(loader.stats())
"""


def test_both_routes_run_with_only_what_macos_has(folder, tmp_path):
    (script := tmp_path / "train.py").write_text(AS_ON_MACOS)
    environment = os.environ | {"_FASTLOADER_SYSTEM": "posix"}
    subprocess.run([sys.executable, script, folder], env=environment, check=True, timeout=300)


def test_an_unknown_system_is_refused(monkeypatch):
    monkeypatch.setenv("_FASTLOADER_SYSTEM", "windows")
    run_python(
        "try:\n    import fastloader\n"
        "except ValueError as error:\n    assert 'must be posix or unset' in str(error)\n"
        "else:\n    assert False"
    )
