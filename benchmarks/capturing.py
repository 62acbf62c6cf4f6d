"""How much slower a transformer's training step is under `runner.capture`, on one CPU thread.

The first step writes the cases; later ones only count calls and look for NaN.
"""

import contextlib
import io
import tempfile
import time

import torch
from tabulate import tabulate
from torch import nn

import runner

WORDS, STEPS = 1000, 5
SIZES = [(64, 2, 2, 32), (256, 4, 4, 128)]  # width, layers, sequences, tokens in each


def training_step(width, layers, sequences, length, dtype):
    layer = nn.TransformerEncoderLayer(width, 4, 4 * width, 0.0, "gelu", batch_first=True, norm_first=True)
    encoder = nn.TransformerEncoder(layer, layers, enable_nested_tensor=False)
    model = nn.Sequential(nn.Embedding(WORDS, width), encoder, nn.Linear(width, WORDS)).to(dtype)
    tokens = torch.randint(WORDS, (sequences, length))

    def step():
        model.zero_grad()
        nn.functional.cross_entropy(model(tokens).float().flatten(0, 1), tokens.flatten()).backward()

    return step


def seconds(step):
    started = time.process_time()
    step()
    return time.process_time() - started


def measure(step):
    """The plain step's seconds, and the first and a later captured step as multiples of that."""
    plain = min(seconds(step) for _ in range(STEPS))
    with tempfile.TemporaryDirectory() as folder, contextlib.redirect_stderr(io.StringIO()), runner.capture(folder):
        first = seconds(step)
        later = min(seconds(step) for _ in range(STEPS))
    return plain, first / plain, later / plain


def main():
    torch.manual_seed(0)
    torch.set_num_threads(1)
    rows = []
    for width, layers, sequences, length in SIZES:
        for dtype in (torch.bfloat16, torch.float32):
            plain, first, later = measure(training_step(width, layers, sequences, length, dtype))
            rows.append([width, layers, sequences * length, dtype, 1000 * plain, first, later])
    print(tabulate(rows, ["width", "layers", "tokens", "dtype", "plain, ms", "first step", "later"], floatfmt=".2f"))


if __name__ == "__main__":
    main()
