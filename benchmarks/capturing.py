"""How much slower a transformer's training step is under `runner.capture`, on one CPU thread.

The first step writes the cases; later ones only count calls and look for NaN.
"""

import argparse
import contextlib
import io
import tempfile
import time
from functools import partial

import torch
from tabulate import tabulate
from torch import nn

import runner

WORDS, ROUNDS, TOKENS = 1000, 5, 128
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


def pretrained_step(name, length, dtype):
    from transformers import AutoModelForCausalLM

    model = AutoModelForCausalLM.from_pretrained(name, dtype=dtype)
    tokens = torch.randint(model.config.vocab_size, (1, length))

    def step():
        model.zero_grad()
        model(tokens, labels=tokens).loss.backward()

    return step


def seconds(step):
    started = time.process_time()
    step()
    return time.process_time() - started


def one_round(step):
    plain = seconds(step)
    with tempfile.TemporaryDirectory() as folder, contextlib.redirect_stderr(io.StringIO()), runner.capture(folder):
        return plain, seconds(step), seconds(step)


def measure(step):
    """The plain step's least seconds, and those of the first and the second captured step as multiples of that."""
    plain, first, later = map(min, zip(*(one_round(step) for _ in range(ROUNDS)), strict=True))
    return plain, first / plain, later / plain


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--pretrained", metavar="NAME", help="a language model to add; needs `pip install transformers`"
    )
    name = parser.parse_args().pretrained
    torch.manual_seed(0)
    torch.set_num_threads(1)
    models = {
        f"{layers} layers of {width}, {sequences * length} tokens": partial(
            training_step, width, layers, sequences, length
        )
        for width, layers, sequences, length in SIZES
    }
    if name:
        models[f"{name}, {TOKENS} tokens"] = partial(pretrained_step, name, TOKENS)
    rows = []
    for model, make_step in models.items():
        for dtype in (torch.bfloat16, torch.float32):
            plain, first, later = measure(make_step(dtype))
            rows.append([model, dtype, 1000 * plain, first, later])
    print(tabulate(rows, ["model", "dtype", "plain, ms", "first step", "later"], floatfmt=".2f"))


if __name__ == "__main__":
    main()
