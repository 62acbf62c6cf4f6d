"""This module evaluates an op on the CPU. Each NPU operator in it gives zeros, shaped by its meta kernel."""

import contextlib
import functools
from collections import ChainMap
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any, NoReturn

from runner.check.npu_schemas import CHIPS, CONSTANTS, Wheel, name_in
from runner.check.npu_signatures import Mismatch, Unchecked, accepting, is_constant, overloads_of
from runner.devices.base import CPU
from runner.devices.placement import Placed
from runner.errors import describe
from runner.expr.allowlist import needs_npu
from runner.expr.evaluate import Steps
from runner.expr.steps import Interpreter
from runner.expr.types import Expression
from runner.reference.inputs import Inputs, LazyDict
from runner.reference.outputs import flatten
from runner.tensors.host_tensor import HostTensor, each
from runner.tensors.torch_bridge import torch
from runner.tensors.torch_functions import Library, working_in
from runner.tensors.torch_private import schema_of


class MetaRefused(Exception):
    """A meta kernel raised an error. Meta kernels are stricter than the real ones in places, and laxer in others."""


class DryRun(Library):
    """A dry run evaluates an op's steps on the CPU, with meta kernels in place of the NPU's operators."""

    def __init__(self, inputs: Inputs, steps: Steps, wheel: Wheel | None) -> None:
        super().__init__()
        self.inputs, self.steps, self.wheel = inputs, steps, wheel
        self.line = 0  # This is the line of the step that is being evaluated.
        self.given = LazyDict(inputs.constants, lambda name: each(inputs.data[name], _on_cpu))
        self.results: list[Any] = []
        self.finished = False
        self._unseen = {symbol for _, step in steps for symbol in step.symbols if needs_npu(symbol)}

    @property
    def matches_schemas(self) -> bool:
        return self.finished or all(map(is_constant, self._unseen))

    def evaluate_all(self) -> None:
        """Evaluates every step into `results`, or raises Mismatch, Unchecked or MetaRefused."""
        with working_in(torch.float32):
            result = Interpreter(self.evaluate, self._errors_at).run(self.steps, ChainMap({}, self.given))
        self.results = [] if result is None and self.inputs.case.template.mutates else flatten(result)
        self.finished = True

    @contextlib.contextmanager
    def _errors_at(self, name: str, step: Expression) -> Iterator[None]:
        self.line = step.line
        try:
            yield
        except (Mismatch, Unchecked, MetaRefused):
            raise
        except Exception as error:
            raise Unchecked(f"on the CPU, the op raised {describe(error, 300)}") from error

    def resolve(self, symbol: str) -> Any:
        if is_constant(symbol):
            return CONSTANTS[name_in(symbol)]
        if needs_npu(symbol):
            return functools.partial(self._call, symbol)
        found = super().resolve(symbol)
        return functools.partial(_decline, symbol) if symbol.startswith("module.") and callable(found) else found

    def _call(self, symbol: str, /, *args: Any, **keywords: Any) -> Any:
        assert self.wheel
        args, keywords = _mapped(args, _hollow), {name: _mapped(value, _hollow) for name, value in keywords.items()}
        self._unseen.add(symbol)
        overload = accepting(overloads_of(symbol, self.wheel), args, keywords, self.wheel)
        self._unseen.remove(symbol)
        if not schema_of(overload).returns:  # The operator only overwrites its arguments.
            return None
        socs = self.inputs.case.template.socs
        chips = [number for name, number in CHIPS.items() if any(soc.startswith(name) for soc in socs)]
        errors = []
        for chip in chips or CHIPS.values():
            self.wheel.chip = chip
            try:
                with contextlib.redirect_stdout(None):  # Some meta kernels print.
                    return _mapped(overload(*args, **keywords), lambda meta: torch.zeros(meta.shape, dtype=meta.dtype))
            except NotImplementedError:
                why = f": {self.wheel.flaw}" if self.wheel.flaw else ""
                raise Unchecked(f"torch_npu has no meta kernel for {name_in(symbol)}{why}") from None
            except Exception as error:
                if isinstance(error, TypeError) and "required positional" in str(error):
                    # The call from torch omits defaults.
                    raise Unchecked(f"the meta kernel of {name_in(symbol)} lacks a default of its schema") from None
                errors.append(error)
        raise MetaRefused(f"the meta kernel of {name_in(symbol)} raised {describe(errors[0], 500)}")


def _on_cpu(host: HostTensor) -> Any:
    return Placed("", replace(host, format=None), CPU, False).value


def _decline(symbol: str, /, *args: Any, **keywords: Any) -> NoReturn:
    raise Unchecked(f"the op calls {symbol.removeprefix('module.')}, which may need a device")


def _hollow(tensor: torch.Tensor) -> torch.Tensor:
    return torch.empty_strided(tensor.shape, tensor.stride(), dtype=tensor.dtype, device="meta")


def _mapped(value: Any, function: Callable[[torch.Tensor], torch.Tensor]) -> Any:
    if isinstance(value, list | tuple):
        items = [_mapped(item, function) for item in value]
        return items if isinstance(value, list) else tuple(items)
    return function(value) if isinstance(value, torch.Tensor) else value
