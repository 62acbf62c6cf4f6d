"""The rule of last resort, for a call that has no other and no decomposition."""

from typing import Any

from runner.noise.arithmetic import Tensor, Variance, square, total
from runner.noise.call import Call, is_inexact, tensors_in
from runner.tensors.torch_bridge import torch

_DRAWS = 8
_BACKWARD_UNITS = 4  # a stable algorithm gives the exact result of inputs that are off by about this many roundings
_LEAST_STEP = 2.0**-45  # relative; a shorter one is lost in float64


def sampled(call: Call) -> tuple[Variance, ...]:
    """Calls it again on inputs with random errors.

    A few draws may miss an element's variance, so each also gets a share of its tensor's mean.
    """
    arithmetic, results = call.arithmetic, list(tensors_in(call.result))
    relative = _BACKWARD_UNITS * arithmetic.unit
    stretch = max(_LEAST_STEP / relative, 1)
    deviations = {}
    for t in filter(is_inexact, call.operands):
        variance = total(call.read(t), square(t) * relative**2)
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
            others = list(tensors_in(call.again(disturbed)))
        except RuntimeError:  # such as a matrix that is no longer positive definite
            continue
        for one, other, result in zip(sums, others, results, strict=True):
            if is_inexact(result) and other.shape == result.shape:
                one += square(other - result).nan_to_num(0, 0, 0) / (_DRAWS * stretch**2)
    return tuple(
        total(one + one.mean() / 4, square(result) * relative**2, arithmetic.inner_step(result))
        if is_inexact(result)
        else None
        for one, result in zip(sums, results, strict=True)
    )
