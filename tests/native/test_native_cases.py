"""The three kinds of op with no torch binding, from YAML to a verdict."""

import json
import os
import re
import shutil
from pathlib import Path

import pytest
import yaml
from native_builds import install_package

AB = "inputs: {a: [67], b: [67]}\n"
SUM = AB + "golden: a + b\n"
COPY = "op: aclnn.Copy(x, '{}', out)\ninputs: {{x: [67]}}\ngolden: x\n"
SUB = "define: aclnn.Sub(self, other, y)\ngolden: self - other\noutputs: [y]"
FILES = "files: {a: input/x.bin, b: input/y.bin, out: output/z.bin}"


def program(fault=None):
    more = f", \"'{fault}'\"" if fault else ""
    return f"program: {{name: add, args: [a.numel(){more}], {FILES}}}\n{SUM}"


PASSING = {
    "add": "op: aclnn.Add(a, b, 1.5, out)\ndtype: [fp32, bf16]\nmatrix: {shape: [[], [0, 3], [33, 65]]}\n"
    "inputs: {a: {shape: shape}, b: {shape: shape}}\ngolden: a + 1.5 * b",
    "layouts": "op: aclnn.Add(a, b, alpha=int32(2), out=out)\nmatrix: {how: [transposed, strided, offset]}\n"
    "dtype: int32\ninputs: {a: {shape: [5, 7], layout: how}, b: {shape: [5, 7], format: NC}}\ngolden: a + 2 * b\n"
    "outputs: {out: {dtype: int32}}",
    "in-place": f"op: aclnn.InplaceAdd(a, b, 1)\nmutates: [a]\n{SUM}",
    "workspace": "op: aclnn.ReduceSum(x, [1], false, fp64, y)\ninputs: {x: [5, 70]}\ngolden: x.sum(1)\n"
    "outputs: {y: {dtype: fp64}}\nrepeat: 2",
    "list-in": "op: aclnn.Cat(xs, out)\ninputs: {xs: {for: {n: [3, 0, 5]}, shape: [n]}}\ngolden: cat(xs)",
    "list-out": "op: aclnn.Split(x, out)\ninputs: {x: [8]}\ngolden: x.split([3, 5])",
    "named": "op: aclnn.Split(x, [p, q])\ninputs: {x: [8]}\ngolden: {p: 'x[:3]'}\n"
    "outputs: {p: null, q: {shape: [5], ignore: true}}",
    "resized": "op: aclnn.MaskedSelect(x, x > 0, out)\ninputs: {x: [67]}\ngolden: x[x > 0]\n"
    "outputs: {out: {shape: x.shape}}",
    "steps": f"op: {{t: empty_like(a), first: 'aclnn.Add(a, b, 2, t)', second: 'aclnn.Add(t, a, 0, out)'}}\n{AB}"
    "golden: a + 2 * b",
    "reads-got": COPY.format("").replace("golden: x", "golden: where(got.out > 0, x, -x.abs())")
    + "outputs: {out: {shape: x.shape}}",
    "loop": "op: {rows: {for: {i: range(3)}, do: \"aclnn.Copy(x[i], '', out[i])\"}}\ninputs: {x: [3, 5]}\ngolden: x",
    "rounds-up": COPY.format("rounds up"),
    "refused": "op: aclnn.Add(a, b[:2], 1, out)\noutputs: {out: {shape: [67]}}\nraises: 161002.*cannot broadcast\n"
    + AB,
    "defined": "op: aclnn.Add(a, b, fp32(0.5), y)\n" + AB,
    "function": f"op: libkernels.add(a, b, out, 67)\n{SUM}",
    "invariant": "op: libkernels.add(a, b, out, n)\nlet: {n: 9}\ninputs: {a: [n], b: [n]}\ngolden: a + b\n"
    "batch: {a: 0, b: 0, out: 0}\ninvariant: true",
    "typed": "op: libkernels.scale(x, int32(67), fp32(1.5), stream)\ninputs: {x: [67]}\nmutates: {x: x * 1.5}\n"
    "golden: x * 1.5",
    "program": program(),
}
NOT_PASSING = {  # the case, its status, the guard that it breaks, and words of its message
    "wrong": (f"op: aclnn.Add(a, b, 1.001, out)\n{SUM}", "fail", None, "out"),
    "tail": (COPY.format("tail"), "fail", "unwritten", ""),
    "flags": (
        COPY.format("tail").replace("(x,", "(x == x,").replace("golden: x", "golden: x == x"),
        "fail",
        "unwritten",
        "3 element(s)",
    ),
    "overrun": (COPY.format("overrun"), "fail", "bounds", "past the end of 'out'"),
    "workspace": (COPY.format("workspace"), "fail", "bounds", "past the end of its workspace"),
    "rounds-up-rows": (PASSING["loop"].replace("''", "'rounds up'"), "fail", "bounds", "outside the view"),
    "rounds-up-a-part": (
        "op: aclnn.Copy(x, 'rounds up', y)\ninputs: {x: [7], y: {shape: [7], layout: {offset: 8}}}\n"
        "mutates: [y]\ngolden: x",
        "fail",
        "bounds",
        "past the end of 'y'",
    ),
    "dirty-workspace": (COPY.format("trusts the workspace"), "fail", ..., "NaN"),
    "input": (COPY.format("input"), "fail", "inputs", "its input 'x'"),
    "grown": (COPY.format("shape"), "fail", None, "has the shape [68]"),
    "exception": (COPY.format("exception"), "error", None, "507015 (an AI Core raised an exception). CANN says"),
    "no-such-op": (f"op: aclnn.Ad(a, b, 1, out)\n{SUM}raises: .", "error", None, "did you mean 'Add'"),
    "miscounted": (f"op: aclnn.Add(a, b, out)\n{SUM}raises: .", "error", None, "'out' is missing"),
    "no-shape": ("op: aclnn.Add(a, b, 1, out)\nraises: .\n" + AB, "error", None, "give 'out' a `shape`"),
    "not-random": (
        "op: aclnn.Copy(x, '', out)\ninputs: {x: [4096]}\noutputs: {out: {shape: [4096]}}\n"
        "follows: {got.out: 'normal(0, 1)'}",
        "fail",
        None,
        "same values",
    ),
    "private-format": (
        COPY.format("").replace("[67]", "{shape: [4, 4], format: FRACTAL_NZ}"),
        "skip",
        None,
        "torch_npu",
    ),
    "function-tail": (f"op: libkernels.add_without_tail(a, b, out, 67)\n{SUM}", "fail", "unwritten", ""),
    "function-overrun": (f"op: libkernels.add_and_overrun(a, b, out, 67)\n{SUM}", "fail", "bounds", "'out'"),
    "function-input": (f"op: libkernels.add(a, b, a, 67)\n{SUM}", "fail", "inputs", "nowhere to put a result"),
    "function-compiled": (PASSING["typed"] + "\nmode: compile", "error", None, "torch.compile cannot take it"),
    "c-library": (f"op: libkernels.puts(out)\n{SUM}", "error", None, "exports no function 'puts'"),
    "program-tail": (program("tail"), "fail", None, "out"),
    "program-short": (program("short"), "fail", None, "264 bytes"),
    "program-silent": (program("elsewhere"), "fail", None, "did not write output/z.bin"),
    "program-exit": (program("exit"), "error", None, "exit code 3: aclrtMalloc failed"),
}


