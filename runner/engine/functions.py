"""Describes a kernel and a reference that are Python functions as a case, which the engine then runs as any other.

The reference runs first. What it returns, overwrites and can differentiate becomes the case's `outputs`, `mutates` and
`grad`, and that run serves as the golden.
"""

import contextlib
import os
import random
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from runner.devices.base import CPU, Device
from runner.devices.discovery import open_device
from runner.devices.torch_state import Settings, default_settings
from runner.engine.arguments import Arguments, identifier_for
from runner.engine.callables import Kernel, Reference
from runner.engine.engine import Engine
from runner.engine.task import EngineOptions, Task
from runner.errors import BadInput, CaseStopped
from runner.expr.parse import Expression, identifier
from runner.load.options import LoadOptions
from runner.load.outputs import output_tables
from runner.load.standard_cache import current_choices
from runner.load.suite import cases_of
from runner.load.yaml_io import Document
from runner.reference.expected import first_golden
from runner.reference.golden import Golden
from runner.reference.inputs import Inputs
from runner.reference.outputs import has_names
from runner.results.build import case_record
from runner.results.types import CaseRecord
from runner.spec.case import KERNEL, REFERENCE, RESULT, Case
from runner.spec.chip import Chip
from runner.tensors.torch_bridge import torch

_FROM_THE_CALL = ("op", "program", "golden", "inputs", "matrix", "where", "seeds", "sequence", "definitions", "variant")
_SHAPING_THE_GOLDEN = ("dtype", "let", "golden_dtype", "grad")


