import json

import pytest
from imported import documents, statuses, table, with_each_part_replaced

PROTO = """
    operator:
      name: BestOf
      inputs: [{name: x, dtype: [float16]}, {name: rows, dtype: [int64]}, {name: bias, dtype: [float16]}]
      outputs:
      - {name: y, dtype: [float16, float32]}
      - {name: at, dtype: [int32, int64], compare: false, index_gather: {input: x, dim_attr: dim}}
      schema: best_of(Tensor x, int dim, Tensor rows, Tensor? bias=None, float eps=1e-6) -> (Tensor y, Tensor at)
"""
GOLDEN = """
    import torch
    def best_of(x: torch.Tensor, dim: int, rows: torch.Tensor, bias: torch.Tensor = None, eps: float = 1e-6):
        values, at = x.topk(3, dim)
        return values[rows] + eps, at
    def get_input(x, rows, bias, **attributes):
        return [x, rows % len(x), bias]
"""
SUBMISSION = """
    def best_of(x, dim, rows, bias=None, eps=1e-6):
        values, at = x.flip(dim).topk(3, dim)
        at = x.shape[dim] - 1 - at
        return values[rows] + eps, at * 0 if len(x) == 5 else at
"""
CASE = {
    "operator": "BestOf",
    "case_id": 1,
    "input_shape": [[4, 300], [6], None],
    "dtype": ["float16", "int64"],
    "attrs": {"dim": 1, "eps": "1e-2", "comment": "x"},
    "value_range": [[1, 1.01], [50, 99]],
}
CASES = [CASE, CASE | {"case_id": 2, "input_shape": [[5, 300], [6], None]}]


@pytest.fixture
def task(write):
    write("task/proto.yaml", PROTO)
    write("task/golden.py", GOLDEN)
    write("task/cases.csv", as_csv(CASES))
    return write("task/cases.yaml", json.dumps({"cases": CASES}))


def as_csv(cases):
    return table(*({k: v if isinstance(v, str) else json.dumps(v) for k, v in case.items()} for case in cases))


def test_a_submission_is_judged_by_the_tasks_golden_on_the_inputs_of_its_hook(task, write, cli, records):
    imports = ["--import", "task/golden.py", "--import", write("cann_bench.py", SUBMISSION)]
    done = cli("import", "task", "-o", "out.yaml", *imports)
    assert "converted 2 of 2 rows" in done.err
    cli("out.yaml", *imports, "--device", "cpu", "-j", "1", "--results", "results.jsonl")
    assert statuses(records()) == ["pass", "fail"]
    assert [output["passed"] for output in records()[1]["outputs"]] == [True, False]


def test_both_files_of_a_task_give_the_same_cases(task, cli):
    done = cli("import", task, "--import", "golden.py")
    [document] = documents(done.out)
    assert document["op"] == "golden.best_of(x, 1, rows, None, eps=0.01)"
    assert "the op is the task's reference" in done.err
    assert documents(cli("import", "task/cases.csv", "--import", "golden.py").out) == [document]


def test_golden_py_is_not_used_unless_it_is_named(task, cli):
    done = cli("import", task)
    assert done.code == 2
    assert "give --op or --import cann_bench, and --import golden.py" in done.err
    assert "golden." not in cli("import", task, "--op", "x.topk(3, dim)").out


def test_a_table_on_its_own_with_every_kind_of_range(convert, run_cases):
    ranges = [[-4, 4], ["nan", "nan"], [float("-inf"), float("inf")], {"x0": [0, 0]}, None]
    gelu = {"operator": "Gelu", "input_shape": [[9, 8]], "dtype": ["float16"], "attrs": {"approximate": "tanh"}}
    done = convert(as_csv([gelu | {"value_range": one} for one in ranges]), "--op", "torch.nn.functional.{name}")
    drawn, half_nan = documents(done.out)
    assert [(row["x0_low"], row["x0_high"]) for row in drawn["matrix"]["case"]] == [(-4, 4), (-1, 1), (0, 0), (0, 1)]
    assert half_nan["inputs"]["x0"]["values"] == "where(bernoulli(), nan, uniform(-1, 1))"
    assert statuses(run_cases(done.out, "-k", "not inf")) == ["pass"] * 4


def test_no_field_ends_in_a_traceback_or_an_invalid_case(task, convert, cli):
    cases = list(with_each_part_replaced(CASE, [None, -1, 1.5, "x", [], [[]], {}]))
    flags = ["--import", "task/golden.py"]
    done = convert(json.dumps({"cases": cases}), *flags, "-o", "out.yaml", name="task/cases.yaml")
    assert f" of {len(cases):,} rows" in done.err
    assert cli("check", "out.yaml", *flags).code == 0
