import subprocess
import sys
import textwrap

import pytest
from npu_suite import CASES, with_path

SOUND = "op: torch.exp\ndtype: [fp16, bf16]\ninputs: {x: [4]}\n"
STANDARD = "checks:\n  close: max(error) <= 0.1\n"


def test_check_imports_no_torch():
    words = ["check", str(CASES / "attention")]
    script = f"from runner.cli import main; import sys; print(main({words}), 'torch' in sys.modules)"
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert done.stdout.splitlines()[-1] == "0 False", done.stderr


def test_counts_cases_and_standards(cli, write):
    write("suite/a.yaml", SOUND)
    write("suite/standards/close.yaml", STANDARD)
    done = cli("check", "suite")
    assert (done.code, done.out.partition(";")[0]) == (0, "2 cases and 1 standard: valid")


@pytest.mark.parametrize("flags", [[], ["--deep"]])
def test_a_folder_of_standards_alone(cli, write, flags):
    write("standards/close.yaml", STANDARD)
    done = cli("check", "standards", *flags)
    assert (done.code, done.out) == (0, "1 standard: valid\n")


def test_every_mistake_is_reported_with_its_place(cli, write):
    write("a.yaml", "op: torch.exp\ninputs: {x: [4]}\nstandrad: exact\n")
    write("b.yaml", "checks:\n  close: max(eror) <= 1\n")
    done = cli("check", ".")
    assert done.code == 2
    assert [line.partition(": ")[0] for line in done.err.splitlines()] == ["a.yaml:3", "b.yaml:2"]


def test_finding_nothing_is_not_success(cli, write):
    write("empty/notes.txt", "")
    write("a.yaml", SOUND)
    assert cli("check", "empty").code == 5
    assert cli("check", "a.yaml", "-k", "fp64").code == 5
    assert cli("check").code == 2
    assert cli("check", "a.yaml", "--strict").code == 2


def test_deep_finds_what_only_running_shows(cli, write):
    write("helpers.py", "import os, time\ndef crash(x): os._exit(9)\ndef hang(x): time.sleep(99)\ndef kernel(x): 1 / 0")
    documents = {
        "golden": "op: x + 1\ngolden:\n  y: x @ ones(5)",
        "mask": "op: x + 1\noutputs: {y: {valid: ones(3) > 0}}",
        "tolerance": "op: x + 1\ndtype: float8_e5m2\nstandard: small-value",
        "assertion": "op: x + 1\nassert: x.numel() == 5",
        "crash": "op: x + 1\ngolden: helpers.crash(x)",
        "hang": "op: x + 1\ngolden: helpers.hang(x)\ntimeout: 1",
        "results": "op: x.topk(2)\noutputs: {top: {expect: 'x.gather(3, got.index)'}, index: ignore}",
        "excused": "op: x + 1\ngolden: x @ ones(5)\nxfail: {reason: known, status: error}",
        "skipped": "op: x + 1\ngolden: x @ ones(5)\nskip: too large",
        "own-kernel": "op: helpers.kernel(x)\ngolden: x\nassert: (got.out > 0).all()",
        "sound": "op: x.topk(2)\noutputs: {top: {expect: 'x[got.index]'}, index: ignore}",
    }
    for name, text in documents.items():
        write(f"{name}.yaml", f"{text}\ninputs: {{x: [4]}}\n")
    write("draw.yaml", "op: x + 1\ninputs:\n  x: {shape: [9], values: 'distinct(0, 3)'}\n")
    done = cli("check", "--deep", ".", "--import", "helpers.py")
    said = dict(line.split(": ", 1) for line in reversed(done.err.splitlines()))
    expected = {
        "assertion.yaml:2": "the assertion `x.numel() == 5` is false",
        "crash.yaml:1": "the process that ran its golden exited with code 9",
        "draw.yaml:3": "the input 'x': distinct(0, 3) has only 4 values",
        "excused.yaml:2": "warning: the golden raised",
        "golden.yaml:3": "the golden's step 'y' raised RuntimeError",
        "hang.yaml:1": "its inputs and its golden took more than 1 s",
        "mask.yaml:1": "`valid` of 'y' has the shape [3]",
        "own-kernel.yaml:1": "not checked: the op calls helpers.kernel",
        "results.yaml:2": "the expected value of 'top' raised IndexError",
        "skipped.yaml:1": "not checked: the case is skipped: too large",
        "tolerance.yaml:1": "'out' is float8_e5m2, for which the standard small-value has no entry",
    }
    assert {place: said.get(place, "")[: len(start)] for place, start in expected.items()} == expected
    assert not any(place.startswith("sound") for place in said)
    assert done.code == 1
    assert done.out.endswith("12 cases: 8 errors, 1 warning; not everything was checked\n")


