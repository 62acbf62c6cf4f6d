"""This back end makes a pass over tensors on a device. Blocks with a mask, NaN or Inf go to the reference evaluator."""

import math
from collections.abc import Callable, Sequence
from typing import Any

from runner.dtypes import FP64, DType
from runner.measure.backend import Partials, arrays_of, has_plain_formats
from runner.measure.comparison import Comparison
from runner.measure.program import Program, format_of
from runner.tensors.array import Array
from runner.tensors.formats import EXPONENT_BITS, LARGEST_BINADE
from runner.tensors.resident import ResidentArray, to_device
from runner.tensors.torch_bridge import torch

Tensor = torch.Tensor

BLOCK = 1 << 14  # This many elements go to the reference evaluator together.
_AT_ONCE = 1 << 24


def _ratio(top: Tensor, bottom: Tensor) -> Tensor:
    return torch.where((top == 0) & (top / bottom).isnan(), 0.0, top / bottom)


_FUNCTIONS: dict[str, Callable[..., Tensor]] = {
    **{
        name: getattr(torch, name)
        for name in ("add", "sub", "mul", "div", "pow", "neg", "lt", "le", "gt", "ge", "eq", "ne")
    },
    **{name: getattr(torch, f"logical_{name}") for name in ("and", "or", "xor", "not")},
    **{name: getattr(torch, name) for name in ("abs", "sqrt", "exp", "log", "log2", "log10", "floor", "ceil", "round")},
    **{name: getattr(torch, name) for name in ("signbit", "maximum", "minimum", "where")},
    "sign": lambda value: torch.where(value.isnan(), value, value.sign()),
    "ratio": _ratio,
    "number": Tensor.double,
    "floordiv": lambda top, bottom: (top / bottom).floor(),
    "mod": lambda top, bottom: top - (top / bottom).floor() * bottom,
}


def _in_format(op: str, value: Tensor, dtype: DType) -> Tensor:
    """Does in torch what round_precision, ulp and rank do in tensors/formats.py."""
    if not dtype.inexact:
        return {"round_to": value.round() + 0.0, "ulp_of": torch.ones_like(value), "rank": value}[op]
    if op == "round_to" and dtype is FP64:
        return value
    power = (value.view(torch.int64) & int(EXPONENT_BITS)).view(torch.float64)
    binade = power.clamp(dtype.tiny, 2.0**1023 if dtype is FP64 else LARGEST_BINADE)
    gap = binade * dtype.eps
    if op == "ulp_of":
        return gap
    if op == "rank":
        below = ((binade.view(torch.int64) >> 52) - (1023 + dtype.min_exponent)).double() / dtype.eps
        return value.sign() * (below + value.abs() / gap)
    steps = value / gap
    rounded = ((steps.abs() + 0.5).floor().copysign(steps) if dtype.ties == "away" else steps.round()) * gap
    return rounded if dtype.signed_zero else rounded + 0.0


def _fits(program: Program, comparison: Comparison, arrays: dict[str, Array]) -> bool:
    if not has_plain_formats(program, comparison):
        return False
    # Either torch cannot compute with these, or float64 cannot hold them.
    wide = ("uint16", "uint32", "uint64", "int64")
    return all(
        array.dtype.torch and not array.dtype.is_complex and array.dtype.name not in wide for array in arrays.values()
    )


