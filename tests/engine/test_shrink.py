import pytest
import yaml

HERE = ("--device", "cpu", "--in-process")


@pytest.fixture
def shrunk(write, cli, folder):
    def shrunk(text, *flags):
        done = cli("shrink", write("cases/a.yaml", text), *HERE, *flags)
        assert done.code == 0, done.said
        (folder / "cases").rename(folder / "gone")
        assert cli("shrunk.yaml", *HERE).code == 1
        return yaml.safe_load((folder / "shrunk.yaml").read_text())

    return shrunk


def test_sizes_fall_to_where_the_fault_begins(shrunk):
    case = shrunk("""
        op: a[:, :100] @ b[:100]
        matrix: {M: [50], K: [64, 3000], gain: [7]}
        let: {N: 20}
        inputs: {a: [M, K], b: [K, N]}
        golden: a @ b
    """)
    assert (case["matrix"], case["let"]) == ({"M": [1], "K": [101], "gain": [7]}, {"N": 1})


def test_written_sizes_that_must_agree_fall_together(shrunk):
    case = shrunk("op: a[:, :9] @ b[:9]\ninputs: {a: [30, 64], b: [64, 5]}\ngolden: a @ b")
    assert case["inputs"] == {"a": [1, 10], "b": [10, 1]}


def test_a_tail_fault_and_a_constraint(shrunk):
    text = "op: x * (arange(n) < max(n // 32 * 32, 32))\nmatrix: {n: [1000]}\nwhere: n % 5 == 0\n"
    text += "inputs: {x: [n]}\ngolden: x"
    assert shrunk(text)["matrix"]["n"][0] <= 40


def test_the_case_carries_its_standard_and_its_random_sizes(shrunk, write):
    write("cases/standards/mine.yaml", "checks: {few: n < 4}")
    case = shrunk("op: -x\nseeds: 2\nlet: {n: 'between(50, 90)'}\ninputs: {x: [n]}\nstandard: mine\nxfail: known")
    assert (case["let"], case["standard"]["checks"]) == ({"n": 4}, {"few": "n < 4"})


def test_it_does_not_slide_into_another_failure(shrunk):
    case = shrunk("op: x.squeeze() * 2\ninputs: {x: [6, 8]}\ngolden: x")
    assert case["inputs"] == {"x": [2, 2]}


def test_nothing_is_written_over_or_for_nothing(write, cli, folder):
    path = write("a.yaml", "op: -x\ninputs: {x: [9]}")
    assert cli("shrink", path, *HERE).code == 5
    assert cli("shrink", path, *HERE, "-o", path).code == 2
    assert [found.name for found in folder.iterdir()] == ["a.yaml"]
