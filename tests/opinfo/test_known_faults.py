"""Each fault that `@aten` excuses is PyTorch's, and no false alarm: its proofs need no model of noise."""

import pytest
import torch

from runner.load.yaml_io import write_document
from runner.opinfo.rules import read_rules

OFF_BY_A_QUARTER = {"isclose": {"rtol": 0.25, "atol": 0, "ptol": 0}}


@pytest.mark.skipif(not torch.__version__.startswith("2.13"), reason="the faults are those of torch 2.13")
def test_each_proof_is_right_in_fp32_and_plainly_wrong_in_fp16(run_cases, monkeypatch):
    monkeypatch.setattr(torch.backends.mkldnn, "enabled", False)  # as on a CPU that has no fp16 instructions
    proofs = [
        {"name": f"{rule['operators'][0]} {number}", "dtype": ["fp32", "fp16"], "standard": OFF_BY_A_QUARTER, **proof}
        for rule in read_rules()
        for number, proof in enumerate(rule.get("xfail", {}).get("proofs", ()))
    ]
    found = run_cases("---\n".join(map(write_document, proofs)), "--allow", "wide-allowance")
    assert len(found) == 2 * len(proofs) > 0
    due = {"fp32": "pass", "fp16": "fail"}
    assert [(one["id"], one["message"]) for one in found if one["status"] != due[one["dtype"]]] == []
