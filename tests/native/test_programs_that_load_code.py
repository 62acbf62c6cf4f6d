"""What `--resume` and `raises` make of the libraries, launchers and scripts behind a program."""

import shutil
import sys

import pytest
from native_builds import gcc

pytestmark = pytest.mark.skipif(not shutil.which("gcc"), reason="gcc is not installed")

CASE = "program: {name: it, files: {out: z.bin}}\ngolden: tensor([1.0])\noutputs: {out: {shape: [1]}}\n"
WRITES = 'FILE *file = fopen("z.bin", "wb"); fwrite(&x, 4, 1, file); return fclose(file);'
LINKED = f"#include <stdio.h>\nfloat value(void);\nint main() {{ float x = value(); {WRITES} }}"
OPENS = f"""#include <dlfcn.h>
#include <stdio.h>
int main(int count, char **words) {{
    void *library = dlopen("libvalue.so", RTLD_NOW);
    if (!library) return puts(dlerror()), 1;
    float x = ((float (*)(void))dlsym(library, "value"))();
    {WRITES}
}}"""


@pytest.fixture
def build(write, folder):
    """Builds lib/libvalue.so and the programs that use it. Gives a function that builds a library again."""

    def library(value, place="lib", name="value"):
        gcc(folder / place / "libvalue.so", write("value.c", f"float {name}(void) {{ return {value}; }}"))

    library(1)
    linked = write("linked.c", LINKED), "-Llib", "-lvalue"
    gcc(folder / "bare", *linked)
    gcc(folder / "linked", *linked, "-Wl,-rpath,$ORIGIN/lib")
    gcc(folder / "opens", write("opens.c", OPENS), "-ldl", "-Wl,-rpath,$ORIGIN/lib")
    return library


@pytest.fixture
def resume(write, cli, records):
    """Gives the case's status, and whether that is the one kept from before."""
    write("cases.yaml", CASE)

    def resume(command, *flags):
        words = "--device", "cpu", "--results", "results.jsonl", "--resume", "--program", f"it={command}"
        done = cli("cases.yaml", *words, *(flags or ["--in-process"]))
        return records()[0]["status"], "kept from" in done.err

    return resume


@pytest.mark.parametrize(
    "command",
    ["./linked", "./opens", "env LD_LIBRARY_PATH={}/lib ./bare", "env -i ./linked", "sh wrapper.sh", "./interpreted"],
)
def test_resume_runs_again_after_a_library_is_rebuilt(build, resume, write, folder, command):
    write("wrapper.sh", f"LD_LIBRARY_PATH={folder}/lib {folder}/bare")
    write("interpreted", f"#!{folder}/linked").chmod(0o755)
    command = command.format(folder)
    assert [resume(command), resume(command)] == [("pass", False), ("pass", True)]
    build(2)
    assert resume(command) == ("fail", False)


def test_a_worker_too_tells_what_its_program_opened(build, resume):
    assert [resume("./opens", "-j1"), resume("./opens", "-j1")] == [("pass", False), ("pass", True)]
    build(2)
    assert resume("./opens", "-j1") == ("fail", False)


def test_resume_runs_again_when_the_search_path_leads_to_another_build(build, resume, folder, monkeypatch):
    build(2, "other")
    monkeypatch.setenv("LD_LIBRARY_PATH", str(folder / "lib"))
    assert resume("./bare") == ("pass", False)
    monkeypatch.setenv("LD_LIBRARY_PATH", f"{folder / 'other'}:{folder / 'lib'}")
    assert resume("./bare") == ("fail", False)


def test_resume_runs_again_after_the_program_behind_a_wrapper_is_rebuilt(build, resume, write, folder):
    write("wrapper.sh", '"$(dirname "$0")/linked"')
    assert resume("sh wrapper.sh") == ("pass", False)
    gcc(folder / "linked", write("linked.c", LINKED + "\nfloat value(void) { return 2; }"))
    assert resume("sh wrapper.sh") == ("fail", False)


