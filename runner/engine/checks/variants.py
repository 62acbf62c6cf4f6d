"""Whether a plan's variant is a fair test of the op, which only its golden can tell."""

import contextlib
from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from runner.dtypes import FP32, FP64, DType
from runner.errors import BadInput, CaseStopped
from runner.expr.types import RESULT
from runner.reference.expected import ExpectedOutputs, expected_without_op
from runner.reference.golden import Golden
from runner.reference.inputs import Inputs, LazyDict
from runner.reference.outputs import flatten
from runner.reference.ties import edited_golden, judged_values, jumps, nudged_golden
from runner.spec.case import Case
from runner.spec.variant import NONFINITE_FILLS, LeftOut, Variant
from runner.tensors.array import Array, of_values
from runner.tensors.host_tensor import HostTensor, InputValues, labelled
from runner.tensors.torch_bridge import torch
from runner.tensors.torch_functions import widened

_FAR = 1000.0


class _NoResult(CaseStopped):
    """The golden reads a result, and the op has given none."""


def _no_result(name: str) -> Any:
    raise _NoResult(f"the golden reads got.{name}")


def is_screened(variant: Variant | None) -> bool:
    """Whether its data may be unfair. Non-finite data is meant to be beyond the range, and layouts change none."""
    changes = variant.changes.values() if variant else ()
    return any(not (one.layout or one.unread or one.fill in NONFINITE_FILLS) for one in changes)


class _Intermediates(torch.overrides.TorchFunctionMode):
    """Shows each value that a torch function gives."""

    def __init__(self, see: Callable[[Any], None]) -> None:
        super().__init__()
        self.see = see

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        result = func(*args, **(kwargs or {}))
        self.see(result)
        return result


class _Range:
    """Notes the first value of a golden that the case's dtype could not hold. A mask's -inf is no such value."""

    def __init__(self, inputs: Inputs) -> None:
        self.dtype = inputs.float_dtype.real if inputs.float_dtype.real.bits >= 16 else FP32
        self.found: str | None = None
        self.special = any(
            spec.special for spec in inputs.case.template.inputs
        )  # with which NaN is as the case means it

    def see(self, what: str, value: Any, dtype: DType) -> None:
        held_in = dtype.real if dtype.inexact else FP64
        for item in flatten(value):
            tensor = torch.as_tensor(item) if isinstance(item, np.ndarray | float) else item
            if self.found or not torch.is_tensor(tensor) or not (tensor.is_floating_point() or tensor.is_complex()):
                continue
            sizes = (
                tensor.detach().abs() if tensor.is_complex() else tensor.detach().nan_to_num(np.nan, np.inf, 0).abs()
            )
            sizes = sizes.nan_to_num(0, 0) if self.special else sizes
            if sizes.numel() and not (top := float(sizes.max())) <= held_in.largest:
                self.found = f"{what} reaches {top:.3g}, beyond the range of {held_in}"


def screen(expectations: ExpectedOutputs) -> list[str]:
    """Raises LeftOut if the variant is unfair. Drops the outputs that a tie decides, and gives their names."""
    inputs, template = expectations.inputs, expectations.template
    if expectations.problems:
        raise LeftOut(str(expectations.problems[0]), "range")
    limits, outputs = _Range(inputs), expectations.outputs
    for label, host in inputs.tensors.items():
        limits.see(f"the input '{label}'", host.values.values(), host.dtype)
    for one in outputs:
        limits.see(f"the golden of '{one.ref.name}'", judged_values(expectations.golden, one), one.dtype)
    # An op that is written out in torch holds every intermediate value in the dtype. A kernel has float32 for them.
    written_out = template.golden is template.op and not any(step.calls_user_code for _, step in template.op)
    inner = limits.dtype if written_out or limits.dtype is FP64 else FP32

    def after(name: str, value: Any) -> Any:
        if name not in (RESULT, "_outputs", *(one.ref.name for one in outputs)):
            limits.see(f"the golden's step '{name}'", value, limits.dtype)
        return value

    def see_inside(value: Any) -> None:
        if torch.is_tensor(value) and value.is_floating_point():
            limits.see("a value inside the golden", value.detach().nan_to_num(0, 0, 0), inner)

    with _Intermediates(see_inside):
        up = nudged_golden(expectations, 1, after)
    if limits.found:
        raise LeftOut(limits.found, "range")
    down = nudged_golden(expectations, -1)
    tied = [one for one in outputs if jumps(judged_values(up, one), judged_values(down, one)).any()]
    if tied and len(tied) == len(outputs):
        raise LeftOut("the inputs lie on a tie or a jump of the golden, where more than one result is right", "ties")
    expectations.outputs = [one for one in outputs if not any(one is other for other in tied)]
    return [one.ref.name for one in tied]


def screen_without_op(inputs: Inputs) -> None:
    """Raises LeftOut if the golden shows the variant to be unfair, as far as it can run with no result of the op."""
    with contextlib.suppress(_NoResult), unfair_if_it_stops():
        screen(expected_without_op(inputs, LazyDict({}, _no_result)))


