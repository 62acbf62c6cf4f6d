"""Starts a capture or a verification, either around a block of Python or around another program."""

import contextlib
import dataclasses
import datetime
import json
import os
import signal
import subprocess
import sys
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from runner.engine.task import EngineOptions
from runner.errors import BadInput
from runner.imports import find_import
from runner.load.chips import candidate_chips
from runner.load.definitions import definitions_near
from runner.load.options import LoadOptions
from runner.load.standard_cache import current_choices
from runner.load.standards import Catalogue
from runner.recorder.findings import Findings, gathered
from runner.recorder.options import (
    DEFAULT_CAP_MIB,
    STOPPED,
    SUMMARY,
    UNFINISHED,
    VARIABLE,
    CaptureOptions,
    VerifyOptions,
)
from runner.schedule.executor import ExecutorSettings
from runner.schedule.rerun import rerun_flags
from runner.storage import writing


def prepare(
    folder: str | os.PathLike[str], store_floats: bool, cap_mib: float, goldens: Iterable[str] = ()
) -> CaptureOptions:
    """Makes the folder, and checks what can be checked before the model starts."""
    path = Path(folder)
    if not cap_mib >= 0:
        raise BadInput(f"the cap on stored tensors is a number of MiB, 0 or more, not {cap_mib}")
    for given in goldens:
        if not os.path.isdir(given):
            raise BadInput(f"--goldens {given}: no such folder")
    _make_folder(path)
    with writing(path):
        (path / STOPPED).write_text(" ")
    folders = tuple(map(os.path.abspath, goldens))
    return CaptureOptions(os.path.abspath(path), os.getcwd(), store_floats, cap_mib, folders)


def _make_folder(path: Path) -> None:
    """Makes the folder for the cases. It must hold none, as they may have been edited since they were written."""
    if path.exists() and not path.is_dir():
        raise BadInput(f"{path}: this is a file; give a new folder for the cases")
    if path.exists() and any(entry.name != "goldens" and entry.name[0] != "." for entry in path.iterdir()):
        raise BadInput(f"{path}: this folder is not empty, and no case is ever overwritten; give a new one")
    with writing(path):
        path.mkdir(parents=True, exist_ok=True)


@dataclasses.dataclass
class Session:
    """Holds a verification, as the process that started it sees it."""

    options: VerifyOptions
    started: datetime.datetime = dataclasses.field(default_factory=datetime.datetime.now)

    def findings(self, ending: str) -> Findings:
        """Gathers what was found. `ending` says how the model ended, if it did not end well."""
        stopped = _why_stopped(self.options)
        gaps = [ending, stopped and f"judging stopped early, so later calls have no record ({stopped})"]
        return gathered(self.options, self.started, list(filter(None, gaps)))


@contextlib.contextmanager
def verifying(
    suspects: str | os.PathLike[str] | None,
    choices: LoadOptions,
    imports: Sequence[str],
    standards: Sequence[str],
    deny: Sequence[str],
    every_call: bool,
    cap_mib: float,
) -> Iterator[Session]:
    """Prepares a verification. A mistake in a standard or a definition is refused now, before the model runs."""
    modules = tuple(map(find_import, imports))
    choices = dataclasses.replace(choices, modules=frozenset(module.root for module in modules))
    for selection in (*choices.standard, *choices.required, *filter(None, [choices.default])):
        current_choices(standards).standards(selection)
    candidate_chips(choices.chip, standards)
    beside = [os.path.join(suspects, "goldens")] if suspects and Path(suspects, "goldens").is_dir() else []
    goldens = (*choices.goldens, *beside)
    definitions = definitions_near(Path.cwd(), Catalogue(()), dataclasses.replace(choices, goldens=goldens))
    for name in (name for shelf in definitions.shelves for name in shelf.names()):
        definitions.operator([name])
    with tempfile.TemporaryDirectory(prefix="runner-") as scratch:
        common = dataclasses.replace(prepare(scratch, True, cap_mib, goldens), modules=tuple(choices.modules))
        if suspects:
            _make_folder(Path(suspects))
        # A suspect holds its own definitions.
        engine = EngineOptions(dataclasses.replace(choices, goldens=()), modules)
        yield Session(
            VerifyOptions(
                **dataclasses.asdict(common),
                suspects=os.path.abspath(suspects) if suspects else "",
                every_call=every_call,
                standard=tuple(json.loads(json.dumps(choices.standard, default=os.fspath))),
                required=tuple(json.loads(json.dumps(choices.required, default=os.fspath))),
                default_standard=choices.default,
                chip=choices.chip,
                standards=tuple(standards),
                imports=tuple(imports),
                allow=choices.allow,
                deny=tuple(deny),
                flags=tuple(rerun_flags(ExecutorSettings(), engine, standards)),
            )
        )


