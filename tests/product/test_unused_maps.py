"""A --map that redirects nothing must not let the stock operator pass in the port's name."""

import sys

import pytest

import runner

HERE = ("--device", "cpu", "--in-process", "--import", "wrong_port.py")
TAIL = "inputs: {x: [8]}\ngolden: gelu(x)\n"
MAP = ("--map", "torch.nn.functional=wrong_port")


@pytest.fixture(autouse=True)
def files(write):
    write("wrong_port.py", "import torch\nfloat32 = torch.float32\ngelu = lambda x: x / 2")
    write("cases/gelu.yaml", f"op: F.gelu(x)\n{TAIL}")
    write("cases/other.yaml", "op: -x\ninputs: {x: [8]}\ngolden: x")
    yield
    sys.modules.pop("wrong_port", None)


@pytest.mark.parametrize(
    ("op", "namespace", "said"),
    [
        ("torch_npu.npu_fast_gelu(x)", "torch_nup", "did you mean 'torch_npu'?"),
        ("F.gelu(x)", "F", "did you mean 'torch.nn.functional'?"),
        ("F.gelu(x)", "torch_npu", "choose from torch.nn.functional"),
        ("gelu(x)", "torch.nn.functional", "only a call that is written in full"),
        ("gelu(x.to(torch.float32))", "torch", "no case's op calls a function of 'torch'"),
        ("gelu(x.float())", "x", "no case's op calls a function of 'x'"),
    ],
)
def test_it_is_refused(write, cli, op, namespace, said):
    write("a.yaml", f"op: {op}\n{TAIL}")
    for command in (("a.yaml", *HERE), ("check", "a.yaml", "--import", "wrong_port.py")):
        done = cli(*command, "--map", f"{namespace}=wrong_port")
        assert (done.code, said in done.err) == (2, True), done.said
    with pytest.raises(ValueError, match="no case's op calls"):
        runner.run("a.yaml", imports="wrong_port.py", mapped={namespace: "wrong_port"}, in_process=True)


def test_python_must_import_the_port():
    with pytest.raises(ValueError, match="add --import for wrong_port"):
        runner.run("cases", mapped={"torch.nn.functional": "wrong_port"}, in_process=True)


def test_records_say_what_was_redirected_and_their_commands_run_again(cli, records):
    assert cli("cases", *HERE, *MAP, "--results", "results.jsonl", "--dump", "dumps").code == 1
    assert [record.get("mapped") for record in records()] == [{"torch.nn.functional": "wrong_port"}, None]
    assert cli("replay", "dumps", *HERE, *MAP, "--results", "replayed.jsonl").code == 1
    for record in (*records(), *records("replayed.jsonl")):
        assert (MAP[1] in record["rerun"], cli(*record["rerun"][1:], "--in-process").code) == (True, 1)
    assert cli("replay", "dumps", *HERE, "--map", "torch_npu=wrong_port").code == 2
    assert cli("replay", records()[0]["dump"], *HERE, "--map", "F=wrong_port").code == 2
    assert cli("cases/gelu.yaml", "--id", "gelu", *HERE, "--map", "F=wrong_port").code == 2


@pytest.mark.parametrize(
    ("namespace", "code"),
    [
        *((sound, 0) for sound in ("torch_npu", "flash_attn", "torch.ops.atb", "torch.ops", "torch.special")),
        *((slip, 2) for slip in ("torch_nup", "torchnpu", "F", "np", "torch.nn.functionl", "torch.ops.nup", "Torch")),
    ],
)
def test_a_teams_map_may_go_unused_but_not_be_misspelt(write, cli, namespace, code):
    write("pyproject.toml", f'[tool.runner]\nmap = ["{namespace}=wrong_port"]')
    assert cli("cases/gelu.yaml", *HERE).code == code
