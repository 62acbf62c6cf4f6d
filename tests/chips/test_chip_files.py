"""How a chip is found, chosen and recorded."""

import json

import numpy as np
import pytest

from runner.load.chips import candidate_chips
from runner.spec.chip import chip_for

QUANTISER = """
op: (x * 40).half().round().clamp(-128, 127).to(int8)
inputs: {x: [64, 256]}
golden: round(x * 40).clamp(-128, 127).to(int8)
"""


@pytest.mark.parametrize(
    ("device", "chip"),
    [
        ("Ascend910B3", "ascend910b"),
        ("Ascend910_9382", "ascend910b"),
        ("Ascend950PR_9599", "ascend950"),
        ("NVIDIA H100 80GB HBM3", "h100"),
        ("NVIDIA H200", "h100"),
        ("Tesla V100-SXM2-16GB", "v100"),
        ("NVIDIA L40S", "l40"),
        ("NVIDIA RTX A4000", "generic"),
        ("AMD Instinct MI250X/MI250", "mi250"),
        ("AMD Instinct MI300X", "mi300"),
        ("Intel(R) Xeon(R) Processor", "generic"),
    ],
)
def test_the_default_matches_the_device(device, chip):
    assert chip_for(device, candidate_chips(None)).name == chip


def test_the_results_name_the_chip_and_a_dump_keeps_its_verdict(cli, write, folder):
    write("case.yaml", QUANTISER)
    write("standards/chips/ours.yaml", "extends: ascend910b")
    write("pyproject.toml", '[tool.runner]\nchip = "ours"')
    assert cli("case.yaml", "--in-process", "--results", "r.jsonl", "--dump", "passed", "--dump-all").code == 0
    header, record = map(json.loads, (folder / "r.jsonl").read_text().splitlines())
    assert header["chip"]["name"] == header["environment"]["chip"] == record["chip"] == "ours"
    assert header["chip"]["digest"] == header["environment"]["chip_digest"] and header["chip"]["casts"]
    assert record["rerun"][-2:] == ["--chip", "ours"]
    assert cli("judge", "passed").code == 0

    write("standards/chips/ours.yaml", "description: With no fact of its own")
    done = cli("case.yaml", "--in-process", "--results", "r.jsonl", "--resume", "--dump", "failed")
    assert done.code == 1 and "--chip ascend910b" in done.out
    assert cli("judge", "failed", "--results", "again.jsonl").code == 1
    assert "--chip ascend910b" in (folder / "again.jsonl").read_text()


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("matrix_unit: [{operands: [fp16], sum_bits: 10, source: x}]", "ours.yaml:1: 'sum_bits' must be at least 12"),
        ("flushes: [{in: functions, dtypes: [fp16]}]", "needs the key 'source'"),
        ("tolerance: 0.1", "unknown key 'tolerance'"),
        ("extends: h10", "there is no chip 'h10'"),
        ("extends: ours", "extends itself"),
    ],
)
def test_mistakes_in_a_file(cli, write, text, said):
    write("case.yaml", QUANTISER)
    write("standards/chips/ours.yaml", text)
    for words in (("case.yaml", "--in-process", "--chip", "ours"), ("check", "standards")):
        done = cli(*words)
        assert done.code == 2 and said in done.said


@pytest.mark.parametrize(("op", "factor", "status"), [("out", 1, "pass"), ("out.clone()", 1.002, "fail")])
def test_recorded_files_are_judged_against_a_formula(cli, write, folder, op, factor, status):
    x, w = (np.random.randn(*shape).astype("f2") for shape in ((64, 256), (256, 32)))
    for name, array in {"x": x, "w": w, "out": (x.astype("f4") @ w * factor).astype("f2")}.items():
        array.tofile(folder / f"{name}.bin")
    inputs = "{x: {file: x.bin, shape: [64, 256]}, w: {file: w.bin, shape: [256, 32]}, "
    inputs += "out: {file: out.bin, shape: [64, 32]}}"
    write("case.yaml", f"op: {op}\ndtype: fp16\ninputs: {inputs}\ngolden: x @ w")
    cli("case.yaml", "--in-process", "--results", "r.jsonl")
    record = json.loads((folder / "r.jsonl").read_text().splitlines()[1])
    assert (record["status"], record["outputs"][0]["standard"], record["warnings"]) == (status, "derived", [])


def test_a_golden_that_is_only_read_from_a_file_has_no_noise(cli, write, folder):
    np.save("x.npy", x := np.random.randn(64, 256).astype("f4"))
    np.save("sums.npy", x.astype("f8").sum(-1))
    write(
        "case.yaml", "op: x.sum(-1)\nreduction: 256\ninputs: {x: {file: x.npy}, sums: {file: sums.npy}}\ngolden: sums"
    )
    done = cli("case.yaml", "--in-process")
    assert done.code == 0 and "read from the file of 'sums'" in done.out


@pytest.mark.parametrize(("chip", "status"), [("generic", "pass"), ("ieee", "fail")])
def test_a_variant_that_is_judged_again_keeps_the_runs_chip(run_cases, chip, status):
    case = """
        op: (a.double() @ b.double() * (1 - 1e-4)).float()
        dtype: fp16
        inputs: {a: {shape: [4, 16384], uniform: [0, 1]}, b: {shape: [16384, 8], uniform: [0, 1]}}
        golden: a @ b
        outputs: {out: {dtype: fp32}}
        variant: {name: nan, inputs: {a: {fill: nan, at: one}}}
    """
    (record,) = run_cases(case, "--chip", chip)
    assert record["status"] == status, record["message"]
