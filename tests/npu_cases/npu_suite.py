"""The bundled NPU cases, mapped onto the CPU kernels in port/."""

import functools
import itertools
import os
from pathlib import Path

import pytest

from runner.devices.base import CPU
from runner.engine.engine import Engine
from runner.engine.task import EngineOptions, Task
from runner.imports import find_import
from runner.load.chips import candidate_chips
from runner.load.options import LoadOptions
from runner.load.standards import Catalogue
from runner.load.suite import load
from runner.tensors.torch_bridge import torch

CASES = Path(__file__).parents[2] / "cases" / "npu"
ALL_FILES = {path.stem: path for path in sorted(CASES.glob("*/*.yaml"))}
FILES = {name: path for name, path in ALL_FILES.items() if path.parent.name != "collective"}  # see tests/ranks
ON_THE_PORT = LoadOptions(modules=frozenset(["port"]), mapped=(("torch_npu", "port"),))


@functools.cache
def cases_by_operator():
    find_import(str(Path(__file__).with_name("port"))).load()
    cases = load([CASES], Catalogue([]), ON_THE_PORT).cases
    return {name: [case for case in cases if Path(case.template.file).stem == name] for name in ALL_FILES}


def sample(operator):
    """Cases that hold each value of each axis of each template. A template's own list of dtypes gives just one."""
    chosen = []
    templates = itertools.groupby(cases_by_operator()[operator], lambda case: case.template)
    for turn, (_, group) in enumerate(templates, len(operator)):
        left = {case: _axes(case) for case in group}
        dtypes = list(dict.fromkeys(case.values.get("dtype") for case in left))
        same_dtype = [case for case in left if case.values.get("dtype") is dtypes[turn % len(dtypes)]]
        unseen = set().union(*left.values())
        if not unseen:
            chosen.append(same_dtype[0])
        while unseen:
            chosen.append(max([*same_dtype, *left], key=lambda case, unseen=unseen: len(left[case] & unseen)))
            unseen -= left[chosen[-1]]
    return chosen


def one_of_each_template(operator):
    """The last of each in the sample, as the first is usually the largest."""
    return list({case.template: case for case in sample(operator)}.values())


def _axes(case):
    return {(name, str(value)) for name, value in case.values.items() if name != "dtype" and f"{name}=" in case.id}


def run(case):
    """The int8 kernels of grouped_matmul_swiglu_quant need an A2's cast by way of fp16. The rest need no chip."""
    needs_a2 = "grouped_matmul_swiglu_quant" in str(case.template.file)
    chips = candidate_chips("ascend910b") if needs_a2 else ()
    return Engine(EngineOptions(ON_THE_PORT, chips=chips), CPU, lambda phase: None).run(Task(case))


@pytest.fixture(autouse=True)
def one_thread():
    """The tensors are small, so more threads only wait for each other."""
    before = torch.get_num_threads()
    torch.set_num_threads(1)
    yield
    torch.set_num_threads(before)


def with_path(folder):
    """The environment of a process that finds its torch_npu in this folder."""
    return os.environ | {"PYTHONPATH": os.pathsep.join([str(folder), str(CASES.parents[1])])}
