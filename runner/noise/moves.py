"""Holds the rules for calls that move or pick values and compute nothing.

Such a call rounds nothing, so each element's variance simply goes where the element goes. But a mask or an index may
itself rest on rounded values. It is then in doubt, which a variance above 0 marks, and the result gains a variance from
the other value that could have been picked.
"""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

from runner.noise.arithmetic import Tensor, Variance, square, total
from runner.noise.call import AtenCall, is_inexact
from runner.noise.pointwise import moved
from runner.tensors.torch_bridge import tensors_in, torch

# These parameters say where the data lies, and are no data themselves.
_ADDRESSES = frozenset({"index", "indices", "mask", "condition", "offsets", "repeats"})
_SAFE_GAP = 5.0  # The order of two values is certain if they are this many deviations apart.


def _addresses(call: AtenCall) -> list[Tensor]:
    return [t for name, value in call.named.items() if name in _ADDRESSES for t in tensors_in(value)]


def on_data(call: AtenCall, measure: Callable[[Tensor], Variance], power: int = 2) -> Variance:
    """Makes the same call on a measure of each data operand, such as its variance.

    The measure grows with this `power` of the data. Constants that the call fills in count as 0.
    """
    addresses = _addresses(call)
    measures = {id(t): measure(t) for t in call.operands if not any(t is other for other in addresses)}
    if all(found is None for found in measures.values()):
        return None

    def replaced(value: Any, known: dict[int, Variance]) -> Any:
        if isinstance(value, torch.dtype):
            return torch.get_default_dtype()
        if not isinstance(value, Tensor) or id(value) not in measures:
            return value
        found = known.get(id(value))
        return (
            value.new_zeros(value.shape, dtype=torch.get_default_dtype())
            if found is None
            else found.expand(value.shape)
        )

    if "alpha" in call.kwargs:  # It is a factor of the source alone.
        call = replace(call, kwargs=call.kwargs | {"alpha": abs(call.kwargs["alpha"]) ** power})
    result: Tensor = call.again(lambda value: replaced(value, measures))
    if not isinstance(call.named.get("value"), Tensor | None):
        result = result - call.again(lambda value: replaced(value, {}))
    return result


def with_doubtful_indices(call: AtenCall, variance: Variance) -> Variance:
    """Adds what happens if a mask or an index that rounding could change is another one."""
    out = call.out
    for address in _addresses(call):
        doubt = call.carried(address)
        if doubt is None or not doubt.any():
            continue
        if address.dtype == torch.bool:
            other = call.replacing(address, address ^ (doubt > 0))
            if other.shape == out.shape:
                change = square(other - out if is_inexact(out) else other != out)
                if change.isinf().any():  # A score that may be masked could take any rank.
                    change = change.nan_to_num(0, 4 * float(square(out).nan_to_num(0, 0, 0).max()))
                variance = total(variance, change / 4)
        else:
            other = call.replacing(address, torch.where(doubt > 0, (address + 1) % (address.max() + 1), address))
            largest = torch.maximum(square(other), square(out)).nan_to_num(0, 0, 0).max()
            variance = total(variance, (other != out) * largest / 4)
    return variance


def move(call: AtenCall) -> Variance:
    """Moves the variances as the call moves the values."""
    return with_doubtful_indices(call, on_data(call, call.carried))


def ordered(call: AtenCall) -> tuple[Variance, ...]:
    """Covers amax, sort, topk, argmax and the like.

    Each value follows the operand, and an index is in doubt near a tie.
    """
    x = call.args[0]
    if len(call.operands) > 1:
        return (total(*(moved(call, t, call.carried(t), (3.0,)) for t in call.operands)),)
    results = call.results
    gives_values = not call.name.startswith("arg")
    variances = [_of_picked(call, x)] if gives_values else []
    if len(results) > len(variances):
        variances.append(_of_picked(call, x, 1) if call.name == "aminmax" else _of_places(call, x, results[-1]))
    return tuple(variances)


def _of_picked(call: AtenCall, x: Tensor, position: int = 0) -> Variance:
    """Returns the variance of the picked values, found by moving the operand three deviations each way."""
    variance = call.carried(x)
    if variance is None:
        return None
    step = 3 * variance.sqrt()
    picked = call.results[position].double()
    changes = [tensors_in(call.replacing(x, x + shift))[position] - picked for shift in (step, -step)]
    return torch.maximum(square(changes[0]), square(changes[1])) / 9


def _of_places(call: AtenCall, x: Tensor, places: Tensor) -> Variance:
    """Returns the variance of the indices. One that is in doubt gets a deviation of half the axis's length."""
    variance = call.read(x)
    if variance is None or not variance.any() or "pool" in call.name or not x.dim():
        return None
    dim = call.named.get("dim")
    if dim is None:
        x, variance, dim = x.reshape(-1), variance.reshape(-1), 0
    values, order = x.double().movedim(dim, -1).sort(-1)
    variance = variance.nan_to_num(0, 0, 0).movedim(dim, -1).gather(-1, order)
    close = values.diff() < _SAFE_GAP * (variance[..., 1:] + variance[..., :-1]).sqrt()
    reach = _SAFE_GAP * variance.sqrt()  # A value that may move far shifts the rank of all that it passes.
    close |= (values + reach).cummax(-1).values[..., :-1] > values[..., 1:]
    close |= (values - reach).flip(-1).cummin(-1).values.flip(-1)[..., 1:] < values[..., :-1]
    pad = torch.nn.functional.pad
    doubtful = torch.zeros_like(values, dtype=torch.bool).scatter(-1, order, pad(close, (1, 0)) | pad(close, (0, 1)))
    index = places if places.dim() == x.dim() else places.reshape(-1) if x.dim() == 1 else places.unsqueeze(dim)
    return (
        doubtful.movedim(-1, dim).gather(dim, index).reshape(places.shape)
        * (x.shape[dim] / 2.0) ** 2
        * torch.ones((), dtype=torch.get_default_dtype(), device=x.device)
    )
