"""The list of workloads, and the speed that each must reach."""

from collections.abc import Callable
from dataclasses import dataclass

# The workloads with `in_mean` must together be this many times as fast, by their geometric mean.
MEAN_TARGET = 7
NO_SLOWER = 1


@dataclass(frozen=True)
class Workload:
    """One pipeline.

    Attributes:
        arguments: Gives a DataLoader's arguments for a Material.
        target: The least ratio of torch's processor time to ours.
        needs: The modules that it imports besides torch, torchvision and Pillow.
        has_images: Whether any of its work can run in C.
    """

    arguments: Callable
    target: float = NO_SLOWER
    workers: int = 2
    in_mean: bool = False
    needs: tuple[str, ...] = ()
    has_images: bool = True


WORKLOADS: dict[str, Workload] = {}


def workload(target=NO_SLOWER, name=None, **traits):
    def register(arguments):
        WORKLOADS[name or arguments.__name__] = Workload(arguments, target, **traits)
        return arguments

    return register