@contextlib.contextmanager
def unfair_if_it_stops() -> Iterator[None]:
    """Around work on the inputs or the golden, which the case as it was written does without an error."""
    try:
        yield
    except CaseStopped as stop:
        if stop.status != "error" or isinstance(stop, _NoResult):
            raise
        raise LeftOut(str(stop), "memory" if isinstance(stop.__cause__, MemoryError) else "range") from None


def drawn(case: Case, seed: int, given: InputValues | None = None) -> Inputs:
    """A case's inputs, with all that its variant changes."""
    if case.variant is None:
        return Inputs(case, seed, given=given)
    if case.variant.group and not (case.variant.changes or case.variant.sizes or case.variant.salt):
        raise LeftOut("the case has no input to which it applies", "nothing")
    with unfair_if_it_stops():
        inputs = Inputs(case, seed, given=given)
    if asked := [name for name, change in case.variant.changes.items() if change.unread and name in inputs.data]:
        unchanged = set(asked).difference(_with_unread_as_nan(inputs, asked))
        changes = {name: change for name, change in case.variant.changes.items() if name not in unchanged}
        inputs.case = replace(case, variant=replace(case.variant, changes=changes))
    return inputs


def _with_unread_as_nan(inputs: Inputs, names: list[str]) -> list[str]:
    """Puts NaN where the golden does not read these inputs, and gives the names of those that have such elements."""
    try:
        expectations = expected_without_op(inputs, LazyDict({}, _no_result))
        masks = _unread(expectations, [label for name in names for label, _ in labelled(name, inputs.data[name])])
    except (CaseStopped, BadInput, RuntimeError):  # the golden needs the op, or has no gradient
        masks = {}
    if not masks:
        raise LeftOut("the golden reads every element, or cannot show which it does not", "nothing")
    for name in names:
        items = [
            replace(host, values=_with_nan(host.values, masks[label])) if label in masks else host
            for label, host in labelled(name, inputs.data[name])
        ]
        inputs.replace_input(name, items if isinstance(inputs.data[name], list) else items[0])
    return [name for name in names if any(label.partition("[")[0] == name for label in masks)]


def _with_nan(array: Array, mask: torch.Tensor) -> Array:
    nan = of_values(np.array(np.nan), array.dtype).codes
    return Array(np.where(mask.numpy(), nan, array.codes), array.dtype)


def _unread(expectations: ExpectedOutputs, labels: list[str]) -> dict[str, torch.Tensor]:
    """The elements that have no gradient whatever they hold, if NaN in them then changes no output."""
    hosts = expectations.inputs.tensors
    labels = [one for one in labels if hosts[one].form == "tensor" and hosts[one].dtype.real.bits >= 16]
    labels = [one for one in labels if hosts[one].dtype.inexact and not hosts[one].view]
    masks = _without_gradient(expectations, labels, {}, 0)
    for value in (_FAR, -_FAR) if masks else ():
        still = _without_gradient(expectations, list(masks), masks, value)
        masks = {label: mask & still[label] for label, mask in masks.items() if label in still}

    def changes_nothing(chosen: Mapping[str, torch.Tensor], value: float) -> bool:
        golden = edited_golden(
            expectations, lambda label, t: t.masked_fill(chosen[label], value) if label in chosen else t
        )
        pairs = ((judged_values(golden, one), judged_values(expectations.golden, one)) for one in expectations.outputs)
        return all(a.shape == b.shape and np.allclose(a, b, 1e-6, 0, equal_nan=True) for a, b in pairs)

    found: dict[str, torch.Tensor] = {}
    for label, mask in masks.items():
        if mask.any() and all(changes_nothing(found | {label: mask}, value) for value in (np.nan, _FAR, -_FAR)):
            found[label] = mask
    return found


def _without_gradient(
    expectations: ExpectedOutputs, labels: list[str], filled: Mapping[str, torch.Tensor], value: float
) -> dict[str, torch.Tensor]:
    """Of each input that has any such element, when `value` stands in the `filled` ones."""
    inputs, leaves = expectations.inputs, dict[str, torch.Tensor]()

    def convert(label: str, host: HostTensor) -> torch.Tensor:
        if label not in labels:
            return widened(host.values, torch.float64)
        if label not in leaves:
            tensor = widened(host.values, torch.float64)
            leaves[label] = (tensor.masked_fill(filled[label], value) if label in filled else tensor).requires_grad_()
        return leaves[label].clone()

    golden, total = Golden(inputs, {}, torch.float64, convert), torch.zeros((), dtype=torch.float64)
    weights = torch.Generator().manual_seed(0)
    for one in expectations.outputs:
        if not one.ref.is_gradient and getattr(result := golden.expected(one.ref), "requires_grad", False):
            result = result[torch.from_numpy(one.valid.codes)] if one.valid else result
            total = total + (result * torch.randn(result.shape, generator=weights, dtype=result.dtype)).sum().real
    gradients = torch.autograd.grad(total, list(leaves.values()), allow_unused=True) if leaves else ()
    masks = {label: gradient == 0 for label, gradient in zip(leaves, gradients, strict=True) if gradient is not None}
    return {label: mask for label, mask in masks.items() if mask.any()}
