"""Notices kernels that bypass the dispatcher, by what they do to memory, and says how to define them.

Such a kernel writes into a tensor that was just allocated, or whose address was just taken. So those tensors are
watched for a change that no operator made.
"""

import inspect
import sys
import zlib
from collections import Counter
from collections.abc import Callable, Collection, Hashable
from dataclasses import dataclass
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
    place: Hashable
    age: int = 0


class Memory:
    """Watches tensors for changes that no operator made. `report` is told of each, and of the kind of device."""

    def __init__(self, origins: Origins, report: Callable[[Unseen, str], None]) -> None:
        self._origins, self._report = origins, report
        self.watched: dict[int, _Watched] = {}  # The key is the identity of the storage.
        self._visits: Counter[Hashable] = Counter()

    def watch(self, tensor: torch.Tensor) -> None:
        """Call this when a tensor is allocated, or when its address is taken."""
        frame = model_frame(sys._getframe(1))
        if frame is None or tensor.layout != torch.strided or tensor.is_nested or not tensor.numel():
            return
        while frame.f_back and _only_passes_on(frame.f_code):
            frame = model_frame(frame.f_back) or frame.f_back
        place = frame.f_code, frame.f_lasti
        self._visits[place] += 1
        storage, visits = tensor.untyped_storage(), self._visits[place]
        if visits <= _ALWAYS or visits.bit_count() == 1:
            # It may be watched already, and now have its address taken nearer to the kernel.
            known = self.watched.get(storage_identity(storage))
            digest = _digest(storage)
            if known and known.digest != digest:
                self._report(known.unseen, storage.device.type)
            unseen = described(frame, "runs a kernel that bypasses the dispatcher", self._origins)
            self.watched[storage_identity(storage)] = _Watched(storage, digest, unseen, place)

    def check(self, used: Collection[torch.Tensor] | None = None) -> None:
        """Call this before a call that uses these tensors, or with none at the end."""
        keys = {storage_identity(tensor.untyped_storage()) for tensor in used or () if tensor.layout == torch.strided}
        for key, watched in list(self.watched.items()):
            watched.age += 1
            if used is None or key in keys or watched.age > _PATIENCE:
                del self.watched[key]
                if _digest(watched.storage) != watched.digest:
                    self._report(watched.unseen, watched.storage.device.type)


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
