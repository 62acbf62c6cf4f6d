"""Watches a model's work. Whatever goes wrong with recording, the model's own call is made as it was given.

Operators are seen at torch's dispatcher. Functions that have a definition, compiled regions and launches of kernels
are seen through wrappers.
"""

import contextlib
import multiprocessing.util
import os
import sys
import threading
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, TypeVar

import torch
from torch.utils.data import get_worker_info

from runner.errors import describe
from runner.expr.allowlist import spellings
from runner.load.definitions import DefinitionFinder, definitions_near
from runner.load.options import LoadOptions
from runner.load.standards import Catalogue
from runner.recorder import hooks
from runner.recorder.capturing import Capturing
from runner.recorder.case import leaves
from runner.recorder.gradients import Backward, running_inside
from runner.recorder.inputs import NotACase
from runner.recorder.operators import Operator, operator_of
from runner.recorder.options import STOPPED, CaptureOptions, VerifyOptions
from runner.recorder.origin import Origins, model_frame
from runner.recorder.recorder import Recorder, Started, Unseen
from runner.recorder.regions import Region
from runner.recorder.unseen import ExtensionCall, Memory, described
from runner.recorder.verifying import Verifying
from runner.tensors.torch_bridge import tensors_in
from runner.tensors.torch_private import DispatchMode, Overload, is_faking, set_frame_hook, tree_flatten, unwatched

T = TypeVar("T")

_PLAIN_TENSORS = frozenset({torch.Tensor, torch.nn.Parameter})
_WHOLE = "whole"  # Inside a call that is recorded whole, nothing more is recorded.
_COMPILED = "compiled"  # Inside a region, calls of operators are recorded too, and its own kernels are expected.


class _Thread(threading.local):
    """Says for each thread which kind of recorded call it is inside, if any."""

    inside = ""
    extension: ExtensionCall | None = None


