"""Torch's old and new flags for TF32. A CPU build keeps those of CUDA too, so no card is needed."""

import pytest
import torch

import runner
from runner.devices.base import CPU, Cuda, Device
from runner.devices.torch_state import settings_kept

backends = torch.backends
pytestmark = pytest.mark.skipif(not hasattr(backends, "fp32_precision"), reason="this torch has only the old flags")

SETTINGS = [
    "pass",
    "backends.fp32_precision = 'tf32'",
    "backends.fp32_precision = 'bf16'",
    "backends.fp32_precision = 'ieee'",
    "backends.cudnn.fp32_precision = 'tf32'",
    "backends.cuda.matmul.fp32_precision = 'tf32'",
    "backends.cudnn.conv.fp32_precision = 'ieee'",
    "backends.mkldnn.conv.fp32_precision = 'bf16'",
    "backends.cuda.matmul.allow_tf32 = True",
    "backends.cudnn.allow_tf32 = False",
    "torch.set_float32_matmul_precision('medium')",
]


def on_cuda():
    return [owner.fp32_precision for owner in (backends.cuda.matmul, backends.cudnn.conv, backends.cudnn.rnn)]


def on_cpu():
    return [owner.fp32_precision for owner in (backends.mkldnn.matmul, backends.mkldnn.conv, backends.mkldnn.rnn)]


def everything():
    found = [
        backends.fp32_precision,
        *on_cuda(),
        *on_cpu(),
        backends.cuda.matmul.allow_bf16_reduced_precision_reduction,
    ]
    for old_flag in (torch.get_float32_matmul_precision, lambda: backends.cudnn.allow_tf32):
        try:
            found.append(old_flag())
        except RuntimeError:
            found.append("refused")
    return found


@pytest.fixture(autouse=True)
def undone():
    before = everything()
    with settings_kept():
        yield
    assert everything() == before


@pytest.fixture
def cuda():
    device = Cuda.__new__(Cuda)
    Device.__init__(device)
    return device


@pytest.mark.parametrize("setting", SETTINGS)
@pytest.mark.parametrize("wanted", [{}, {"hf32": False}, {"hf32": True}])
def test_every_kernel_does_as_the_record_says_and_the_caller_gets_its_flags_back(cuda, setting, wanted):
    exec(setting)
    before, expected = everything(), wanted.get("hf32", on_cuda()[0] == "tf32")
    with cuda.lent():
        assert cuda.switch(wanted)["hf32"] is expected
        assert [value == "tf32" for value in on_cuda()] == [expected] * 3
        assert (backends.cuda.matmul.allow_tf32, backends.cudnn.allow_tf32) == (expected, expected)
    assert everything() == before


@pytest.mark.parametrize("setting", SETTINGS)
def test_on_the_cpu_the_callers_flags_reach_its_kernel_and_not_the_reference(setting):
    def kernel(x):
        assert everything() == before
        return x * 2

    def reference(x):
        assert set(on_cpu()) <= {"none", "ieee"}
        return x + x

    exec(setting)
    before = everything()
    runner.assert_op(kernel, reference, torch.arange(9.0))
    assert everything() == before


@pytest.mark.parametrize("setting", SETTINGS)
def test_what_an_op_sets_ends_with_it(setting):
    before = everything()
    with CPU.running("op", user_code=True):
        exec(setting)
    assert everything() == before


def test_flags_follow_the_one_above_them_again_after_a_check(cuda):
    backends.fp32_precision = "tf32"
    with cuda.lent():
        cuda.switch({"hf32": False})
    backends.fp32_precision = "ieee"
    assert on_cuda() + on_cpu() == ["ieee"] * 6
