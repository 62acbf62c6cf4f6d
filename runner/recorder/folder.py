"""Fills a process's folders of cases: that of a capture, and that of the suspects of a verification."""

import contextlib
import math
import os
import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

from runner.recorder.case import CaseDraft, case_text
from runner.recorder.extremes import Covered
from runner.recorder.operators import Operator
from runner.recorder.options import NON_FINITE, SUMMARY, UNFINISHED, CaptureOptions, VerifyOptions
from runner.recorder.origin import Origin
from runner.recorder.recorder import NO_GOLDEN, DistinctCall, Recorder
from runner.recorder.regions import RegionDraft
from runner.recorder.store import TensorStore
from runner.storage import write_text
from runner.text import command_line, counted, one_line, printable


class KeptOccurrence(NamedTuple):
    """Holds one occurrence of a distinct call that has become a case."""

    origin: Origin
    body: str  # This is its case, without the name and the description.


@dataclass(eq=False)
class Captured(DistinctCall):
    """Holds a distinct call of a capture, with its first occurrence and its most extreme one."""

    covered: Covered = field(kw_only=True)
    first: KeptOccurrence | None = None
    extreme: KeptOccurrence | None = None
    constant_inputs: int = 0  # Its first case has this many. A later call with fewer takes its place.


class CaptureFolder:
    """Writes a file of cases for each operator, and a summary. Each case is on disk as soon as it is added."""

    def __init__(self, options: CaptureOptions, recorder: Recorder) -> None:
        self._options, self._recorder = options, recorder
        self.path = _claim(Path(options.folder))
        self.store = TensorStore(self.path, "data", options.cap_mib * 2**20)
        self.whole = TensorStore(self.path, "data-non-finite", math.inf)
        self._imports: dict[Operator, list[str]] = {}
        self._non_finite = ""

    def add(self, call: DistinctCall) -> None:
        if text := self._cases(call, final=False):
            if call.operator not in self._imports:
                self._imports[call.operator] = call.operator.imports(self._options.start)
            _append(self._file_of(call.operator.name), text)
        if call.number == 1:
            self._write_summary(final=False)

    def rewrite(self, operator: str, final: bool = False) -> None:
        if text := "".join(self._cases(call, final) for call in self._recorder.calls[operator]):
            write_text(self._file_of(operator), text)

    def add_non_finite(self, call: DistinctCall, body: str, made: str) -> None:
        self._non_finite = f"The first call that made {made} is {call.operator.name}, from {call.origin}."
        if body:
            description = f"the first call that made {made}, from {call.origin}; with its real inputs"
            write_text(self.path / NON_FINITE, _head(call.operator.short_name, description) + body)
            self._non_finite += f" It is stored whole in {_shown(self.path / NON_FINITE, self._options)}."
        self._write_summary(final=False)

    def start_call(self, call: DistinctCall, body: str) -> None:
        """Writes the call's case before it runs, so that it is left behind if the process ends inside the call."""
        description = f"the model ended inside this call, from {call.origin}"
        write_text(self.path / UNFINISHED, _head(call.operator.short_name, description) + body)

    def end_call(self) -> None:
        (self.path / UNFINISHED).unlink(missing_ok=True)

    def forget_calls(self) -> None:
        for operator in self._recorder.calls:
            self._file_of(operator).unlink(missing_ok=True)
        self.store.clear()

    def write_counts(self, final: bool) -> None:
        for operator in self._recorder.calls:
            self.rewrite(operator, final)
        self._write_summary(final)

    def _file_of(self, operator: str) -> Path:
        return self.path / f"{operator}.yaml"

    def _cases(self, call: DistinctCall, final: bool) -> str:
        assert isinstance(call, Captured)
        count = f"{'' if final else 'at least '}{counted(call.count, 'call')}"
        cases = [
            (call.name, f"{count}, the first from", call.first),
            (f"{call.name}-extreme", f"the most extreme of {count}, from", call.extreme),
        ]
        return "".join(f"---\n{_head(name, f'{said} {case.origin}')}{case.body}" for name, said, case in cases if case)

    def _write_summary(self, final: bool) -> None:
        recorder, options = self._recorder, self._options
        calls = [call for same in recorder.calls.values() for call in same if isinstance(call, Captured)]
        total, cases = sum(call.count for call in calls), sum(bool(call.first) + bool(call.extreme) for call in calls)
        captured = (
            f"{'' if final else 'at least '}{counted(total, 'call')} of {counted(len(recorder.calls), 'operator')}"
        )
        stored = f", with {self.store.size / 2**20:.3g} MiB of tensors" if self.store.size else ""
        lines = [f"Captured {captured} as {counted(cases, 'case')} in {_shown(self.path, options)}{stored}."]
        if merged := recorder.merged:
            lines.append(f"{counted(merged, 'call')} that differ from a case only in a float count as that case.")
        if self.store.refused:
            tensors = counted(self.store.refused, "tensor")
            lines.append(f"The cap of {options.cap_mib:g} MiB left no room for {tensors}, which will be drawn.")
        lines += [self._non_finite] if self._non_finite else []
        lines += self._untested(calls)
        lines += ["Ran unseen, and so has no case:"] if recorder.unseen else []
        for work in recorder.unseen.values():
            lines += self._with_definition(f"  {work.what} (first from {work.origin})", work.definition)
        imports = dict.fromkeys(given for found in self._imports.values() for given in found)
        flags = [word for given in imports for word in ("--import", given)]
        flags += [word for given in options.goldens for word in ("--goldens", _shown(Path(given), options))]
        lines.append(f"Test them with: {command_line(['runner', _shown(self.path, options), *flags])}")
        write_text(self.path / SUMMARY, printable("\n".join(lines)) + "\n")

    def _untested(self, calls: list[Captured]) -> list[str]:
        groups: dict[tuple[Operator, str], list[DistinctCall]] = {}
        for call in calls:
            if call.untested:
                groups.setdefault((call.operator, call.untested), []).append(call)
        lines = ["Untested:"] if groups else []
        for (operator, reason), same in groups.items():
            count = counted(sum(call.count for call in same), "call")
            said = f"  {operator.name} ({count}, the first from {same[0].origin}): {one_line(reason, 300)}"
            lines += self._with_definition(said, operator.definition() if reason == NO_GOLDEN else [])
        return lines

    def _with_definition(self, said: str, definition: list[str]) -> list[str]:
        if not definition:
            return [said]
        name = re.sub(r"^define: (torch\.ops\.)?|\(.*", "", definition[0])
        path = _shown(Path(self._options.folder, "goldens", f"{name}.yaml"), self._options)
        return [f"{said}. Write {path}:", *(f"      {line}" for line in definition)]


