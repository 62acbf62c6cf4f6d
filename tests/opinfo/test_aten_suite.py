"""`@aten`, on a few operators. Their cases are written once, as importing OpInfo takes seconds."""

import fnmatch
import re
from pathlib import Path

import pytest

import runner
from runner.load import aten
from runner.opinfo.rules import read_rules
from runner.report.operators import Operators

LIBRARY = Path(__file__).with_name("takes_over.py")
TAKEN = ["nn.functional.silu", "nn.functional.gelu", "nn.functional.mish", "nn.functional.softsign", "bitwise_not"]
TAKEN += ["addbmm", "linalg.eigh", "sinh"]
STOCK = ["arange", "view", "linalg.svd", "randn", "argsort"]


@pytest.fixture(scope="module", autouse=True)
def written(tmp_path_factory):
    cache = tmp_path_factory.mktemp("cache")
    with pytest.MonkeyPatch.context() as patch:
        for module in ("aten", "yaml_io"):  # and not RUNNER_CACHE, which would have Numba compile again
            patch.setattr(f"runner.load.{module}.cache", lambda: cache)
        files = aten.case_files([f"@aten/{name}" for name in (*TAKEN, *STOCK)])
        yield files["@aten/view"][0].parent


@pytest.fixture(scope="module")
def taken_over(written):
    paths = [f"@aten/{name}" for name in TAKEN]
    return runner.run(paths, device="cpu", imports=LIBRARY, jobs=1, keyword="sample=0 and not fp16")


def statuses(records, name, part=""):
    return {one["status"] for one in records if one["sample_of"] == name and part in one["id"]}


def test_a_run_counts_operators_in_the_terminal_and_on_the_page(cli, records, folder):
    chosen = "sample=0 and (arange[ or view[ or linalg.svd[ or addbmm or randn[ or bitwise_not) and not baddbmm"
    done = cli(
        "@aten", "-k", chosen, "--device", "cpu", "--in-process", "--results", "results.jsonl", "--html", "a.html"
    )
    sentence = "6 operators: 3 right, 1 wrong, 0 missing, 2 not judged"
    assert (done.code, done.err, sentence in done.out) == (0, "", True), done.said
    assert re.search(r"Wrong, with a known fault\n  addbmm\n", done.out)
    assert re.search(r"\nfp32 backward +3 +0 +0 +0\n", done.out)
    assert sentence in (folder / "a.html").read_text()
    found = records()
    assert statuses(found, "addbmm", "fp32") == {"pass"}
    assert {one["left_out"] for one in found if one["sample_of"] == "bitwise_not"} == {"unchecked"}
    assert [one["message"][:12] for one in found if one["sample_of"] == "randn"] == ["it is random"]


def test_a_case_runs_again_from_any_folder(cli, records, folder, monkeypatch):
    flags = ["--device", "cpu", "--in-process"]
    cli("@aten/addbmm", "-k", "fp16,sample=0,direction=f", "--deny", "xfail", "--results", "results.jsonl", *flags)
    (record,) = records()
    assert (record["status"], record["rerun"][:2]) == ("fail", ["runner", "@aten/addbmm"])
    (folder / "other").mkdir()
    monkeypatch.chdir("other")
    assert "FAILED: 1 failed" in cli("--failed", "../results.jsonl", *flags).out


def test_an_unknown_operator_is_refused(cli):
    done = cli("list", "@aten/veiw")
    assert (done.code, "did you mean 'view'" in done.err) == (2, True)


def test_the_golden_does_not_run_a_library_that_takes_over(taken_over):
    assert statuses(taken_over, "nn.functional.silu") == {"pass"}
    assert statuses(taken_over, "nn.functional.gelu") == {"fail"}
    assert statuses(taken_over, "nn.functional.softsign") == {"fail"}
    assert {one["taken_over"][0] for one in taken_over if one["op"] == "nn.functional.gelu"} == {"aten::gelu"}


def test_a_kernel_that_cannot_be_taken_off_is_no_golden(taken_over):
    assert statuses(taken_over, "sinh") == {"error"}
    assert all("would run the code under test" in one["message"] for one in taken_over if one["op"] == "sinh")


def test_whole_numbers_are_judged_where_a_library_computes_them(taken_over):
    assert statuses(taken_over, "bitwise_not") == {"pass"}


def test_torchs_known_fault_does_not_excuse_a_library(taken_over):
    assert statuses(taken_over, "addbmm", "bf16") <= {"pass", "fail"}
    assert "fail" in statuses(taken_over, "addbmm")


def test_other_signs_of_eigenvectors_are_right(taken_over):
    found = [one for one in taken_over if one["op"] == "linalg.eigh"]
    assert [(one["status"], one["taken_over"]) for one in found] == [("pass", ["aten::linalg_eigh"])] * 2


def test_a_missing_kernel_is_counted_and_costs_no_worker(taken_over):
    assert statuses(taken_over, "nn.functional.mish", "forward") == {"pass"}
    missing = [one for one in taken_over if one.get("missing")]
    assert [(one["op"], one["status"]) for one in missing] == [("nn.functional.mish", "error")] * 2
    assert len({re.search(r"process (\d+)", one["message"])[1] for one in missing}) == 1
    operators = Operators()
    for record in taken_over:
        operators.add(record)
    counts = "8 operators: 3 right, 3 wrong, 1 missing, 1 not judged"
    assert operators.sentence == f"{counts}; 7 ran an imported library's code"
    assert ["fp32 forward", "4", "2", "0", "1"] in operators.table()


@pytest.mark.parametrize(
    ("result", "status"),
    [
        ("(-u, s, -vh)", "pass"),
        ("(-u, s, vh)", "fail"),
        ("(u.flip(-1), s.flip(-1), vh.flip(-2))", "fail"),
        ("(u * 1.001, s, vh)", "fail"),
    ],
)
def test_singular_vectors_are_judged_by_what_is_unique(written, run_cases, result, status):
    text = (written / "linalg.svd.yaml").read_text().split("---\n")[1].replace("file: ", f"file: {written}/")
    steps = "".join(f"  {name}: parts[{at}]\n" for at, name in enumerate(["u", "s", "vh"]))
    text = re.sub(r"^op: (.*)\n", rf"op:\n  parts: \1\n{steps}  result: {result}\n", text, flags=re.MULTILINE)
    assert [(one["status"], one["tags"]) for one in run_cases(text)] == [(status, ["backward"])]


def test_a_sort_may_give_equal_values_in_any_order(written, run_cases):
    text = (written / "argsort.yaml").read_text().partition("---\n")[0].replace("argsort.pt", f"{written}/argsort.pt")
    backwards = "op: len(x0) - 1 - x0.flip(0).argsort(stable=True)\ngolden: x0.argsort(stable=True)"
    found = run_cases(re.sub("(?m)^op: .*", backwards, text))
    assert {(record["inputs"]["x0"]["shape"][0], record["status"]) for record in found} == {(8000, "pass")}


def test_each_rule_names_operators_that_exist(written):
    known = (written / aten.INDEX).read_text().split()
    patterns = [pattern for rule in read_rules() for pattern in rule["operators"]]
    if "torch-2.13" not in written.name:
        pytest.skip("the rules are written for torch 2.13")
    assert [pattern for pattern in patterns if not fnmatch.filter(known, pattern)] == []
