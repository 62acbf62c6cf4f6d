"""The folder that one process fills: a file of cases for each operator, and a summary."""

import contextlib
import math
import os
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import yaml

from runner.recorder.operators import Operator
from runner.recorder.options import NON_FINITE, SUMMARY, UNFINISHED, CaptureOptions
from runner.recorder.store import TensorStore
from runner.storage import write_text
from runner.text import command_line, counted, one_line, printable

NO_GOLDEN = "it has no golden"


@dataclass
class Call:
    """A distinct call. `body` is its case less the name and the description, and is empty if it can have none."""

    operator: Operator
    origin: str
    untested: str | None = None  # why
    body: str = ""
    count: int = 1
    constant_inputs: int = 0  # in its case, which a later call with fewer takes over


class _Row(dict[str, Any]):
    """A mapping that is written on one line."""


class _Dumper(getattr(yaml, "CSafeDumper", yaml.SafeDumper)):  # type: ignore[misc]
    """In C where there is that, because the model waits while a case is written."""

    def ignore_aliases(self, data: Any) -> bool:
        return True


_Dumper.add_representer(_Row, lambda dumper, row: dumper.represent_mapping("tag:yaml.org,2002:map", row, True))
_Dumper.add_representer(list, lambda dumper, items: dumper.represent_sequence("tag:yaml.org,2002:seq", items, True))
_Dumper.add_representer(type(None), lambda dumper, _: dumper.represent_scalar("tag:yaml.org,2002:null", ""))


def case_text(document: dict[str, Any]) -> str:
    """YAML with a line for each input and output."""
    tables = {
        key: {name: _Row(item) if isinstance(item, dict) else item for name, item in document[key].items()}
        for key in ("inputs", "outputs")
        if key in document
    }
    return yaml.dump(document | tables, Dumper=_Dumper, sort_keys=False, allow_unicode=True, width=1 << 30)


class CaptureFolder:
    """Each case is on disk as soon as it is added, so a crash loses only the latest counts."""

    def __init__(self, options: CaptureOptions) -> None:
        self._options = options
        self.path = _claim(Path(options.folder))
        self.store = TensorStore(self.path, "data", options.cap_mib * 2**20)
        self.whole = TensorStore(self.path, "data-non-finite", math.inf)
        self.merged = 0  # calls that were counted with one that differs in a float argument
        self._calls: dict[str, list[Call]] = {}  # by operator
        self._imports: dict[Operator, list[str]] = {}
        self._non_finite = ""

    def add(self, call: Call) -> None:
        calls = self._calls.setdefault(call.operator.name, [])
        calls.append(call)
        if call.operator not in self._imports:
            self._imports[call.operator] = call.operator.imports(self._options.start)
        if call.body:
            _append(self._file_of(call.operator), self._case(call, len(calls), final=False))
        if len(calls) == 1:
            self._write_summary(final=False)

    def rewrite(self, operator: Operator, final: bool = False) -> None:
        calls = self._calls[operator.name]
        if text := "".join(self._case(call, number, final) for number, call in enumerate(calls, 1) if call.body):
            write_text(self._file_of(operator), text)

    def add_non_finite(self, call: Call, made: str) -> None:
        self._non_finite = f"The first call that made {made} is {call.operator.name}, from {call.origin}."
        if call.body:
            description = f"the first call that made {made}, from {call.origin}; with its real inputs"
            write_text(self.path / NON_FINITE, _head(call.operator.short_name, description) + call.body)
            self._non_finite += f" It is stored whole in {self._shown(self.path / NON_FINITE)}."
        self._write_summary(final=False)

    def start_call(self, call: Call) -> None:
        """Leaves its case behind, should the process end inside it."""
        description = f"the model ended inside this call, from {call.origin}"
        write_text(self.path / UNFINISHED, _head(call.operator.short_name, description) + call.body)

    def end_call(self) -> None:
        (self.path / UNFINISHED).unlink(missing_ok=True)

    def forget_calls(self) -> None:
        for calls in self._calls.values():
            self._file_of(calls[0].operator).unlink(missing_ok=True)
        self._calls.clear()
        self.store.clear()
        self.merged = 0

    def write_counts(self, final: bool) -> None:
        for calls in self._calls.values():
            self.rewrite(calls[0].operator, final)
        self._write_summary(final)

    def _file_of(self, operator: Operator) -> Path:
        return self.path / f"{operator.name}.yaml"

    def _case(self, call: Call, number: int, final: bool) -> str:
        description = f"{'' if final else 'at least '}{counted(call.count, 'call')}, the first from {call.origin}"
        return f"---\n{_head(f'{call.operator.short_name}-{number}', description)}{call.body}"

    def _write_summary(self, final: bool) -> None:
        calls = [call for same in self._calls.values() for call in same]
        total, cases = sum(call.count for call in calls), sum(bool(call.body) for call in calls)
        captured = f"{'' if final else 'at least '}{counted(total, 'call')} of {counted(len(self._calls), 'operator')}"
        stored = f", with {self.store.size / 2**20:.3g} MiB of tensors" if self.store.size else ""
        lines = [f"Captured {captured} as {counted(cases, 'case')} in {self._shown(self.path)}{stored}."]
        if self.merged:
            lines.append(f"{counted(self.merged, 'call')} that differ from a case only in a float count as that case.")
        if self.store.refused:
            tensors = counted(self.store.refused, "tensor")
            lines.append(f"The cap of {self._options.cap_mib:g} MiB left no room for {tensors}, which will be drawn.")
        lines += [self._non_finite] if self._non_finite else []
        lines += self._untested(calls)
        imports = dict.fromkeys(given for found in self._imports.values() for given in found)
        flags = [word for given in imports for word in ("--import", given)]
        flags += [word for given in self._options.goldens for word in ("--goldens", self._shown(Path(given)))]
        lines.append(f"Test them with: {command_line(['runner', self._shown(self.path), *flags])}")
        write_text(self.path / SUMMARY, printable("\n".join(lines)) + "\n")

    def _untested(self, calls: list[Call]) -> list[str]:
        groups: dict[tuple[Operator, str], list[Call]] = {}
        for call in calls:
            if call.untested:
                groups.setdefault((call.operator, call.untested), []).append(call)
        lines = ["Untested:"] if groups else []
        for (operator, reason), same in groups.items():
            count = counted(sum(call.count for call in same), "call")
            lines.append(f"  {operator.name} ({count}, the first from {same[0].origin}): {one_line(reason, 300)}")
            if reason == NO_GOLDEN:
                name = re.sub(r"^torch\.ops\.", "", operator.symbol)
                lines[-1] += f". Write {self._shown(Path(self._options.folder, 'goldens', f'{name}.yaml'))}:"
                lines += [f"      {line}" for line in operator.definition()]
        return lines

    def _shown(self, path: Path) -> str:
        inside = path.is_relative_to(self._options.start)
        return os.path.relpath(path, self._options.start) if inside else str(path)


def _append(path: Path, text: str) -> None:
    """All of it or none: half a case would keep the folder from running, or be another case."""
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
    """A subfolder for each rank of a distributed run. Otherwise the first process to record has the folder itself."""
    rank = os.environ.get("RANK", "")
    wanted = top / f"rank-{rank}" if rank.isdecimal() and os.environ.get("WORLD_SIZE") != "1" else top
    wanted.mkdir(exist_ok=True)
    with contextlib.suppress(FileExistsError):
        (wanted / SUMMARY).touch(exist_ok=False)
        return wanted
    (own := top / f"process-{os.getpid()}").mkdir(exist_ok=True)
    return own
