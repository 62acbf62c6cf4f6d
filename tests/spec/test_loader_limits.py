import pytest
from loading import NEGATE, assert_refused, cases_in

pytestmark = pytest.mark.usefixtures("folder")


def test_a_file_may_hold_16_mib_and_no_more():
    full = f"{NEGATE}#".encode().ljust(16 * 2**20, b"-")
    assert len(cases_in(full)) == 1
    assert_refused(full + b"-", 1, "16 MiB")


def test_nesting_may_be_64_levels_deep_and_no_more():
    def nested(levels):
        return f"{NEGATE}matrix:\n  v: {'[' * (levels - 2)}1{']' * (levels - 2)}\n"

    assert len(cases_in(nested(64))) == 1
    assert_refused(nested(65), 4, "64 levels")
    assert_refused(nested(100_000), 4, "64 levels")


def test_nesting_is_counted_through_aliases():
    chain = "".join(f"  v{i}: &v{i} [*v{i - 1}]\n" for i in range(1, 80))
    assert_refused(f"{NEGATE}matrix:\n  v0: &v0 [1]\n{chain}", 66, "64 levels")


def test_nodes_are_counted_after_aliases():
    levels = "".join(f"  v{i}: &v{i} [{', '.join([f'*v{i - 1}'] * 10)}]\n" for i in range(1, 12))
    assert_refused(f"{NEGATE}matrix:\n  v0: &v0 [1]\n{levels}", 10, "1,000,000 values")


def test_an_alias_cannot_hold_itself():
    assert_refused(f"{NEGATE}matrix: {{v: &v [*v]}}\n", 3, "itself")


def test_too_many_cases_are_refused_without_being_expanded():
    axes = ", ".join(f"n{i}: [1, 2, 3, 4]" for i in range(20))
    assert_refused(f"{NEGATE}matrix: {{{axes}}}\n", 3, "1,099,511,627,776", "limit")
    assert_refused(f"{NEGATE}seeds: 1000001\n", 3, "limit")


def test_the_limit_on_cases_is_for_the_whole_run():
    assert_refused(f"name: a\n{NEGATE}seeds: 600000\n---\nname: b\n{NEGATE}seeds: 600000\n", 9, "1,200,000")


def test_an_expression_may_have_10000_characters_and_no_more():
    def golden(length):
        return f"{NEGATE}golden: x +{' ' * (length - 4)}x\n"

    assert len(cases_in(golden(10_000))) == 1
    assert_refused(golden(10_001), 3, "10,000")


@pytest.mark.parametrize(
    "expression",
    [
        "9 ** 9 ** 9",
        "n ** n ** n",
        "1 << n ** 12",
        "round(5, -(10 ** n))",
        "prod([2 ** 999] * n)",
        "[0] * 10 ** n",
        "[[0] * 10000] * 10000",
        "'a' * 10 ** n",
        "range(10 ** 30)",
        "[0 for a in [[0] * 9999] * 99 for b in [a] * 99]",
        "[*[[0] * 9999] * 99, *[[0] * 9999] * 99]",
        "(" * 500 + "1" + ")" * 500,
        "+".join("1" * 4000),
        "-" * 9000 + "1",
    ],
    ids=lambda expression: expression[:30],
)
def test_arithmetic_that_would_hang_the_loader_is_refused(expression):
    assert_refused(f'{NEGATE}matrix: {{n: [9]}}\nlet:\n  big: "{expression}"\n', 5, "limit")


def test_tensors_that_cannot_fit_are_an_error_of_their_case_alone(run_cases):
    huge, small = run_cases("op: torch.neg\nmatrix: {n: [1000000, 2]}\ninputs: {x: [n, n, 100]}\n")
    assert (huge["status"], small["status"]) == ("error", "pass")
    assert "memory" in huge["message"]
