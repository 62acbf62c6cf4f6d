"""Decides whether a plan's variant is a fair test of the op, which only its golden can tell."""

import contextlib
from collections.abc import Iterator, Mapping
from dataclasses import replace

import numpy as np

from runner.dtypes import FP64
from runner.engine.checks.sizes import NoResult, no_results, resized
from runner.engine.execute import OpRaised
from runner.errors import BadInput, CaseStopped
from runner.judge.raises import is_clean_refusal
from runner.reference.expected import ExpectedOutputs, expected_without_op
from runner.reference.golden import Golden
from runner.reference.inputs import Inputs
from runner.reference.ties import edited_golden, judged_values
from runner.spec.case import Case
from runner.spec.variant import NONFINITE_FILLS, LeftOut, Variant
from runner.tensors.array import Array, of_values
from runner.tensors.host_tensor import HostTensor, InputValues, labelled
from runner.tensors.torch_bridge import torch
from runner.tensors.torch_functions import widened

_FAR = 1000.0


def is_screened(variant: Variant | None) -> bool:
    """Says whether a variant's data may be out of range. Non-finite data is meant to be, and layouts change none."""
    changes = variant.changes.values() if variant else ()
    changes_data = any(not (change.layout or change.unread or change.fill in NONFINITE_FILLS) for change in changes)
    return changes_data or bool(variant and variant.moved)


def screen(expectations: ExpectedOutputs) -> None:
    """Raises LeftOut if an input or a result does not fit its dtype. What lies between them is the op's business."""
    inputs = expectations.inputs
    if expectations.problems:
        raise LeftOut(str(expectations.problems[0]), "range")
    special = _means_nonfinite(inputs)
    tensors = [(f"the input '{label}'", host.values.values(), host.dtype) for label, host in inputs.tensors.items()]
    tensors += [
        (f"the golden of '{expected.ref.name}'", judged_values(expectations.golden, expected), expected.dtype)
        for expected in expectations.outputs
    ]
    for what, values, dtype in tensors:
        if values.dtype.kind in "fc":
            meant = ~np.isfinite(values) if special else values == -np.inf  # A mask holds -inf on purpose.
            top, held_in = np.abs(values[~meant]).max(initial=0), dtype.real if dtype.inexact else FP64
            if not top <= held_in.largest:
                raise LeftOut(f"{what} reaches {top:.3g}, beyond the range of {held_in}", "range")


def _means_nonfinite(inputs: Inputs) -> bool:
    """Says whether the case as it was written has special values, a NaN or a positive Inf among its inputs."""

    def has_any(drawn: Inputs) -> bool:
        floats = (host.values.values() for host in drawn.tensors.values() if host.dtype.inexact)
        return any((np.isnan(values) | (values == np.inf)).any() for values in floats)

    if any(spec.special for spec in inputs.case.template.inputs):
        return True
    return has_any(inputs) and has_any(Inputs(replace(inputs.case, variant=None), inputs.seed, given=inputs.given))


def screen_without_op(inputs: Inputs) -> None:
    """Raises LeftOut if the golden shows the variant to be unfair, as far as it can run with no result of the op."""
    with contextlib.suppress(NoResult), unfair_if_it_stops():
        screen(expected_without_op(inputs, no_results()))


def leave_out_if_refused(stop: CaseStopped) -> None:
    if isinstance(stop, OpRaised) and is_clean_refusal(stop.__cause__ or stop):
        raise LeftOut(str(stop), "refused") from None


@contextlib.contextmanager
def unfair_if_it_stops() -> Iterator[None]:
    """Leaves the variant out if work on its inputs or its golden raises, which the case as written does not."""
    try:
        yield
    except CaseStopped as stop:
        if stop.status != "error" or isinstance(stop, NoResult):
            raise
        raise LeftOut(str(stop), "memory" if isinstance(stop.__cause__, MemoryError) else "range") from None


def drawn(case: Case, seed: int, given: InputValues | None = None) -> Inputs:
    """Draws a case's inputs, with all that its variant changes."""
    if case.variant is None:
        return Inputs(case, seed, given=given)
    if case.variant.moves:
        return resized(case, case.variant.moves, seed, given)
    differs = case.variant.changes or case.variant.sizes or case.variant.salt or case.variant.earlier is not None
    if case.variant.group and not differs:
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
        expectations = expected_without_op(inputs, no_results())
        masks = _unread(expectations, [label for name in names for label, _ in labelled(name, inputs.data[name])])
    except (CaseStopped, BadInput, RuntimeError):  # The golden needs the op, or has no gradient.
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
    """Finds the elements that have no gradient whatever they hold, and in which a NaN changes no output."""
    hosts = expectations.inputs.tensors
    labels = [label for label in labels if hosts[label].form == "tensor" and hosts[label].dtype.real.bits >= 16]
    labels = [label for label in labels if hosts[label].dtype.inexact and not hosts[label].view]
    masks = _without_gradient(expectations, labels, {}, 0)
    for value in (_FAR, -_FAR) if masks else ():
        still = _without_gradient(expectations, list(masks), masks, value)
        masks = {label: mask & still[label] for label, mask in masks.items() if label in still}

    def changes_nothing(chosen: Mapping[str, torch.Tensor], value: float) -> bool:
        golden = edited_golden(
            expectations, lambda label, t: t.masked_fill(chosen[label], value) if label in chosen else t
        )
        pairs = (
            (judged_values(golden, expected), judged_values(expectations.golden, expected))
            for expected in expectations.outputs
        )
        return all(a.shape == b.shape and np.allclose(a, b, 1e-6, 0, equal_nan=True) for a, b in pairs)

    found: dict[str, torch.Tensor] = {}
    for label, mask in masks.items():
        if mask.any() and all(changes_nothing(found | {label: mask}, value) for value in (np.nan, _FAR, -_FAR)):
            found[label] = mask
    return found


def _without_gradient(
    expectations: ExpectedOutputs, labels: list[str], filled: Mapping[str, torch.Tensor], value: float
) -> dict[str, torch.Tensor]:
    """Returns a mask of the elements with no gradient, for each input that has any.

    The elements that `filled` marks are first set to `value`.
    """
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
    for expected in expectations.outputs:
        if not expected.ref.is_gradient and getattr(result := golden.expected(expected.ref), "requires_grad", False):
            result = result[torch.from_numpy(expected.valid.codes)] if expected.valid else result
            total = total + (result * torch.randn(result.shape, generator=weights, dtype=result.dtype)).sum().real
    gradients = torch.autograd.grad(total, list(leaves.values()), allow_unused=True) if leaves else ()
    masks = {label: gradient == 0 for label, gradient in zip(leaves, gradients, strict=True) if gradient is not None}
    return {label: mask for label, mask in masks.items() if mask.any()}
