"""The hook in torch's dispatcher. Whatever goes wrong with recording, the model's own call is made as it was given."""

import contextlib
import os
import sys
import threading
from pathlib import Path
from typing import Any

import torch
from torch.utils.data import get_worker_info

from runner.errors import describe
from runner.expr.allowlist import spellings
from runner.load.definitions import definitions_near
from runner.load.options import LoadOptions
from runner.load.standards import Catalogue
from runner.recorder.case import tensors_in
from runner.recorder.operators import Operator, operator_of
from runner.recorder.options import STOPPED, CaptureOptions
from runner.recorder.origin import Origins
from runner.recorder.recorder import Recorder, Started
from runner.tensors.torch_private import DispatchMode, Overload, is_faking, set_frame_hook

_PLAIN_TENSORS = frozenset({torch.Tensor, torch.nn.Parameter})


class RecordingMode(DispatchMode):
    """Records the calls of the thread that enters it, and those of its backward passes."""

    supports_higher_order_operators = True

    def __init__(self, options: CaptureOptions) -> None:
        super().__init__()  # type: ignore[no-untyped-call]
        self._options, self._origins = options, Origins(options.start)
        finder = definitions_near(Path(options.folder), Catalogue(()), LoadOptions(goldens=tuple(options.goldens)))
        self._defined = {spellings(name)[0] for name in finder.names()}
        self._stopped = False
        self._start_afresh()

    def _start_afresh(self) -> None:
        self._pid, self._lock = os.getpid(), threading.RLock()
        self._recorder: Recorder | None = None  # made at the first call, so that a launcher leaves no folder

    @classmethod
    def ignore_compile_internals(cls) -> bool:
        return True  # or torch.compile would run the model uncompiled, with other results

    def __torch_dispatch__(self, function: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        prior = set_frame_hook(None)  # the recorder is not for torch.compile to compile
        try:
            return self._dispatch(function, types, args, kwargs or {})
        finally:
            set_frame_hook(prior)

    def _dispatch(self, function: Any, types: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        if not _PLAIN_TENSORS.issuperset(types):
            return NotImplemented  # a subclass such as DTensor comes back with calls on plain tensors
        if self._stopped or not isinstance(function, Overload):
            return function(*args, **kwargs)
        operator = operator_of(function)
        if operator.is_opened:
            with self:
                return function.decompose(*args, **kwargs)
        started = None
        try:
            self._origins.note()
            if operator.computes:
                started = self._before(operator, operator.bind(args, kwargs))
        except Exception as error:
            self._stop(error)
        result = function(*args, **kwargs)
        if started and self._recorder:
            try:
                with self._lock:
                    self._recorder.after(started, result)
            except Exception as error:
                self._stop(error)
        return result

    def _before(self, operator: Operator, given: dict[str, Any]) -> Started | None:
        device = _device_of(given)
        if get_worker_info() or not _has_values(device):
            return None
        if self._pid != os.getpid():
            self._start_afresh()
        with self._lock:
            self._recorder = self._recorder or Recorder(self._options, self._origins, self._defined)
            return self._recorder.before(operator, given, device)

    def _stop(self, error: Exception) -> None:
        self._stopped, reason = True, describe(error, 400)
        if isinstance(error, OSError) and error.errno is None:  # NumPy only counts what it could write
            reason += "; is the disk full?"
        marker = Path(self._options.folder, STOPPED)
        with contextlib.suppress(OSError):
            try:
                with marker.open("r+b") as stream:
                    stream.write(reason.encode(errors="replace").ljust(marker.stat().st_size))
            except OSError:
                marker.unlink()
        with contextlib.suppress(OSError):
            if self._recorder:
                self._recorder.abandon()
        with contextlib.suppress(OSError):  # standard error may be a file on the same full disk
            print(f"runner capture: recording has stopped, and the model goes on: {reason}", file=sys.stderr)

    def finish(self, raised: bool) -> None:
        """Writes the final counts. `raised` says that the model ended in an error."""
        was_recording, self._stopped = not self._stopped, True
        if was_recording and self._recorder and self._pid == os.getpid():
            try:
                self._recorder.finish(raised)
            except Exception as error:
                self._stop(error)


def _device_of(given: dict[str, Any]) -> str:
    """The kind of device that does the work."""
    for tensor in tensors_in(list(given.values())):
        if not tensor.is_cpu:
            return tensor.device.type
    device = given.get("device")
    return device.type if isinstance(device, torch.device) else "cpu"


def _has_values(device: str) -> bool:
    """Not while torch only traces shapes, nor while it records a graph, when no tensor may be read."""
    if device == "meta" or is_faking():
        return False
    if device == "cpu":
        return True
    is_capturing = getattr(getattr(torch, device, None), "is_current_stream_capturing", None)
    return not (is_capturing and is_capturing())
