"""Wraps a Python kernel and its reference as functions of a case's inputs that give their results in one order."""

import contextlib
import copy
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from runner.devices.precision import Precision
from runner.devices.torch_state import Settings
from runner.dtypes import FP32, FP64, DType, find_dtype
from runner.engine.arguments import Arguments, in_a_module
from runner.engine.operator import Compile
from runner.errors import CaseStopped
from runner.reference.outputs import Key, keyed, results_of
from runner.reference.widening import Widening, dtype_as_written, holds
from runner.tensors.definitions import current_caller
from runner.tensors.structure import Path, tensors_by_path
from runner.tensors.torch_bridge import torch

_LABELS = str, torch.dtype, torch.device


class Reference:
    """Wraps the caller's reference function. Its first call shows what the kernel has to give."""

    def __init__(self, function: Callable[..., Any], arguments: Arguments, settings: Settings) -> None:
        self.function, self.arguments, self.settings = function, arguments, settings
        # These are the keys of its results, and then of the tensors that it puts into its arguments.
        self.keys: list[Key] = []
        self.dtypes: list[DType | None] = []  # These are the dtypes that its results would have had without widening.
        # It returns these inputs, which stand in for the results of a kernel that returns nothing.
        self.stand_ins: list[str] = []
        # At these places in its arguments it puts a new tensor, as in `state["m"] = ...`.
        self.rebound: list[Path] = []
        self.replaced: list[str] = []  # These inputs stood at those places before.
        # These are its results that are not numbers, such as a layout's name, by position.
        self.labels: dict[int, str | torch.dtype | torch.device] = {}
        self.has_gradient = False
        # These are the tensors from outside that it left alone, each with a copy.
        self.only_read: list[tuple[torch.Tensor, torch.Tensor]] = []
        self._has_run = self._needs_real_dtypes = False

    def __call__(self, *inputs: Any) -> list[Any]:
        """Runs the reference in wide floats, or as it is written if that raises.

        Native code counts on the dtypes that its arguments are cast to, so it cannot be widened.
        """
        if not self._needs_real_dtypes:
            try:
                return self._call(inputs, Widening(current_caller().store, self.arguments.device))
            except Exception:
                if self._has_run:
                    raise
                self._needs_real_dtypes = True
        return self._call(inputs, None)

    def _call(self, inputs: Sequence[Any], widening: Widening | None) -> list[Any]:
        function, args, kwargs = self.arguments.rebuilt(self.function, _dressed(inputs, self.arguments))
        before = tensors_by_path((args, kwargs))
        graphs = {path: getattr(tensor, "grad_fn", None) for path, tensor in before.items()}
        with self.settings.for_a_reference(), widening or contextlib.nullcontext():
            result = function(*args, **kwargs)
        found, after = [] if result is None else keyed(result), tensors_by_path((args, kwargs))
        returned = [value for _, value in found]
        names = {id(tensor): name for name, tensor in zip(self.arguments.names, inputs, strict=True)}

        def is_a_result(path: Path, tensor: Any) -> bool:
            """Says whether a tensor is new, or was overwritten in a way that comparing inputs would not fully check."""
            if tensor is not before.get(path):
                return not in_a_module(path)
            if id(tensor) not in names:
                return bool(widening and widening.wrote_into(tensor))
            is_returned = any(tensor is value for value in returned)
            return getattr(tensor, "grad_fn", None) is not graphs[path] and not is_returned

        if not self._has_run:
            self.rebound = [path for path, tensor in after.items() if is_a_result(path, tensor)]
            self.labels = {at: value for at, value in enumerate(returned) if isinstance(value, _LABELS)}
        values = [*(None if at in self.labels else value for at, value in enumerate(returned))]
        values += [after[path] for path in self.rebound]
        results = [_comparable(widening.result(value) if widening else value) for value in values]
        if widening:
            widening.cover_backward(results)
        if not self._has_run:
            self._has_run = True
            self.keys = [*(key for key, _ in found), *(("new", *map(str, path[1:])) for path in self.rebound)]
            self.dtypes = [self._dtype_of(value) for value in results]
            gone = [before.get(path) for path in self.rebound if before.get(path) is not after[path]]
            self.replaced = [names[id(tensor)] for tensor in gone if id(tensor) in names]
            self.stand_ins = [names[id(value)] for value in returned if id(value) in names]
            self.has_gradient = any(getattr(value, "requires_grad", False) for value in results)
            self.only_read = widening.only_read() if widening else []
        return results

    def _dtype_of(self, result: Any) -> DType | None:
        """Returns the dtype in which the kernel should give this result.

        A float64 result of narrower arguments says only that the reference is careful, so their dtype will do.
        """
        if not isinstance(result, torch.Tensor | np.ndarray | np.generic | float):
            return None
        dtype = find_dtype(dtype_as_written(result) if torch.is_tensor(result) else np.asarray(result).dtype.name)
        if dtype is None or dtype.real is not FP64:
            return dtype
        given = [
            find_dtype(tensor.dtype if torch.is_tensor(tensor) else tensor.dtype.name)
            for tensor in self.arguments.tensors
        ]
        floats = [kind.real for kind in given if kind and kind.inexact and kind.bits >= 16]
        narrowest = min(floats, key=lambda kind: kind.bits, default=FP32)
        return dtype if narrowest is FP64 else find_dtype("complex64") if dtype.is_complex else narrowest


