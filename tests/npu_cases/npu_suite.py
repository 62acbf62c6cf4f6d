"""The bundled NPU cases, pointed at a module of CPU kernels."""

import os
import re
from pathlib import Path

import pytest

from runner.tensors.torch_bridge import torch

CASES = Path(__file__).parents[2] / "cases" / "npu"
STANDARDS = CASES / "standards"
KERNELS = Path(__file__).with_name("loop_kernels.py")
FILES = {path.stem: path for path in sorted(CASES.glob("*/npu_*.yaml"))}


def on_cpu(operator, module=KERNELS.stem):
    """The file as it stands, less what only an NPU has."""
    text = re.sub(r"^requires: .*$|, format: FRACTAL_NZ", "", FILES[operator].read_text(), flags=re.MULTILINE)
    return text.replace("torch_npu.", f"{module}.")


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
