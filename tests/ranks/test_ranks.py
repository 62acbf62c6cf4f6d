"""Cases with `ranks`, in real processes over gloo. One run serves most of these tests."""

import contextlib
import io
import json
import os
import re
from pathlib import Path

import pytest
import yaml

from runner.cli import main

HERE = Path(__file__).parent
FUSED = HERE.parents[1] / "cases/npu/collective"
IMPORTS = ["--import", HERE / "shards.py", "--import", HERE / "fused_port.py"]
# The template of each bundled file on which the port plants its fault.
FAULTY = {"npu_mm_all_reduce_base": 2, "npu_all_gather_base_mm": 1, "npu_mm_reduce_scatter_base": 1}


def fused_cases():
    """Each bundled template on two ranks in bf16, and one of each file again with a fault."""
    for name, faulty in FAULTY.items():
        for number, template in enumerate(yaml.safe_load_all((FUSED / f"{name}.yaml").read_text())):
            template |= {"name": f"{name}-{number}", "ranks": 2, "dtype": "bf16"}
            template["matrix"] = {axis: values[-1:] for axis, values in template.get("matrix", {}).items()}
            yield template
            if number == faulty:
                op = template["op"].replace("group_name", "group_name + '!'")
                yield template | {"name": f"{name}-faulty", "op": op, "standard": "torch"}


@pytest.fixture(scope="module")
def ran(tmp_path_factory):
    folder = tmp_path_factory.mktemp("ranks")
    (folder / "fused.yaml").write_text(yaml.safe_dump_all(fused_cases(), sort_keys=False))
    flags = [*IMPORTS, "--map", "torch_npu=fused_port", "--device", "cpu", "--dump", "dumps", "--results", "r.jsonl"]
    with pytest.MonkeyPatch.context() as patch, contextlib.redirect_stdout(io.StringIO()):
        patch.chdir(folder)
        main(list(map(str, ["fused.yaml", HERE / "cases.yaml", *flags])))
    lines = list(map(json.loads, (folder / "r.jsonl").read_text().splitlines()))[1:]
    assert len({line["id"] for line in lines}) == len(lines)
    return folder, {line["id"]: line for line in lines}


@pytest.mark.parametrize(
    ("case", "status", "said"),
    [
        ("sound[dtype=bf16]", "pass", ""),
        ("sound[dtype=fp32]", "pass", ""),
        ("wrong[dtype=fp16,fault=scale]", "fail", "out[rank 1]: some of 561 elements are wrong: the largest error"),
        ("wrong[dtype=fp16,fault=scribble]", "fail", "rank 1: the op changed 1088 element(s) of its input 'w'"),
        ("known-fault", "xfail", "rank 1 scales"),
        ("replicated", "pass", ""),
        ("not-replicated", "fail", "out[rank 0]: "),
        ("list", "pass", ""),
        ("root-only", "pass", ""),
        ("invariant", "pass", ""),
        ("collective-in-the-golden", "error", "rank 0 and rank 1: the golden"),
        ("refused", "pass", ""),
        ("lost[fault=crash]", "crash", "rank 1 was killed by SIGSEGV in the op"),
        ("lost[fault=raise]", "error", "rank 1: the op"),
        ("lost[fault=none]", "pass", ""),
        ("late[fault=hang]", "timeout", "rank 1 did not answer within 1 s in the op"),
        ("late[fault=absent]", "timeout", "rank 0, in a collective that rank 1 did not join, did not answer"),
    ],
)
def test_how_a_case_ends(ran, case, status, said):
    record = ran[1][case]
    message = re.sub(r"\d+(?= of \d+ elements)", "some", record["message"])  # the count depends on the CPU's rounding
    assert (record["status"], message[: len(said)], record["ranks"]) == (status, said, 2), record["message"]


def test_each_rank_has_its_own_verdict_in_the_one_record(ran):
    outputs = ran[1]["wrong[dtype=fp16,fault=scale]"]["outputs"]
    found = [(output["name"], output["rank"], output["status"]) for output in outputs]
    assert found == [("out[rank 0]", 0, "pass"), ("out[rank 1]", 1, "fail")]