def documents(cases):
    return "\n---\n".join(f"name: {name}\n{text}" for name, text in cases.items())


@pytest.fixture
def flags(built, cann):
    return "--import", built / "libkernels.so", "--program", f"add={built / 'add'}"


def test_sound_kernels_pass_and_their_records_say_what_ran(run_cases, write, flags, built, cann):
    write("goldens/add.yaml", "define: aclnn.Add(self, other, alpha, y)\ngolden: self + alpha * other\noutputs: [y]")
    records = {record["id"]: record for record in run_cases(documents(PASSING), *flags)}
    assert {name: record["message"] for name, record in records.items() if record["status"] != "pass"} == {}
    assert len(records) == len(PASSING) + 7

    def facts(name):
        record = records[name]
        return record["op"], record["device"], record["library"], record["guards"]["bounds"][:7], record["warnings"]

    assert facts("workspace") == ("aclnn.ReduceSum", "npu:0", str(cann / "lib64/libopapi.so"), "ok", [])
    assert facts("function") == ("libkernels.add", "cpu", str(built / "libkernels.so"), "ok", [])
    assert facts("program") == ("program.add", "cpu", str(built / "add"), "skipped", [])
    assert set(records["function"]["guards"].values()) == {"ok"}


def test_faulty_kernels_do_not_pass(run_cases, flags):
    records = run_cases(documents({name: text for name, (text, *_) in NOT_PASSING.items()}), *flags)
    for record, (_, status, guard, words) in zip(records, NOT_PASSING.values(), strict=True):
        assert (record["id"], record["status"]) == (record["id"], status), record["message"]
        assert words in record["message"], record["id"]
        broken = [name for name, state in record.get("guards", {}).items() if state == "broken"]
        assert guard is ... or broken == ([guard] if guard else []), record["id"]
    assert records[0]["rerun"][records[0]["rerun"].index("--device") + 1] == "cpu"
    assert "--program" in records[0]["rerun"]


