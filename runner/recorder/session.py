"""The two ways to start a capture: around a block of Python, and around another program."""

import contextlib
import dataclasses
import json
import os
import signal
import subprocess
import sys
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from runner.errors import BadInput
from runner.recorder.options import DEFAULT_CAP_MIB, STOPPED, SUMMARY, UNFINISHED, CaptureOptions
from runner.storage import writing

_VARIABLE = "RUNNER_CAPTURE"  # startup/sitecustomize.py reads it


def prepare(
    folder: str | os.PathLike[str], store_floats: bool, cap_mib: float, goldens: Iterable[str] = ()
) -> CaptureOptions:
    """Makes the folder. Cases may have been edited since an earlier capture, so it must hold none."""
    path = Path(folder)
    if not cap_mib >= 0:
        raise BadInput(f"the cap on stored tensors is a number of MiB, 0 or more, not {cap_mib}")
    if path.exists() and not path.is_dir():
        raise BadInput(f"{path}: this is a file; give a new folder for the cases")
    if path.exists() and any(entry.name != "goldens" and entry.name[0] != "." for entry in path.iterdir()):
        raise BadInput(f"{path}: this folder is not empty, and a capture overwrites nothing; give a new one")
    for given in goldens:
        if not os.path.isdir(given):
            raise BadInput(f"--goldens {given}: no such folder")
    with writing(path):
        path.mkdir(parents=True, exist_ok=True)
        (path / STOPPED).write_text(" ")
    folders = tuple(map(os.path.abspath, goldens))
    return CaptureOptions(os.path.abspath(path), os.getcwd(), store_floats, cap_mib, folders)


@contextlib.contextmanager
def capture(
    folder: str | os.PathLike[str], *, store_floats: bool = False, max_size: float = DEFAULT_CAP_MIB
) -> Iterator[None]:
    """Write each distinct operator call of the block as a case in `folder`, and then print a summary.

    store_floats: keep the real values of float inputs, which are otherwise drawn to match them.
    max_size: the cap on stored tensors, in MiB.
    """
    from runner.recorder.mode import RecordingMode

    options = prepare(folder, store_floats, max_size)
    mode, raised = RecordingMode(options), True
    try:
        with mode:
            yield
        raised = False
    finally:
        mode.finish(raised)
        with contextlib.suppress(OSError):  # standard error may be a file on a full disk
            print(conclude(options)[0] or "no operator call was captured", file=sys.stderr)


def capture_program(command: Sequence[str], options: CaptureOptions) -> int:
    """Runs it so that each of its Python processes records from its import of torch on. Gives its exit code."""
    search = [str(Path(__file__).with_name("startup")), os.environ.get("PYTHONPATH", "")]
    added = {_VARIABLE: json.dumps(dataclasses.asdict(options)), "PYTHONPATH": os.pathsep.join(filter(None, search))}
    try:
        process = subprocess.Popen(command, env=os.environ | added)
    except OSError as error:
        hint = f"; write `-- python {command[0]}`" if command[0].endswith(".py") else ""
        Path(options.folder, STOPPED).unlink()
        raise BadInput(f"cannot start {command[0]}: {error.strerror}{hint}") from None
    before = signal.signal(signal.SIGTERM, lambda *_: process.terminate())
    try:
        while True:
            with contextlib.suppress(KeyboardInterrupt):  # the terminal sends it to the model too
                return process.wait()
    finally:
        signal.signal(signal.SIGTERM, before)


def conclude(options: CaptureOptions) -> tuple[str, bool]:
    """The summary, which is empty if no process has recorded a call, and whether the capture is complete."""
    parts, marker = _summaries(options), Path(options.folder, STOPPED)
    try:
        reason = marker.read_text(encoding="utf-8", errors="replace").strip()
        marker.unlink()
    except OSError:
        reason = "a process could not write to the folder; is the disk full?"
    if reason:
        parts.append(f"The capture is incomplete: recording stopped early, and later calls have no case ({reason}).")
        with contextlib.suppress(OSError), marker.with_name(SUMMARY).open("a", encoding="utf-8") as stream:
            print(parts[-1], file=stream)
    return "\n".join(filter(None, parts)), not reason


def _summaries(options: CaptureOptions) -> list[str]:
    """What each recording process has left, however it ended."""
    parts = []
    for path in sorted(Path(options.folder).rglob(SUMMARY)):
        parts.append(path.read_text(encoding="utf-8").rstrip())
        if (unfinished := path.with_name(UNFINISHED)).exists():
            parts.append(f"The model ended inside the call in {os.path.relpath(unfinished, options.start)}.")
    return parts