def test_deep_finds_a_function_that_a_module_lacks(cli, write):
    write("mine.py", "def kernel(x): return x")
    write("a.yaml", "op: mine.kernal\ndtype: [fp16, bf16]\ninputs: {x: [4]}\ngolden: x\n")
    done = cli("check", "--deep", "a.yaml", "--import", "mine.py")
    assert done.code == 2
    assert done.err.startswith("a.yaml:1: mine.kernal does not exist")
    assert done.err.endswith("did you mean 'kernel'? (in a[dtype=fp16] and 1 more)\n")


NPU_CASE = "op: torch_npu.npu_twice(x)\ninputs: {x: [4]}\ngolden: 2 * x\n"
SCHEMAS = "torch_npu/csrc/aten/npu_native_functions_by_codegen.yaml"


@pytest.fixture
def check_with_site(cli, folder, monkeypatch):
    """Only a worker loads what is in `site`."""

    def check(*flags):
        monkeypatch.syspath_prepend(folder / "site")
        return cli("check", "--deep", "a.yaml", *flags)

    return check


def test_without_the_wheel_it_says_so(shell, write, folder):
    write("a.yaml", NPU_CASE)
    write("site/sitecustomize.py", "import sys; sys.modules['torch_npu'] = None")
    done = shell("check", "--deep", "a.yaml", "--strict", env=with_path(folder / "site"))
    assert done.code == 1
    assert "goldens: 1 of 1 ran\nNPU signatures were NOT checked, in 1 case: torch_npu is not installed" in done.out
    assert done.out.endswith("0 errors, 0 warnings; not everything was checked\n")


def test_schemas_are_checked_though_the_package_and_its_metas_cannot_load(check_with_site, write):
    write("a.yaml", NPU_CASE)
    write("site/torch_npu/__init__.py", "import os; os._exit(7)")
    write(f"site/{SCHEMAS}", "custom:\n- func: npu_twice(Tensor x) -> Tensor\n")
    done = check_with_site()
    assert done.code == 0
    assert "not checked: torch_npu has no meta kernel for npu_twice: its meta kernels did not load" in done.err
    assert "1 match the schemas and 0 the meta kernels" in done.out


def test_a_torch_npu_that_a_module_has_imported_is_used_as_it_is(check_with_site, write):
    package = """
        import torch
        library = torch.library.Library("npu", "DEF")
        library.define("npu_twice(Tensor x) -> Tensor")
        library.impl("npu_twice", torch.empty_like, "Meta")
    """
    write("a.yaml", NPU_CASE)
    write("mine.py", "import torch_npu")
    write("site/torch_npu/__init__.py", textwrap.dedent(package))
    write("site/torch_npu/op_plugin/meta/_meta_registrations.py", "import os; os._exit(7)")
    write(f"site/{SCHEMAS}", "custom:\n- func: npu_twice(Tensor x) -> Tensor\n")
    done = check_with_site("--import", "mine.py", "--strict")
    assert (done.code, done.err) == (0, "")
    assert "1 match the schemas and 1 the meta kernels" in done.out


def test_deep_reads_an_assertion_as_a_run_does(cli, write):
    done = cli("check", "--deep", write("a.yaml", "op: -x\ninputs: {x: [4]}\nassert: [x.sum() * nan]"))
    assert (done.code, "is false, whatever the op gives" in done.err) == (1, True)
