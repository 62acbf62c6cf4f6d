"""Steps with `for` and `do`."""

import pytest

RUNNING = """
  total: zeros(3)
  rows:
    for: {t: range(len(x))}
    do:
      total: total + x[t]
  out: stack(rows)
"""
NESTED = """
  total: 0
  rows:
    for: {row: x}
    do:
      items:
        for: {item: row, weight: "[1, 1, 1]"}
        do: {total: total + item * weight}
      stacked: stack(items)
  out: cat(rows)
"""


@pytest.mark.parametrize(
    ("text", "status"),
    [
        (f"op: x.cumsum(0)\ngolden:{RUNNING}grad: [x]\nbaseline: {{round: [total]}}", "pass"),
        (f"op: x.cumsum(0) - x\ngolden:{RUNNING}", "fail"),
        (f"op: x.cumsum(0), x.sum(0)\ngolden:{RUNNING}outputs: [out, total]", "pass"),
        (f"op:{RUNNING}golden: x.cumsum(0)\ngrad: [x]", "pass"),
        (f"op:{RUNNING}golden: x.cumsum(0)\nmode: compile\ncompile: {{backend: eager}}", "pass"),
        (f"op: x.flatten().cumsum(0)\ngolden:{NESTED}", "pass"),
        (f"op:{NESTED}golden: x.flatten().cumsum(0)", "pass"),
        (f"op:{NESTED}", "pass"),
        (f"op: x.cumsum(0)\ngolden: running(x)\n---\ndefine: running(x)\ngolden:{RUNNING}", "pass"),
    ],
)
def test_a_loop_carries_its_steps(run_cases, text, status):
    (record,) = run_cases(f"inputs: {{x: [5, 3]}}\n{text}")
    assert record["status"] == status, record["message"]


def test_an_error_names_the_inner_step(run_cases):
    (record,) = run_cases(f"inputs: {{x: [5, 4]}}\nop: x.cumsum(0)\ngolden:{RUNNING}")
    assert "step 'total' (cases.yaml:8)" in record["message"]


@pytest.mark.parametrize(
    ("loop", "words"),
    [
        ("{for: {t: range(10**9)}, do: {y: x}}", "limit"),
        ("{for: {t: range(2000)}, do: {y: {for: {u: range(2000)}, do: {z: x}}}}", "4,000,000 times"),
        ("{for: {t: 5}, do: {y: x}}", "range(n)"),
        ("{for: {t: range(2)}, do: {t: x}}", "already defined"),
        ("{for: {t: range(2)}}", "'do'"),
    ],
)
def test_a_bad_loop_is_refused_when_the_file_loads(write, cli, loop, words):
    done = cli("check", write("c.yaml", f"op: x\ninputs: {{x: [2]}}\ngolden:\n  out: {loop}"))
    assert (done.code, "c.yaml:4" in done.err, words in done.err) == (2, True, True), done.said


@pytest.mark.parametrize(
    "index", ["t", "-t", ":, t", "..., t", "None, 1:, t, None", "..., t, None, :2", "t, t", "[0, 1], t"]
)
def test_a_row_and_its_gradient_are_the_same_in_a_loop(run_cases, index):
    rows = f"[x[{index}] for t in range(3)]"
    golden = f"  rows:\n    for: {{t: range(3)}}\n    do: x[{index}]\n  out: stack(rows)"
    (record,) = run_cases(f"inputs: {{x: [3, 4, 5]}}\ngrad: [x]\nop: stack({rows})\ngolden:\n{golden}")
    assert record["status"] == "pass", record["message"]
