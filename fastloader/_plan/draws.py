"""Decides whether the engine draws torch's random numbers, or those of the hash.

This looks at the transforms. What the loader's arguments decide is in `Config.why_hashed` already.
"""

from collections.abc import Sequence

import numpy as np

from .._base.config import Config
from .._base.recognition import Unsupported
from ..datasets._native.feeds import Pipeline
from ..transforms._base import Transform
from ..transforms._generators import Generator, can_draw_as
from ..transforms._lowering import Program


def _draws_one_key(program: Program) -> bool:
    """Called on a sample, such a transform of ours takes a key from torch and hashes that."""
    is_one_call = all(isinstance(transform, Transform) for transform in program.originals)
    return program.is_ours and not program.draws_exactly and is_one_call


def _generators(program: Program) -> frozenset[Generator]:
    return frozenset([Generator.TORCH]) if _draws_one_key(program) else program.generators


def _obstacle(pipeline: Pipeline, config: Config) -> str:
    program = pipeline.program
    is_seeded_anew = bool(program.generators and config.num_workers and config.worker_init_fn)
    runs_python = pipeline.target_transform is not None or is_seeded_anew
    may_use_numpy = Generator.NUMPY in program.generators or runs_python
    bits = np.random.get_bit_generator()  # type: ignore[attr-defined]
    if may_use_numpy and type(bits) is not np.random.MT19937:
        return "NumPy's global generator has been replaced"
    if _draws_one_key(program):
        return ""
    if program.inexact:
        return f"C cannot repeat the random draws of this {program.inexact}"
    return "" if can_draw_as(program.generators) else "torch's default dtype is not float32"


def choose_draws(pipelines: Sequence[Pipeline], config: Config) -> tuple[frozenset[Generator], str]:
    """Returns an EnginePlan's `generators` and `why_hashed`.

    It raises Unsupported where only Python can give torch's numbers, unless an option insists on
    the native route.
    """
    generators = frozenset[Generator]().union(*(_generators(p.program) for p in pipelines))
    if config.why_hashed:
        return generators, config.why_hashed
    obstacle = next(filter(None, (_obstacle(p, config) for p in pipelines)), "")
    if obstacle and not (config.native is True or config.cache is not None):
        raise Unsupported(f"{obstacle}; an integer seed allows other random numbers than torch's")
    for pipeline in pipelines:
        if _draws_one_key(pipeline.program):
            pipeline.recipe.draw_one_key()
    return generators, obstacle
