"""This module turns a task into a case that draws its inputs and its parameters."""

import contextlib
import functools
import math
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from runner.convert.choices import Choices, is_function
from runner.convert.draft import Draft
from runner.convert.generated import add_candidate, note_size
from runner.convert.kernelbench.sizes import TracedSize, scaled_down, text_of
from runner.convert.kernelbench.task import KernelBenchTask, Trial, running
from runner.convert.kernelbench.tracing import DRAW, Drawing, Shapes, code_of
from runner.convert.refusal import Kind, Unconvertible
from runner.dtypes import FP32, dtype_named
from runner.imports import find_import
from runner.tensors.parameters import constructed, is_constant
from runner.tensors.torch_bridge import tensors_in, torch

_TRIAL = 1 << 14  # A task is scaled down to this many elements to try its reference.
_LARGEST_TRIAL = 1 << 24


def fill(path: Path, draft: Draft, choices: Choices) -> None:
    own = find_import(str(path))
    candidate = (choices.op or "").replace("{name}", own.root).strip()
    if not is_function(candidate):
        fix = "name the candidate's class with --op, as in candidate.ModelNew"
        raise Unconvertible(f"a task holds no kernel to test; {fix}", Kind.NO_OP)
    if choices.golden:
        raise Unconvertible("a task's golden is its Model, so leave out --golden", Kind.UNSUPPORTED)
    draft.modules.append(own)
    add_candidate(draft, choices, candidate)
    for reserved in ("module", *(module.root for module in draft.modules)):
        draft.new_name(reserved)
    task, drawing = KernelBenchTask(path, draft.new_name), Drawing("meta")
    sizes, small = _sizes(task, choices.elements, draft)
    values, arguments = task.inputs(sizes, drawing), task.init_inputs(sizes)
    floats = [dtype_named(tensor.dtype) for tensor in tensors_in(values) if tensor.is_floating_point()]
    draft.case["dtype"] = (floats[0] if floats else FP32).name
    trial = _tried(task, small, drawing, draft)
    passed = _add_inputs(values, task.argument_names, drawing, draft)
    draft.case["second_call"] = list(draft.inputs)
    given = f"{code_of(arguments)}, [{', '.join(_add_parameters(task, arguments, draft))}]"
    draft.case["op"] = f"module({candidate}, {given}, like={own.root}.Model)({', '.join(passed)})"
    draft.case["golden"] = f"module({own.root}.Model, {given})({', '.join(passed)})"
    used = set(re.findall(r"\w+", repr([list(draft.inputs.values()), given, passed])))
    draft.case["let"] = {name: size for name, size in sizes.items() if name in used}
    if trial and trial.written:
        draft.case["mutates"] = [passed[position] for position in trial.written]
    dtypes = list(map(dtype_named, trial.dtypes if trial else ()))
    if any(dtype.inexact and dtype.name != draft.case["dtype"] for dtype in dtypes):
        draft.set_outputs(dtypes)


def _sizes(task: KernelBenchTask, elements: int | None, draft: Draft) -> tuple[dict[str, int], dict[str, int] | None]:
    """Gives the sizes of the case, and those at which the reference is small enough to be tried, if there are any."""
    forward = task.footprint(task.sizes) is not None  # A model that reads a value cannot run without any.
    measure = functools.partial(task.footprint, forward=forward)
    if measure(task.sizes) is None:
        return task.sizes, None
    sizes, largest = scaled_down(task.sizes, elements or 2**63, measure)
    note_size(draft, largest, elements)
    small, least = scaled_down(sizes, _TRIAL, measure)
    return sizes, small if least <= _LARGEST_TRIAL else None


def _tried(task: KernelBenchTask, sizes: Mapping[str, int] | None, drawing: Drawing, draft: Draft) -> Trial | None:
    """Makes plain draws from `rand` normal, if the reference takes those: on positive data, `x` passes for a ReLU."""
    plain = [position for position, draw in enumerate(drawing.draws) if draw.is_plain]
    trial = None
    for signed in (plain, []) if sizes is not None else ():
        with contextlib.suppress(Unconvertible):
            trial = task.tried(sizes or {}, signed)
            if trial.is_finite:
                for position in signed:
                    drawing.draws[position].key = "normal"
                    draft.note("torch.rand became a normal draw, so that negative values are tested too")
                break
    if trial is None:
        draft.note("the reference could not be tried at a small size, so the inputs keep their ranges")
    elif trial.is_random:
        said = "the reference draws random numbers, as dropout does, so it gives no one right result"
        raise Unconvertible(f"{said}; write a case with `follows`", Kind.UNSUPPORTED)
    return trial


def _written(numbers: list[Any]) -> list[Any]:
    return [text_of(number) if isinstance(number, TracedSize) else number for number in numbers]


def _add_inputs(values: list[Any], names: list[str], drawing: Drawing, draft: Draft) -> list[str]:
    """Adds an input for each draw and for each tensor that is made from them. Gives the arguments of `forward`."""
    named: dict[str, tuple[str, torch.Tensor]] = {}  # The key is the tensor's expression.

    def passed(wanted: str, value: Any) -> str:
        if isinstance(value, list | tuple) and any(True for _ in tensors_in(value)):
            return f"[{', '.join(passed(f'{wanted}_{at}', item) for at, item in enumerate(value))}]"
        if not isinstance(value, torch.Tensor):
            return code_of(value)
        if (expression := drawing.expression(value)) not in named:
            named[expression] = draft.new_name(wanted), value
        return named[expression][0]

    def dtype_key(tensor: torch.Tensor) -> dict[str, str]:
        return {"dtype": dtype_named(tensor.dtype).name}

    arguments = [passed(names[at] if at < len(names) else f"x{at}", value) for at, value in enumerate(values)]
    drawn = []
    for position, draw in enumerate(drawing.draws):
        drawn.append(named.pop(f"\1{position}\1", [None])[0] or draft.new_name(f"drawn{position}"))
        value = _written(draw.value) if isinstance(draw.value, list) else draw.value
        draft.inputs[drawn[-1]] = {"shape": _written(draw.shape), draw.key: value} | dtype_key(draw.tensor)
    for expression, (name, tensor) in named.items():
        draft.inputs[name] = {"values": DRAW.sub(lambda found: drawn[int(found[1])], expression)} | dtype_key(tensor)
    return arguments


def _add_parameters(task: KernelBenchTask, arguments: list[Any], draft: Draft) -> list[str]:
    """Adds an input for each of the model's parameters, and returns their names.

    Each is drawn with the spread that the model gives it. One that starts as a constant is spread around that.
    """
    with running("Model"), Shapes() as shapes:
        model = constructed(task.model, arguments)
    names: list[str] = []
    for path, parameter in model.named_parameters():
        if not parameter.is_floating_point():
            raise Unconvertible(f"the parameter {path} is {parameter.dtype}, not a float", Kind.UNSUPPORTED)
        values = parameter.detach().float()
        mean, spread = float(values.mean()), 0.0 if is_constant(values) else float(values.std())
        if not math.isfinite(mean + spread):  # The parameter was left empty.
            mean, spread = 0, 1
        normal = (0 if abs(mean) < spread else mean), spread or abs(mean) / 2 or 0.5
        names.append(draft.new_name(re.sub(r"\W", "_", path), f"parameter{len(names)}"))
        draft.inputs[names[-1]] = {
            "shape": _written(shapes.of(parameter)),
            "normal": [float(f"{number:.2g}") or 0 for number in normal],
        }
    return names
