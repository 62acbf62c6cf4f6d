"""Cases of a model's sizes: the cost of the default standard, a failure's memory, and goldens on the device."""

import json
from pathlib import Path

from running import RUNNER, timed

NOISY = {
    "bf16 attention, 8 heads of 1,024 tokens": """
op: scaled_dot_product_attention(q, k, v)
inputs: {q: [1, 8, 1024, 64], k: [1, 8, 1024, 64], v: [1, 8, 1024, 64]}
""",
    "bf16 linear, 1024 x 2048 x 2048": """
op: linear(x, w)
inputs: {x: [1024, 2048], w: [2048, 2048]}
""",
}
FAILING = """
op: silu(x) * 1.1
golden: silu(x)
dtype: bf16
inputs: {{x: [{rows}, 4096]}}
xfail: It is meant to fail
"""
MODEL = """
name: mlp
op: linear(x, w)
dtype: bf16
seeds: 4
inputs: {{x: [{tokens}, {width}], w: {{shape: [{hidden}, {width}], normal: [0, 0.02]}}}}
---
name: attention
op: scaled_dot_product_attention(q, k, v, is_causal=True)
dtype: bf16
seeds: 2
inputs: {{q: {heads}, k: {heads}, v: {heads}}}
---
name: norm
op: rms_norm(x, [{row}], w, 1e-6)
dtype: bf16
seeds: 4
inputs: {{x: [{rows}, {row}], w: [{row}]}}
"""
PEER = """
import pytest
import torch
from torch.nn.functional import linear, rms_norm, scaled_dot_product_attention

def check(function, *shapes):
    inputs = [torch.randn(shape, device="{device}").bfloat16() for shape in shapes]
    golden = function(*(one.double() for one in inputs))
    torch.testing.assert_close(function(*inputs).double(), golden, rtol=1.6e-2, atol=1e-2)

@pytest.mark.parametrize("seed", range(4))
def test_mlp(seed):
    check(linear, [{tokens}, {width}], [{hidden}, {width}])

@pytest.mark.parametrize("seed", range(2))
def test_attention(seed):
    check(lambda *qkv: scaled_dot_product_attention(*qkv, is_causal=True), {heads}, {heads}, {heads})

@pytest.mark.parametrize("seed", range(4))
def test_norm(seed):
    check(lambda x, w: rms_norm(x, [{row}], w, 1e-6), [{rows}, {row}], [{row}])
"""


def default_over_cosine(folder: Path) -> list[list[str]]:
    """The least time of a case, as its record gives it, in one worker on one thread. The standards take turns."""

    def seconds(standard: str) -> float:
        flags = "--standard", standard, "-j", 1, "--threads", 1, "--results", "results.jsonl"
        timed(folder, *RUNNER, "case.yaml", "--device", "cpu", *flags)
        records = map(json.loads, (folder / "results.jsonl").read_text().splitlines())
        return min(record["seconds"] for record in records if record["type"] == "case")

    rows = []
    for work, case in NOISY.items():
        (folder / "case.yaml").write_text(case + "dtype: bf16\nseeds: 3\n")
        ours, plain = map(min, zip(*[(seconds("derived"), seconds("cosine")) for _ in range(3)], strict=True))
        rows.append([work, f"{ours:.2f} s", f"`cosine` {plain:.2f} s", f"{ours / plain:.1f} times the time", "4"])
    return rows


def memory_of_a_failure(folder: Path) -> list[list[str]]:
    peaks = []
    for rows in (1, 4096):
        (folder / "case.yaml").write_text(FAILING.format(rows=rows))
        peaks.append(int(timed(folder, *RUNNER, "case.yaml", "--device", "cpu", "--in-process")[1][1]))
    small, large = peaks
    each = (large - small) * 2**20 / 4096**2
    return [
        ["A failing case of 16.8 M elements", f"{large} MiB", f"one row {small} MiB", f"{each:.0f} B an element", "35"]
    ]


def against_pytest(folder: Path, device: str, shrink: int) -> list[list[str]]:
    sizes = {"tokens": 4096, "width": 4096, "hidden": 14336, "rows": 16384, "row": 8192}
    sizes = {name: size // shrink for name, size in sizes.items()} | {"heads": [1, 32 // shrink, 2048 // shrink, 128]}
    (folder / "model.yaml").write_text(MODEL.format(**sizes))
    (folder / "test_model.py").write_text(PEER.format(device=device, **sizes))
    peer, rows = timed(folder, "-m", "pytest", "-q", "test_model.py")[0], []
    for place in ("device", "cpu"):
        ours = timed(folder, *RUNNER, "model.yaml", "--device", device, "--golden-device", place)[0]
        work = f"Ten cases on {device}, sizes divided by {shrink}, `--golden-device {place}`"
        rows.append([work, f"{ours:.1f} s", f"pytest {peer:.1f} s", f"{ours / peer:.1f} times the time", "1 on a GPU"])
    return rows
