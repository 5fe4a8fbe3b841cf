"""All that imports torch."""

# Under `fastloader run` this import installs our loader, whose module must not be half imported.
import torch  # noqa: F401
