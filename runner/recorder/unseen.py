"""Notices kernels that bypass the dispatcher, by what they do to memory, and says how to define them.

Such a kernel writes into a tensor that was just allocated, or whose address was just taken. So those tensors are
watched for a change that no operator made. A compiled extension needs no help from Python to do either, so all that it
touches is watched, and so is where its results come from. A kernel on arrays shows when a module hands a tensor to
another library and takes one straight back.
"""

import inspect
import sys
import zlib
from collections import Counter
from collections.abc import Callable, Collection, Hashable
from dataclasses import dataclass, field
from types import CodeType, FrameType

import torch

from runner.recorder.names import module_name
from runner.recorder.operators import variable_name
from runner.recorder.origin import Origins, model_frame
from runner.recorder.recorder import Unseen
from runner.tensors.torch_private import storage_identity

_PATIENCE = 16  # After this many operators, a tensor that none of them has used is looked at anyway.
_ALWAYS = 16  # A place is watched this many times, and after that less and less often.
_MOST_READ = 16 << 20  # Of a tensor with more bytes than this, only the two ends are read.
_OF_POINTERS = ("data_ptr", "ctypes", "c_", "cast", "POINTER", "ffi", "int")

_Signature = tuple[str, list[inspect.Parameter]]  # A signature is a function's dotted name, and its parameters.


@dataclass
class _Watched:
    """Holds a watched storage with its digest, and what to report if that changes."""

    storage: torch.UntypedStorage
    digest: int
    unseen: Unseen
    age: int = 0


@dataclass
class ExtensionCall:
    """Stands for a running call of a compiled extension."""

    unseen: Unseen  # This is reported if the call computes anything by itself.
    known: set[int] = field(default_factory=set)  # These storages are its arguments, or came from an operator.


class Memory:
    """Watches tensors for changes that no operator made. `report` is told of each, and of the kind of device."""

    def __init__(self, origins: Origins, report: Callable[[Unseen, str], None]) -> None:
        self._origins, self._report = origins, report
        self.watched: dict[int, _Watched] = {}  # The key is the identity of the storage.
        self._visits: Counter[Hashable] = Counter()
        self._lent: Unseen | None = None  # A module has handed a tensor to another library since the last operator.

    def watch(self, tensor: torch.Tensor) -> None:
        """Call this when a tensor is allocated, or when its address is taken."""
        if _dense([tensor]) and (unseen := self._suspicion()):
            self._watch(tensor, unseen)

    def lend(self, tensor: torch.Tensor) -> None:
        """Call this when a tensor becomes an array of another library."""
        if _dense([tensor]) and (unseen := self._suspicion()):
            self._watch(tensor, unseen)
            self._lent = unseen if unseen.origin.module else None

    def take_back(self, tensor: torch.Tensor) -> None:
        """Call this when an array of another library becomes a tensor. A view of what was lent is no new result."""
        is_new = _dense([tensor]) and not any(_holds(watched.storage, tensor) for watched in self.watched.values())
        if self._lent and is_new and tensor.dim():
            self._report(self._lent, tensor.device.type)
            self._lent = None

    def enter(self, arguments: list[torch.Tensor]) -> ExtensionCall | None:
        """Call this before a call of an extension. It returns None if that call is not to be watched."""
        if not (_dense(arguments) and (unseen := self._suspicion())):
            return None
        self.account_for(call := ExtensionCall(unseen), arguments, watch=True)
        return call

    def account_for(self, call: ExtensionCall, tensors: list[torch.Tensor], watch: bool) -> None:
        """Notes tensors whose present values the extension did not compute by itself."""
        for tensor in _dense(tensors):
            call.known.add(storage_identity(tensor.untyped_storage()))
            if watch:
                self._watch(tensor, call.unseen)

    def leave(self, call: ExtensionCall, arguments: list[torch.Tensor], results: list[torch.Tensor]) -> None:
        """Call this when the extension has returned."""
        self.check(arguments + results)
        for tensor in _dense(results):
            if storage_identity(tensor.untyped_storage()) not in call.known:
                self._report(call.unseen, tensor.device.type)

    def check(self, used: Collection[torch.Tensor] | None = None) -> None:
        """Call this before a call that uses these tensors, or with none at the end."""
        self._lent = None
        keys = {storage_identity(tensor.untyped_storage()) for tensor in _dense(used or ())}
        for key, watched in list(self.watched.items()):
            watched.age += 1
            if used is None or key in keys or watched.age > _PATIENCE:
                del self.watched[key]
                if _digest(watched.storage) != watched.digest:
                    self._report(watched.unseen, watched.storage.device.type)

    def _suspicion(self) -> Unseen | None:
        """Returns what to report of the running line of the model, or None if that line is not due to be watched."""
        frame = model_frame(sys._getframe())
        if frame is None or _is_in_stock_function(frame):
            return None
        while frame.f_back and _only_passes_on(frame.f_code):
            frame = model_frame(frame.f_back) or frame.f_back
        place = frame.f_code, frame.f_lasti
        self._visits[place] += 1
        if self._visits[place] > _ALWAYS and self._visits[place].bit_count() > 1:
            return None
        return described(frame, "runs a kernel that bypasses the dispatcher", self._origins)

    def _watch(self, tensor: torch.Tensor, unseen: Unseen) -> None:
        storage = tensor.untyped_storage()
        # It may be watched already, and now have its address taken nearer to the kernel.
        known, digest = self.watched.get(storage_identity(storage)), _digest(storage)
        if known and known.digest != digest:
            self._report(known.unseen, storage.device.type)
        self.watched[storage_identity(storage)] = _Watched(storage, digest, unseen)


