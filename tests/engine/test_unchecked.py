"""A pass on which a plainly wrong kernel would have passed too is an error, unless the case asks for such data."""

import sys

import pytest


def ending(record):
    return record["status"], sorted({warning["code"] for warning in record["warnings"]})


@pytest.mark.parametrize("width", [64, 4096])
def test_zeros_pass_where_the_golden_is_below_the_tolerance(run_cases, width):
    records = run_cases(f"""
        op: x * scale
        matrix: {{scale: [1, 2e-2, 5e-3, 1e-6]}}
        inputs: {{x: {{shape: [4, {width}], uniform: [0.5, 1]}}}}
        standard: {{torch: {{atol: 1e-2}}}}
    """)
    assert list(map(ending, records)) == [("pass", [])] * 2 + [("error", ["vacuous"])] * 2


@pytest.mark.parametrize(
    ("case", "status", "codes"),
    [
        ("op: 'setitem(x * 1e-9, 1, 1)', inputs: {x: [100000]}, standard: torch", "pass", []),
        (
            "op: x.clone(), inputs: {x: [1000]}, standard: {checks: {few: count(error > 0) <= 1000}}",
            "error",
            ["vacuous"],
        ),
        ("op: x * 1e-30, dtype: bf16, inputs: {x: [100]}", "pass", []),
        ("op: x * 0, inputs: {x: [10]}", "error", ["vacuous"]),
        ("op: relu(x), inputs: {x: {shape: [99], uniform: [-2, -1]}}", "error", ["vacuous"]),
        ("op: x * 0 + 3, inputs: {x: [5000]}", "pass", ["golden-constant"]),
        ("op: x * 0 + 3, inputs: {x: [1]}", "pass", []),
        ("op: sqrt(x), inputs: {x: [5000]}", "pass", []),
        ("op: x * nan, inputs: {x: [5000]}", "error", ["golden-nan"]),
        ("op: sqrt(x).sum(-1), inputs: {x: [5000, 6]}", "error", ["golden-nan"]),
        ("op: x * 1e-8, dtype: fp16, inputs: {x: [5000]}", "error", ["vacuous"]),
        ("op: 'softmax(x * 32, -1)', dtype: fp16, inputs: {x: [8, 1000]}", "pass", []),
        ("op: 'x.masked_fill(x < 2.5, -inf)', inputs: {x: [5000]}", "pass", []),
        # Data that a case states excuses only what it causes.
        ("op: x / y, inputs: {x: [99], y: {values: 0}}", "pass", []),
        ("op: x * keep, inputs: {x: [99], keep: {values: 0, dtype: int32}}", "pass", []),
        ("op: x.sum(-1), inputs: {x: {shape: [1, 99], special: [nan]}}", "pass", []),
        ("op: x * 1e-9, dtype: fp16, inputs: {x: {shape: [999], special: [0]}}", "error", ["vacuous"]),
        ("op: sqrt(x).sum(-1) + eps, inputs: {x: [9, 99], eps: {values: 1e-6}}", "error", ["golden-nan"]),
        ("op: 'sqrt(x[i]).sum(-1)', inputs: {x: [9, 99], i: {values: [1, 5], dtype: int64}}", "error", ["golden-nan"]),
        ("op: x * 2, inputs: {x: [999]}, outputs: {out: {valid: x > 2.6}}", "pass", ["little-valid"]),
        ("op: x * 2, inputs: {x: [9], unused: [9]}, grad: [x, unused]", "pass", []),
        ("op: 'softmax(x, -1)', inputs: {x: [9, 99]}, grad: {wrt: [x], upstream: {values: 1}}", "pass", []),
        ("op: x + x, dtype: int32, inputs: {x: [99]}, golden: x + x", "error", ["golden-is-op"]),
        ("op: x + x, dtype: int32, inputs: {x: [99]}, golden: x * 2", "pass", []),
        ("op: x * 2, inputs: {x: [1, 9]}, batch: {x: 0, out: 0}, invariant: true", "error", ["few-samples"]),
    ],
)
def test_the_ending_of_a_right_kernel(run_cases, case, status, codes):
    (record,) = run_cases(f"{{{case}}}")
    assert ending(record) == (status, codes), record["message"]


def test_a_wide_allowance_refuses_only_a_result_that_uses_it(run_cases):
    records = run_cases("""
        op: (x.float().var(-1, correction=0) * factor).to(dtype)
        dtype: bf16
        matrix: {factor: [1, 1.005, 0.7]}
        inputs: {x: {shape: [32, 512], normal: [10, 1]}}
        golden: x.square().mean(-1) - x.mean(-1).square()
    """)
    assert list(map(ending, records)) == [("pass", []), ("pass", ["wide-allowance"]), ("fail", [])]
    assert "rounding errors grow most at sub" in records[1]["warnings"][0]["message"]


