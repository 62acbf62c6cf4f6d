"""Turns the tensors in the arguments of a Python call into the named inputs of a case."""

import contextlib
import inspect
import keyword
import re
from collections.abc import Callable, Collection, Hashable, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from runner.devices.base import Device
from runner.devices.placement import PAD
from runner.dtypes import find_dtype
from runner.shapes import contiguous_strides
from runner.tensors.array import Array, View
from runner.tensors.coerce import as_array
from runner.tensors.host_tensor import HostTensor, InputValues, same_bytes
from runner.tensors.structure import Path, substituted, tensors_by_path, with_variables
from runner.tensors.torch_bridge import torch

_INNARDS = ("_parameters", "_buffers", "_modules")  # A module's tensors are reached through these attributes.


def identifier_for(path: Iterable[object], taken: Collection[str]) -> str:
    """Turns the path to a tensor into a name that a case's expressions can use."""
    name = re.sub(r"\W", "_", "_".join(str(part) for part in path if part not in _INNARDS), flags=re.ASCII).lstrip("_")
    name = name if name.isidentifier() else f"x{name}"
    while name in taken or name in ("got", "dtype", "upstream") or keyword.iskeyword(name):
        name += "_"
    return name


def in_a_module(path: Path) -> bool:
    return any(part in _INNARDS for part in path)


