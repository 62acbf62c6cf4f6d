"""Puts the thing under test behind one interface."""

from collections.abc import Callable, Sequence
from typing import Any, Protocol

from runner.devices.base import Device
from runner.expr.evaluate import STEP_FILE, Steps
from runner.reference.inputs import Inputs
from runner.spec.case import KERNEL, RESULT

Compile = Callable[[Callable[..., Any]], Callable[..., Any]]


class Operator(Protocol):
    """Takes inputs that are already on the device, and gives results. Guards and gradients are the caller's job."""

    arguments: tuple[str, ...]  # It takes these inputs and constants, in this order.
    code: str  # This text is the same for the same work.
    calls_user_code: bool  # A user's code may keep a result's memory, or change torch's settings.
    allocates_in_python: bool  # If so, its own calls of torch.empty can be guarded.

    def __call__(self, values: Sequence[Any]) -> Any:
        """Returns a result, or a tuple, list or dict of them, or None if the op only overwrites its inputs."""

    def place_of(self, error: BaseException) -> str:
        """Says where in the case's file an error of the op arose, in words that can follow "the op"."""


class TorchOperator:
    """Runs a case's steps as a Python function of torch tensors, which is compiled if `compile` is given."""

    def __init__(self, inputs: Inputs, steps: Steps, device: Device, compile: Compile | None = None) -> None:
        self.steps, self.file = steps, inputs.case.template.file
        with inputs.errors_at("the op", steps[0][1].line):
            function, self.arguments = device.library.function(steps)
        # A Python kernel is compiled by itself, without its wrapping.
        self._compile = compile if KERNEL in self.arguments else None
        self._function = compile(function) if compile and not self._compile else function
        self.code = "\n".join(step.code for _, step in steps)
        self.calls_user_code = any(step.calls_user_code for _, step in steps)
        self.allocates_in_python = not compile and (self.calls_user_code or any(step.allocates for _, step in steps))

    def __call__(self, values: Sequence[Any]) -> Any:
        if self._compile:
            values = [values[0].compiled(self._compile), *values[1:]]
        return self._function(*values)

    def place_of(self, error: BaseException) -> str:
        frame = error.__traceback__
        while frame and frame.tb_frame.f_code.co_filename != STEP_FILE:
            frame = frame.tb_next
        name, step = self.steps[min(max(frame.tb_lineno - 2, 0), len(self.steps) - 1) if frame else -1]
        named = f"'s step '{name}'" if frame and name != RESULT else ""
        return f"{named} ({self.file}:{step.line})"