def test_the_manuals_examples_pass(run_cases, flags):
    page = (Path(__file__).parents[2] / "docs/native.md").read_text()
    examples = re.findall(r"^```yaml\n(.*?)^```", page, re.MULTILINE | re.DOTALL)
    assert [record["status"] for record in run_cases(documents(dict(enumerate(examples))), *flags)] == ["pass"] * 3


def test_no_case_passes_under_a_misspelt_package(run_cases, cli, flags, folder, monkeypatch):
    monkeypatch.setenv("ASCEND_CUSTOM_OPP_PATH", "misspelt")
    said = f"ASCEND_CUSTOM_OPP_PATH names '{folder / 'misspelt'}', which does not exist"
    records = run_cases(documents({name: PASSING[name] for name in ("in-place", "refused", "program")}), *flags)
    assert [(record["status"], said in record["message"]) for record in records] == [("error", True)] * 3
    done = cli("check", "--deep", "cases.yaml", *flags)
    assert done.code == 2 and said in done.said


def test_a_package_that_cannot_be_opened_is_an_error(run_cases, write, cann, monkeypatch):
    write("broken/op_api/lib/libcust_opapi.so", "not a library")
    monkeypatch.setenv("ASCEND_CUSTOM_OPP_PATH", "broken")
    (record,) = run_cases(COPY.format(""))
    assert (record["status"], [warning["code"] for warning in record["warnings"]]) == ("error", ["package-skipped"])


def test_conditions_see_the_card_and_with_no_cann_the_case_is_skipped(run_cases, cann, monkeypatch):
    case = COPY.format("") + "requires: {device: npu, soc: Ascend910B}"
    assert run_cases(case)[0]["status"] == "pass"
    monkeypatch.delenv("ASCEND_HOME_PATH")
    monkeypatch.setattr("runner.native.runtime.open_library", lambda *_: os.stat("libascendcl.so"))
    (record,) = run_cases(case)
    assert (record["status"], record["device"]) == ("skip", "cpu") and "set_env.sh" in record["message"]


def test_crashes_and_hangs_cost_one_case_each(write, cli, records, flags):
    cases = {
        "crash": COPY.format("crash"),
        "function-crash": "op: libkernels.crash(out)\n" + SUM,
        "hang": program("hang") + "timeout: 0.5",
        "after": COPY.format(""),
    }
    done = cli(write("cases.yaml", documents(cases)), "--device", "cpu", "-j", 1, "--results", "results.jsonl", *flags)
    assert [record["status"] for record in records()] == ["crash", "crash", "timeout", "pass"], done.said
    assert "waiting for the card" in records()[2]["log"]
    programs = [os.path.realpath(path) for path in Path("/proc").glob("[0-9]*/exe") if os.path.exists(path)]
    assert flags[-1].removeprefix("add=") not in programs


def test_a_dump_is_judged_alone_and_replayed_with_its_code(run_cases, cli, flags):
    run_cases(documents({"program": program("tail"), "aclnn": COPY.format("tail")}), *flags, "--dump", "dumps")
    assert cli("judge", "dumps").code == 1
    replay = "replay", "dumps", "--device", "cpu", "--in-process"
    done = cli(*replay)
    assert done.code == 2 and "add --program add=" in done.said
    done = cli(*replay, *flags)
    assert done.code == 1 and "2 failed" in done.said


