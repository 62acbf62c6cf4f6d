"""The stress plan finds faults that their plain cases miss, and passes the same kernels without them."""

from pathlib import Path

HERE = Path(__file__).parent


def test_each_hidden_fault_is_caught_and_no_sound_kernel_fails(cli, records):
    flags = ("--import", HERE / "hidden_faults.py", "--device", "cpu", "--in-process", "--results", "results.jsonl")
    cli(HERE / "hidden_faults.yaml", "--plan", "stress", *flags)
    plain = {record["id"]: record["status"] for record in records() if "base" not in record}
    assert (len(plain), set(plain.values())) == (36, {"pass"}), plain
    wrong = {record["base"] for record in records() if record["status"] not in ("pass", "skip")}
    assert wrong == {name for name in plain if "faulty=true" in name}
