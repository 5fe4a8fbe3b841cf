"""Runs the checks in frameworks/ in one process and in two.

Starting a framework takes seconds and leaves global state, so each launch runs many checks.
Every socket stays on the loopback interface.
"""

import contextlib
import os
import socket
import subprocess
import sys

from frameworks.common import assert_learned_natively
from helpers import ROOT
from torch.distributed import TCPStore

ENVIRONMENT = {
    "PYTHONPATH": os.pathsep.join([str(ROOT), str(ROOT / "examples")]),
    "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1",
    "CUDA_VISIBLE_DEVICES": "",
    "OMP_NUM_THREADS": "1",
    "GLOO_SOCKET_IFNAME": "lo",
    "HF_HUB_OFFLINE": "1",
    "TORCH_DISABLE_SHARE_RDZV_TCP_STORE": "1",
}
FRAMEWORKS = ("lightning", "accelerate", "transformers")


def run_together(*commands, **variables):
    """Returns what each command printed."""
    environment = os.environ | ENVIRONMENT | variables
    with contextlib.ExitStack() as stack:
        processes = []
        for command in commands:
            process = subprocess.Popen(
                [sys.executable, *map(str, command)],
                cwd=ROOT,
                env=environment,
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
                text=True,
            )
            processes.append(stack.enter_context(process))
            stack.callback(process.terminate)
        outputs = [process.communicate(timeout=600)[0] for process in processes]
    assert not any(process.returncode for process in processes), "\n".join(outputs)
    return outputs


def checks(*names):
    files = [f"tests/integrations/frameworks/check_{name}.py" for name in names]
    return ["-m", "pytest", "-qx", "--tb=short", "--disable-warnings", "-pno:cacheprovider", *files]


def torchrun(folder, nodes, processes):
    # Its TCP store would listen on every interface.
    meeting = ["--rdzv-backend=c10d", "--rdzv-conf=store_type=file", f"--rdzv-endpoint={folder}/r"]
    shape = [f"--nnodes={nodes}", f"--nproc-per-node={processes}", "--local-addr=127.0.0.1"]
    return ["-m", "torch.distributed.run", *meeting, *shape]


def test_one_process(tmp_path):
    run_together(checks("torch", *FRAMEWORKS), CHECKS_FOLDER=str(tmp_path))


def test_after_install(tmp_path):
    run_together(["-m", "fastloader", "run", *checks("installed")], CHECKS_FOLDER=str(tmp_path))


def test_two_processes_under_torchrun(tmp_path):
    run_together([*torchrun(tmp_path, 1, 2), *checks("ddp")], CHECKS_FOLDER=str(tmp_path))


def test_two_nodes_under_torchrun(tmp_path):
    node = [*torchrun(tmp_path, 2, 1), *checks("ddp", "nodes", *FRAMEWORKS)]
    run_together(node, node, CHECKS_FOLDER=str(tmp_path))


def test_lightning_starts_its_own_second_process():
    listener = socket.create_server(("127.0.0.1", 0))
    address = listener.getsockname()
    store = TCPStore(*address, is_master=True, master_listen_fd=listener.detach(), use_libuv=False)
    (output,) = run_together(
        ["examples/train_lightning.py", 2],
        MASTER_ADDR=store.host,
        MASTER_PORT=str(store.port),
        TORCHELASTIC_USE_AGENT_STORE="True",  # so that both processes are clients of our store
        TORCHELASTIC_RESTART_COUNT="0",  # torch 2.5 then asks for this.
    )
    assert "Starting with 2 processes" in output
    assert_learned_natively(output)
