"""Makes workers that come from `multiprocessing`'s fork server as good as forked ones."""

from __future__ import annotations

import multiprocessing
import os
import select
import sys
from multiprocessing import forkserver

from torch.utils.data._utils import worker

_WARM_UP = "fastloader._execute.warm_up"


def _imports_the_script() -> bool:
    main = sys.modules["__main__"]
    is_file = getattr(main, "__spec__", None) is None and hasattr(main, "__file__")
    return is_file and sys.version_info >= (3, 14)


def prepare_hooks_in_server() -> None:
    """Has a server that starts from now on do once what each worker would do for itself.

    That is only for a server which imports the program's modules anyway. In a bare one, we would
    import NumPy ahead of the program, and for all of its other processes too.
    """
    modules = getattr(getattr(forkserver, "_forkserver", None), "_preload_modules", [])
    if _WARM_UP not in modules and any(m != "__main__" or _imports_the_script() for m in modules):
        multiprocessing.set_forkserver_preload([*modules, _WARM_UP])


def start_server() -> None:
    """Returns once the server has done its imports."""
    prepare_hooks_in_server()
    process = multiprocessing.get_context("forkserver").Process()
    process.start()
    process.join()


def end_with_consumer() -> None:
    """torch's worker ends once its parent has died. But the server lives until its children end."""
    consumer = multiprocessing.parent_process()
    if consumer is None or consumer.pid == os.getppid():
        return
    death = select.poll()
    death.register(consumer.sentinel, select.POLLIN)

    class Watchdog:
        def is_alive(self) -> bool:
            return not death.poll(0)

    vars(worker)["ManagerWatchdog"] = Watchdog
