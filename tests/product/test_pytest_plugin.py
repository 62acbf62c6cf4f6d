import subprocess
import sys
from pathlib import Path

import pytest
import warm_start

CASES = """
    name: scaled
    op: x * scale
    tags: [smoke]
    matrix: {scale: [1, 2]}
    inputs: {x: [8]}
    golden: x
    ---
    {name: absent, op: torch_npu.npu_swiglu(x), inputs: {x: [8]}, golden: x}
    ---
    {name: known, op: -x, inputs: {x: [8]}, golden: x, xfail: it negates}
    ---
    {name: mended, op: x + 0, inputs: {x: [8]}, xfail: it negates}
    ---
    {name: crashes, op: own.crash, inputs: {x: [8]}, golden: x}
    ---
    {name: ordered, op: own.count, inputs: {x: [8]}, golden: x + n, matrix: {n: [1, 2]}, sequence: true}
"""


@pytest.fixture
def run_pytest(write):
    write("cases/a.yaml", CASES)
    write("compose.yaml", "services: {}")
    write(
        "own.py",
        "import os\ncalls = []\ncrash = lambda x: os.abort()\ncount = lambda x: calls.append(1) or x + len(calls)",
    )
    write("pyproject.toml", '[tool.runner]\nimports = ["own.py"]\ndevice = "cpu"')

    write("conftest.py", f"import sys\nsys.path.append({str(Path(warm_start.__file__).parent)!r})\nimport warm_start")

    def run_pytest(*words):
        command = [sys.executable, "-m", "pytest", "-q", "--assert=plain", *words]
        return subprocess.run(command, capture_output=True, text=True, timeout=300)

    return run_pytest


def test_verdicts_under_xdist_and_then_the_last_failures(run_pytest):
    done = run_pytest("cases/a.yaml", "-n", "2")
    assert "3 failed, 3 passed, 1 skipped, 1 xfailed" in done.stdout
    assert "rerun: runner cases/a.yaml --id 'scaled[scale=2]' --device cpu --import own.py" in done.stdout
    assert "SIGABRT" in done.stdout
    done = run_pytest("cases/a.yaml", "--lf", "-k", "smoke")
    assert "1 failed, 7 deselected" in done.stdout


def test_deny_takes_away_an_xfails_excuse(run_pytest):
    done = run_pytest("cases/a.yaml::known", "--runner-deny", "xfail")
    assert ("1 failed" in done.stdout, "--deny xfail" in done.stdout) == (True, True)


def test_other_yaml_is_left_alone_and_torch_is_not_imported(run_pytest, write, folder):
    write("conftest.py", "import sys\ndef pytest_unconfigure():\n    print('torch:', 'torch' in sys.modules)")
    assert "no tests collected" in run_pytest("--collect-only").stdout
    with (folder / "pyproject.toml").open("a") as stream:
        stream.write('\npaths = ["cases"]')
    done = run_pytest("--collect-only")
    assert "8 tests collected" in done.stdout
    assert "torch: False" in done.stdout
    assert "1 test collected" in run_pytest("--collect-only", "cases/a.yaml::scaled[scale=2]").stdout


def test_a_mistake_is_a_collection_error_with_its_line(run_pytest, write):
    write("bad.yaml", "op: -x\ninptus: {x: [8]}")
    done = run_pytest("bad.yaml")
    assert (done.returncode, "bad.yaml:2" in done.stdout, "Traceback" in done.stdout) == (2, True, False)


@pytest.mark.parametrize("workers", [(), ("-n", "1")])
def test_with_every_case_skipped_nothing_is_judged(run_pytest, write, workers):
    write("test_plain.py", "def test_plain():\n    assert 1 + 1 == 2")
    done = run_pytest("cases/a.yaml::absent", "test_plain.py", *workers)
    assert (done.returncode, "NOTHING JUDGED" in done.stdout) == (5, True), done.stdout
    assert run_pytest("cases/a.yaml::absent", "cases/a.yaml::known", *workers).returncode == 0


@pytest.mark.parametrize("workers", [(), ("-n", "1")])
def test_a_plan_that_left_out_most_of_itself_is_no_pass(run_pytest, write, workers):
    write("plan.yaml", "each_input: {a: {scale: 9}, b: {scale: 20}, c: {shift: 9}, d: {shift: 20}, e: {scale: 0.5}}")
    write("c.yaml", "{op: x * 2, golden: x + x, assert: x.max() < 5, inputs: {x: [64]}}")
    done = run_pytest("c.yaml", "--runner-flags=--plan plan.yaml", *workers)
    assert (done.returncode, "left out 4 of its 5 variants" in done.stdout) == (1, True), done.stdout


def test_a_flag_of_the_command_alone_is_refused_and_its_key_is_not(run_pytest, write, folder):
    done = run_pytest("cases/a.yaml", "-n", "1", "--runner-flags=--certificate c", "--runner-flags=--seed 1")
    assert (done.returncode, "--certificate has no effect under pytest" in done.stderr) == (4, True)
    with (folder / "pyproject.toml").open("a") as stream:
        stream.write('\nresults = "r.jsonl"\nhtml = "r.html"\njobs = 4\nverbose = true\npaths = ["cases"]')
    write("cases/B.YAML", "{op: x + x, inputs: {x: [8]}, golden: 2 * x}")
    done = run_pytest("-k", "B.YAML", "--runner-flags=--timeout 60")
    assert (done.returncode, "1 passed" in done.stdout) == (0, True), done.stdout


@pytest.mark.parametrize(
    "flags",
    [
        *("--results r", "--junit r", "--html r", "--resume", "--watch w", "--failed r", "--shard 1/2", "-j 2", "-v"),
        *("--cluster c", "--waivers w", "--color never", "--no-such-flag", "--dump 'unclosed"),
    ],
)
def test_no_flag_is_ignored(folder, capsys, flags):
    assert pytest.main(["-p", "no:cacheprovider", f"--runner-flags={flags}"]) == pytest.ExitCode.USAGE_ERROR
    assert "runner" in capsys.readouterr().err


def test_a_map_or_an_id_must_be_used_by_one_of_the_files(run_pytest, write):
    write("b.yaml", "{op: -x, inputs: {x: [8]}, golden: -x}")
    assert run_pytest("b.yaml", "cases/a.yaml", "--co", "--runner-flags=--map torch_npu=own --id b").returncode == 0
    for flags, said in (("--map torch_npu=own", "no case's op calls"), ("--id b --id c", "no case has this id")):
        done = run_pytest("b.yaml", f"--runner-flags={flags}")
        assert (done.returncode, said in done.stdout) == (2, True), done.stdout
    done = run_pytest("b.yaml", "-n", "1", "--runner-flags=--map torch_npu=own")
    assert (done.returncode, "no case's op calls" in done.stdout) == (1, True), done.stdout


def test_the_baseline_is_that_of_the_dumps(run_pytest, write, cli):
    case = "{op: x * 1.006, dtype: fp16, inputs: {x: [4096]}, golden: x, standard: cann-l0}"
    assert cli(write("b.yaml", case).name, "--in-process", "--dump", "dumps").code == 1
    write("b.yaml", case.replace("1.006", "1.003"))
    assert [run_pytest("b.yaml", *flags).returncode for flags in ((), ("--runner-flags=--baseline dumps",))] == [1, 0]
