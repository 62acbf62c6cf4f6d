"""`runner probe`, on models of matrix units and on libraries with planted faults."""

import types

import pytest
import torch
from simulated_chips import UNITS, library

from runner.devices.base import CPU
from runner.load.chips import chip_of, find_chip, generic_chip
from runner.probe.library import ProbedLibrary
from runner.probe.survey import Survey


def surveyed(module=None, **functions):
    return Survey(ProbedLibrary(module or types.SimpleNamespace(__name__="mine", **functions), CPU), generic_chip())


@pytest.mark.parametrize("name", UNITS)
def test_it_finds_the_facts_of_each_bundled_chip(name):
    survey, bundled = surveyed(library(name, chain=128)), find_chip(name)
    measured = chip_of("measured", survey.facts, generic_chip())
    kinds = [kind for one in survey.facts["matrix_unit"] for kind in one["operands"]]
    assert len(kinds) == len(UNITS[name]) and not survey.faults
    assert {kind: measured.units[kind] for kind in kinds} == {kind: bundled.units[kind] for kind in kinds}
    assert measured.flushes == bundled.flushes
    assert "exp in fp32: " + name + " has no function exp" in survey.unmeasured


def in_pieces(a, b):
    pieces = zip(a.float().split(512, 1), b.float().split(512), strict=True)
    return sum((left @ right).to(a.dtype).float() for left, right in pieces).to(a.dtype)


def narrow_sum(a, b):
    total = 0
    for left, right in zip(a.float().split(16, 1), b.float().split(16), strict=True):
        total = (total + left @ right).to(a.dtype).float()
    return total.to(a.dtype)


def cut_operands(a, b):
    return torch.mm(*((t.float().view(torch.int32) & -8192).view(torch.float32) for t in (a, b))).to(a.dtype)


@pytest.mark.parametrize(
    ("matmul", "kind", "words"),
    [
        (narrow_sum, "fp16", "may add in a 16-bit float"),
        (in_pieces, "bf16", "may add in a 16-bit float"),
        (cut_operands, "fp32", "10 fraction bits of its operands, with TF32 off"),
        (lambda a, b: (a.double() @ b.double() * 0.998).to(a.dtype), "fp16", "an ordinary product errs"),
    ],
)
def test_a_librarys_bug_is_a_fault_and_no_fact(matmul, kind, words):
    survey = surveyed(matmul=matmul)
    assert any(fault.startswith(f"the matrix unit for {kind}:") and words in fault for fault in survey.faults)
    assert all(kind not in one["operands"] for one in survey.facts["matrix_unit"])


def test_functions():
    def flushing_sqrt(x):
        return x.where(x >= torch.finfo(x.dtype).tiny, 0).sqrt()

    survey = surveyed(sqrt=flushing_sqrt, exp=lambda x: x.exp() * (1 + 2**-20), log=lambda x: x.half().log().float())
    chip = chip_of("measured", survey.facts, generic_chip())
    assert {(part, dtype.name) for part, dtype in chip.flushes} == {("functions", "fp16"), ("functions", "fp32")}
    assert 8 <= chip.function_ulps <= 17
    assert [fault.partition(":")[0] for fault in survey.faults] == ["log in fp32"]


def test_the_command_writes_a_chip_that_is_used_only_when_it_is_named(cli, write, folder):
    write("simulator.py", "def matmul(a, b):\n    return (a.double() @ b.double()).to(a.dtype)\n")
    write("case.yaml", "op: a @ b\ndtype: fp16\ninputs: {a: [8, 64], b: [64, 8]}\n")
    words = ("probe", "--import", "simulator.py", "--map", "torch=simulator", "-o", "standards/chips/ours.yaml")
    for _ in range(2):
        done = cli(*words)
        assert done.code == 0 and "Not measured, and so taken from generic: exp in fp32" in done.out
    assert "chip generic" in cli("case.yaml", "--in-process").out
    assert "chip ours" in cli("case.yaml", "--in-process", "--chip", "ours").out
    file = folder / "standards/chips/ours.yaml"
    file.write_text(edited := "# checked by the team\n" + file.read_text())
    assert cli(*words).code == 2 and file.read_text() == edited


@pytest.mark.parametrize(
    ("words", "said"),
    [
        (["--map", "torch=absent"], "no such module is imported"),
        (["--map", "numpy=absent"], "only torch's functions"),
        (["-o", "chip.txt"], "must end in .yaml"),
        (["--import", "empty_simulator.py", "--map", "torch=empty_simulator"], "nothing could be measured"),
    ],
)
def test_mistakes_in_the_command(cli, write, words, said):
    write("empty_simulator.py", "")
    done = cli("probe", *words)
    assert done.code == 2 and said in done.err