@contextlib.contextmanager
def recording(options: CaptureOptions) -> Iterator[None]:
    """Records the calls of a block."""
    from runner.recorder.mode import RecordingMode

    mode, raised = RecordingMode(options), True
    try:
        with mode.watching():
            yield
        raised = False
    finally:
        mode.finish(raised)


@contextlib.contextmanager
def capture(
    folder: str | os.PathLike[str], *, store_floats: bool = False, max_size: float = DEFAULT_CAP_MIB
) -> Iterator[None]:
    """Write each distinct operator call of the block as a case in `folder`, and then print a summary.

    store_floats: keep the real values of float inputs, which are otherwise drawn to match them.
    max_size: the cap on stored tensors, in MiB.
    """
    options = prepare(folder, store_floats, max_size)
    try:
        with recording(options):
            yield
    finally:
        with contextlib.suppress(OSError):  # Standard error may be a file on a full disk.
            print(conclude(options)[0] or "no operator call was captured", file=sys.stderr)


def run_recorded(command: Sequence[str], options: CaptureOptions) -> int:
    """Runs a command whose Python processes each record once they import torch, and returns its exit code."""
    search = [str(Path(__file__).with_name("startup")), os.environ.get("PYTHONPATH", "")]
    added = {VARIABLE: json.dumps(dataclasses.asdict(options)), "PYTHONPATH": os.pathsep.join(filter(None, search))}
    try:
        process = subprocess.Popen(command, env=os.environ | added)
    except OSError as error:
        hint = f"; write `-- python {command[0]}`" if command[0].endswith(".py") else ""
        Path(options.folder, STOPPED).unlink()
        raise BadInput(f"cannot start {command[0]}: {error.strerror}{hint}") from None
    before = signal.signal(signal.SIGTERM, lambda *_: process.terminate())
    try:
        while True:
            with contextlib.suppress(KeyboardInterrupt):  # The terminal sends the interrupt to the model too.
                return process.wait()
    finally:
        signal.signal(signal.SIGTERM, before)


def conclude(options: CaptureOptions) -> tuple[str, bool]:
    """Returns the summary, which is empty if no process has recorded a call, and whether the capture is complete."""
    parts, reason = _summaries(options), _why_stopped(options)
    if reason:
        parts.append(f"The capture is incomplete: recording stopped early, and later calls have no case ({reason}).")
        with contextlib.suppress(OSError), Path(options.folder, SUMMARY).open("a", encoding="utf-8") as stream:
            print(parts[-1], file=stream)
    return "\n".join(filter(None, parts)), not reason


def _why_stopped(options: CaptureOptions) -> str:
    """Returns why a process stopped recording, if one did."""
    marker = Path(options.folder, STOPPED)
    try:
        reason = marker.read_text(encoding="utf-8", errors="replace").strip()
        marker.unlink()
    except OSError:
        return "a process could not write to the folder; is the disk full?"
    return reason


def _summaries(options: CaptureOptions) -> list[str]:
    """Returns the summary that each recording process has left, however it ended."""
    parts = []
    for path in sorted(Path(options.folder).rglob(SUMMARY)):
        parts.append(path.read_text(encoding="utf-8").rstrip())
        if (unfinished := path.with_name(UNFINISHED)).exists():
            parts.append(f"The model ended inside the call in {os.path.relpath(unfinished, options.start)}.")
    return parts
