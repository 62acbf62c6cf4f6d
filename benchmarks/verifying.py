"""`runner verify` on three pretrained models: its false suspects, the faults that it finds, and its cost.

Needs gcc, g++ and `pip install transformers`, which downloads the models. Times are the CPU's, on one thread, and
include those of the process that judges.
"""

import argparse
import contextlib
import io
import itertools
import sys
import time
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import psutil
import torch
import transformers
from tabulate import tabulate

import runner

FAULTS = Path(__file__).with_name("model_faults")
sys.path.append(str(FAULTS))
import planted  # noqa: E402

TEXT = (
    "The harbour was quiet when the ferry came in, an hour late and low in the water. Nobody on the quay had expected "
    "passengers so early in the year, yet forty of them stood at the rail with their bicycles, and the woman who sold "
    "tickets went to find a second roll. By noon the fog had lifted, the bakery had run out of bread, and the only "
    "hotel on the island was full for the first time since its roof was mended. The mayor, who also drove the bus, "
    "said that he had always known it would happen, and then asked the first visitor he met what on earth had brought "
    "them."
)


def language_model(dtype):
    name = "HuggingFaceTB/SmolLM2-135M-Instruct"
    tokens = transformers.AutoTokenizer.from_pretrained(name)(TEXT, return_tensors="pt").input_ids[:, :128]
    model = transformers.AutoModelForCausalLM.from_pretrained(name, dtype=dtype)
    return model, {"input_ids": tokens, "labels": tokens}


def speech_model(dtype):
    name = "openai/whisper-tiny"
    moments = torch.arange(48_000) / 16_000
    sound = torch.sin(2000 * moments + 60 * torch.sin(9 * moments)) * torch.sin(5 * moments)
    sound += 0.02 * torch.randn(48_000)
    features = transformers.WhisperFeatureExtractor()(sound.numpy(), sampling_rate=16_000, return_tensors="pt")
    model = transformers.WhisperForConditionalGeneration.from_pretrained(name, dtype=dtype)
    return model, {"input_features": features.input_features.to(dtype), "labels": torch.randint(300, 9000, (1, 16))}


def image_model(dtype):
    image = torch.nn.functional.interpolate(torch.randn(1, 3, 14, 14), 224, mode="bicubic")
    model = transformers.ResNetForImageClassification.from_pretrained("microsoft/resnet-50", dtype=dtype)
    return model, {"pixel_values": image.to(dtype), "labels": torch.tensor([7])}


@dataclass
class Subject:
    load: Callable
    saturates: tuple[str, float]  # an operator, and a limit that the first layers stay below
    product: str
    activation: tuple[str, str]  # a module, and its function
    block: str  # the module that is compiled


SUBJECTS = {
    "SmolLM2-135M": Subject(
        language_model, ("pow.Tensor_Scalar", 1e7), "mm", ("model.layers.20.mlp.act_fn", "silu"), "model.layers.20.mlp"
    ),
    "whisper-tiny": Subject(
        speech_model, ("gelu", 64), "addmm", ("model.decoder.layers.2.activation_fn", "gelu"), "model.decoder.layers.2"
    ),
    "ResNet-50": Subject(
        image_model,
        ("convolution", 128),
        "addmm",
        ("resnet.encoder.stages.2.layers.3.activation", "relu"),
        "resnet.encoder.stages.2.layers.3",
    ),
}


def loaded(subject, dtype=torch.bfloat16):
    torch.manual_seed(0)
    return subject.load(dtype)


def step(model, inputs, backward=True):
    model.zero_grad()
    with torch.set_grad_enabled(backward):
        loss = model(**inputs).loss
    if backward:
        loss.backward()
    return [loss.detach(), *(weight.grad for weight in model.parameters() if weight.grad is not None)]


@contextlib.contextmanager
def verified(**options):
    with contextlib.redirect_stdout(sys.stdout if "-v" in sys.argv else io.StringIO()), runner.verify(**options) as run:
        yield run


def sound(names):
    rows = []
    for name, kernels in itertools.product(names, ("bf16", "bf16, mended", "fp32")):
        model, inputs = loaded(SUBJECTS[name], torch.float32 if kernels == "fp32" else torch.bfloat16)
        with planted.Mended() if "mended" in kernels else contextlib.nullcontext():
            plain = step(model, inputs)
            with verified() as run:
                watched = step(model, inputs)
        counts = [sum(record[key] for record in run.records) for key in ("calls", "calls_judged")]
        suspects = ", ".join(dict.fromkeys(record["op"] for record in run.failures))
        same = all(map(torch.equal, plain, watched))
        rows.append([name, kernels, *counts, len(run.records), len(run.failures), suspects, len(run.gaps), same])
    return rows, ["model", "kernels", "calls", "judged", "distinct", "failed", "operators", "gaps", "same results"]


