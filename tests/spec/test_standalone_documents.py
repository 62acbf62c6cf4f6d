import pytest
from loading import NEGATE, cases_in

from runner.load.export import standalone, with_standards
from runner.load.yaml_io import write_document

pytestmark = pytest.mark.usefixtures("folder")


def plain_values(case):
    return {name: repr(value).replace("(", "[").replace(")", "]") for name, value in case.values.items()}


@pytest.mark.parametrize(
    "more",
    [
        "",
        "dtype: [half, bf16]\nmatrix: {n: [1, 2]}\nwhere: n > 1",
        "matrix: {v: [1e-6, 1e20, -0.0, -inf, nan, null, true, '1', 'inf', 'None', 'no', 取负, 'a: b', '']}",
        "matrix: {style: [half, interleave], dt: [half, int], mixed: [[fp16, 3], [[1], []], [float, text]]}",
        "matrix: {pair: [{dtype: fp16, n: 1}, {n: 2, dtype: int8}], nested: [{options: {a: 1}}]}",
        "mode: [eager, compile]\ncompile: {backend: aot_eager}",
        "seeds: 3\nlet:\n  n: between(1, 99)\n  f: between(0.0, 1e-9)\n  twice: 2 * n",
        "seeds: 9\nlet:\n  c: choice(['tiny', fp16, [1, 2], (3, 'a'), None, True, inf])",
        "seeds: 2\nlet:\n  dtype: choice([fp16, bf16])",
        "seeds: 2\nmatrix: {choice: [1]}\nlet:\n  t: ones(2) * choice",
    ],
)
def test_each_case_reads_back_as_itself(more):
    for case in cases_in(NEGATE + more):
        (again,) = cases_in(write_document(standalone(case)), name="elsewhere/other.yaml")
        assert (again.data_id, again.mode, plain_values(again)) == (case.data_id, case.mode, plain_values(case))


def test_a_document_with_its_standards_needs_no_team_folder(write):
    write("team/standards/mine.yaml", "extends: small-value\nparams: {rtol: 2**-9}\n")
    text = "op: (x, x)\ninputs: {x: [4]}\nstandard: mine\noutputs: {a: null, b: {standard: {mine: {etol: 0}}}}\n"
    (case,) = cases_in(text, name="team/c.yaml", required=("torch",))
    (again,) = cases_in(write_document(with_standards(case, standalone(case), {})), name="elsewhere/c.yaml")
    for output in "ab":
        digests = [[one.digest for one in side.template.standards_of(output, True)] for side in (case, again)]
        assert digests[0] == digests[1]
