"""--mode, and what a case's record says of an error."""

from runner.engine.pipeline import CaseRun

CASES = """
name: plain
op: x.exp()
inputs: {x: [9]}
---
name: both
op: x.sin()
mode: [eager, compile]
inputs: {x: [9]}
"""


def test_mode_runs_any_case_compiled(run_cases, monkeypatch):
    monkeypatch.setattr("runner.devices.base.Device.backend", "aot_eager")
    found = run_cases(CASES, "--mode", "compile")
    assert [(one["id"], one["status"], one["graphs"]) for one in found] == [
        ("plain", "pass", 1),
        ("both[mode=compile]", "pass", 1),
    ]
    assert found[0]["rerun"][-2:] == ["--mode", "compile"]
    eager = run_cases(CASES, "--mode", "eager")
    assert [(one["id"], "graphs" in one) for one in eager] == [("plain", False), ("both[mode=eager]", False)]
    assert eager[0]["fingerprint"] != found[0]["fingerprint"]


def test_an_error_of_our_own_shows_where_it_arose(run_cases, monkeypatch):
    monkeypatch.setattr(CaseRun, "judge", lambda run: 1 / 0)
    (record,) = run_cases("op: -x\ninputs: {x: [4]}")
    assert f"the runner itself raised ZeroDivisionError: division by zero (at {__file__}:" in record["message"]
    assert "pipeline.py" in record["log"]


def test_an_operator_that_raises_is_wrong_but_not_one_whose_golden_does(write, cli):
    calls = {"op": "op: x @ x", "golden": "op: -x\ngolden: x @ x"}
    write(
        "a.yaml",
        "---\n".join(f"name: {n}\nsample_of: {n}\n{call}\ninputs: {{x: [4, 3]}}\n" for n, call in calls.items()),
    )
    done = cli("a.yaml", "--device", "cpu", "--in-process")
    assert "Wrong\n  op\n" in done.out and "2 operators: 0 right, 1 wrong, 0 missing, 1 not judged" in done.out


def test_only_the_op_can_be_missing(run_cases):
    found = run_cases(
        """
        name: op
        op: torch.linalg.det(x)
        dtype: fp16
        inputs: {x: [4, 4]}
        ---
        name: golden
        op: x.sum()
        golden: torch.linalg.det(x.half())
        inputs: {x: [4, 4]}
        ---
        name: mistake
        op: x @ x
        inputs: {x: [4, 3]}
        """
    )
    assert [(one["status"], one.get("missing")) for one in found] == [("error", True), ("error", None), ("error", None)]
