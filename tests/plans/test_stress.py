"""The stress plan finds faults that their plain cases miss, and passes the same kernels without them."""

from pathlib import Path

import pytest

from runner.bundled import bundled

HERE = Path(__file__).parent


def test_each_hidden_fault_is_caught_and_no_sound_kernel_fails(cli, records):
    flags = ("--import", HERE / "hidden_faults.py", "--device", "cpu", "--in-process", "--results", "results.jsonl")
    cli(HERE / "hidden_faults.yaml", "--plan", "stress", *flags)
    plain = {record["id"]: record["status"] for record in records() if "base" not in record}
    assert (len(plain), set(plain.values())) == (36, {"pass"}), plain
    wrong = {record["base"] for record in records() if record["status"] not in ("pass", "skip")}
    assert wrong == {name for name in plain if "faulty=true" in name}


@pytest.mark.parametrize(
    ("file", "variant"),
    [
        ("attention/attention.yaml", "gradients[dtype=fp16,variant=q-negative-mean]"),
        ("elementwise/activations.yaml", "silu[dtype=fp32,reach=100,variant=x-constant]"),
        ("indexing/accumulating.yaml", "embedding-bag[dtype=fp32,how=sum,variant=table-subnormal]"),
    ],
)
def test_float32_errors_that_keep_to_a_few_elements_or_lose_a_tail_are_no_pattern(cli, records, file, variant):
    flags = ("--plan", "stress", "--device", "cpu", "--in-process", "--results", "results.jsonl")
    cli(bundled("cases") / file, "--id", variant, *flags)
    assert [record["status"] for record in records()] == ["pass"]