class Arguments:
    """Holds the tensors of a call as a case's inputs.

    A tensor that is given twice is one input. So is a weight that a kernel's module shares with the reference's.

    A quantised, sparse or subclassed tensor is no input, since only its own class knows how to copy it.
    """

    def __init__(
        self, kernel: Callable[..., Any], reference: Callable[..., Any], args: Sequence[Any], kwargs: Mapping[str, Any]
    ) -> None:
        # The containers are copied, so that the call is kept as it is now.
        self.call = substituted((tuple(args), dict(kwargs)), lambda path, tensor: tensor)
        self.names: list[str] = []
        self.tensors: list[Any] = []
        self._position: dict[int, int] = {}  # The key is the identity of the caller's tensor.
        parameters = _parameter_names(reference) or _parameter_names(kernel)
        places: dict[Hashable, int] = {}
        weights: list[str] = []
        found = [
            ((parameters[first] if not by_name and first < len(parameters) else first, *rest), tensor, tensor)
            for (by_name, first, *rest), tensor in tensors_by_path(self.call).items()
        ]
        wants_gradients = torch.is_grad_enabled() and any(_is_trained(tensor) for _, tensor, _ in found)
        self._substitute: Any = with_variables if wants_gradients else substituted
        for path, tensor, twin in [*found, *self._twins(kernel, reference)]:
            if _is_plain(tensor):
                position = places.setdefault(_place_of(tensor), len(self.names))
                self._position[id(tensor)] = self._position[id(twin)] = position
                if position == len(self.names):
                    self.names.append(identifier_for(path, self.names))
                    self.tensors.append(tensor)
                    weights += self.names[-1:] if in_a_module(path) else []
        self._values = [Array(np.array((array := as_array(tensor)).dense()), array.dtype) for tensor in self.tensors]
        pairs = zip(self.names, self.tensors, strict=True)
        wrt = [name for name, tensor in pairs if torch.is_grad_enabled() and getattr(tensor, "requires_grad", False)]
        # A module's weights require gradients by default, so that alone does not ask for a backward pass.
        self.wrt = wrt if set(wrt) - set(weights) else []
        places_used = (str(tensor.device) for tensor in self.tensors if torch.is_tensor(tensor) and not tensor.is_cpu)
        self.device = next(places_used, "cpu")

    def _twins(self, kernel: Callable[..., Any], reference: Callable[..., Any]) -> Iterator[tuple[Path, Any, Any]]:
        """Pairs the two functions' weights: by name and values, or else by values that no other weight has."""
        ours, theirs = self._weights(kernel), self._weights(reference)
        for name, weight in ours.items():
            twins = [twin for twin in theirs.values() if twin is weight]
            if not twins and name in theirs and _are_equal(weight, theirs[name]):
                twins = [theirs[name]]
            elif not twins and _is_trained(weight) and sum(_are_equal(weight, other) for other in ours.values()) == 1:
                twins = [twin for twin in theirs.values() if _is_trained(twin) and _are_equal(weight, twin)]
            if len(twins) == 1:
                yield (_INNARDS[0], *name), weight, twins[0]

    def _weights(self, function: Callable[..., Any]) -> dict[Path, Any]:
        """Finds a module's parameters and buffers or, for gradients, the trained tensors that a function names."""
        found: dict[int, tuple[Path, Any]] = {}
        is_module = isinstance(getattr(function, "__self__", function), torch.nn.Module)

        def note(path: Path, tensor: Any) -> Any:
            is_weight = path[-2:-1] in (_INNARDS[:1], _INNARDS[1:2]) if is_module else _is_trained(tensor)
            if is_weight and torch.is_tensor(tensor) and _is_plain(tensor) and tensor.is_leaf:
                start = next((at for at, part in enumerate(path) if part in _INNARDS), 0)
                found.setdefault(id(tensor), (path[start:], tensor))
            return tensor

        self._substitute(function, note)
        weights: dict[Path, Any] = {}
        for path, tensor in found.values():
            weights[(*path, len(weights)) if path in weights else path] = tensor
        return weights

    def hosts(self, device: Device) -> InputValues:
        """Returns the values that the inputs had before anything ran, each with its layout."""
        hosts: InputValues = {}
        for name, tensor, values in zip(self.names, self.tensors, self._values, strict=True):
            host = HostTensor(values, form="numpy")
            if torch.is_tensor(tensor):
                host = HostTensor(values, format=device.format_of(tensor), on_host=tensor.is_cpu)
                strides, offset = tensor.stride(), int(tensor.storage_offset()) % (PAD // tensor.element_size())
            else:
                strides, offset = tuple(step // tensor.itemsize for step in tensor.strides), 0
            if values.size and min(strides, default=0) >= 0 and (offset or strides != contiguous_strides(tensor.shape)):
                host = replace(host, view=View(tuple(tensor.shape), strides, offset))
            hosts[name] = host
        return hosts

    def described(self, varied: bool) -> dict[str, Any]:
        """Returns the `inputs` of a case. Only a plan reads them, to learn how it may vary each input."""
        inputs: dict[str, Any] = {}
        for name, array in zip(self.names, self._values, strict=True):
            inputs[name] = {"values": 0}
            if varied:
                values = array.values()
                inputs[name] = {"shape": list(array.shape), "dtype": array.dtype.name} | _as_a_draw(values, array)
        return inputs

    def rebuilt(self, function: Any, inputs: Sequence[Any]) -> tuple[Any, tuple[Any, ...], dict[str, Any]]:
        """Returns the function and its arguments, with `inputs` in place of the caller's tensors."""

        def stand_in(path: Path, tensor: Any) -> Any:
            return inputs[self._position[id(tensor)]] if id(tensor) in self._position else tensor

        return self._substitute(function, stand_in), *substituted(self.call, stand_in)

    def update(self, left: Sequence[Any]) -> None:
        """Makes the caller's tensors hold what the kernel left in its copies of them."""
        for tensor, values, new in zip(self.tensors, self._values, left, strict=False):
            now = as_array(new)
            if now.shape == values.shape and same_bytes(now.codes, values.codes):
                continue
            with torch.no_grad():
                if not torch.is_tensor(tensor):
                    np.copyto(tensor, new)
                else:
                    (tensor if tensor.shape == new.shape else tensor.resize_(new.shape)).copy_(new)


def _parameter_names(function: Callable[..., Any]) -> list[str]:
    function = function.forward if isinstance(function, torch.nn.Module) else function
    with contextlib.suppress(ValueError, TypeError):  # A built-in function may have no signature.
        parameters = inspect.signature(function).parameters.values()
        return [
            parameter.name
            for parameter in parameters
            if parameter.kind in (parameter.POSITIONAL_ONLY, parameter.POSITIONAL_OR_KEYWORD)
        ]
    return []


def _is_trained(tensor: object) -> bool:
    return bool(getattr(tensor, "requires_grad", False))


def _are_equal(tensor: torch.Tensor, other: torch.Tensor) -> bool:
    return tensor is other or (tensor.dtype is other.dtype and torch.equal(tensor.cpu(), other.cpu()))


def _is_plain(tensor: torch.Tensor | np.ndarray) -> bool:
    if isinstance(tensor, np.ndarray):
        return tensor.dtype.kind in "biufc" and find_dtype(tensor.dtype.name) is not None
    is_ordinary = type(tensor) in (torch.Tensor, torch.nn.Parameter) and tensor.layout == torch.strided
    dtype = is_ordinary and not (tensor.is_nested or tensor.is_meta) and find_dtype(tensor.dtype)
    return bool(dtype and dtype.torch)


def _place_of(tensor: torch.Tensor | np.ndarray) -> Hashable:
    """Returns a key that is equal for two tensors that consist of the same elements in memory."""
    if isinstance(tensor, np.ndarray) or tensor.requires_grad or not tensor.numel():
        return id(tensor)
    return tensor.data_ptr(), tensor.shape, tensor.stride(), tensor.dtype, tensor.is_conj(), tensor.is_neg()


def _as_a_draw(values: np.ndarray, array: Array) -> dict[str, Any]:
    """Describes a draw that gives values like these.

    Floats of one sign stay within their range. Integers and masks may be indices, so only their layout varies.
    """
    if not (array.dtype.inexact and values.size and np.isfinite(values).all()):
        return {"values": 0}
    if array.dtype.is_complex or values.min() < 0 < values.max():
        return {"normal": [0, float(values.std())]}
    low, high = float(values.min()), float(values.max())
    # Equal values are spread out, since a kernel could ignore weights of 1.
    return {"uniform": sorted([low, high] if low < high else [low, low / 2])}
