"""Programs that put the whole package under strain, without a framework.

docs/internals/development.md says how to run them.

If $FASTLOADER_TEST_CORE names another build of the extension, importing this selects that one.
"""

import importlib.util
import os
import sys
import sysconfig

from . import visible_locks

IS_FREE_THREADED = bool(sysconfig.get_config_var("Py_GIL_DISABLED"))
if IS_FREE_THREADED:
    visible_locks.install()

if _path := os.environ.get("FASTLOADER_TEST_CORE"):
    assert "fastloader" not in sys.modules
    _spec = importlib.util.spec_from_file_location("fastloader._core", _path)
    sys.modules[_spec.name] = importlib.util.module_from_spec(_spec)
    _spec.loader.exec_module(sys.modules[_spec.name])