class FunctionCase:
    """Describes and runs one call of `check_op`. Make it in the caller's own settings, which the kernel runs under."""

    def __init__(
        self,
        kernel: Callable[..., Any],
        reference: Callable[..., Any],
        args: Sequence[Any],
        kwargs: Mapping[str, Any],
        keys: Mapping[str, Any],
        standard: Any = None,
    ) -> None:
        for key in keys.keys() & {*_FROM_THE_CALL, "timeout", "ranks"}:
            why = "the call itself says that" if key in _FROM_THE_CALL else "the kernel runs in your own process"
            raise BadInput(f"case= cannot have the key `{key}`, as {why}")
        self.keys, self._choices = dict(keys), current_choices()
        self.standards = () if standard is None else self._choices.standards(standard)
        self.arguments = Arguments(kernel, reference, args, kwargs)
        self.reference = Reference(reference, self.arguments, Settings.now())
        self.kernel = Kernel(kernel, self.reference, bool(self.arguments.wrt) and "grad" not in keys)

    def run(self, vary: Callable[[Case], list[Case]] | None = None, chips: tuple[Chip, ...] = ()) -> list[CaseRecord]:
        """Returns the record of the case, or of each variant. The caller's tensors end as the kernel left them."""
        with _as_in_a_worker(self.arguments.device) as device:
            try:
                case, golden = self.described(varied=vary is not None)
            except CaseStopped as stop:
                self.kernel.error = stop.__cause__
                return [case_record("", "", 0, stop.status, str(stop), {})]
            engine = Engine(EngineOptions(golden_device="cpu", chips=chips), device, lambda phase: None)
            given = self.arguments.hosts(device)
            tasks = [
                Task(each_case, given=given, golden=None if each_case.variant else golden)
                for each_case in (vary(case) if vary else [case])
            ]
            records = [engine.run(task) for task in tasks]
        self.arguments.update(self.kernel.first_tensors)
        return records

    def described(self, varied: bool = False) -> tuple[Case, Golden | None]:
        """Returns the case, and its golden if that has run. Raises CaseStopped if the reference raises."""
        arguments, reference, keys = self.arguments, self.reference, self.keys
        document = {"inputs": arguments.described(varied)} | ({"grad": arguments.wrt} if arguments.wrt else {})
        if "raises" in keys:
            return self._case(document | keys), None
        sketch = self._case(document | {key: keys[key] for key in _SHAPING_THE_GOLDEN if key in keys})
        golden = first_golden(Inputs(sketch, 0, given=arguments.hosts(CPU)), {})
        changed = golden.changed_inputs()
        reference.stand_ins = reference.stand_ins or list(keys.get("mutates", ()))
        written = keys.get("mutates", ())
        mutates = dict.fromkeys([*changed, *reference.replaced]) | (
            dict.fromkeys(written) if isinstance(written, list) else dict(written)
        )
        outputs, inferred = self._outputs(golden, mutates)
        document |= keys | {"outputs": outputs, "mutates": mutates}
        if "grad" not in keys:
            smooth = [
                name
                for name, result in zip(outputs, golden.results, strict=False)
                if getattr(result, "requires_grad", 0)
            ]
            smooth = [name for name in smooth if not outputs[name].keys() & {"ignore", "actual"}]
            document["grad"] = arguments.wrt and smooth and {"wrt": arguments.wrt, "of": smooth}
        document = {key: value for key, value in document.items() if value or key in keys}
        return self._case(document, inferred), None if "batch" in keys else golden

    def _outputs(self, golden: Golden, mutates: Mapping[str, Any]) -> tuple[dict[str, Any], frozenset[str]]:
        """Returns the case's `outputs`, and the names of those whose dtype is the reference's."""
        reference, paths = self.reference, self.reference.keys
        names: list[str] = []
        for position, path in enumerate(paths):
            plain = "out" if len(paths) == 1 else f"out{position}"
            names.append(identifier_for(path if has_names([path]) else [plain], [*names, *self.arguments.names]))
        written = output_tables(self.keys)
        own = [name for name in written if name not in mutates and not name.startswith("grad.")]
        if not set(own) <= set(names):  # The caller names them by position, as a case does.
            if has_names(paths) or len(own) != len(names):
                raise BadInput(f"case= names the outputs {', '.join(own)}, but the reference gives {', '.join(names)}")
            names = own
        outputs: dict[str, Any] = {}
        for name, value, dtype in zip(names, golden.results, reference.dtypes, strict=True):
            outputs[name] = {"ignore": True} if value is None else {"dtype": dtype.name} if dtype else {}
        outputs |= {name: {"ignore": True} for name in reference.replaced}
        inferred = frozenset(name for name in names if "dtype" not in written.get(name, {}))
        return outputs | {name: outputs.get(name, {}) | table for name, table in written.items()}, inferred

    def _case(self, document: dict[str, Any], inferred: frozenset[str] = frozenset()) -> Case:
        code = getattr(self.reference.function, "__code__", None)
        file, line = (code.co_filename, code.co_firstlineno) if code else ("the reference", 1)
        names, standards, catalogue = self.arguments.names, self.standards, self._choices

        def load() -> Case:
            data = {"name": "call", "op": 0, "golden": 0} | document | ({} if names else {"inputs": {}})
            source = Document(Path(os.getcwd(), "case"), "case=", 1, data, catalogue.problems)
            case, *others = cases_of([source], catalogue, LoadOptions())
            if others:
                raise BadInput("case= describes one call, so none of its keys may list several values")
            template = replace(
                case.template,
                op=((RESULT, _call_of("kernel", names, line)),),
                golden=((RESULT, _call_of("reference", names, line)),),
                results=tuple(replace(output, or_wider=output.name in inferred) for output in case.template.results),
            )
            if standards:
                template = replace(template, standards=replace(template.standards, chosen=standards))
            return replace(case, template=replace(template, file=file, line=line))

        case = catalogue.kept((document, sorted(inferred), list(map(id, standards)), file, line), load)
        return replace(case, values={**case.values, KERNEL: self.kernel, REFERENCE: self.reference})


def _call_of(role: str, names: Sequence[str], line: int) -> Expression:
    """Builds the expression that calls the kernel or the reference. Its symbol marks it as a user's code."""
    symbol, variables = f"module.runner.engine.callables.{role.title()}.__call__", (f"_{role}", *names)
    code = f"{identifier(symbol)}({', '.join(variables)})"
    return Expression(f"{role}({', '.join(names)})", code, variables, (symbol,), line=line)


@contextlib.contextmanager
def _as_in_a_worker(name: str) -> Iterator[Device]:
    """Opens the device with torch's defaults. The caller gets back its settings, switches and random generators."""
    device = open_device(name)
    states = random.getstate(), np.random.get_state()
    forked = torch.random.fork_rng([] if device is CPU else [int(name.partition(":")[2])], device_type=device.kind)
    with device.lent(), default_settings(), forked:
        try:
            yield device
        finally:
            random.setstate(states[0])
            np.random.set_state(states[1])
