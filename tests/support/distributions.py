"""Compares the parameters that a loader draws with those that the original transform draws."""

import numpy as np
from scipy import stats

from fastloader import _core
from fastloader.transforms._apply import make_recipe
from fastloader.transforms._lowering import ImageType, SampleSpec, lower

# Seeds are fixed, so this only sets how large a difference must be to show.
SIGNIFICANCE = 1e-4


def drawn_steps(transform, count=2000, width=200, height=150, kind=ImageType.PIL, boxes=None):
    """For each of `count` samples, the (name, arguments) of the steps that a loader would run."""
    recipe = make_recipe(lower(transform, SampleSpec(kind, 3, has_boxes=boxes is not None)))
    shape = height, width, 3
    keys = _core.sample_keys(1, 0, 1, range(count))
    traces = [recipe.draw(key, shape, False, False, boxes, True)[0] for key in keys]
    return [[(name, args) for name, args, *_ in steps[1:]] for steps in traces]


def values_of(samples, step, argument, default=None):
    """An argument of the first step of that name in each sample; `default` where there is none."""
    found = (next((a[argument] for name, a in steps if name == step), default) for steps in samples)
    return [value for value in found if value is not None]


def same_distribution(ours, reference):
    """Of numbers, by Kolmogorov and Smirnov's test."""
    return stats.ks_2samp(ours, reference).pvalue > SIGNIFICANCE


def same_frequencies(ours, reference):
    """Of categories, by the chi-squared test."""
    ours, reference = list(ours), list(reference)
    table = [[ours.count(kind), reference.count(kind)] for kind in {*ours, *reference}]
    return len(table) == 1 or stats.chi2_contingency(np.array(table)).pvalue > SIGNIFICANCE
