import os

import pytest

# Or JAX would take most of the GPU's memory from the others.
os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")


@pytest.fixture(autouse=True)
def _needs_a_gpu():
    if not pytest.importorskip("torch").cuda.is_available():
        pytest.skip("there is no GPU")