def test_the_message_gives_the_reason_the_code_and_the_mend(run_cases):
    (record,) = run_cases("{op: x * nan, inputs: {x: [50]}}")
    assert "the golden is NaN in 100% of its elements [golden-nan];\nto mend this, draw the inputs" in record["message"]


@pytest.mark.parametrize(
    ("key", "flags", "status"),
    [
        ("allow: {vacuous: meant}", (), "pass"),
        ("allow: {golden-nan: meant}", (), "error"),
        ("", ("--allow", "vacuous"), "pass"),
        ("", ("--allow", "vacuous", "--deny", "vacuous"), "error"),
        ("xfail: known", (), "error"),
    ],
)
def test_allow_turns_it_back_into_a_warning(run_cases, key, flags, status):
    (record,) = run_cases(f"op: x * 0\ninputs: {{x: [50]}}\n{key}", *flags)
    assert ending(record) == (status, ["vacuous"])
    assert all(flag in record["rerun"] for flag in flags)


def test_a_team_may_allow_a_code_and_an_unknown_one_is_refused(write, cli, run_cases):
    assert cli(write("a.yaml", "{op: x * 0, inputs: {x: [50]}}"), "--allow", "no-noise").code == 2
    write("pyproject.toml", "[tool.runner]\nallow = ['vacuous']")
    assert ending(*run_cases("{op: x * 0, inputs: {x: [50]}}")) == ("pass", ["vacuous"])


def test_skips_and_left_out_variants_can_be_denied(run_cases):
    text = "{name: a, op: exp(x), dtype: fp16, inputs: {x: [50]}}\n---\n{name: b, op: x, inputs: {x: [1]}, skip: later}"

    def refused(code):
        records = run_cases(text, "--plan", "stress", "--deny", code)
        return {record["id"].partition("[")[0] for record in records if record["status"] == "error"}

    assert (refused("skip"), refused("left-out"), refused("all")) == ({"b"}, {"a"}, set())


def test_a_mutation_that_an_imported_golden_gives_must_be_compared(write, run_cases):
    write("cache_writer.py", "def reference(cache, rows):\n    cache[:4] = rows\n    return rows * 2")
    case = "op: rows + rows\ngolden: cache_writer.reference(cache, rows)\ninputs: {cache: [9, 8], rows: [4, 8]}\n"
    assert ending(*run_cases(case, "--import", "cache_writer.py")) == ("error", ["golden-unused"])
    assert ending(*run_cases(case + "mutates: [cache]", "--import", "cache_writer.py")) == ("fail", [])


@pytest.mark.parametrize(
    "keys",
    [
        "golden: p - g / 2",
        "golden: p - g / 2\noutputs: {out: ignore}",
        "golden: {half: g / 2, p: p - half}",
        "golden: stepping.reference(p, g)",
        "golden: stepping.reference(p, g)\noutputs: {out: ignore}",
        "outputs: {out: ignore, p: {expect: p - g / 2}}",
    ],
)
def test_an_op_that_returns_none_is_judged_by_what_it_mutates(write, run_cases, keys):
    write("stepping.py", "def step(p, g, rate):\n    p.sub_(g, alpha=rate)\ndef reference(p, g):\n    p -= g / 2")
    case = "op: stepping.step(p, g, rate)\nmatrix: {rate: [0.5, 0.51]}\ninputs: {p: [99], g: [99]}\nmutates: [p]\n"
    records = run_cases(case + keys, "--import", "stepping.py")
    del sys.modules["stepping"]
    assert list(map(ending, records)) == [("pass", []), ("fail", [])], records[0]["message"]


def test_none_does_not_stand_for_a_result_that_the_golden_gives(write, run_cases):
    write("silent.py", "def step(p):\n    p.mul_(2)")
    case = "op: silent.step(p)\ninputs: {p: [9]}\nmutates: [p]\ngolden: {p: p * 2, out: p.sum()}"
    assert ending(*run_cases(case, "--import", "silent.py")) == ("fail", [])


def test_an_input_that_only_the_golden_reads_may_not_be_the_op_s_result(write, run_cases):
    write("halving.py", "def op(x):\n    return x / 2 + 7")
    case = "op: halving.op(x)\ngolden: y\ninputs: {x: [99], y: {values: halving.op(x)}}"
    assert ending(*run_cases(case, "--import", "halving.py")) == ("error", ["golden-is-op"])