def run(program: Program, kinds: Sequence[str], scalars: Sequence[Any], comparison: Comparison) -> Partials | None:
    """Makes the pass, or returns None if torch cannot do it exactly or the device runs out of memory."""
    assert isinstance(comparison.golden, ResidentArray)
    arrays, device = arrays_of(program, comparison), str(comparison.golden.tensor.device)
    if not _fits(program, comparison, arrays) or not isinstance(comparison.valid, Array | None):
        return None
    found = Partials([[] for _ in kinds], 0, [])
    try:
        tensors = {name: to_device(array, device).reshape(-1) for name, array in arrays.items()}
        valid = None if comparison.valid is None else to_device(comparison.valid, device).reshape(-1)
        numbers = [
            torch.tensor(
                value.item() if hasattr(value, "item") else value,
                dtype=torch.bool if node.boolean else torch.float64,
                device=device,
            )
            for node, value in zip(program.scalars, scalars, strict=True)
        ]
        for start in range(0, comparison.actual.size, _AT_ONCE):
            sources = {name: tensor[start : start + _AT_ONCE].double() for name, tensor in tensors.items()}
            sources = _ordinary(
                sources, None if valid is None else valid[start : start + _AT_ONCE], comparison, start, found
            )
            if len(sources["actual"]) and not _add(program, kinds, numbers, sources, comparison, found):
                return None
    except torch.OutOfMemoryError:
        return None
    return found


def _ordinary(
    sources: dict[str, Tensor], valid: Tensor | None, comparison: Comparison, start: int, found: Partials
) -> dict[str, Tensor]:
    """Returns the valid elements of the blocks that are finite and in range, and notes the other blocks in `found`."""
    largest = comparison.dtype.largest if comparison.dtype.inexact else 2.0**53 - 1
    usual = sources["golden"].abs() <= largest
    for name, values in sources.items():
        if name != "golden":
            usual &= values.isfinite()
    size, kept = len(usual), valid
    if valid is not None:
        usual |= ~valid
    if not usual.all():
        blocks = torch.nn.functional.pad(usual, (0, -size % BLOCK), value=True).view(-1, BLOCK).all(1)
        for index in (~blocks).nonzero()[:, 0].tolist():
            found.left.append((start + index * BLOCK, start + min((index + 1) * BLOCK, size)))
        whole = blocks.repeat_interleave(BLOCK)[:size]
        kept = whole if valid is None else whole & valid
    return sources if kept is None else {name: values[kept] for name, values in sources.items()}


def _add(
    program: Program,
    kinds: Sequence[str],
    numbers: list[Tensor],
    sources: dict[str, Tensor],
    comparison: Comparison,
    found: Partials,
) -> bool:
    """Adds each reduction's share to `found`.

    Returns False if one overflows or underflows float64, so that the reference evaluator takes over.
    """
    golden, judged = sources["golden"], comparison.judge_as
    if "baseline" in program.sources:
        stored = comparison.known_baseline
        if stored is None or stored.values.dtype is not judged:
            sources["baseline"] = _in_format("round_to", sources.get("baseline", golden), judged)
    if "sensitivity" in program.sources and "sensitivity" not in sources:
        sources["sensitivity"] = golden.abs()
    values = [*numbers, *(sources[name] for name in program.sources)]
    for node, _, arguments in program.steps:
        operands = [values[index] for index in arguments]
        if node.op in _FUNCTIONS:
            values.append(_FUNCTIONS[node.op](*operands))
        else:
            values.append(_in_format(node.op, operands[0], format_of(node, comparison.dtype, judged)))
    for index, kind in enumerate(kinds):
        item, where = (
            None if at is None else values[at].expand(golden.shape) for at in program.results[2 * index : 2 * index + 2]
        )
        assert item is not None
        share, count = _reduced(kind, item if where is None else item[where])
        if (
            kind == "rms"
            and not 1e-290 < share < 1e290
            and not math.isnan(share)
            and (item if where is None else item[where]).any()
        ):
            return False
        found.shares[index].append((share, count))
    found.count += len(golden)
    return True


def _reduced(kind: str, values: Tensor) -> tuple[float, int]:
    if kind == "count":
        return int(values.sum()), 1
    if not len(values):
        return {"max": -math.inf, "min": math.inf}.get(kind, 0.0), 0
    reduce: dict[str, Callable[[Tensor], Tensor]] = {
        "max": Tensor.max,
        "min": Tensor.min,
        "rms": lambda t: t.square().sum(),
    }
    return float(reduce.get(kind, Tensor.sum)(values)), len(values)
