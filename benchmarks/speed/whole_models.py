"""Times `verify` on a small model and `@aten` on some operators. benchmarks/verifying.py has pretrained models."""

import contextlib
import io
import time
from pathlib import Path

import torch
from running import CPU, PYTEST, RUNNER, least, row, timed

import runner

OPERATORS = "[l-m]*"
PEER = """
import fnmatch
import pytest
import torch
from torch.testing._internal.common_methods_invocations import op_db

def widened(value):
    return value.double() if torch.is_tensor(value) and value.is_floating_point() else value

@pytest.mark.parametrize("number", range(6))
@pytest.mark.parametrize("dtype", [torch.float32, torch.float16, torch.bfloat16])
@pytest.mark.parametrize("op", [op for op in op_db if fnmatch.fnmatch(op.full_name, "{pattern}")])
def test_operator(op, dtype, number):
    samples = list(op.sample_inputs("cpu", dtype)) if op.supports_dtype(dtype, "cpu") else []
    if number >= len(samples):
        pytest.skip()
    sample, wide = samples[number], samples[number].transform(widened)
    try:
        result, golden = (op(one.input, *one.args, **one.kwargs) for one in (sample, wide))
        torch.testing.assert_close(result, golden, check_dtype=False, equal_nan=True, rtol=0.05, atol=0.05)
    except Exception:
        pytest.skip()  # Only the time matters here.
"""


def aten(folder: Path, rounds: int) -> list[list[str]]:
    """The peer judges six of OpInfo's samples in each dtype. Our cases are written before the time is taken."""
    (folder / "test_operators.py").write_text(PEER.format(pattern=OPERATORS))
    command = (*RUNNER, f"@aten/{OPERATORS}", "--tag", "forward", *CPU)
    timed(folder, *command)
    ours, peer = least(folder, rounds, command, (*PYTEST, "test_operators.py"))
    return [row("`@aten` on the operators from l to m, forward", ours, "pytest", peer)]


def verify(steps: int = 20) -> list[list[str]]:
    torch.manual_seed(0)
    model = torch.nn.TransformerEncoder(torch.nn.TransformerEncoderLayer(512, 8, dropout=0, batch_first=True), 6)

    def train(count: int) -> float:
        started = time.perf_counter()
        for _ in range(count):
            model(torch.randn(4, 128, 512)).square().mean().backward()
        return time.perf_counter() - started

    train(1)
    plain, started = train(steps), time.perf_counter()
    with contextlib.redirect_stdout(io.StringIO()), runner.verify():
        train(steps)
    ours = time.perf_counter() - started
    times = f"{ours:.1f} s", f"plain steps {plain:.1f} s", f"{ours / plain:.1f} times the time"
    return [[f"`verify` on {steps} training steps of a small transformer", *times, ""]]
