"""Finds out whether an op's results come from stock operators alone.

A kernel of the user's writes memory without the dispatcher, whatever language it is in. So the op is called once more,
and each block of memory is compared with what the last operator left there. A kernel that is only defined, or whose
result is thrown away, therefore does not count.
"""

import enum
from collections.abc import Iterable
from typing import Any
from weakref import WeakKeyDictionary

from runner.engine.calls import Calls
from runner.engine.execute import OpCall
from runner.engine.operator import TorchOperator
from runner.engine.pipeline import CaseRun
from runner.errors import CaseStopped
from runner.judge.judge import ending
from runner.results.types import CaseWarning, Finding, Phase
from runner.results.warning_codes import WarningCode, case_warning
from runner.tensors.torch_bridge import tensors_in, torch
from runner.tensors.torch_private import DispatchMode, operator_name, schema_of, unwatched

_STOCK = ("aten::", "prims::", "npu::")
_SAMPLED = 1 << 16  # About this many bytes of each block are compared.
_FILLER = 0xA5


class _Origin(enum.IntEnum):
    """Says where values come from. A result has the highest origin among its operands."""

    CONSTANT = 0
    INPUTS = 1
    KERNEL = 2


def add_remarks(run: CaseRun) -> None:
    """Makes a failure say how a module's parameters were paired, and a pass warn if only stock operators ran."""
    status = ending(run.outputs, run.findings, ())[0].status
    if status == "fail":
        run.findings += [Finding("fail", doubt) for doubt in run.calls.modules.doubts]
    elif status == "pass":
        run.warnings += _stock_only(run.calls)


def _stock_only(calls: Calls) -> list[CaseWarning]:
    """Returns a warning if the case asks for a kernel of the op's own and the op has none."""
    if not calls.template.own_kernel or calls.native or calls.inputs.case.variant:
        return []
    calls.set_phase(Phase.OP)
    operator = TorchOperator(calls.inputs, calls.template.op, calls.device)
    call = OpCall(calls.inputs, operator, calls.device, guarded=False)
    origins = _Origins(tensors_in([placed.value for placed in call.placed.values()]))
    try:
        with origins:
            call.forward()
    except CaseStopped:  # Stock operators do not mind being watched.
        return []
    outputs = tensors_in([call.results, [call.placed[label].value for label in call.mutable]])
    if max(map(origins.of, outputs), default=_Origin.KERNEL) is not _Origin.INPUTS:
        return []
    return [
        case_warning(WarningCode.STOCK_ONLY, "stock operators computed every result, and no kernel of the op's own")
    ]


def _bytes_of(tensor: torch.Tensor) -> torch.Tensor:
    return torch.empty(0, dtype=torch.uint8, device=tensor.device).set_(tensor.untyped_storage())


def _sample(tensor: torch.Tensor) -> torch.Tensor:
    with unwatched():
        block = _bytes_of(tensor)
        return block[:: len(block) // _SAMPLED | 1].clone()


def _dense(value: Any) -> list[torch.Tensor]:
    return [tensor for tensor in tensors_in(value) if tensor.layout == torch.strided and not tensor.is_meta]


class _Origins(DispatchMode):
    """Follows the origin of each block of memory through the operators that run."""

    def __init__(self, inputs: Iterable[torch.Tensor]) -> None:
        super().__init__()  # type: ignore[no-untyped-call]
        self._blocks: WeakKeyDictionary[torch.UntypedStorage, tuple[_Origin, torch.Tensor]] = WeakKeyDictionary()
        for tensor in inputs:
            self._note(tensor, _Origin.INPUTS)

    def of(self, tensor: torch.Tensor) -> _Origin:
        """Returns a tensor's origin. Memory that no operator made is a kernel's, unless it holds just one number."""
        if not _dense(tensor) or (known := self._blocks.get(tensor.untyped_storage())) is None:
            return _Origin.KERNEL if tensor.numel() > 1 else _Origin.CONSTANT
        origin, sample = known
        return origin if origin is _Origin.KERNEL or torch.equal(sample, _sample(tensor)) else _Origin.KERNEL

    def _note(self, tensor: torch.Tensor, origin: _Origin) -> None:
        self._blocks[tensor.untyped_storage()] = origin, _sample(tensor)

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        name, kwargs = operator_name(func), kwargs or {}
        if func.is_view or name == "aten::set_":
            return func(*args, **kwargs)
        origin = max(map(self.of, _dense([args, list(kwargs.values())])), default=_Origin.CONSTANT)
        result = func(*args, **kwargs)
        if "empty" in name or name.endswith("_like") or "::new_" in name:  # These read only a shape.
            origin = _Origin.CONSTANT
        if "empty" in name and name.startswith(_STOCK):  # The block may hold the right values from an earlier call.
            for tensor in _dense(result):
                _bytes_of(tensor).fill_(_FILLER)
        parameters = schema_of(func).arguments
        given = dict(zip((parameter.name for parameter in parameters), args, strict=False)) | kwargs
        written = [given.get(item.name) for item in parameters if item.alias_info and item.alias_info.is_write]
        for tensor in _dense([result, written]):
            self._note(tensor, origin if name.startswith(_STOCK) else _Origin.KERNEL)
        return result
