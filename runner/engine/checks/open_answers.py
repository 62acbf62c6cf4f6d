"""Finds the elements of a variant's outputs that have more than one right value, at a tie or after a NaN.

They are looked for only after a failure, since a result that equals the golden is right in any case.
"""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from runner.reference.expected import Expected, ExpectedOutputs
from runner.reference.golden import Golden
from runner.reference.ties import edited_golden, jumps, nudged_golden
from runner.tensors.array import Array
from runner.tensors.coerce import as_array
from runner.tensors.formats import Numbers
from runner.tensors.torch_bridge import tensors_in, torch

_CHOOSES = re.compile(r"topk|(arg)?(sort|max|min)|kthvalue|(nan)?median|mode|cumm(ax|in)|\w*max_pool\w+")
_TAKES_A_MASK = re.compile(r"(log_)?softmax|logsumexp|cross_entropy|a?max|\w+_attention")
_WAYS = 4  # Ties are broken toward the first, toward the last, and twice at random.
_STAND_INS = (1000.0, -7.0)  # These replace a NaN or an Inf. No even function gives both the same value.


@dataclass(frozen=True)
class Open:
    """Marks where an output may differ from its golden."""

    mask: Numbers
    # This says whether the result has what all the right answers share there. It is None if they share nothing.
    holds: bool | None = None


class _TiesBroken(torch.overrides.TorchFunctionMode):
    """Makes each call that chooses among equal values, and does not say how, choose in one way."""

    def __init__(self, way: int) -> None:
        super().__init__()
        self.way = way
        # These are the values that each call was given, and the indices that it chose.
        self.choices: list[tuple[Numbers, Numbers]] = []
        self.has_sorted = False  # A sort leaves the place of a NaN open, whereas a maximum is plainly NaN.
        self.saw_a_mask = False  # A call was given a -inf, and takes that as an ordinary way to leave an element out.

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs, name = kwargs or {}, getattr(func, "__name__", "")
        result = func(*args, **kwargs)
        if _TAKES_A_MASK.fullmatch(name):
            self.saw_a_mask |= any(
                bool((tensor == -torch.inf).any()) for tensor in tensors_in([*args, *kwargs.values()])
            )
        gives_indices = isinstance(result, tuple) or name.startswith("arg")
        if not (_CHOOSES.fullmatch(name) and gives_indices and args and not kwargs.get("stable")):
            return result
        self.has_sorted |= name.startswith("arg") or not re.search("max|min", name)
        operand = args[0].detach()
        distinct, ranks = operand.double().unique(return_inverse=True)
        places = np.arange(ranks.numel())
        order = (places, places[::-1].copy(), np.random.default_rng(self.way).permutation(places))[min(self.way, 2)]
        untied = ranks.double() + torch.from_numpy(order / (2 * len(places))).view(ranks.shape)
        result = func(untied, *args[1:], **kwargs)
        indices = result[1] if isinstance(result, tuple) else result
        self.choices.append((operand.double().numpy(), indices.numpy()))
        if not isinstance(result, tuple):
            return indices
        return type(result)((distinct[result[0].long()].to(operand.dtype), indices))


def _values(golden: Golden, expected: Expected) -> Numbers:
    return as_array(golden.expected(expected.ref)).values()


def _lines_through(marked: Numbers, shape: tuple[int, ...]) -> Numbers:
    """Extends the marked elements to whole lines along each axis.

    A few ways to break a tie need not show every element that takes part in it, but those lie in a line.
    """
    mask = np.broadcast_to(marked, shape)
    return np.asarray(sum((mask.any(axis, keepdims=True) for axis in range(mask.ndim)), mask.astype(int)) > 0)


def _differ(first: Numbers, second: Numbers) -> Numbers:
    return jumps(first, second) | (first.shape == second.shape and np.isnan(first) != np.isnan(second))


def at_ties(expectations: ExpectedOutputs, actuals: Mapping[str, Array | None]) -> dict[str, Open]:
    """Finds, for each output, the elements that depend on how ties are broken.

    A comparison or a sign has one answer at a tie. A choice of places has several, and so has a gradient.
    """
    inputs, found = expectations.inputs, {}
    modes = [_TiesBroken(way) for way in range(_WAYS)]
    results = [output for output in expectations.outputs if not output.ref.is_gradient]
    answers: dict[str, list[Numbers]] = {output.ref.name: [] for output in expectations.outputs}
    for mode in modes:
        with mode:
            golden = Golden(inputs, expectations.golden.got, torch.float64)
            for expected in results:
                answers[expected.ref.name].append(_values(golden, expected))
        if not mode.choices:
            break
    in_numpy = any(host.form == "numpy" for host in inputs.tensors.values()) or any(
        symbol.startswith("numpy.") for step in expectations.template.expected_values for symbol in step.symbols
    )
    unseen = [output for output in expectations.outputs if output.ref.is_gradient or in_numpy]
    # The calls that choose cannot be seen in a backward pass or in NumPy, so the inputs are nudged.
    for sign in (1, -1) if unseen else ():
        golden = nudged_golden(expectations, sign)
        for expected in unseen:
            answers[expected.ref.name].append(_values(golden, expected))
    for expected in expectations.outputs:
        name, shape = expected.ref.name, expected.golden.shape
        first, *others = answers[name]
        marked = sum((_differ(first, other) for other in others), np.zeros(shape, int)) > 0
        if marked.any():
            actual, tests = actuals.get(name), list[bool]()
            if (
                actual
                and not expected.ref.is_gradient
                and all(answer.shape == actual.shape for answer in answers[name])
            ):
                tests += _same_values(answers[name], actual, marked)
                tests += () if actual.dtype.inexact else _same_choices(modes, first, actual.values())
            found[name] = Open(_lines_through(marked, shape), all(tests) if tests else None)
    return found


