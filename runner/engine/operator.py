"""The thing under test, behind one interface."""

from collections.abc import Callable, Sequence
from typing import Any, Protocol

from runner.devices.base import Device
from runner.expr.evaluate import STEP_FILE, Steps
from runner.reference.inputs import Inputs
from runner.spec.case import KERNEL, RESULT

Compile = Callable[[Callable[..., Any]], Callable[..., Any]]


class Operator(Protocol):
    """Takes inputs that are already on the device, and gives results. Guards and gradients are the caller's job."""

    arguments: tuple[str, ...]  # the inputs and constants that it takes, in order
    code: str  # the same text for the same work
    calls_user_code: bool  # which may keep a result's memory, or change torch's settings
    allocates_in_python: bool  # so that its own calls of torch.empty can be guarded

    def __call__(self, values: Sequence[Any]) -> Any:
        """Its result, or a tuple, list or dict of them. None if it only overwrites its inputs."""

    def place_of(self, error: BaseException) -> str:
        """Where in the case's file an error of its own arose, as words that can follow "the op"."""


class TorchOperator:
    """A case's steps as a Python function of torch tensors, compiled if `compile` is given."""

    def __init__(self, inputs: Inputs, steps: Steps, device: Device, compile: Compile | None = None) -> None:
        self.steps, self.file = steps, inputs.case.template.file
        with inputs.errors_at("the op", steps[0][1].line):
            function, self.arguments = device.library.function(steps)
        self._compile = compile if KERNEL in self.arguments else None  # a Python kernel, without its wrapping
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
