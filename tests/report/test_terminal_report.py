import subprocess
import sys
import tracemalloc

import pytest
from stored_runs import awkward, case, header, store

from runner.report.terminal import Terminal


@pytest.fixture
def show(folder, capsys):
    def show(records, interrupted=False, head=None, **options):
        terminal = Terminal(head or header(), **options)
        for record in records:
            terminal.add(record)
        terminal.finish(interrupted)
        return capsys.readouterr().out

    return show


def test_the_device_comes_first_and_the_verdict_last(show):
    lines = show([case("a"), case("b", "skip", message="needs npu")]).splitlines()
    assert lines[0].startswith("device: cpu (x86_64)")
    assert "PyTorch's own CPU kernels" in lines[1]
    assert lines[-1].startswith("PASSED: 1 passed, 1 skipped in ")
    assert "CPU" not in show([case("a")], head=header(environment={"device": "npu:0"}))


@pytest.mark.parametrize("status", ["fail", "error", "crash", "timeout", "xpass"])
def test_each_bad_status_is_explained_and_fails_the_run(show, status):
    text = show([case("a"), case("b", status, message="the cause")])
    assert f"{status.upper()} cases/a.yaml:3  b\n  the cause" in text
    assert text.splitlines()[-1].startswith("FAILED: 1 passed, 1 ")


def test_what_was_not_checked_is_not_called_passed(show):
    assert "\nNOTHING JUDGED: 1 skipped" in show([case("a", "skip")])
    assert "\nNOTHING JUDGED: no cases" in show([])
    assert "\nINCOMPLETE: 1 passed, 4 not run" in show([case("a")], head=header(planned=5))
    assert "\nINCOMPLETE: 1 passed" in show([case("a")], interrupted=True)


def test_a_large_run_stays_short_and_one_template_hides_no_other(show):
    records = [case(f"many{i}", "fail") for i in range(500)] + [case("lone", "crash", file="z.yaml")]
    records += [case(f"p{i}", file=f"f{i % 300}.yaml") for i in range(3000)]
    records += [case(f"s{i}", "skip", message=f"reason {i}") for i in range(3000)]
    text = show(records)
    assert len(text.splitlines()) < 130
    assert "CRASH z.yaml:3  lone" in text
    assert "and 481 more cases that did not pass" in text
    rows = text.partition("------\n")[2].partition("\n\n")[0].splitlines()
    assert sum(int(word.replace(",", "")) for row in rows for word in row.split() if word[-1].isdigit()) == len(records)


def test_reasons_warnings_and_skipped_guards_are_grouped(show):
    warned = [case(f"w{i}", warnings=[{"code": "zeros", "message": f"all {i}"}]) for i in range(3)]
    skipped = [case(f"s{i}", "skip", message="needs npu") for i in range(2)]
    text = show([*warned, *skipped, case("g", guards={"canary": "skipped: too large", "inputs": "ok"})])
    assert "3 cases: [zeros] all 0 (first: cases/a.yaml w0)" in text
    assert "2 cases: skip: needs npu" in text
    assert "1 case: canary skipped: too large" in text


def test_memory_does_not_grow_with_the_cases(folder, capsys):
    terminal = Terminal(header())

    def feed(first, last):
        for i in range(first, last):
            terminal.add(case(f"c{i}", ("pass", "fail", "skip")[i % 3], file=f"{i}.yaml", message=f"reason {i}"))

    feed(0, 7000)
    tracemalloc.start()
    feed(7000, 17000)
    held = tracemalloc.get_traced_memory()[0]
    tracemalloc.stop()
    assert held < 50_000
    assert terminal.summary.total == 17000


@pytest.mark.parametrize(
    ("flag", "variables", "coloured"),
    [
        ("auto", {}, False),
        ("auto", {"FORCE_COLOR": "1"}, True),
        ("auto", {"FORCE_COLOR": "1", "NO_COLOR": "1"}, False),
        ("auto", {"FORCE_COLOR": "1", "NO_COLOR": ""}, True),
        ("always", {"NO_COLOR": "1"}, True),
        ("never", {"FORCE_COLOR": "1"}, False),
    ],
)
def test_colour(show, monkeypatch, flag, variables, coloured):
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    assert ("\x1b" in show([awkward()], color=flag)) == coloured


def test_a_terminal_gets_a_bar_and_colour_unless_it_is_dumb(folder, capsys, monkeypatch):
    monkeypatch.setattr(type(sys.stdout), "isatty", lambda _: True, raising=False)
    for term, coloured in (("xterm", True), ("dumb", False)):
        monkeypatch.setenv("TERM", term)
        Terminal(header(planned=7)).finish()
        out, err = capsys.readouterr()
        assert "0/7" in err
        assert ("\x1b" in out) == coloured


def test_github_gets_annotations_and_no_command_from_a_case(show, folder, monkeypatch):
    monkeypatch.setenv("GITHUB_ACTIONS", "true")
    monkeypatch.setenv("GITHUB_WORKSPACE", str(folder.parent))
    monkeypatch.setenv("GITHUB_STEP_SUMMARY", "summary.md")
    (folder / "summary.md").write_text("earlier step\n")
    failing = [case(f"b[M={i},N=2]", "fail", message="100%\nwrong", file="z.yaml") for i in range(15)]
    text = show([awkward(), case("::a", file="::warning::b"), *failing], verbose=True)
    commands = [line for line in text.splitlines() if line.lstrip().startswith("::")]
    assert len(commands) == 10
    assert all(command.startswith("::error file=") for command in commands)
    assert commands[1].startswith(f"::error file={folder.name}/z.yaml,line=3,title=fail b[M=0%2CN=2]::100%25%0Awrong")
    assert "##[" not in text
    assert (
        (folder / "summary.md").read_text(encoding="utf-8").startswith("earlier step\n## FAILED: 1 passed, 16 failed")
    )


def test_importing_the_reports_is_cheap():
    modules = "runner.report.terminal, runner.report.html, runner.report.junit"
    modules += ", runner.cli.commands.report, runner.cli.commands.import_"
    code = f"import sys, {modules}; print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout.split()
    assert not {"torch", "numpy", "tqdm", "jinja2"} & set(loaded)


def test_variants_that_a_plan_left_out_are_counted_by_kind(folder, cli):
    left_out = [case(f"v{i}", "skip", left_out="range", message=f"step {i} overflows") for i in range(3)]
    done = cli("report", store(folder / "run.jsonl", header(), [case("a"), *left_out]))
    assert "3 cases: [range] step 0 overflows (first: cases/a.yaml v0)" in done.out