def test_shrinking_keeps_an_outputs_shape_in_step(write, cli, folder, flags):
    case = COPY.format("tail").replace("67", "1003") + "outputs: {out: {shape: [1003]}}"
    assert cli("shrink", write("cases.yaml", case), "--device", "cpu", "--in-process", *flags).code == 0
    shrunk = yaml.safe_load((folder / "shrunk.yaml").read_text())
    assert shrunk["inputs"]["x"] == shrunk["outputs"]["out"]["shape"] == [1]


def test_resume_runs_again_what_was_rebuilt(write, cli, folder, built, cann, monkeypatch):
    shutil.copy(built / "add", folder)
    write("pyproject.toml", "[tool.runner]\nprogram = ['add=./add']")
    library = install_package(folder / "mine", built / "custom.so")
    monkeypatch.setenv("ASCEND_CUSTOM_OPP_PATH", str(folder / "mine"))
    write("cases.yaml", documents({"custom": f"op: aclnn.Add(a, b, out)\n{AB}golden: a - b", "program": program()}))

    def kept():
        done = cli("cases.yaml", "--device", "cpu", "--in-process", "--results", "results.jsonl", "--resume")
        assert done.code == 0, done.said
        return int(done.err.split()[0]) if "are kept" in done.err else 0

    assert [kept(), kept()] == [0, 2]
    assert json.loads((folder / "results.jsonl").read_text().splitlines()[1])["library"] == str(library)
    write("mine/kernel.o", "new")
    assert kept() == 1
    with (folder / "add").open("ab") as stream:
        stream.write(b"new")
    assert kept() == 0


def test_a_deep_check_holds_calls_against_the_headers(write, cli, flags):
    cases = {name: PASSING[name] for name in ("workspace", "function", "program")}
    cases |= {name: NOT_PASSING[name][0] for name in ("no-such-op", "miscounted", "no-shape", "c-library")}
    done = cli("check", "--deep", write("cases.yaml", documents(cases)), *flags)
    assert done.code == 2 and "4 errors, 0 warnings" in done.said
    for words in ("did you mean 'Add'", "'out' is missing", "give 'out' a `shape`", "exports no function 'puts'"):
        assert words in done.said


@pytest.mark.parametrize(
    ("text", "said"),
    [
        (f"op: aclnn.Add(a, b, 1, out)\n{AB}", "add `golden`"),
        (f"op: libkernels.add(a, b, out, 67)\n{AB}", "add `golden`"),
        (f"op: aclnn.Add(a, b, 1, y)\noutputs: [y, z]\n{SUM}", "nothing writes 'z'"),
        (f"op: aclnn.Sub(a, b, out)\n{AB}", "its results are named y"),
        (f"op: aclnn.Add(a, b, 1, out)\ngrad: [a]\n{SUM}", "no autograd"),
        (f"op: aclnn.Add(a, b, 1, out)\nmode: compile\n{SUM}", "torch.compile"),
        (f"op: a + b\n{AB}golden: aclnn.Add(a, b, 1, a)", "only `op` may use it"),
        (f"op: torch.add(a, out)\n{SUM}", "unknown name 'out'"),
        (f"op: a + b\noutputs: {{out: {{shape: [67]}}}}\n{SUM}", "`shape` has no effect"),
        (program().replace("add", "sub"), "--program sub=COMMAND"),
        (program().replace("name: add", "name: /bin/add"), "cannot be a program's name"),
        (program().replace("input/x", "../x"), "inside the program's folder"),
        (program().replace("output/z", "/tmp/z"), "inside the program's folder"),
        (program().replace("output/z", "input/x"), "clashes with the file of 'a'"),
        (program().replace("out: ", "ot: "), "did you mean 'out'"),
        (program().replace(", out: output/z.bin", ""), "no file holds a result"),
        (program() + "op: a + b", "in place of `op`"),
        (program().replace("golden: a + b\n", ""), "add `golden`"),
    ],
)
def test_a_mistake_is_refused_when_the_file_is_read(write, cli, flags, text, said):
    write("goldens/sub.yaml", SUB)
    done = cli("check", write("cases.yaml", text), *flags)
    assert done.code == 2 and said in done.said
