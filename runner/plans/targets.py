"""Finds which of a case's inputs a change can touch, as far as the case's file tells."""

import math
from collections.abc import Iterator, Sequence
from typing import Any

from runner.dtypes import DType, dtype_named
from runner.errors import BadInput
from runner.expr.evaluate import evaluate_plain, is_plain
from runner.expr.parse import Expression
from runner.spec.case import Case, Input, Template
from runner.spec.native import calls_aclnn, is_program, provided_names
from runner.spec.validators import as_layout
from runner.spec.variant import NONFINITE_FILLS, SENTINEL, UPSTREAM, Change

_DRAWS_OF_FILL = {
    "zero": {"normal", "uniform", "integers"},
    "constant": {"normal", "uniform", "integers"},
    "ends": {"uniform", "integers"},
    "low": {"uniform", "integers", "bernoulli", "partition"},
    "high": {"uniform", "integers", "bernoulli", "partition"},
}


def targets(case: Case, change: Change) -> Iterator[str]:
    """Yields the names of the inputs that the change would make different."""
    template = case.template
    for spec in (*template.inputs, *([template.grad.upstream] if template.grad else [])):
        upstream = template.grad is not None and spec is template.grad.upstream
        if change.layout:
            touched = _takes_layout(case, spec, change.layout, upstream)
        elif template.follows:  # Such a golden may rest on the data, as dropout's does on there being no zero.
            touched = False
        elif change.plant is not None:
            touched = not upstream and change.plant != SENTINEL
        elif change.unread:
            touched = not upstream and _is_float(case, spec) and _is_passed(case, spec) and bool(template.golden)
        else:
            touched = _changes_draws(case, spec, change)
        if touched:
            yield spec.name


def traits(case: Case) -> tuple[Any, ...]:
    """Returns all that `targets` reads of a case. A template's cases with the same traits have the same targets."""
    template = case.template
    found: list[Any] = [case.mode]
    for spec in (*template.inputs, *([template.grad.upstream] if template.grad else [])):
        shape, bounds = _known(case, spec.shape), _bounds(case, spec)
        found += [
            _dtype(case, spec),
            _known(case, spec.form),
            _known(case, spec.layout, "contiguous") == "contiguous",
            None
            if shape is None
            else tuple(min(size, 3) for size in shape),  # From 3 on, no size matters to a layout or an edge.
            (bounds[0] <= 0 <= bounds[1], spec.draw == "integers" and _bits(bounds)) if bounds else None,
        ]
    return tuple(found)


def takes_bare_memory(template: Template) -> bool:
    """Says whether the op is given only bytes, with no shapes or strides, as a program or a C function is."""
    return is_program(template.op) or bool(provided_names(template) and not calls_aclnn(template.op))


def draws_anything(case: Case) -> bool:
    return any(_draws(case, spec) for spec in case.template.inputs)


def _known(case: Case, expression: Expression | None, default: Any = None) -> Any:
    if expression is None:
        return default
    return evaluate_plain(expression, case.values) if is_plain(expression, case.values) else None


def _dtype(case: Case, spec: Input) -> DType | None:
    known = _known(case, spec.dtype, case.values["dtype"])
    return known and dtype_named(known)


def _bounds(case: Case, spec: Input) -> Any:
    return _known(case, spec.values) if spec.draw in ("uniform", "integers") else None


def _bits(bounds: Sequence[float]) -> int:
    """Returns the exponent of the least power of two that neither bound of whole numbers passes."""
    return max(math.ceil(max(map(abs, bounds))) - 1, 0).bit_length()


def _is_float(case: Case, spec: Input) -> bool:
    dtype = _dtype(case, spec)
    return dtype is None or dtype.inexact


def _is_passed(case: Case, spec: Input) -> bool:
    return any(spec.name in step.variables for _, step in case.template.op)


def _draws(case: Case, spec: Input) -> set[str]:
    if spec.draw or spec.file:
        return {spec.draw} if spec.draw else set()
    if spec.values:
        return {symbol.removeprefix("draw.") for symbol in spec.values.symbols if symbol.startswith("draw.")}
    dtype = _dtype(case, spec)
    if dtype and not dtype.inexact:
        return {"integers"}
    return {"uniform"} if dtype and dtype.lowest >= 0 else {"normal"}


def _changes_draws(case: Case, spec: Input, change: Change) -> bool:
    draws = _draws(case, spec)
    if change.plants_nonfinite:  # An Inf lies outside the range of a uniform draw, and a NaN lies in no range.
        dtype, fitting = _dtype(case, spec), {"normal", "uniform"} if change.fill == "nan" else {"normal"}
        can_hold = dtype is not None and dtype.inexact and dtype.bits >= 16 and not dtype.is_complex
        return can_hold and spec.name != UPSTREAM and not draws.isdisjoint(fitting)
    if change.fill in NONFINITE_FILLS:
        return _is_float(case, spec) and not draws.isdisjoint({"normal", "uniform"})
    bounds = _bounds(case, spec)
    if change.fill == "zero" and bounds and not bounds[0] <= 0 <= bounds[1]:
        return False
    if change.at:
        shape = _known(case, spec.shape)
        if shape is not None and len(shape) < (2 if change.at == "rows" else 1):
            return False
        draws -= {"partition"}
    if change.fill:
        return not draws.isdisjoint(_DRAWS_OF_FILL[change.fill])
    if change.bits and "integers" in draws:
        return not bounds or _bits(bounds) > change.bits
    if change.bits or change.same:
        return _is_float(case, spec) and not draws.isdisjoint({"normal", "uniform"})
    if change.edges:
        shape = _known(case, spec.shape)
        return not draws.isdisjoint({"normal", "uniform"}) and (shape is None or max(shape, default=0) > 2)
    if change.normal or change.uniform or change.outliers:
        return "normal" in draws and _is_float(case, spec)
    return "normal" in draws or ("uniform" in draws and (change.scale < 1 or change.shift != 0))


def _takes_layout(case: Case, spec: Input, layout: str, upstream: bool) -> bool:
    template, dtype = case.template, _dtype(case, spec)
    takes_bytes = takes_bare_memory(template)
    if takes_bytes or spec.format or _known(case, spec.form, "tensor") == "list" or (dtype and dtype.bits == 4):
        return False
    if not (upstream or _is_passed(case, spec)) or _known(case, spec.layout, "contiguous") != "contiguous":
        return False
    # A compiled op may copy an input with its strides, and with all that lies between them.
    if layout == "far" and case.mode == "compile":
        return False
    shape = _known(case, spec.shape)
    try:
        return shape is None or as_layout(layout, tuple(shape)) != as_layout("contiguous", tuple(shape))
    except BadInput:  # The input has too few dimensions.
        return False
