import contextlib
import functools
import json
import os
import signal
import subprocess
import time
from pathlib import Path

import pytest
import warm_start

import runner

UNRULY = Path(__file__).with_name("unruly.py")


def case(name, op, more="golden: x"):
    return f"name: {name}\nop: {op}\ninputs: {{x: [4]}}\n{more}\n"


def until(condition):
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def is_gone(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0] == "Z"
    except (FileNotFoundError, ProcessLookupError):
        return True


@pytest.fixture(scope="module")
def found(tmp_path_factory):
    folder = tmp_path_factory.mktemp("survival")
    cases = [case(name, f"unruly.{name}") for name in ("segfaults", "exits", "leaves", "is_killed", "poisons")]
    cases += [
        case("hangs", "unruly.hangs", "golden: x\ntimeout: 1"),
        case("golden-crashes", "x + 0", "golden: unruly.segfaults(x)"),
        case("golden-hangs", "x + 0", "golden: unruly.hangs(x)\ntimeout: 1"),
        case("known", "unruly.segfaults", "golden: x\nxfail: {reason: known, status: crash}"),
        case("not-excused", "unruly.segfaults", "golden: x\nxfail: known"),
        case("warm", "unruly.counts", "golden: x * 0 + 1"),
        case("in-order", "unruly.counts", "golden: x * 0 + n\nmatrix: {n: [1, 2, 3]}\nsequence: true"),
        case("broken", "unruly.exits(x) if n == 2 else x + 0", "golden: x\nmatrix: {n: [1, 2, 3]}\nsequence: true"),
    ]
    sound = [case(f"sound-{i}", "unruly.needs_a_sound_device", "golden: x\nseeds: 20") for i in range(len(cases))]
    (folder / "cases.yaml").write_text("---\n".join(text for pair in zip(cases, sound, strict=True) for text in pair))
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder)
        records = runner.run("cases.yaml", device="cpu", imports=UNRULY, jobs=1, dump="dumps")
    return folder, {record["id"]: record for record in records}


@pytest.mark.parametrize(
    ("name", "status", "phase", "words"),
    [
        ("segfaults", "crash", "op", "SIGSEGV"),
        ("exits", "crash", "op", "exited with code 0"),
        ("leaves", "error", None, "SystemExit"),
        ("is_killed", "crash", "op", "memory runs out"),
        ("poisons", "error", None, "device-side assert"),
        ("hangs", "timeout", "op", "1 s"),
        ("golden-crashes", "crash", "golden", "SIGSEGV"),
        ("golden-hangs", "timeout", "golden", "1 s"),
        ("known", "xfail", "op", "SIGSEGV"),
        ("not-excused", "crash", "op", "SIGSEGV"),
        ("broken[n=2]", "crash", "op", "exited"),
    ],
)
def test_the_record_says_what_happened(found, name, status, phase, words):
    record = found[1][name]
    assert (record["status"], record.get("phase"), words in record.get("excused", record["message"])) == (
        status,
        phase,
        True,
    )


def test_only_that_case_is_lost(found):
    assert [record["status"] for name, record in found[1].items() if name.startswith("sound")] == ["pass"] * 260


def test_the_end_of_the_native_output_is_kept(found):
    assert found[1]["segfaults"]["signal"] == "SIGSEGV"
    assert "last words of the driver" in found[1]["segfaults"]["log"]
    assert "in hangs" in found[1]["hangs"]["log"]


def test_a_crash_leaves_its_inputs_in_a_dump(found):
    assert (found[0] / found[1]["segfaults"]["dump"]).is_file()


def test_a_sequence_has_one_fresh_process(found):
    assert [found[1][f"in-order[n={n}]"]["status"] for n in (1, 2, 3)] == ["pass"] * 3
    assert [warning["code"] for warning in found[1]["broken[n=3]"]["warnings"]] == ["sequence-broken"]


def test_what_a_hung_kernel_started_is_killed_too(found):
    until(lambda: all(map(is_gone, (found[0] / "pids").read_text().split())))


