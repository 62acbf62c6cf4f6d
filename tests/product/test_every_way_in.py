"""The same situations, through every way in, get the same verdict and the same warnings."""

import json
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import pytest
import situations
import torch
import yaml

import runner

FUNCTIONS = Path(__file__).with_name("situations.py")
RUN = ("--device", "cpu", "--in-process", "--import", FUNCTIONS)


@dataclass
class Situation:
    kernel: str
    reference: str
    status: str
    codes: list = field(default_factory=list)
    keys: dict = field(default_factory=dict)  # of a case; Python works out `mutates` and `grad` by itself
    in_values: bool = True  # whether the result and the golden alone show it


SITUATIONS = {
    "right": Situation("exp", "exact_exp", "pass"),
    "wrong": Situation("exp_a_little_large", "exact_exp", "fail"),
    "one NaN": Situation("exp_with_a_nan", "exact_exp", "fail"),
    "another shape": Situation("exp_flat", "exact_exp", "fail"),
    "bool for a float": Situation("is_positive", "sigmoid", "fail"),
    "golden all NaN": Situation("nans", "root_of_a_negative", "error", ["golden-nan"]),
    "golden overflows": Situation("infs", "vast", "error", ["all-overflow"]),
    "golden underflows": Situation("zeros", "tiny", "error", ["vacuous"]),
    "golden constant": Situation("ones", "saturated", "pass", ["golden-constant"]),
    "allowed": Situation("zeros", "tiny", "pass", ["vacuous"], {"allow": {"vacuous": "It is meant"}}),
    "a loose standard": Situation("exp_a_fifth_low", "exact_exp", "error", ["wide-allowance"], {"standard": "cosine"}),
    "narrower result": Situation("exp_in_fp8", "exact_exp", "fail", in_values=False),
    "destroyed input": Situation("destroys_its_input", "exact_exp", "fail", in_values=False),
    "write past the end": Situation("overruns", "exact_exp", "fail", in_values=False),
    "raises": Situation("raises", "exact_exp", "error", in_values=False),
    "its own golden": Situation("not_gelu", "not_gelu", "error", ["golden-is-op"], in_values=False),
    "its own golden, wrapped": Situation("not_gelu", "wraps_not_gelu", "error", ["golden-is-op"], in_values=False),
    "a shared helper": Situation("scaled", "exactly_scaled", "pass", in_values=False),
    "keys in another order": Situation("moments_reordered", "moments", "pass", in_values=False),
    "keys swapped": Situation("moments_swapped", "moments", "fail", in_values=False),
    "other keys": Situation("moments_renamed", "moments", "fail", in_values=False),
    "in place": Situation("halves", "exactly_halves", "pass", keys={"mutates": ["x"]}, in_values=False),
    "write skipped": Situation("does_nothing", "exactly_halves", "fail", keys={"mutates": ["x"]}, in_values=False),
    "right backward": Situation("exp", "exact_exp", "pass", keys={"grad": ["x"]}, in_values=False),
    "zero backward": Situation("exp_with_no_gradient", "exact_exp", "fail", keys={"grad": ["x"]}, in_values=False),
}


def ending(record):
    return record["status"], sorted({warning["code"] for warning in record["warnings"]})


@pytest.mark.parametrize("name", SITUATIONS)
def test_every_way_in_agrees(name, write, cli, records):
    situation = SITUATIONS[name]
    keys, kernel, reference = (
        situation.keys,
        getattr(situations, situation.kernel),
        getattr(situations, situation.reference),
    )
    x = torch.randn(24, 40, generator=torch.Generator().manual_seed(0)).half()
    np.save("x.npy", x.numpy())
    case = {"op": f"situations.{situation.kernel}(x)", "golden": f"situations.{situation.reference}(x)"}
    write("a.yaml", yaml.safe_dump(case | {"inputs": {"x": {"file": "x.npy"}}} | keys))
    found = {}

    cli("a.yaml", *RUN, "--results", "run.jsonl", "--dump", "dumps", "--dump-all")
    found["a case"] = ending(*records("run.jsonl"))
    cli("judge", "dumps", "--results", "judged.jsonl")
    found["judge"] = ending(*records("judged.jsonl"))
    cli("replay", "dumps", *RUN, "--results", "replayed.jsonl")
    found["replay"] = ending(*records("replayed.jsonl"))
    found["runner.run"] = ending(*runner.run("a.yaml", device="cpu", in_process=True, imports=FUNCTIONS))

    own = {key: value for key, value in keys.items() if key not in ("mutates", "grad")}
    verdict = runner.check_op(kernel, reference, x.clone().requires_grad_("grad" in keys), case=own)
    found["check_op"] = ending(vars(verdict))

    if situation.in_values:
        actual, golden = kernel(x), reference(x.double())
        standard, allow = keys.get("standard", "calibrated"), list(keys.get("allow", ()))
        found["runner.compare"] = ending(vars(runner.compare(actual, golden, standard, allow=allow)))
        np.savez("both.npz", actual=actual.numpy(), golden=golden.numpy())
        flags = ["--standard", standard, *(f"--allow={code}" for code in allow)]
        found["compare"] = ending(
            json.loads(cli("compare", "both.npz:actual", "both.npz:golden", "--json", *flags).out)
        )

    assert found == dict.fromkeys(found, (situation.status, situation.codes))


@pytest.mark.parametrize("name", ["right", "golden all NaN", "golden overflows", "golden underflows", "allowed"])
def test_an_audit_tells_what_a_run_would_refuse(name, write, cli):
    situation = SITUATIONS[name]
    case = {"op": "x", "golden": f"situations.{situation.reference}(x)", "dtype": "fp16", "inputs": {"x": [24, 40]}}
    write("a.yaml", yaml.safe_dump(case | situation.keys))
    said = cli("audit", "a.yaml", "--import", FUNCTIONS).out
    refused = situation.codes if situation.status == "error" else []
    assert ("a run is an error" in said, [code for code in refused if f"[{code}]" in said]) == (bool(refused), refused)