def _dense(tensors: Collection[torch.Tensor]) -> list[torch.Tensor]:
    return [tensor for tensor in tensors if tensor.layout == torch.strided and not tensor.is_nested and tensor.numel()]


def _holds(storage: torch.UntypedStorage, tensor: torch.Tensor) -> bool:
    return 0 <= tensor.untyped_storage().data_ptr() - storage.data_ptr() < storage.nbytes()


def _is_in_stock_function(model: FrameType) -> bool:
    """Says whether the model's frame has called torch.nn.functional, whose C++ fills some small tensors by itself."""
    frame: FrameType | None = sys._getframe()
    while frame and frame is not model and frame.f_globals is not vars(torch.nn.functional):
        frame = frame.f_back
    return frame is not model


def _digest(storage: torch.UntypedStorage) -> int:
    size, digest = storage.nbytes(), 0
    ends = [(0, size)] if size <= _MOST_READ else [(0, _MOST_READ // 2), (size - _MOST_READ // 2, size)]
    for start, stop in ends if size else ():
        part = torch.empty(0, dtype=torch.uint8, device=storage.device).set_(storage[start:stop])
        digest = zlib.crc32(part.cpu().numpy().data, digest)
    return digest


def _only_passes_on(code: CodeType) -> bool:
    """Says whether the code is a comprehension, a lambda, or a helper that does no more than make a pointer."""
    if code.co_name.startswith("<"):
        return code.co_name != "<module>"
    return "data_ptr" in code.co_names and all(name.startswith(_OF_POINTERS) for name in code.co_names)


def described(frame: FrameType, does: str, origins: Origins) -> Unseen:
    """Describes the work of the function that has this frame, with the definition that would let it be judged.

    If an autograd.Function calls that function, the definition is of the former, so that it serves both passes.
    """
    found = _autograd_function(frame) or (frame.f_back and _autograd_function(frame.f_back)) or _plain_function(frame)
    if not found:
        advice = "move that into a function of a module, and give the function a definition"
        return Unseen(f"{frame.f_code.co_name} in {module_name(frame.f_globals)} {does}; {advice}", origins.here())
    symbol, parameters = found
    definition = [f"define: {symbol}({', '.join(_words(parameters))})", "golden: FORMULA"]
    return Unseen(f"{symbol} {does}", origins.here(), definition)


def _autograd_function(frame: FrameType) -> _Signature | None:
    for name, value in list(frame.f_globals.items()):
        is_function = isinstance(value, type) and issubclass(value, torch.autograd.Function)
        if is_function and any(_has_code(part, frame.f_code) for part in (value.forward, value.backward)):
            parameters = list(inspect.signature(value.forward).parameters.values())
            takes_context = "setup_context" not in vars(value)
            return f"{module_name(frame.f_globals)}.{name}.apply", parameters[takes_context:]
    return None


def _plain_function(frame: FrameType) -> _Signature | None:
    for name, value in list(frame.f_globals.items()):
        if _has_code(value, frame.f_code):
            return f"{module_name(frame.f_globals)}.{name}", list(inspect.signature(value).parameters.values())
    return None


def _has_code(function: object, code: CodeType) -> bool:
    return inspect.isfunction(function) and getattr(inspect.unwrap(function), "__code__", None) is code


def _words(parameters: list[inspect.Parameter]) -> list[str]:
    words: list[str] = []
    for parameter in parameters:
        if parameter.kind is parameter.KEYWORD_ONLY and not any(word.startswith("*") for word in words):
            words.append("*")
        is_plain = isinstance(parameter.default, bool | int | float | str | torch.dtype)
        default = "" if parameter.default is parameter.empty else f"={parameter.default if is_plain else None!r}"
        if parameter.kind is not parameter.VAR_KEYWORD:
            words.append("*" * (parameter.kind is parameter.VAR_POSITIONAL) + variable_name(parameter.name) + default)
    return words
