"""The methods of both loaders that look at their setup and their work, and change neither."""

from __future__ import annotations

import contextlib
import itertools
import os
from typing import Any

from PIL import Image

from .. import _core
from .._inspect.comparison import compare
from .._inspect.description import describe
from .._inspect.explanation import Explanation, native_reasons
from .._inspect.fingerprint import Fingerprint, fingerprint
from .._inspect.stats import Stats, summarise
from .._inspect.verification import Verification, verify, verify_rows
from .._order.share import Share
from .._order.stream_order import Records
from .._plan.plan import Plan, RowPlan
from .python_loader import PythonLoader


class InspectableLoader(PythonLoader):
    def explain(self) -> Explanation:
        """Which route the next epoch takes (`route`), and why (`reasons`)."""
        plan = self._plan_route()
        if isinstance(plan, Plan):
            reasons = native_reasons(plan, self._added_options.on_gpu)
            return Explanation("native", reasons + self._running_parts.cache.reasons)
        mixed = self._mixed_plan()
        reasons = list(dict.fromkeys([plan, *mixed.reasons]))
        return Explanation("mixed" if mixed.is_mixed else "python", reasons)

    def verify(self, samples: int = 16) -> Verification:
        """Compares samples from all over the dataset with torchvision's, or else Pillow's, result
        for the same random parameters. Leaves the loader's order and randomness as they are."""
        if samples < 1:
            raise ValueError(f"samples must be positive, not {samples}")
        plan = self._plan_route()
        if isinstance(plan, str):
            return compare(self._dataset_in_this_process(), self._keyed_dataset, samples)
        seed = self._added_options.seed or 0
        keys = [(key, _core.key(seed, i)) for i, key in enumerate(self._some_keys(samples))]
        passes_over_bad = self._added_options.on_error != "raise"
        if isinstance(plan, RowPlan):
            return verify_rows(plan.table, self.dataset, [i for i, _ in keys], passes_over_bad)
        return verify(plan.feed, keys, passes_over_bad)

    def _some_keys(self, count: int) -> list[Any]:
        if self._stream_order is None:
            size = len(self.dataset)
            return [i * size // count for i in range(count if size else 0)]
        with contextlib.closing(Records(self.dataset, Share())) as records:
            return list(itertools.islice(records, count))

    def preview(
        self, file: str | os.PathLike[str] | None = None, *, samples: int = 16, seed: int = 0
    ) -> Image.Image:
        """A grid of augmented samples with their labels, masks and boxes, also saved if `file` is
        given. Leaves the loader's order and randomness as they are."""
        from .._inspect.preview import preview

        return preview(self, file, samples, seed)

    def fingerprint(self, contents: bool = False) -> Fingerprint:
        """A hash of the data's names, sizes and labels, the transforms and the sampling, with a
        manifest that reads well in a diff. With `contents` it reads every file too."""
        setup = self._describe_setup(in_full=True)
        if self._added_options.on_error != "raise":
            setup["on_error"] = self._added_options.on_error
        if self.collate_fn is not type(self)._stock_collate:
            setup["collate_fn"] = describe(self.collate_fn, in_full=True)
        return fingerprint(self._dataset_source, setup, contents)

    def stats(self) -> Stats:
        """Counts and times since the loader was made."""
        return summarise(self._running_parts.meter)
