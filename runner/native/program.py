"""Runs a program in a fresh folder, on raw row-major files."""

import os
import signal
import stat
import subprocess
import sys
import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from runner.devices.custom_packages import custom_folders
from runner.dtypes import find_dtype
from runner.errors import BadInput, CaseStopped
from runner.judge.raises import ProgramError
from runner.native.command import ExternalProgram
from runner.native.context import Context, Named, as_tensor
from runner.native.program_files import noting_loads
from runner.native.values import plain, shown
from runner.tensors.formats import Numbers, pack_nibbles, unpack_nibbles
from runner.tensors.host_tensor import items_of, same_bytes
from runner.tensors.torch_bridge import torch
from runner.text import at_most, command_line, decode

_KEEPER = Path(__file__).with_name("keeper.py")
_LOGS = ".runner-loaded"  # This lies in the program's folder, so that it is removed with that.
_LAST_WORDS = 1000  # An error quotes this many bytes of the program's output.


class ProgramCall:
    """Runs a program as a function of its arguments, and of the tensors that its files hold."""

    def __init__(self, program: ExternalProgram, context: Context) -> None:
        # This refuses a wrong folder, past which CANN would go to the stock operator.
        custom_folders(program.variables())
        self.program, self.context = program, context
        context.libraries[command_line(program.command)] = None
        context.guards |= dict.fromkeys(("bounds", "unwritten"), "skipped: a program's memory is its own")

    def __call__(self, arguments: Sequence[Any], files: Mapping[str, Any]) -> None:
        words = [word for argument in arguments for word in _words(argument)]
        contents = {path: self._named(path, value) for path, value in files.items()}
        with tempfile.TemporaryDirectory(prefix="runner-", ignore_cleanup_errors=True) as scratch:
            folder = Path(scratch)
            started = folder.stat().st_mtime_ns  # This time is by the file system's own clock.
            try:
                (folder / _LOGS).mkdir()
                for path, tensors in contents.items():
                    (folder / path).parent.mkdir(parents=True, exist_ok=True)
                    if not _is_output(tensors):
                        _as_stored(tensors).tofile(folder / path)
            except OSError as error:
                raise CaseStopped(f"the program's input files cannot be written: {error}") from None
            with noting_loads(folder / _LOGS) as variables:
                _run([*self.program.command, *words], folder, os.environ | variables)
            for path, tensors in contents.items():
                if _is_output(tensors):
                    _check_written(folder, path, started, contents)
                self._read_back(folder, path, tensors)

    def _named(self, path: str, value: Any) -> list[Named]:
        """Returns the tensors of one file. Those of a list lie in it one after another."""
        try:
            found = [self.context.find(as_tensor(item)) for item in items_of(value)]
        except BadInput as error:
            raise BadInput(f"{path}: {error}; remove the input's `as`") from None
        return [named for named in found if named]

    def _read_back(self, folder: Path, path: str, tensors: list[Named]) -> None:
        """Reads a file back into its tensors. Inputs are read too, to judge `mutates` and to see any other change."""
        file, sizes = folder / path, [_stored_size(tensor) for tensor in tensors]
        if not (file.is_file() or any(tensor.may_change for tensor in tensors)):
            return
        if not file.is_file():
            raise CaseStopped(f"the program removed {path}", "fail")
        if (found := file.stat().st_size) != sum(sizes):
            held = " and ".join(f"{tensor.host.dtype} {list(tensor.host.values.shape)}" for tensor in tensors[:3])
            said = f"the program left {found:,} bytes in {path}, but {held or 'nothing'} takes {sum(sizes):,}"
            raise CaseStopped(said, "fail")
        data = np.fromfile(file, np.uint8)
        if _is_output(tensors) or not same_bytes(data, _as_stored(tensors)):
            for named, part in zip(tensors, np.split(data, np.cumsum(sizes[:-1], dtype=int)), strict=False):
                _fill(named, part)


def _is_output(tensors: list[Named]) -> bool:
    return any(named.is_output for named in tensors)


def _stored_size(named: Named) -> int:
    return (named.host.values.size * named.host.dtype.bits + 7) // 8


def _as_stored(tensors: list[Named]) -> Numbers:
    """Returns the tensors' bytes as a file holds them. 4-bit codes pair up across the ends of rows."""
    parts = []
    for named in tensors:
        codes = np.ascontiguousarray(named.host.values.dense()).reshape(-1)
        parts.append(pack_nibbles(codes) if named.host.dtype.bits == 4 else codes.view(np.uint8))
    return np.concatenate(parts) if parts else np.empty(0, np.uint8)


def _fill(named: Named, data: Numbers) -> None:
    if not data.size:
        return
    if named.host.dtype.bits == 4:
        values = named.host.values
        data = pack_nibbles(unpack_nibbles(data)[: values.size].reshape(values.shape or (1,)))
    named.tensor.copy_(torch.from_numpy(np.array(data).reshape(-1)).view(named.tensor.dtype).view(named.tensor.shape))


def _words(argument: Any) -> list[str]:
    """Spells an argument for the command line. A list gives a word for each item."""
    value = plain(argument)
    if isinstance(value, list):
        return [word for item in value for word in _words(item)]
    if isinstance(value, bool):
        return [str(int(value))]
    if isinstance(value, str | int | float) and "\0" not in str(value):
        return [str(value)]
    if dtype := find_dtype(value):
        return [dtype.name]
    raise BadInput(f"a program's argument is a number, text or a dtype, not {shown(value)}")


def _run(command: list[str], folder: Path, variables: Mapping[str, str]) -> None:
    """Runs the program. Its output goes on to the worker's log as it comes, so that it is there after a timeout."""
    pipe, last = subprocess.PIPE, b""
    keeping = [sys.executable, "-I", "-S", str(_KEEPER), str(folder), *command]
    with subprocess.Popen(
        keeping, stdin=pipe, stdout=pipe, stderr=pipe, env=variables, start_new_session=True
    ) as keeper:
        assert keeper.stdout and keeper.stderr
        while block := os.read(keeper.stderr.fileno(), 1 << 16):
            os.write(2, block)
            last = (last + block)[-_LAST_WORDS:]
        report = keeper.stdout.read()
    said = decode(last, "utf-8", "replace").strip()
    said = f": {said}" if said else ""
    if not report:
        raise CaseStopped(f"the program could not be run{said}")
    code = int(report)
    if code < 0:  # No `raises` may take a crash for a refusal.
        raise CaseStopped(f"the program was killed by signal {-code} ({signal.strsignal(-code)}){said}")
    if code:
        raise ProgramError(f"the program ended with the exit code {code}{said}")


def _check_written(folder: Path, path: str, started: int, known: Mapping[str, Any]) -> None:
    try:
        facts = (folder / path).stat()
    except OSError:
        facts = None
    if facts is None or not stat.S_ISREG(facts.st_mode):
        files = (str(file.relative_to(folder)) for file in folder.rglob("*") if file.is_file())
        others = ", ".join(at_most(sorted(name for name in files if name not in known), 5))
        raise CaseStopped(f"the program did not write {path}" + (f"; it wrote {others}" if others else ""), "fail")
    if facts.st_mtime_ns < started:
        raise CaseStopped(f"{path} is stale: it was last written before the program started", "fail")
