"""Ctrl-C at every line of next(), and what a state and the iterator give after it."""

import contextlib
import dis
import functools
import itertools
import sys
from pathlib import Path

import numpy as np
import pytest
import torch
from orders import Lines, Numbers, augmented
from torch.utils import data

import fastloader
from fastloader import DataLoader, Loader, transforms
from fastloader._base import deferring
from fastloader.datasets import Arrays, ImageList, Stream

PACKAGE = str(Path(fastloader.__file__).parent)
# These set a return value aside, or are the end of the block in Python 3.10.
BEFORE_AN_EXIT = {"SWAP", "ROT_TWO", "POP_BLOCK"}


@functools.cache
def exits_of_with(code):
    """The offsets at which a `with` block is left. Python handles no signal there."""
    steps = list(dis.get_instructions(code))
    # Python 3.10 loads one None and copies it, and 3.15 has an instruction for common constants.
    is_none = [step.argrepr == "None" or step.opname == "DUP_TOP" for step in steps]
    offsets = set()
    for at in range(len(steps)):
        if is_none[at : at + 3] == [True] * 3:
            while steps[at - 1].opname in BEFORE_AN_EXIT:
                offsets.add(steps[at].offset)
                at -= 1
            offsets.add(steps[at].offset)
    return offsets


class Interrupter:
    """A trace function that raises at the first line of ours at which it has not raised yet."""

    def __init__(self):
        self.lines = set()

    def __call__(self, frame, event, _):
        if not frame.f_code.co_filename.startswith(PACKAGE):
            return None
        if frame.f_lasti in exits_of_with(frame.f_code):
            return self
        if event == "line" and (line := (frame.f_code, frame.f_lasti)) not in self.lines:
            self.lines.add(line)
            raise KeyboardInterrupt
        return self

    def next(self, batches):
        before = sys.gettrace()
        sys.settrace(self)
        try:
            # An interrupt can leave an exception marked as being handled; a generator contains it.
            return next(next(batches) for _ in range(1))
        finally:
            sys.settrace(before)


class Counted(data.IterableDataset):
    done = 0

    def __iter__(self):
        while self.done < 6:
            self.done += 1
            yield self.done

    def state_dict(self):
        return {"done": self.done}

    def load_state_dict(self, state):
        self.done = state["done"]


def images(folder):
    whole = augmented(folder, 4)
    return ImageList(whole.paths[:6], range(6), transform=whole.transform)


KEPT = {"num_workers": 1, "persistent_workers": True, "seed": 0}
# With whether the iterator must also go on without a loss. torch's own iterators do not.
LOADERS = {
    "native": (lambda folder: Loader(images(folder), 2, True, **KEPT), True),
    "threads": (lambda _: Loader(Numbers(), 4, True, **KEPT), True),
    "rows": (lambda _: Loader(Arrays(np.arange(6)), 2, True, seed=0), False),
    "stream": (lambda _: Loader(Stream(range(6)), 2), True),
    "iterable": (lambda _: Loader(Lines(), 4), False),
    "torch": (lambda _: DataLoader(Numbers(), 4, True, seed=0), False),
    "stateful": (lambda _: DataLoader(Counted(), 2), False),
}


def as_bytes(batches):
    return [b"".join(np.asarray(part).tobytes() for part in batch) for batch in batches]


@pytest.mark.filterwarnings("ignore::pytest.PytestUnraisableExceptionWarning")
@pytest.mark.parametrize("kind", LOADERS)
@pytest.mark.parametrize("received", [0, 1, 2])
def test_no_batch_is_lost_wherever_next_is_interrupted(folder, kind, received):
    make, goes_on = LOADERS[kind]
    rest, interrupter = as_bytes(make(folder))[received:], Interrupter()
    for attempt in itertools.count():
        batches = iter(loader := make(folder))
        for _ in range(received):
            next(batches)
        try:
            interrupter.next(batches)
        except KeyboardInterrupt:
            (resumed := make(folder)).load_state_dict(loader.state_dict())
            assert as_bytes(resumed) == rest
            if goes_on:
                assert as_bytes(going_on(batches, loader, make(folder))) == rest
        if len(interrupter.lines) == attempt:
            break
    assert attempt > 30


def going_on(batches, loader, spare):
    try:
        yield from batches
    except RuntimeError as error:
        assert "state_dict() resumes it" in str(error)
        spare.load_state_dict(loader.state_dict())
        yield from spare


@pytest.mark.filterwarnings("ignore::pytest.PytestUnraisableExceptionWarning")
@pytest.mark.parametrize("dataset", [Numbers(), Lines()], ids=["indexed", "iterable"])
def test_transforms_still_follow_torchs_seed_after_an_interrupt(dataset):
    def crop():
        torch.manual_seed(0)
        return transforms.RandomCrop(1)(torch.arange(10_000.0).view(1, 100, 100)).item()

    expected, interrupter = crop(), Interrupter()
    for attempt in itertools.count():
        batches = iter(Loader(dataset, 4))
        try:
            interrupter.next(batches)
        except KeyboardInterrupt:  # A notebook keeps the traceback, as this block does.
            assert crop() == expected
        if len(interrupter.lines) == attempt:
            break
    assert attempt > 30


@pytest.mark.filterwarnings("ignore::pytest.PytestUnraisableExceptionWarning")
def test_an_interrupt_leaves_no_hook_on():
    own_code, interrupter = data._utils.collate.collate_tensor_fn.__code__, Interrupter()
    for attempt in itertools.count():
        with contextlib.suppress(KeyboardInterrupt):
            interrupter.next(iter(DataLoader(Numbers(), 4)))
        assert data._utils.collate.collate_tensor_fn.__code__ is own_code
        assert deferring.state.fetch is None
        if len(interrupter.lines) == attempt:
            break
    assert attempt > 30
