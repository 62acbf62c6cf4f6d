from pathlib import Path

import pytest

CASES = Path(__file__).parents[2] / "cases"


@pytest.mark.parametrize("family", sorted(path.name for path in CASES.iterdir() if path.is_dir()))
def test_the_bundled_cases_pass_on_a_cpu(family, cli, records):
    cli(CASES / family, "--device", "cpu", "--in-process", "--results", "results.jsonl")
    usual = {"pass", "xfail"}
    due = {"npu": {"skip"}, "matmul": {"pass"}, "convolution": {*usual, "skip"}}.get(family, usual)
    assert [(one["id"], one["status"], one["message"]) for one in records() if one["status"] not in due] == []
    assert len(records()) >= (50 if family == "matmul" else 1)
