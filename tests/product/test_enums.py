import json
import pickle

import numpy as np
import pytest
import yaml

import runner
from runner.results.types import ArithmeticKind, Phase
from runner.results.warning_codes import WarningCode

CASES = """
name: warned
op: torch.mul(x, 0)
inputs: {x: {shape: [64]}}
---
name: broken
op: torch.abs(x)
inputs: {x: {shape: [4], values: "torch.ones(3) @ torch.ones(5)"}}
"""


@pytest.mark.parametrize("kind", [ArithmeticKind, Phase, WarningCode])
def test_a_member_stands_for_its_value(kind):
    for member in kind:
        text = member.value
        assert (str(member), f"{member:>24}", json.dumps({member: member})) == (
            text,
            f"{text:>24}",
            json.dumps({text: text}),
        )
        assert text in {member}
        assert pickle.loads(pickle.dumps(member)) is member


def test_records_hold_plain_text(tmp_path):
    (tmp_path / "cases.yaml").write_text(CASES)
    warned, broken = runner.run(tmp_path / "cases.yaml", device="cpu", in_process=True)
    texts = [warned["outputs"][0]["arithmetic"], warned["warnings"][0]["code"], broken["phase"]]
    assert {type(text) for text in texts} == {str}
    yaml.safe_dump([warned, broken])


def test_a_verdict_holds_plain_text():
    x = np.arange(64, dtype=np.float32)
    assert "arithmetic='rounded'" in repr(runner.check_op(lambda x: x + x, lambda x: 2 * x, x))
    assert "'code': 'same-file'" in repr(runner.compare(x, x, allow="same-file"))
