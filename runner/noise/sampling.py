"""Finds noise by trying random errors, for a call that has no rule and no decomposition, and for a long loop.

The variance is then the mean squared change of the result over a few seeded draws. The errors are sized in units, where
a unit is the largest relative error of one rounding in the kernel's working format.
"""

import contextlib
import math
from collections.abc import Iterator
from typing import Any

from runner.dtypes import DType
from runner.noise.arithmetic import ROUNDING, Arithmetic, Tensor, Variance, at_least, square, total
from runner.noise.call import AtenCall, is_inexact
from runner.noise.decompositions import DECOMPOSITIONS
from runner.noise.rules import MOVING
from runner.tensors.torch_bridge import tensors_in, torch
from runner.tensors.torch_private import DispatchMode, operator_name, set_deterministic

_DRAWS = 8
_BACKWARD_UNITS = 4  # A stable algorithm gives the exact result of inputs that are off by about this many roundings.
# Those roundings add up along an axis as a sum's do, until the algorithm works in blocks of this many terms.
_BLOCK = 256
_SUMS = frozenset({"sum", "mm", "bmm", "mv", "addmm", "baddbmm", "dot"})
_LEAST_STEP = 2.0**-45  # A shorter relative step than this is lost in float64.


def sampled(call: AtenCall) -> tuple[Variance, ...]:
    """Returns the variances that show when the call is made again on inputs with random errors.

    A few draws may miss an element's variance, so each also gets a share of its tensor's mean.
    """
    arithmetic, results = call.arithmetic, call.results
    relative = _BACKWARD_UNITS * arithmetic.unit
    stretch = max(_LEAST_STEP / relative, 1)
    deviations = {}
    for t in filter(is_inexact, call.operands):
        growth = 1 + min(max(t.shape, default=1), _BLOCK) / 8
        variance = total(call.read(t), square(t) * (growth * relative**2), arithmetic.inner_step(t))
        assert variance is not None
        deviations[id(t)] = variance.nan_to_num(0, 0, 0).sqrt() * stretch
    generator = torch.Generator().manual_seed(0)

    def disturbed(value: Any) -> Any:
        if not isinstance(value, Tensor) or id(value) not in deviations:
            return value
        draw = torch.randn(
            value.shape,
            generator=generator,
            dtype=torch.complex128 if value.is_complex() else torch.float64,
            device="cpu",
        )
        return (value + deviations[id(value)] * draw.to(value.device)).to(value.dtype)

    sums = [torch.zeros(t.shape, dtype=torch.float64, device=t.device) for t in results]
    for _ in range(_DRAWS if deviations else 0):
        try:
            with _unwritten_as_nan():
                others = tensors_in(call.again(disturbed))
        except RuntimeError:  # A matrix may no longer be positive definite, for example.
            continue
        for mean_square, other, result in zip(sums, others, results, strict=True):
            if is_inexact(result) and other.shape == result.shape:
                mean_square += square(other - result).nan_to_num(0, 0, 0) / (_DRAWS * stretch**2)
    if not deviations:  # The call makes a table, such as a window, whose small values are differences of larger ones.
        sums = [
            square(t) * relative**2 if is_inexact(t) else mean_square
            for mean_square, t in zip(sums, results, strict=True)
        ]
    return tuple(
        total(mean_square + mean_square.mean() / 4, square(result) * relative**2, arithmetic.inner_step(result))
        if is_inexact(result)
        else None
        for mean_square, result in zip(sums, results, strict=True)
    )


@contextlib.contextmanager
def _unwritten_as_nan() -> Iterator[None]:
    """Has torch fill new memory with NaN.

    Otherwise what a call leaves unwritten, as CTC does past each length, would differ between draws and count as noise.
    """
    was, warned = torch.are_deterministic_algorithms_enabled(), torch.is_deterministic_algorithms_warn_only_enabled()
    set_deterministic(True, warn_only=True)
    try:
        yield
    finally:
        set_deterministic(was, warn_only=warned)


class Disturbing(DispatchMode):
    """Gives the result of each call that computes a random error, the size of the roundings that it may make."""

    def __init__(self, arithmetic: Arithmetic, named: DType | None, seed: int) -> None:
        super().__init__()  # type: ignore[no-untyped-call]
        self.arithmetic = arithmetic
        self.eps = arithmetic.eps_of(arithmetic.stored or named)
        self.tiny = (arithmetic.stored or named or arithmetic.working).tiny
        self.generator = torch.Generator().manual_seed(seed)

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs, name = kwargs or {}, operator_name(func).removeprefix("aten::")
        if name in DECOMPOSITIONS and "out" not in kwargs:  # The call's inner steps round too.
            with self:
                if (result := DECOMPOSITIONS[name](*args, **kwargs)) is not NotImplemented:
                    return result
        result, name = func(*args, **kwargs), name.rstrip("_")
        operands = list(filter(is_inexact, tensors_in(args)))
        if func.is_view or name in MOVING or name in ("copy", "_to_copy", "_unsafe_view") or not operands:
            return result
        for t in filter(Tensor.is_floating_point, tensors_in(result)):
            if t.numel():
                variance = ROUNDING * self.eps**2 + self.arithmetic.of_functions
                size = at_least(t.abs(), self.tiny)
                if name in _SUMS:  # The partial sums are just as large where the total is small.
                    terms = operands[-2].shape[-1] if name != "sum" else operands[0].numel() / t.numel()
                    size += size.nan_to_num(0, 0, 0).mean(-1, True) * math.sqrt(
                        terms * self.arithmetic.unit**2 / variance
                    )
                draw = torch.randn(t.shape, generator=self.generator, dtype=torch.float32, device="cpu").to(t.device)
                t.addcmul_(size.nan_to_num_(0, 0, 0), draw.to(t.dtype), value=math.sqrt(variance))
        return result


def spread_of(errors: list[Tensor]) -> Tensor:
    """Estimates each element's deviation from a few of its errors, and from its row's, since a few may miss it."""
    squares = torch.stack([square(error).nan_to_num_(0, 0, 0) for error in errors]).mean(0)
    return ((squares + squares.mean(-1, True)) / 2).sqrt_()