def test_the_other_ranks_join_a_call_that_only_one_wants(ran):
    assert ran[1]["hole"]["guards"]["unwritten"] == "broken"


def test_a_group_serves_many_cases_and_leaves_no_process(ran):
    pids = (ran[0] / "pids").read_text().split()
    assert len(pids) >= 6 and len(set(pids)) == 4  # two for the sound cases, and the two that were stopped
    for pid in set(pids):
        with pytest.raises(ProcessLookupError):
            os.kill(int(pid), 0)


@pytest.mark.parametrize("name", FAULTY)
def test_the_fused_operators_pass_on_a_port_and_fail_with_a_fault(ran, name):
    statuses = {case.partition("[")[0]: record["status"] for case, record in ran[1].items() if case.startswith(name)}
    assert statuses.pop(f"{name}-faulty") == "fail"
    assert set(statuses.values()) == {"pass"}


def test_one_dump_holds_all_the_ranks(ran, cli, records):
    from runner.dumps.format import Dump

    folder, found = ran
    for case in ("wrong[dtype=fp16,fault=scale]", "lost[fault=crash]", "lost[fault=raise]"):
        names = set(Dump(folder / found[case]["dump"]).inputs())
        assert names == {"x[rank 0]", "w[rank 0]", "x[rank 1]", "w[rank 1]"}
    wrong = found["wrong[dtype=fp16,fault=scale]"]
    cli("judge", folder / wrong["dump"], "--results", "results.jsonl")
    assert [record["message"] for record in records()] == [wrong["message"]]


def test_with_too_few_devices_a_case_is_skipped(write, cli, records):
    write("a.yaml", "op: torch.distributed.all_reduce(x)\nranks: 2\ninputs: {x: [9]}\nmutates: {x: sum(ranks.x)}")
    cli("a.yaml", "--device", "toy", "--import", HERE.parent / "engine/plug_in_device.py", "--results", "results.jsonl")
    (record,) = records()
    assert record["status"] == "skip" and record["message"].startswith("needs 2 devices, and this run has 1;")


SUM = "op: torch.distributed.all_reduce(x)\ninputs: {x: [9]}\nmutates: [x]\n"


@pytest.mark.parametrize(
    ("text", "said"),
    [
        (f"{SUM}golden: x", "this op works across ranks; say how many"),
        (f"{SUM}ranks: 2", "cannot be its own golden"),
        (f"{SUM}ranks: 65\ngolden: x", "64"),
        (f"{SUM}ranks: n\nlet: {{n: 0}}\ngolden: x", "from 1 to 64, not 0"),
        (f"{SUM}ranks: 2\ngolden: sum(ranks.y)", "'ranks.y' names no input"),
        (f"{SUM}ranks: 2\ngolden: ranks.x.sum(0)", "'ranks.x' is a list"),
        (f"{SUM}ranks: 2\nlet: {{rank: 16}}\ngolden: x", "'rank' is the number of each process"),
        (f"{SUM}ranks: 2\ngolden: x\ngrad: [x]", "test the backward op in a case of its own"),
        (f"{SUM}ranks: 2\ngolden: torch.distributed.all_reduce(x)", "only `op` may use it"),
        ("op: x + 1\ninputs: {x: [9]}\ngolden: sum(ranks.x)", "only by the golden of a case that has `ranks`"),
        ("op: x + 1\ninputs: {x: {shape: [9], replicated: true}}", "`replicated` is for a case with ranks"),
        ("op: x + 1\nranks: 2\ninputs: {x: {shape: [rank], replicated: true}}", "cannot rest on 'rank'"),
        ("op: torch_npu.npu_mm_all_reduce_base(x, x, 'a')\ninputs: {x: [9, 9]}", "this op works across ranks"),
        ("op: torch.distributed.init_process_group('gloo')\nranks: 2", "not a function that cases may call"),
    ],
)
def test_a_mistake_is_refused_when_the_file_is_read(write, cli, text, said):
    done = cli("check", write("a.yaml", text).name)
    assert done.code == 2 and "a.yaml:" in done.said and said in done.said, done.said
