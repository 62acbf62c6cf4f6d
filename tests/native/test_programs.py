"""Programs that read and write raw files."""

import os
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest

from runner.devices.base import CPU
from runner.devices.placement import Placed
from runner.dtypes import DTYPES
from runner.errors import BadInput, CaseStopped
from runner.native import keeper
from runner.native.command import find_program
from runner.native.context import Context, Named
from runner.native.program import ProgramCall, ProgramError
from runner.tensors.array import View, of_values
from runner.tensors.host_tensor import HostTensor


def host(values, dtype="fp32", view=None):
    return HostTensor(of_values(np.array(values), DTYPES[dtype]), view)


def call(command, arguments, files):
    """Gives what each file's tensor holds afterwards. Those under output/ are outputs."""
    context = Context(CPU, guarded=True)
    placed = {path: Placed(path, one, CPU, guarded=True) for path, one in files.items()}
    for path, one in placed.items():
        context.named.append(Named(path, one.value, one.host, path.startswith("output"), path.startswith("output")))
    ProgramCall(find_program(f"it={command}"), context)(arguments, {path: one.value for path, one in placed.items()})
    return [one.contents().values().tolist() for one in placed.values()]


def add(command, *arguments):
    files = {"input/x.bin": host([1, 2, 3]), "input/y.bin": host([4, 5, 6]), "output/z.bin": host([0, 0, 0])}
    return call(command, [3, *arguments], files)[-1]


def script(write, text):
    write("run.sh", text)
    return "sh run.sh"


def test_a_program_runs_alone_or_under_a_launcher(built, write):
    assert add(built / "add") == [5, 7, 9]
    launcher = script(write, 'exec "$@"')
    assert add(f"{launcher} {os.path.relpath(built / 'add')}") == [5, 7, 9]


@pytest.mark.parametrize(
    ("fault", "status", "said"),
    [
        ("short", "fail", "left 8 bytes in output/z.bin, but fp32 [3] takes 12"),
        ("long", "fail", "left 16 bytes"),
        ("elsewhere", "fail", "did not write output/z.bin; it wrote output/other.bin"),
        ("crash", "error", "killed by signal 11"),
    ],
)
def test_a_bad_ending_stops_the_case(built, fault, status, said):
    with pytest.raises(CaseStopped) as stop:
        add(built / "add", fault)
    assert stop.value.status == status and said in str(stop.value)


def test_an_exit_code_is_an_error_though_the_output_is_right(built):
    with pytest.raises(ProgramError, match="exit code 3: aclrtMalloc failed"):
        add(built / "add", "exit")


@pytest.mark.parametrize("copy", ["cp -p", "ln -s"])
def test_an_old_file_is_not_a_result(write, folder, copy):
    np.float32([5, 7, 9]).tofile(folder / "old.bin")
    os.utime(folder / "old.bin", (time.time() - 5,) * 2)
    with pytest.raises(CaseStopped, match="stale"):
        add(script(write, f"{copy} {folder}/old.bin output/z.bin"))


def test_a_file_that_is_no_program_is_said_to_be_so(write):
    write("text", "hello").chmod(0o755)
    with pytest.raises(CaseStopped, match=r"could not be run: .*Exec format error"):
        add("./text")


def test_files_are_row_major_and_packed(write):
    command = script(write, "cp x output/z")
    transposed = host([[1, 2, 3], [4, 5, 6]], "bf16", View((2, 3), (1, 2)))
    assert call(command, [], {"x": transposed, "output/z": host(np.zeros(6), "bf16")})[1] == [1, 2, 3, 4, 5, 6]
    odd = host([[1, 2, 3], [4, 5, 6]], "int4")
    assert call(command, [], {"x": odd, "output/z": host([0, 0, 0], "uint8")})[1] == [0x21, 0x43, 0x65]
    padded = call(command, [], {"x": odd, "output/z": host(np.zeros((2, 3)), "int4")})[1]  # as a tensor carries them
    assert padded == [[1, 2, 3, 0], [4, 5, 6, 0]]


def test_a_changed_input_file_comes_back(write):
    assert call(script(write, "cp y x"), [], {"x": host([1]), "y": host([2])}) == [[2], [2]]


def test_arguments_stay_words_in_a_fresh_folder(write, folder):
    command = script(write, f'printf "%s\\n" "$@" "$(ls)" "$PWD" > {folder}/seen')
    call(command, ["a b; $HOME *", [2, (3,)], 0.5, True, DTYPES["fp16"]], {"x": host([1])})
    *words, scratch = (folder / "seen").read_text().splitlines()
    assert words == ["a b; $HOME *", "2", "3", "0.5", "1", "fp16", "x"]
    assert scratch != str(folder) and not os.path.exists(scratch)


HELPERS = "sleep 60 & echo $!; setsid sleep 60 & echo $!; echo $$"  # one in the program's group, and one outside


def running(pids):
    return [pid for pid in pids if Path(f"/proc/{int(pid)}").exists()]


def test_nothing_outlives_a_program(write, folder):
    call(script(write, f"({HELPERS}) > {folder}/pids"), [], {})
    pids = (folder / "pids").read_text().split()
    assert len(pids) == 3 and running(pids) == []


def test_nothing_outlives_the_worker(tmp_path):
    (tmp_path / "scratch").mkdir()
    pipe, command = subprocess.PIPE, [tmp_path / "scratch", "/bin/sh", "-c", f"{HELPERS}; wait"]
    with subprocess.Popen([sys.executable, "-IS", keeper.__file__, *command], stdin=pipe, stderr=pipe) as process:
        pids = [process.stderr.readline() for _ in range(3)]
        assert running(pids) == pids
    assert running(pids) == [] and not (tmp_path / "scratch").exists()


def test_a_commands_files_are_found_from_any_folder(write, folder):
    write("my tools/add", "").chmod(0o755)
    write("sim.json", "{}")
    (folder / "output").mkdir()
    path = str(folder / "my tools/add")
    assert find_program("add=my tools/add").command == (path,)
    program = find_program("add=env A=1 'my tools/add' --config=sim.json ./output")
    assert program.command[1:] == ("A=1", path, f"--config={folder / 'sim.json'}", "./output")
    before = program.digest()
    write("sim.json", "{ }")
    assert program.digest() != before


@pytest.mark.parametrize(
    ("given", "said"),
    [
        ("build/add", "NAME=COMMAND"),
        ("add=", "NAME=COMMAND"),
        ("add=build/none", "no program 'build/none'"),
        ("add=A=1 sh", "with `env`"),
        ("add=./text", "not executable"),
        ("add=sh 'x", "no closing quotation"),
    ],
)
def test_a_wrong_command_is_refused(write, given, said):
    write("text", "")
    with pytest.raises(BadInput, match=said):
        find_program(given)