@pytest.mark.parametrize(("how", "code"), [(signal.SIGKILL, -9), (signal.SIGINT, 130)])
def test_a_run_has_its_results_alone_and_can_be_killed_and_resumed(write, folder, cli, records, how, code):
    write("cases.yaml", case("gated", "unruly.waits(x, n == 5)", "golden: x\nmatrix: {n: [1, 2, 3, 4, 5, 6]}"))
    words = ["cases.yaml", "--device", "cpu", "--import", str(UNRULY), "--results", "results.jsonl", "-j", "1"]
    (folder / "link.jsonl").symlink_to("results.jsonl")
    heed = functools.partial(signal.signal, signal.SIGINT, signal.SIG_DFL)  # which a shell's background job ignores
    process = subprocess.Popen([*warm_start.arguments("runner"), *words], stdout=subprocess.DEVNULL, preexec_fn=heed)
    try:
        until(lambda: (folder / "pids").exists() and len(records()) == 4)
        for second in (words, [*words, "--resume"], [*words, "--results", "link.jsonl"]):
            done = cli(*second)
            assert (done.code, "another run is writing this file" in done.err) == (2, True), done.said
        process.send_signal(how)
        assert process.wait(60) == code
        until(lambda: all(map(is_gone, (folder / "pids").read_text().split())))
    finally:
        with contextlib.suppress(ProcessLookupError):
            process.kill()
    before = records()
    with (folder / "results.jsonl").open("a") as stream:
        stream.write('{"type": "case", "id": "gated[n=5]", "sta')
    (folder / "open").touch()
    assert cli(*words, "--resume", "--in-process").code == 0
    assert records()[:4] == before
    assert [record["id"] for record in records()] == [f"gated[n={n}]" for n in range(1, 7)]
    assert list(folder.glob(".*")) == []


def test_inputs_that_are_drawn_ahead_change_no_record(write):
    write(
        "a.yaml",
        """
        op: x.exp().sum()
        seeds: 40
        matrix: {n: [3, 0, 5, 20000], spread: [1, -1]}
        inputs: {x: {shape: [n], values: "normal(0, 1) * [1, 2][spread * 2 - 1]"}}
        skip: {reason: odd, when: n == 5}
        """,
    )
    runs = [runner.run("a.yaml", device="cpu", **how) for how in ({"jobs": 1}, {"in_process": True})]
    ahead, alone = ([record | {"seconds": 0} for record in run] for run in runs)
    assert ahead == alone
    assert {record["status"] for record in ahead} == {"pass", "error", "skip"}


def test_records_do_not_depend_on_the_workers(write):
    write(
        "a.yaml", "op: x.sum() * scale\ngolden: x.sum()\nmatrix: {scale: [1, 1.001]}\nseeds: 10\ninputs: {x: [70000]}"
    )
    runs = [runner.run("a.yaml", device="cpu", **how) for how in ({"jobs": 3}, {"in_process": True})]
    first, second = (json.dumps([record | {"seconds": 0} for record in run]) for run in runs)
    assert first == second
    assert {record["status"] for record in runs[0]} == {"pass", "fail"}


@pytest.mark.parametrize("op", ["forks", "forks_and_goes_on"])
@pytest.mark.parametrize("where", ["-j1", "--in-process"])
def test_a_kernel_that_returns_in_two_processes_has_one_record(write, cli, records, op, where):
    write("a.yaml", case("forks", f"unruly.{op}", "golden: x\nseeds: 4"))
    done = cli("a.yaml", "--device", "cpu", "--import", UNRULY, "--results", "results.jsonl", "--dump", "dumps", where)
    assert (done.code, done.err, os.listdir("dumps")) == (0, "", [])
    assert [(record["id"], record["status"]) for record in records()] == [
        (f"forks[seed={n}]", "pass") for n in range(4)
    ]


def test_deny_reaches_the_records_of_lost_workers(write, cli, records):
    known = case("known", "unruly.exits", "golden: x\nxfail: {reason: known, status: crash}")
    broken = case("broken", "unruly.exits(x) if n else x + 0", "golden: x\nmatrix: {n: [1, 0]}\nsequence: true")
    words = ["--device", "cpu", "--import", UNRULY, "--results", "results.jsonl", "-j1"]
    assert cli(write("a.yaml", f"{known}---\n{broken}"), *words, "--deny", "xfail,sequence-broken").code == 1
    assert [record["status"] for record in records()] == ["crash", "crash", "error"]


@pytest.mark.parametrize(
    ("source", "code", "words"),
    [("import absent", 2, "No module named 'absent'"), ("import os; os.abort()", 3, "SIGABRT")],
)
def test_an_import_that_fails_stops_the_run_before_it_starts(write, folder, cli, source, code, words):
    write("bad.py", source)
    done = cli(write("a.yaml", case("one", "x + 0")), "--device", "cpu", "--import", "bad.py", "--results", "r.jsonl")
    assert (done.code, words in done.err, (folder / "r.jsonl").exists()) == (code, True, False)


@pytest.mark.skipif(not os.path.exists("/dev/full"), reason="needs /dev/full")
def test_a_full_disk_is_a_clear_error(write, cli):
    done = cli(write("a.yaml", case("one", "x + 0")), "--device", "cpu", "--in-process", "--results", "/dev/full")
    assert (done.code, done.err.strip()) == (3, "cannot write /dev/full: No space left on device")