@contextlib.contextmanager
def swapped(model, path, make):
    parent, _, name = path.rpartition(".")
    old = model.get_submodule(path)
    setattr(model.get_submodule(parent), name, make(old))
    yield
    setattr(model.get_submodule(parent), name, old)


@contextlib.contextmanager
def in_c(model, path, kind, faulty):
    planted.c_is_faulty = faulty
    with swapped(model, path, lambda old: planted.ActivationInC(kind)):
        yield


def trials(model, subject):
    """Gives each trial's name, its context, and whether `verify` gets the definition of the kernel in C."""

    def compiled(backend):
        return swapped(model, subject.block, lambda old: torch.compile(old, backend=backend))

    yield "saturates in late layers", planted.saturating(*subject.saturates), False
    yield "16-bit accumulator", planted.narrow_accumulator(subject.product), False
    yield "C, no definition", in_c(model, *subject.activation, faulty=True), False
    yield "C, faulty", in_c(model, *subject.activation, faulty=True), True
    yield "C, sound", in_c(model, *subject.activation, faulty=False), True
    yield "compiled, faulty", compiled(planted.careless_inductor), False
    yield "compiled, sound", compiled("inductor"), False


def faults(names):
    rows = []
    for name in names:
        model, inputs = loaded(SUBJECTS[name])
        for trial, context, is_defined in trials(model, SUBJECTS[name]):
            with context, verified(goldens=[FAULTS / "goldens"] * is_defined) as run:
                step(model, inputs, backward=False)
            operators = ", ".join(dict.fromkeys(record["op"] for record in run.failures))
            rows.append([name, trial, run.verdict, operators, run.first_wrong or "".join(run.gaps)[:150]])
    return rows, ["model", "fault", "verdict", "operators", "first wrong call, or what was not judged"]


def family():
    return [psutil.Process(), *psutil.Process().children()]


def seconds(work):
    def now():
        return time.process_time() + sum(sum(child.cpu_times()[:2]) for child in family()[1:])

    started = now()
    work()
    return now() - started


def mebibytes():
    return [process.memory_info().rss / 2**20 for process in family()]


def cost(names, steps=10):
    """The process that judges is started beforehand: that takes as long as importing torch."""
    rows = []
    with verified():
        torch.randn(9).softmax(0)
    for name, backward in itertools.product(names, (True, False)):
        model, inputs = loaded(SUBJECTS[name])

        def work(model=model, inputs=inputs, backward=backward):
            step(model, inputs, backward)

        plain = sorted(seconds(work) for _ in range(5))[2]
        with verified():
            first, second, *later = (seconds(work) for _ in range(steps))
        ratios = [taken / plain for taken in (first, second, sum(later) / len(later))]
        rows.append([name, "training" if backward else "forward", plain, *ratios])
    return rows, ["model", "step", "plain, s", "first", "second", f"mean of 3 to {steps}"]


def generation(_):
    """Each new token brings calls of new shapes, which are all judged."""
    model, inputs = loaded(SUBJECTS["SmolLM2-135M"])

    def work():
        model.generate(inputs["input_ids"][:, :32], min_new_tokens=32, max_new_tokens=32, do_sample=False)

    plain = min(seconds(work) for _ in range(2))
    with verified():
        torch.randn(9).softmax(0)
    with verified() as run:
        ratios = [seconds(work) / plain for _ in range(2)]
    return [[plain, *ratios, run.verdict]], ["plain, s", "first", "second", "verdict"]


def memory(_):
    """The language model takes 100 training steps, each on 32 tokens from another place in the text."""
    model, inputs = loaded(SUBJECTS["SmolLM2-135M"])
    rows, text = [], inputs["labels"]
    with verified():
        for number in range(1, 101):
            inputs["input_ids"] = inputs["labels"] = text.roll(number, 1)[:, :32]
            taken = seconds(lambda: step(model, inputs))
            if number in (1, 2, 10, 25, 50, 75, 100):
                rows.append([number, taken, *mebibytes()])
    return rows, ["step", "CPU, s", "the model's process, MiB", "the judge's, MiB"]


def main():
    parts = {part.__name__: part for part in (sound, faults, cost, generation, memory)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=parts)
    parser.add_argument("--model", action="append", choices=SUBJECTS, help="default: all")
    parser.add_argument("-v", action="store_true", help="print each report")
    args = parser.parse_args()
    torch.set_num_threads(1)
    transformers.logging.disable_progress_bar()
    warnings.filterwarnings("ignore", "(?s).*Overriding a previously registered kernel")
    print(tabulate(*parts[args.part](args.model or list(SUBJECTS)), floatfmt=".2f"))


if __name__ == "__main__":
    main()