class Kernel:
    """Wraps the caller's kernel, which runs under the caller's own settings, such as autocast.

    `error` is what it last raised.
    """

    def __init__(self, function: Callable[..., Any], reference: Reference, wants_gradients: bool) -> None:
        self.wants_gradients = wants_gradients
        self.function, self.reference, self.arguments = function, reference, reference.arguments
        self.first_tensors: list[Any] = []  # These are the copies that its first call was given.
        self.error: BaseException | None = None
        self._inference, self._device = torch.is_inference_mode_enabled(), torch.get_default_device()
        self._compile: Compile | None = None
        self._original: Kernel | None = None  # A compiled copy tells this kernel of its errors.
        self.plain_arguments = self.arguments.call  # A number among these may stand for a size.

    def compiled(self, compile: Compile) -> "Kernel":
        other = copy.copy(self)
        other._compile, other._original = compile, self._original or self
        return other

    def __call__(self, *inputs: Any) -> list[Any] | None:
        is_first = not self.first_tensors
        self.first_tensors += inputs[len(self.first_tensors) :]
        function, args, kwargs = self.arguments.rebuilt(self.function, _dressed(inputs, self.arguments))
        before = tensors_by_path((args, kwargs))
        with contextlib.ExitStack() as stack:
            if self._inference:
                stack.enter_context(torch.inference_mode())
            if self._device.type != "cpu":
                stack.enter_context(self._device)
            settings = replace(self.reference.settings, threads=torch.get_num_threads())
            if self.arguments.device != "cpu":  # On an accelerator, the case's switches have decided on TF32.
                settings = replace(settings, precision=Precision.now())
            settings.apply()  # The engine undoes this.
            try:
                result = (self._compile(function) if self._compile else function)(*args, **kwargs)
            except Exception as error:
                (self._original or self).error = error
                raise
        after = tensors_by_path((args, kwargs))
        for path in before.keys() - set(self.reference.rebound):
            if after.get(path) is not before[path] and not in_a_module(path):
                raise CaseStopped(f"the kernel replaced the tensor at {path[1:]} in its arguments", "fail")
        for original, copied in self.reference.only_read if is_first else ():
            if not holds(original, copied):
                said = f"the kernel changed a tensor of shape {list(copied.shape)} that the reference only reads"
                raise CaseStopped(said, "fail")
        results = self._in_order(result, inputs, [after.get(path) for path in self.reference.rebound])
        computed = [value for value in results if not any(value is given for given in inputs)]
        if self.wants_gradients and not self.reference.has_gradient and any(map(_has_graph, computed)):
            advice = "make the reference differentiable, or call under torch.no_grad()"
            raise CaseStopped(f"the kernel has a gradient, but the reference has none to judge it by; {advice}")
        return results or None

    def _in_order(self, result: Any, inputs: Sequence[Any], rebound: list[Any]) -> list[Any]:
        """Puts the kernel's results in the order of the reference's.

        An op in place may return what it overwrote or nothing, whichever the reference does.
        """
        reference = self.reference
        keys = reference.keys[: len(reference.keys) - len(rebound)]
        results = results_of(result, keys)
        if not results and len(reference.stand_ins) == len(keys):
            results = [inputs[self.arguments.names.index(name)] for name in reference.stand_ins]
        elif not keys and all(any(value is given for given in inputs) for value in results):
            results = []
        for at, label in reference.labels.items() if len(results) == len(keys) else ():
            # A device is not compared, because the reference ran on the host.
            if not isinstance(label, torch.device) and results[at] != label:
                raise CaseStopped(f"the kernel gave {results[at]!r} where the reference gives {label!r}", "fail")
            results[at] = None
        return [*map(_comparable, results), *rebound]


def _has_graph(value: object) -> bool:
    return getattr(value, "grad_fn", None) is not None


def _dressed(inputs: Sequence[Any], arguments: Arguments) -> Sequence[Any]:
    """Gives the inputs what else the caller's tensors carry: attributes, a gradient and `requires_grad`."""
    for new, old in zip(inputs, arguments.tensors, strict=True):
        if torch.is_tensor(new):
            vars(new).update({name: value for name, value in vars(old).items() if name not in vars(new)})
            if old.requires_grad and not new.requires_grad and old.is_leaf:
                new.requires_grad_()
            if old.is_leaf and old.grad is not None and old.shape == new.shape:
                new.grad = old.grad.to(new.device, new.dtype, copy=True)
    return inputs


def _comparable(result: Any) -> Any:
    """Dequantises a quantised tensor, so that its scale is judged too."""
    return result.dequantize() if torch.is_tensor(result) and result.is_quantized else result
