"""A Python kernel and its reference as functions of a case's inputs, with their results in one order."""

import contextlib
import copy
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from runner.devices.torch_state import Settings
from runner.dtypes import FP32, FP64, DType, find_dtype
from runner.engine.arguments import Arguments, in_a_module
from runner.engine.operator import Compile
from runner.errors import CaseStopped
from runner.reference.outputs import Key, keyed, results_of
from runner.reference.widening import Widening, dtype_as_written
from runner.tensors.definitions import current_caller
from runner.tensors.structure import Path, tensors_by_path
from runner.tensors.torch_bridge import torch


class Reference:
    """Its first call shows what the kernel is to give."""

    def __init__(self, function: Callable[..., Any], arguments: Arguments, settings: Settings) -> None:
        self.function, self.arguments, self.settings = function, arguments, settings
        self.keys: list[Key] = []  # of its results, and then of the tensors that it puts into its arguments
        self.dtypes: list[DType | None] = []  # that those would have had
        self.stand_ins: list[str] = []  # the inputs that it returns, for a kernel that returns nothing
        self.rebound: list[Path] = []  # where in its arguments it puts a new tensor, as in `state["m"] = ...`
        self.replaced: list[str] = []  # the inputs that stood there
        self._has_run = self._needs_real_dtypes = False

    def __call__(self, *inputs: Any) -> list[Any]:
        """Native code counts on the dtypes that it is cast to, so a reference that cannot be widened runs plainly."""
        if not self._needs_real_dtypes:
            try:
                return self._call(inputs, Widening(current_caller().store))
            except Exception:
                if self._has_run:
                    raise
                self._needs_real_dtypes = True
        return self._call(inputs, None)

    def _call(self, inputs: Sequence[Any], widening: Widening | None) -> list[Any]:
        function, args, kwargs = self.arguments.rebuilt(self.function, _dressed(inputs, self.arguments))
        before = tensors_by_path((args, kwargs))
        with torch.set_grad_enabled(self.settings.grad), widening or contextlib.nullcontext():
            result = function(*args, **kwargs)
        found, after = [] if result is None else keyed(result), tensors_by_path((args, kwargs))
        rebound = [path for path, one in after.items() if one is not before.get(path) and not in_a_module(path)]
        values = [*(value for _, value in found), *(after[path] for path in rebound)]
        results = [_comparable(widening.result(value) if widening else value) for value in values]
        if not self._has_run:
            self._has_run, self.rebound = True, rebound
            self.keys = [*(key for key, _ in found), *(("new", *map(str, path[1:])) for path in rebound)]
            self.dtypes = [self._dtype_of(value) for value in results]
            names = {id(one): name for name, one in zip(self.arguments.names, inputs, strict=True)}
            self.replaced = [names[id(before[path])] for path in rebound if id(before.get(path)) in names]
            self.stand_ins = [names[id(value)] for value in values if id(value) in names]
        return results

    def _dtype_of(self, result: Any) -> DType | None:
        """A float64 result of narrower arguments says only that the reference is careful, so theirs will do."""
        if not isinstance(result, torch.Tensor | np.ndarray | np.generic | float):
            return None
        dtype = find_dtype(dtype_as_written(result) if torch.is_tensor(result) else np.asarray(result).dtype.name)
        if dtype is None or dtype.real is not FP64:
            return dtype
        given = [find_dtype(one.dtype if torch.is_tensor(one) else one.dtype.name) for one in self.arguments.tensors]
        floats = [one.real for one in given if one and one.inexact and one.bits >= 16]
        narrowest = min(floats, key=lambda one: one.bits, default=FP32)
        return dtype if narrowest is FP64 else find_dtype("complex64") if dtype.is_complex else narrowest


class Kernel:
    """It runs under the caller's own settings, such as autocast. `error` is what it last raised."""

    def __init__(self, function: Callable[..., Any], reference: Reference) -> None:
        self.function, self.reference, self.arguments = function, reference, reference.arguments
        self.first_tensors: list[Any] = []  # the copies that its first call was given
        self.error: BaseException | None = None
        self._inference, self._device = torch.is_inference_mode_enabled(), torch.get_default_device()
        self._compile: Compile | None = None
        self._errors_to = self

    def compiled(self, compile: Compile) -> "Kernel":
        other = copy.copy(self)
        other._compile = compile
        return other

    def __call__(self, *inputs: Any) -> list[Any] | None:
        self.first_tensors += inputs[len(self.first_tensors) :]
        function, args, kwargs = self.arguments.rebuilt(self.function, _dressed(inputs, self.arguments))
        before = tensors_by_path((args, kwargs))
        with contextlib.ExitStack() as stack:
            if self._inference:
                stack.enter_context(torch.inference_mode())
            if self._device.type != "cpu":
                stack.enter_context(self._device)
            replace(self.reference.settings, threads=torch.get_num_threads()).apply()  # the engine undoes this
            try:
                result = (self._compile(function) if self._compile else function)(*args, **kwargs)
            except Exception as error:
                self._errors_to.error = error
                raise
        after = tensors_by_path((args, kwargs))
        for path in before.keys() - set(self.reference.rebound):
            if after.get(path) is not before[path] and not in_a_module(path):
                raise CaseStopped(f"the kernel replaced the tensor at {path[1:]} in its arguments", "fail")
        return self._in_order(result, inputs, [after.get(path) for path in self.reference.rebound])

    def _in_order(self, result: Any, inputs: Sequence[Any], rebound: list[Any]) -> list[Any] | None:
        """An op in place may return what it overwrote or nothing, whichever the reference does."""
        reference = self.reference
        keys = reference.keys[: len(reference.keys) - len(rebound)]
        results = results_of(result, keys)
        if not results and len(reference.stand_ins) == len(keys):
            results = [inputs[self.arguments.names.index(name)] for name in reference.stand_ins]
        elif not keys and all(any(one is given for given in inputs) for one in results):
            results = []
        return [*map(_comparable, results), *rebound] or None


def _dressed(inputs: Sequence[Any], arguments: Arguments) -> Sequence[Any]:
    """With what else the caller's tensors carry: attributes, a gradient, and the wish for one."""
    for new, old in zip(inputs, arguments.tensors, strict=True):
        if torch.is_tensor(new):
            vars(new).update({name: value for name, value in vars(old).items() if name not in vars(new)})
            if old.requires_grad and not new.requires_grad and old.is_leaf:
                new.requires_grad_()
            if old.is_leaf and old.grad is not None and old.shape == new.shape:
                new.grad = old.grad.to(new.device, new.dtype, copy=True)
    return inputs


def _comparable(result: Any) -> Any:
    """A quantised tensor is judged by the values that it stands for, so that its scale counts too."""
    return result.dequantize() if torch.is_tensor(result) and result.is_quantized else result
