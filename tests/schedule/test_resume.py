"""What makes --resume run a case again, and that it records each case once from any folder."""

import json
import shutil
import subprocess

import pytest

CASE = "op: kernel.scale(x)\ninputs: {x: [8]}\ngolden: x\nstandard: exact\nseeds: 2\n"
HERE = ("--device", "cpu", "--in-process")


@pytest.fixture
def resume(write, cli):
    """Resumes with workers, so that each run loads the kernel afresh. Gives the exit code and the cases kept."""
    write("a.yaml", CASE)

    def resume(*words):
        done = cli("a.yaml", "--device=cpu", "-j1", "--import=kernel.py", "--results=r.jsonl", "--resume", *words)
        assert done.code in (0, 1), done.said
        return done.code, "2 case(s) are kept" in done.err

    return resume


@pytest.mark.parametrize(
    ("module", "source"),
    [
        ("parts/inner/factor.py", "from parts.inner import factor\nscale = lambda x: x * factor.VALUE"),
        ("site-packages/factor.py", "import importlib\nscale = lambda x: x * importlib.import_module('factor').VALUE"),
    ],
    ids=["of a package, at import", "installed, at the first call"],
)
def test_a_change_to_a_module_that_the_kernel_imports(write, resume, folder, monkeypatch, module, source):
    monkeypatch.syspath_prepend(folder / "site-packages")
    write("kernel.py", source)
    write(module, "VALUE = 1")
    assert resume() == (0, False)
    write(module, "VALUE = 1")
    write("parts/unused.py", "")
    assert [resume(), resume()] == [(0, True), (0, True)]
    write(module, "VALUE = 1.5")
    assert [resume(), resume()] == [(1, False), (1, True)]


@pytest.mark.skipif(not shutil.which("cc"), reason="needs a C compiler")
@pytest.mark.parametrize("early", [True, False], ids=["at import", "at the first call"])
def test_a_change_to_a_library_that_the_kernel_loads(write, resume, early):
    def build(value):
        source = f"int factor(void) {{ return {value}; }}"
        subprocess.run(
            ["cc", "-shared", "-fPIC", "-xc", "-", "-o", "libfactor.so"], input=source, text=True, check=True
        )

    source = "import ctypes\nload = lambda: ctypes.CDLL('./libfactor.so')\nscale = lambda x: x * load().factor()\n"
    write("kernel.py", source + "load()" * early)
    build(1)
    assert [resume(), resume()] == [(0, False), (0, True)]
    build(2)
    assert resume() == (1, False)


def test_a_search_path_that_now_leads_to_another_module(write, resume, folder, monkeypatch):
    write("kernel.py", "import factor\nscale = lambda x: x * factor.VALUE")
    for value in (1, 2):
        monkeypatch.syspath_prepend(write(f"build-{value}/factor.py", f"VALUE = {value}").parent)
        assert resume() == (value - 1, False)


def test_the_results_say_what_their_fingerprints_rest_on(write, cli, folder):
    def run(kernel, case):
        write("tools.py", kernel)
        assert cli(write("a.yaml", case), *HERE, "--import", "tools.py", "--results", "r.jsonl").code == 0
        header, record = map(json.loads, (folder / "r.jsonl").read_text().splitlines())
        assert cli(*record["rerun"][1:], "--in-process").code == 0
        return header["imports"]["tools.py"], record["definition"], record["fingerprint"]

    first = run("", "op: -x\ninputs: {x: [2]}")
    for kernel, size, changed in (("# edited", 2, [True, False, True]), ("", 3, [False, True, True])):
        now = run(kernel, f"op: -x\ninputs: {{x: [{size}]}}")
        assert [one != other for one, other in zip(first, now, strict=True)] == changed


def test_watch(write, cli, records):
    def ran(*words):
        done = cli(*words, *HERE, "--results", "build/results.jsonl", "--html", "build/run.html", "--resume")
        assert done.code == 0, done.said
        return "are kept" not in done.err

    for name in ("a.yaml", "b.yaml"):
        write(name, "op: -x\ninputs: {x: [2]}")
    write("build/kernel.o", "one")
    assert [ran("a.yaml", "b.yaml", "--watch", "build"), ran("a.yaml", "--watch", "build")] == [True, False]
    write("build/kernel.o", "two")
    assert [ran("a.yaml"), ran("a.yaml", "--watch", "build/*.o"), ran("a.yaml", "--watch", "build/*.o")] == [1, 1, 0]
    assert ran("b.yaml"), "its record is from before the change"
    assert len(records("build/results.jsonl")) == 2
    done = cli("a.yaml", *HERE, "--watch", "absent")
    assert (done.code, done.err) == (2, "--watch absent: no such file or folder\n")


@pytest.fixture
def first_run(write, cli, folder):
    """Two files of one name, of which the inner one fails under the standard beside it."""
    write("project/a.yaml", "op: x + 0\ninputs: {x: [2]}")
    write("project/inner/a.yaml", "op: -x\ninputs: {x: [2]}\ngolden: x\nstandard: mine")
    write("project/limits/mine.yaml", "checks: {same: max(error) <= 0}")
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir("project")
        assert cli(".", *HERE, "--standards", "limits", "--results", "results.jsonl", "--dump", "dumps").code == 1


@pytest.mark.usefixtures("first_run")
def test_resume_from_another_folder(cli, folder, records, monkeypatch):
    for start, up in (("project/inner", ".."), (".", "project"), ("project", ".")):
        monkeypatch.chdir(folder / start)
        done = cli(up, *HERE, "--standards", f"{up}/limits", "--results", f"{up}/results.jsonl", "--resume")
        assert (done.code, done.err.startswith("2 case(s) are kept")) == (1, True), done.said
        outer, inner = records("project/results.jsonl")
        assert (folder / start / outer["file"]).samefile(folder / "project/a.yaml")
        assert (folder / start / inner["dump"]).is_file()
        assert cli(*inner["rerun"][1:], "--in-process").code == 1


@pytest.mark.usefixtures("first_run")
def test_failed_from_another_folder(cli, records):
    assert cli("--failed", "project/results.jsonl", *HERE, "--results", "second.jsonl").code == 1
    assert [record["file"] for record in records("second.jsonl")] == ["project/inner/a.yaml"]


@pytest.mark.usefixtures("first_run")
@pytest.mark.parametrize("change", ["the project is copied", "the results are moved", "the header names no folder"])
def test_resume_after_a_move(cli, folder, records, monkeypatch, change):
    start, results = folder / "project", folder / "project/results.jsonl"
    if change == "the project is copied":
        start = shutil.copytree(start, folder / "copy")
        results = start / "results.jsonl"
    elif change == "the results are moved":
        results = results.rename(start / "inner/results.jsonl")
    else:
        header, rest = results.read_text().split("\n", 1)
        results.write_text(json.dumps(json.loads(header) | {"folder": None}) + "\n" + rest)
    monkeypatch.chdir(start)
    done = cli(".", *HERE, "--standards", "limits", "--results", results, "--resume")
    assert done.err.startswith("2 case(s) are kept"), done.said
    assert [record["file"] for record in records(results)] == ["a.yaml", "inner/a.yaml"]