def _close(first: Numbers, second: Numbers, tolerance: float) -> Numbers:
    scale = np.abs(second[np.isfinite(second)]).max(initial=0)
    return np.isclose(first, second, 0, tolerance * scale, equal_nan=True)


def _same_values(answers: list[Numbers], actual: Array, marked: Numbers) -> Iterator[bool]:
    """Where ties only move values along an axis, the result must hold those values, in any order."""
    for axis in range(marked.ndim):
        first, *others, own = (np.sort(values, axis) for values in (*answers, actual.values()))
        if all(not _differ(first, other).any() for other in others):
            tolerance = max(8 * actual.dtype.eps, 0.01) if actual.dtype.inexact else 0
            yield bool((_close(own, first, tolerance) | ~marked.any(axis, keepdims=True)).all())


def _same_choices(modes: list[_TiesBroken], answer: Numbers, actual: Numbers) -> Iterator[bool]:
    """If the output is the indices of one call, the result must choose the same values, and none of them twice."""
    for (operand, indices), *others in zip(*(mode.choices for mode in modes), strict=False):
        if not np.array_equal(indices.reshape(-1), answer.reshape(-1)):
            continue
        for axis in range(operand.ndim):
            own, *theirs = (
                np.expand_dims(chosen, axis) if chosen.ndim == operand.ndim - 1 else chosen
                for chosen in (actual.reshape(indices.shape).astype(int), indices, *(other for _, other in others))
            )
            fits = own.ndim == operand.ndim and not np.delete(np.subtract(own.shape, operand.shape), axis).any()
            if not fits or max(chosen.max() for chosen in theirs) >= operand.shape[axis]:
                continue
            first, *rest = (np.take_along_axis(operand, chosen, axis) for chosen in theirs)
            if all(np.array_equal(first, other) for other in rest):
                inside = ((own >= 0) & (own < operand.shape[axis])).all()
                once = np.diff(np.sort(own, axis), axis=axis).all()
                yield bool(inside and once and _close(np.take_along_axis(operand, own, axis), first, 0.01).all())


def after_nonfinite(expectations: ExpectedOutputs, actuals: Mapping[str, Array | None]) -> dict[str, Open]:
    """Finds, for each output, where a NaN or an Inf among the inputs leaves no plain answer.

    A NaN must reach each float that depends on it and is NaN in the golden. It must stay out of the others only if
    it spoils whole rows or single elements, since a sound kernel may spread it through a block that it spoils in part.
    An Inf must stay one. What it makes finite is plain if it acts as a mask, or on its own element alone.
    """
    variant = expectations.inputs.case.variant
    assert variant
    is_nan, is_masked = (any(change.fill == fill for change in variant.changes.values()) for fill in ("nan", "-inf"))
    planted = [~np.isfinite(host.values.values()) for host in expectations.inputs.tensors.values()]
    with _TiesBroken(0) as mode:
        Golden(expectations.inputs, expectations.golden.got, torch.float64)

    def with_stand_in(value: float) -> Golden:
        def edit(label: str, tensor: torch.Tensor) -> torch.Tensor:
            return tensor.nan_to_num(value, value, value) if label.partition("[")[0] in variant.changes else tensor

        return edited_golden(expectations, edit)

    found = {output.ref.name: Open(np.ones(output.golden.shape, bool)) for output in expectations.outputs}
    goldens = [] if mode.has_sorted else list(map(with_stand_in, _STAND_INS))
    for expected in expectations.outputs if goldens else ():
        golden, actual = expected.golden.values(), actuals.get(expected.ref.name)
        first, second = (_values(other, expected) for other in goldens)
        fits = actual and actual.shape == golden.shape == first.shape == second.shape
        if not (actual and fits and expected.dtype.inexact and expected.dtype.bits >= 16) or expected.ref.is_gradient:
            continue
        depends, spoilt = first != second, np.isnan(golden)
        if is_nan:
            reached = [len(np.unique(places)) for places in np.nonzero(np.atleast_1d(depends))]
            is_whole = all(count in (1, length) for count, length in zip(reached, depends.shape, strict=False))
            plain = (depends & spoilt) | (~depends & ~spoilt & (is_whole and depends.any()))
        else:  # Two infinite terms may cancel in another order of the same sum.
            excused = np.isinf(golden) & np.isnan(actual.values())
            is_local = any(mask.shape == depends.shape and (mask | ~depends).all() for mask in planted)
            plain = depends & ~excused & (np.isinf(golden) | is_local | (mode.saw_a_mask and is_masked))
            plain &= ~spoilt.any(-1, keepdims=True) if spoilt.ndim else ~spoilt
        found[expected.ref.name] = Open(np.asarray(~plain))
    return found
