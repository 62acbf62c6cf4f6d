"""Checks a case's `follows`, by placing the op's values in the distribution that they should have."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from runner.dtypes import FP32, FP64, DType
from runner.errors import BadInput
from runner.judge.distribution import FALSE_ALARMS, DistributionSample, departure
from runner.reference.golden import Golden
from runner.reference.inputs import numbers_of
from runner.results.types import CaseWarning, Finding
from runner.results.warning_codes import WarningCode, case_warning
from runner.spec.case import Follows
from runner.spec.dataflow import sources
from runner.tensors.array import Array
from runner.tensors.formats import Numbers
from runner.tensors.torch_bridge import torch

_FEW = 1000
_NEVER = 1e-9  # No value may lie in a tail that has this chance over all the values.


def judge_follows(goldens: Sequence[Golden]) -> Iterator[Finding | CaseWarning]:
    """Tests each distribution of the case. Each call of the op has a golden, which holds that call's results."""
    template, inputs = goldens[0].template, goldens[0].inputs
    for follows in template.follows:
        subject = f"`{follows.sample.text}`"
        with inputs.errors_at(f"`follows` of {subject}", follows.sample.line), np.errstate(all="ignore"):
            sample = _joined([_sample(follows, golden) for golden in goldens])
        if not sample.values.size:
            continue
        if said := departure(sample, FALSE_ALARMS / len(template.follows)):
            yield Finding("fail", f"{subject} does not follow {follows.text}: {said}")
            continue
        yield Finding("pass")
        if (count := sample.values[0].size) < _FEW:
            yield case_warning(WarningCode.FEW_SAMPLES, f"{subject} has {count} value(s), which show only gross faults")


def _joined(samples: list[DistributionSample]) -> DistributionSample:
    """Stacks the samples of the calls along a new first axis."""
    samples = [sample for sample in samples if sample.values.shape == samples[0].values.shape]
    arrays = [
        np.stack([getattr(sample, name) for sample in samples]) for name in ("values", "low", "high", "impossible")
    ]
    each = [sample.chances for sample in samples if sample.chances is not None]
    chances = np.mean(each, 0) if each else None
    return DistributionSample(arrays[0], arrays[1], arrays[2], arrays[3], chances, samples[0].slack)


def _real(value: Any) -> Numbers:
    numbers = numbers_of(value)
    if numbers.dtype.kind not in "biuf":
        raise BadInput("it takes real numbers; test a complex result's .real and .imag")
    return numbers.astype(np.float64)


def _sample(follows: Follows, golden: Golden) -> DistributionSample:
    values = _real(golden.evaluate("`follows`", follows.sample))
    parameters = [_real(golden.evaluate("`follows`", argument)) for argument in follows.arguments]
    if not all(np.isfinite(parameter).all() for parameter in parameters):
        raise BadInput(f"the parameters of {follows.text} must be finite")
    if follows.distribution == "categorical":
        return _categorical(values, parameters[0])
    try:
        parameters = [np.broadcast_to(parameter, values.shape) for parameter in parameters]
    except ValueError:
        raise BadInput(f"the parameters of {follows.text} do not broadcast to {list(values.shape)}") from None
    if follows.distribution == "bernoulli":
        return _bernoulli(values, parameters[0])
    return _continuous(follows.distribution, values, parameters, *_rounding(follows, golden, values))


def _rounding(follows: Follows, golden: Golden, values: Numbers) -> tuple[Numbers, float]:
    """Returns how far rounding may have moved each value, and the precision of the coarsest result behind them."""
    renamed = golden.template.renamed
    read = [name[4:] for name in sources(follows.sample, golden.template.golden) if name.startswith("got.")]
    results = {name: golden.got[name] for name in (renamed.get(name, name) for name in read)}
    floats = {name: array for name, array in results.items() if array and array.dtype.inexact}
    eps = max([FP32.eps, *(array.dtype.eps for array in floats.values())])
    nudged: Mapping[str, Array | None] = {**results, **{name: _nudged(array) for name, array in floats.items()}}
    moved = np.abs(_real(golden.evaluate("`follows`", follows.sample, nudged)) - values)
    return np.fmax(moved, eps * np.abs(values)), eps / 2


def _nudged(array: Array) -> Array:
    dtype: DType = array.dtype
    return array if dtype.is_complex else Array(np.asarray(array.values() * (1 + dtype.eps), np.float64), FP64)


def _continuous(
    name: str, values: Numbers, parameters: list[Numbers], step: Numbers, slack: float
) -> DistributionSample:
    first, last = parameters[0], parameters[-1]
    start, scale = {"normal": (first, last), "uniform": (first, last - first), "exponential": (0, 1 / first)}[name]
    if not (np.isfinite(scale) & (scale > 0)).all():
        raise BadInput(f"{name} needs {'lo below hi' if name == 'uniform' else 'a spread above 0'}")
    below, above = (values - step - start) / scale, (values + step - start) / scale
    never = _NEVER / max(values.size, 1)
    if name == "normal":
        low, high = (torch.special.ndtr(torch.as_tensor(side)).numpy() for side in (below, above))
        possible = np.maximum(below, -above) < np.sqrt(-2 * np.log(never))
    elif name == "uniform":
        low, high = below.clip(0, 1), above.clip(0, 1)
        possible = (above >= -slack) & (below <= 1 + slack)
    else:
        low, high = (-np.expm1(-side.clip(0)) for side in (below, above))
        possible = (above >= 0) & (below < -np.log(never))
    return DistributionSample(values, low, high, ~possible, None, slack)


def _bernoulli(values: Numbers, p: Numbers) -> DistributionSample:
    if ((p < 0) | (p > 1)).any():
        raise BadInput("its probability must be from 0 to 1")
    low, high, mean = np.where(values == 0, 0, 1 - p), np.where(values == 0, 1 - p, 1), p.sum() / max(p.size, 1)
    return DistributionSample(
        values, low, high, np.where(values == 0, p == 1, (values != 1) | (p == 0)), np.array([1 - mean, mean])
    )


def _categorical(values: Numbers, weights: Numbers) -> DistributionSample:
    """Places values in a categorical distribution.

    The last axis of the weights counts the categories. Any others are the first axes of the values, or the last.
    """
    if not weights.ndim or (weights < 0).any() or not (weights.sum(-1) > 0).all():
        raise BadInput("its probabilities must be from 0 to 1, and not all 0")
    chances, rows = weights / weights.sum(-1, keepdims=True), weights.shape[:-1]
    row = np.arange(chances.size // chances.shape[-1]).reshape(rows)
    if values.shape[: len(rows)] == rows:
        row = row.reshape(rows + (1,) * (values.ndim - len(rows)))
    try:
        row = np.broadcast_to(row, values.shape)
    except ValueError:
        raise BadInput(f"probabilities of shape {list(weights.shape)} do not fit {list(values.shape)}") from None
    table = chances.reshape(-1, chances.shape[-1])
    known = (values >= 0) & (values < table.shape[1]) & (values == np.floor(values))
    category = np.where(known, values, 0).astype(np.intp)
    high, chance = table.cumsum(1)[row, category], table[row, category]
    return DistributionSample(
        values, high - chance, high, ~known | (chance == 0), table.mean(0) if len(table) else None
    )