class RecordingMode(DispatchMode):
    """Records the calls of the thread that starts it, of the threads that start later, and of their backward passes."""

    supports_higher_order_operators = True

    def __init__(self, options: CaptureOptions) -> None:
        super().__init__()  # type: ignore[no-untyped-call]
        self._options, self._origins, self._thread = options, Origins(options.start), _Thread()
        self._definitions = _definitions_for(options)
        self._stopped = False
        self._start_afresh()

    def _start_afresh(self) -> None:
        self._pid, self._lock = os.getpid(), threading.RLock()
        self._recorder: Recorder | None = None  # It is made at the first call, so that a launcher leaves no folder.
        self._memory = Memory(self._origins, lambda unseen, device: self._made().note_unseen(unseen, device))

    @contextlib.contextmanager
    def watching(self) -> Iterator[None]:
        with hooks.installed(self, self._definitions) as self._names, self:
            yield

    @classmethod
    def ignore_compile_internals(cls) -> bool:
        return True  # Otherwise torch.compile would run the model uncompiled, with other results.

    def __torch_dispatch__(self, function: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        prior = set_frame_hook(None)  # The recorder is not for torch.compile to compile.
        outer = self._thread.inside
        try:
            return self._dispatch(function, types, args, kwargs or {}, outer or running_inside())
        finally:
            self._thread.inside = outer
            set_frame_hook(prior)

    def _dispatch(self, function: Any, types: Any, args: tuple[Any, ...], kwargs: dict[str, Any], inside: str) -> Any:
        if not _PLAIN_TENSORS.issuperset(types):
            return NotImplemented  # A subclass such as DTensor comes back with calls on plain tensors.
        if self._stopped or inside == _WHOLE:
            return function(*args, **kwargs)
        if not isinstance(function, Overload):
            return self.launch(f"runs {function.name()}, whose calls are hidden", function, args, kwargs)
        operator = operator_of(function)
        if operator.is_opened:
            with self:
                return function.decompose(*args, **kwargs)
        self._thread.inside = _WHOLE
        started = self._safely(self._before, operator, args, kwargs)
        result = function(*args, **kwargs)
        if started:
            self._safely(self._made().after, started, [] if result is None else leaves(result))
        elif operator.allocates and not inside:
            self._safely(self._notice, Memory.watch, result)
        elif operator.name == "aten.lift_fresh" and not inside:  # NumPy's arrays come in through this.
            self._safely(self._notice, Memory.take_back, result)
        if self._thread.extension and not inside:
            self._safely(
                self._account_for, [args, list(kwargs.values()), result], operator.is_stock and operator.computes
            )
        return result

    def call(self, operator: Operator, function: Callable[..., T], args: Any, kwargs: Any) -> T:
        """Makes a call of a defined function or of a compiled region, and records it."""
        if self._stopped or _WHOLE in (self._thread.inside, running_inside()):
            return function(*args, **kwargs)
        kind = _COMPILED if isinstance(operator, Region) else _WHOLE
        started = self._aside(self._before, operator, args, kwargs)
        backward = started and torch.is_grad_enabled() and self._aside(Backward, started.read)
        with self._inside(kind):
            result = function(*args, **kwargs)
        if started:
            self._aside(self._after_call, started, backward, result, kind)
        if self._thread.extension:
            self._aside(self._account_for, result, False)
        return result

    def launch(self, does: str, function: Callable[..., T], args: Any, kwargs: Any) -> T:
        """Makes a call that cannot be recorded, and notes it as unseen unless it is part of one that is."""
        if not (self._stopped or self._thread.inside or running_inside()):
            self._aside(self._note_launch, does, [*args, *kwargs.values()])
        with self._inside(_WHOLE):
            return function(*args, **kwargs)

    def extension(self, function: Callable[..., T], args: Any, kwargs: Any) -> T:
        """Makes a call of a compiled extension, and notes it as unseen if it does more than call operators."""
        if self._stopped or self._thread.inside or self._thread.extension or running_inside():
            return function(*args, **kwargs)
        arguments = [args, list(kwargs.values())]
        call = self._thread.extension = self._aside(lambda: self._memory.enter(_readable(arguments)))
        try:
            result = function(*args, **kwargs)
        finally:
            self._thread.extension = None
        if call:
            self._aside(lambda: self._memory.leave(call, _readable(arguments), _readable(result)))
        return result

    def notice(self, event: Callable[[Memory, torch.Tensor], None], tensor: torch.Tensor) -> None:
        """Tells the watch on memory that a tensor has left torch, or has come back."""
        if not (self._stopped or self._thread.inside or running_inside()):
            self._aside(self._notice, event, tensor)

    def _before(self, operator: Operator, args: Any, kwargs: Any) -> Started | None:
        self._origins.note()
        self._names.poll()
        if not operator.computes:
            return None
        tensors = tensors_in([args, list(kwargs.values())])
        device = _device_of(tensors, kwargs)
        if not _has_values(device) or not _PLAIN_TENSORS.issuperset(map(type, tensors)):
            return None
        if self._memory.watched:
            self._memory.check(tensors)
        try:
            return self._made().before(operator, operator.bind(args, kwargs), device)
        except NotACase as reason:
            self._made().note_unseen(Unseen(f"{operator.name}: {reason}", self._origins.here()), device)
            return None

    def _after_call(self, started: Started, backward: Backward | None, result: Any, kind: str) -> None:
        self._origins.note()
        results, recorder = [] if result is None else tree_flatten(result)[0], self._made()
        recorder.after(started, results)
        if backward and backward.close(results) and recorder.follow(started, results, backward, self._aside):
            backward.cover(kind)

    def _notice(self, event: Callable[[Memory, torch.Tensor], None], tensor: torch.Tensor) -> None:
        if _readable(tensor):
            event(self._memory, tensor)

    def _account_for(self, value: Any, watch: bool) -> None:
        if self._thread.extension:
            self._memory.account_for(self._thread.extension, _readable(value), watch)

    def _note_launch(self, does: str, arguments: list[Any]) -> None:
        tensors, frame = tensors_in(arguments), model_frame(sys._getframe())
        accelerator = torch.accelerator.current_accelerator()
        device = _device_of(tensors, {}) if tensors or not accelerator else accelerator.type
        if frame and _has_values(device) and not torch.compiler.is_compiling():
            self._memory.check(tensors)
            self._made().note_unseen(described(frame, does, self._origins), device)

    def _made(self) -> Recorder:
        if self._recorder is None:
            options, defined = self._options, {spellings(name)[0] for name in self._definitions.names()}
            if isinstance(options, VerifyOptions):
                self._recorder = Verifying(options, self._origins, defined)
            else:
                self._recorder = Capturing(options, self._origins, defined)
        return self._recorder

    @contextlib.contextmanager
    def _inside(self, kind: str) -> Iterator[None]:
        outer, self._thread.inside = self._thread.inside, kind
        try:
            yield
        finally:
            self._thread.inside = outer

    def _aside(self, work: Callable[..., T], *args: Any) -> T | None:
        """Does the recorder's own work outside the dispatcher, where the dispatch modes must first be turned off."""
        prior = set_frame_hook(None)
        try:
            with self._inside(_WHOLE), unwatched():
                return self._safely(work, *args)
        finally:
            set_frame_hook(prior)

    def _safely(self, work: Callable[..., T], *args: Any) -> T | None:
        if self._pid != os.getpid():
            self._start_afresh()
            # The children of multiprocessing skip `atexit`.
            multiprocessing.util.Finalize(None, self.finish, (False,), exitpriority=0)
        try:
            with self._lock:
                return None if self._stopped else work(*args)
        except Exception as error:
            self._stop(error)
            return None

    def _stop(self, error: Exception) -> None:
        self._stopped, reason = True, describe(error, 400)
        if isinstance(error, OSError) and error.errno is None:  # NumPy only counts what it could write.
            reason += "; is the disk full?"
        marker = Path(self._options.folder, STOPPED)
        with contextlib.suppress(OSError):
            try:
                with marker.open("r+b") as stream:
                    stream.write(reason.encode(errors="replace").ljust(marker.stat().st_size))
            except OSError:
                marker.unlink()
        with contextlib.suppress(Exception):
            if self._recorder:
                self._recorder.abandon()
        with contextlib.suppress(OSError):  # Standard error may be a file on the same full disk.
            print(f"runner: recording has stopped, and the model goes on: {reason}", file=sys.stderr)

    def finish(self, raised: bool) -> None:
        """Writes the final counts. `raised` says that the model ended in an error."""
        if self._pid == os.getpid():
            self._aside(self._memory.check)
            if self._recorder:
                self._aside(self._recorder.finish, raised)
        self._stopped = True


def _definitions_for(options: CaptureOptions) -> DefinitionFinder:
    # The cases will look for their definitions in the same place.
    near = options.start if isinstance(options, VerifyOptions) else options.folder
    return definitions_near(Path(near), Catalogue(()), LoadOptions(frozenset(options.modules), goldens=options.goldens))


def _device_of(tensors: list[torch.Tensor], kwargs: dict[str, Any]) -> str:
    """Returns the kind of device that does the work."""
    for tensor in tensors:
        if not tensor.is_cpu:
            return tensor.device.type
    device = kwargs.get("device")
    return device.type if isinstance(device, torch.device) else "cpu"


def _readable(value: Any) -> list[torch.Tensor]:
    """Returns the plain tensors in a value whose memory may be read just now."""
    tensors = [] if torch.compiler.is_compiling() else tensors_in(value)
    return [tensor for tensor in tensors if type(tensor) in _PLAIN_TENSORS and _has_values(tensor.device.type)]


def _has_values(device: str) -> bool:
    """Says whether tensors may be read. They may not while torch traces or records a graph, or in a data loader."""
    if device == "meta" or is_faking() or get_worker_info():
        return False
    if device == "cpu":
        return True
    is_capturing = getattr(getattr(torch, device, None), "is_current_stream_capturing", None)
    return not (is_capturing and is_capturing())
