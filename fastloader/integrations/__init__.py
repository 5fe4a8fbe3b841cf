"""What fastloader does for frameworks that do not take a loader as it is.

Import the module that you need: `accelerate`, `transformers` or `keras`. Each imports its
framework. Lightning needs no import.
"""

# These two register hooks with DataLoader, and import no framework.
from . import _lightning, _stock_accelerate  # noqa: F401