class Suspects:
    """Writes a case for each call that has failed, with its real inputs and the definitions that it needs."""

    def __init__(self, options: VerifyOptions) -> None:
        self._options = options
        self._place: tuple[Path, TensorStore] | None = None  # The folder is claimed for the first suspect.
        self._files: list[Path] = []

    def add(self, name: str, origin: Origin, draft: CaseDraft, results: list[Any], definitions: list[Any]) -> list[str]:
        """Writes a suspect's case, and returns the command that runs it."""
        options = self._options
        if not options.suspects:
            return []
        if self._place is None:
            self._place = (
                (folder := _claim(Path(options.suspects))),
                TensorStore(folder, "data", options.cap_mib * 2**20),
            )
        (folder, store), refused = self._place, self._place[1].refused
        draft.add_values(store, store_floats=True)
        again = draft.as_compiled() if isinstance(draft, RegionDraft) else {}
        document = draft.document(results) | again | ({"definitions": definitions} if definitions else {})
        document.pop("skip", None)
        values = "its real inputs" if store.refused == refused else "drawn inputs, as --max-size left no room"
        self._files.append(
            path := folder / f"{draft.operator.name}{name.removeprefix(draft.operator.short_name.lstrip('_'))}.yaml"
        )
        write_text(path, _head(name, f"the first wrong call, from {origin}; with {values}") + case_text(document))
        imports = [given for given in draft.operator.imports(options.start) if given not in options.imports]
        device = next((str(tensor.device) for tensor in draft.tensors.values() if not tensor.is_cpu), "cpu")
        command = ["runner", _shown(path, options), "--device", device, *options.flags]
        command += [word for given in imports for word in ("--import", given)]
        _append(folder / SUMMARY, f"{command_line(command)}\n")
        return command

    def forget(self) -> None:
        while self._files:
            self._files.pop().unlink()
        if self._place:
            self._place[1].clear()
            write_text(self._place[0] / SUMMARY, "")


def _shown(path: Path, options: CaptureOptions) -> str:
    return os.path.relpath(path, options.start) if path.is_relative_to(options.start) else str(path)


def _append(path: Path, text: str) -> None:
    """Appends all the text or none, as half a case would keep the folder from running, or be another case."""
    size = path.stat().st_size if path.exists() else 0
    try:
        with path.open("a", encoding="utf-8", errors="backslashreplace") as stream:
            stream.write(text)
    except OSError:
        if size:
            os.truncate(path, size)
        else:
            path.unlink(missing_ok=True)
        raise


def _head(name: str, description: str) -> str:
    return case_text({"name": name.strip("_"), "description": printable(description)})


def _claim(top: Path) -> Path:
    """Claims a folder for this process.

    Each rank of a distributed run gets a subfolder. Otherwise the first process to record has the folder itself.
    """
    rank = os.environ.get("RANK", "")
    wanted = top / f"rank-{rank}" if rank.isdecimal() and os.environ.get("WORLD_SIZE") != "1" else top
    wanted.mkdir(exist_ok=True)
    with contextlib.suppress(FileExistsError):
        (wanted / SUMMARY).touch(exist_ok=False)
        return wanted
    (own := top / f"process-{os.getpid()}").mkdir(exist_ok=True)
    return own