def test_resume_runs_again_after_a_scripts_own_module_is_edited(resume, write):
    write("main.py", "import struct, kernel\nopen('z.bin', 'wb').write(struct.pack('f', kernel.VALUE))")
    write("kernel.py", "VALUE = 1")
    assert resume(f"{sys.executable} main.py") == ("pass", False)
    write("kernel.py", "VALUE = 2.0")
    assert resume(f"{sys.executable} main.py") == ("fail", False)


def test_the_loaders_log_stays_out_of_a_scripts_own_descriptors(resume, write):
    write("wrapper.sh", r"exec 3>z.bin; printf '\0\0\200\77' >&3")
    assert resume("bash wrapper.sh") == ("pass", False)


@pytest.fixture
def expect(run_cases):
    def expect(command, pattern="exit code"):
        (record,) = run_cases(f"{CASE}raises: {pattern}", "--program", f"it={command}")
        return record["status"], record["message"]

    return expect


@pytest.mark.parametrize("command", ["./linked", "./opens", "sh wrapper.sh"])
def test_a_program_that_cannot_load_its_library_has_refused_nothing(build, expect, write, folder, command):
    write("wrapper.sh", f"{folder}/linked || exit 1")
    (folder / "lib/libvalue.so").unlink()
    for pattern in ("exit code", "exit code 127", "bad shape"):
        status, message = expect(command, pattern)
        assert status == "error" and "libvalue.so" in message


def test_nor_has_one_whose_library_lacks_a_symbol(build, expect):
    build(1, name="other")
    status, message = expect("./linked")
    assert status == "error" and "undefined symbol" in message


@pytest.mark.parametrize("shell", ["sh", "bash"])
@pytest.mark.parametrize(
    "text",
    [
        "no-such-program 2>/dev/null",
        "no-such-program || exit 1",
        "env no-such-program",
        "/dev/null || exit 1",
        "set -e; . /no/set_env.sh",
        "set -u; echo $NO_SUCH_VARIABLE",
        "if then",
        "exec 2>/dev/null; sh -c 'kill -SEGV $$'; exit $?",
        "sh -c 'kill -SEGV $$' || exit 1",
        "sh -c 'kill -ABRT $$' || exit 1",
        "sh -c 'kill -KILL $$' || exit 1",
        "timeout 0.01 sleep 60",
    ],
)
def test_nor_has_a_wrapper_that_is_broken_or_reports_a_crash(expect, write, shell, text):
    write("wrapper.sh", text)
    assert expect(f"{shell} wrapper.sh")[0] == "error"


@pytest.mark.parametrize(
    "text",
    [
        "import no_such_module",
        "def (",
        "if 1:\npass",
        "open('misnamed.bin')",
        "import argparse; parser = argparse.ArgumentParser(); parser.add_argument('n'); parser.parse_args()",
        "import subprocess; subprocess.run(['sh', '-c', 'kill -SEGV $$'], check=True)",
        "import subprocess; raise SystemExit(subprocess.call(['sh', '-c', 'kill -SEGV $$']))",
    ],
)
def test_nor_has_a_broken_python_script(expect, write, text):
    write("main.py", text)
    assert expect(f"{sys.executable} main.py")[0] == "error"


@pytest.mark.parametrize(
    ("text", "pattern", "status"),
    [
        ("echo 'error: 161002: bad shape'; exit 1", "exit code", "pass"),
        ("echo 'Aborted: tiling not found'; exit 255", "tiling", "pass"),
        ("exit 135", "exit code 135", "pass"),
        ("echo 'w.bin: No such file or directory'; exit 1", "No such file", "pass"),
        ("exit 2", "bad shape", "fail"),
    ],
)
def test_a_real_refusal_is_still_judged(expect, write, text, pattern, status):
    write("wrapper.sh", text)
    assert expect("sh wrapper.sh", pattern)[0] == status
