"""The figures in docs/cases.md: python benchmarks/language.py follows|batch|loop"""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

import runner

X = "inputs: {x: {shape: [128, 256], uniform: [1, 2]}}\n"
KEPT = "\nfollows: {got.out: bernoulli(0.75)}"
SOUND = {
    "dropout": "op: dropout(x, 0.25) != 0" + KEPT,
    "normal, bf16": "op: torch.randn_like(x)\ndtype: bf16\nfollows: {got.out: normal}",
    "uniform, fp32": "op: torch.rand_like(x)\nfollows: {got.out: uniform}",
    "exponential, fp16": "op: x.clone().exponential_()\ndtype: fp16\nfollows: {got.out: exponential}",
    "categorical": "op: torch.multinomial(x[0], 32768, True)\nfollows: {got.out: 'categorical(x[0])'}",
}
FAULTY = {
    "dropout, rate off by 10 %": "op: dropout(x, 0.225) != 0" + KEPT,
    "dropout, frozen seed": "op: x > 1.25" + KEPT,
    "dropout, one row repeated": "op: dropout(x, 0.25)[[*range(127), 5]] != 0" + KEPT,
    "normal, spread off by 10 %": "op: 1.1 * torch.randn_like(x)\ndtype: bf16\nfollows: {got.out: normal}",
}
ATTENTION = """
op: scaled_dot_product_attention(q, k, v)
inputs: {{q: [{0}, 1, 1024, 16], k: [{0}, 1, 1024, 16], v: [{0}, 1, 1024, 16]}}
golden: softmax(q @ k.mT / 4, -1) @ v
"""
SCAN = """
op: x.cumsum(0)
inputs: {x: [4096, 64]}
golden:
  state: zeros(64)
  states:
    for: {t: range(4096)}
    do:
      state: state + x[t]
  out: stack(states)
"""


def follows(path):
    for cases, seeds in ((SOUND, 400), (FAULTY, 50)):
        for name, text in cases.items():
            path.write_text(f"{X}seeds: {seeds}\n{text}")
            statuses = [record["status"] for record in runner.run(path, device="cpu", in_process=True)]
            print(f"{name}: {statuses.count('fail')} of {seeds} fail, {statuses.count('pass')} pass", flush=True)


def measured(path, name, text):
    path.write_text(text)
    command = [sys.executable, "-m", "runner", str(path), "--device", "cpu", "--in-process"]
    _, status, usage = os.wait4(subprocess.Popen(command, stdout=subprocess.DEVNULL).pid, 0)
    figures = f"{usage.ru_utime + usage.ru_stime:.0f} s of CPU, peak {usage.ru_maxrss / 2**20:.2f} GiB"
    print(f"{name}: {'failed' if status else 'passed'}, {figures}", flush=True)


def batch(path):
    for items, sliced in ((16, True), (160, True), (16, False), (160, False)):
        declared = "batch: {q: 0, k: 0, v: 0, out: 0}" if sliced else ""
        measured(path, f"{items} items{', in slices' if sliced else ''}", ATTENTION.format(items) + declared)


def loop(path):
    measured(path, "4,096 turns", SCAN)
    measured(path, "4,096 turns with gradients", SCAN + "grad: [x]")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        {"follows": follows, "batch": batch, "loop": loop}[sys.argv[1]](Path(folder, "case.yaml"))
