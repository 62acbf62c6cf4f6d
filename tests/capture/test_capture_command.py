"""`runner capture`, on programs that know nothing of it."""

import os
import shutil
import signal
import sys
from pathlib import Path

import pytest
import transformer
import yaml
from pretend_cann.build import build

HERE = ("--device", "cpu", "--results", "results.jsonl")
WHEEL = os.environ.get("RUNNER_TEST_TORCH_NPU")


def test_the_planted_operator_of_a_transformer_is_the_one_named(write, folder, cli, records):
    for name in ("transformer.py", "planted.py"):
        shutil.copy(Path(__file__).with_name(name), folder)
    write("model.py", "import transformer\nprint(transformer.step())\nimport planted\ntransformer.step()")
    done = cli("capture", "-o", "cases", "--", sys.executable, "-W", "ignore", "model.py")
    assert (done.code, done.out.split()[0]) == (0, transformer.step()), done.said

    assert cli("cases", *HERE, "--import", "planted.py", "-j1").code == 1
    assert len(records()) > 40
    wrong = [record for record in records() if record["status"] not in ("pass", "skip")]
    assert all("very kernel under test" in one["message"] for one in records() if one["status"] == "skip")
    # On a CPU these add up their gradients in bf16, which is a fault of their own.
    stock_faults = ("embedding_dense_backward", "native_layer_norm_backward")
    (named,) = [record for record in wrong if not record["id"].startswith(stock_faults)]
    assert (named["id"], named["status"]) == ("gelu_backward-1[dtype=bf16]", "fail")
    place = "layers.layers.1 (TransformerEncoderLayer) at transformer.py:20"
    assert named["description"] == f"4 calls, the first from the backward pass of {place}"
    assert cli(named["file"], *HERE, "--in-process").code == 0


def test_what_was_captured_survives_a_crash_and_each_process_has_its_folder(write, folder, cli, monkeypatch):
    write("runner.py", "MINE = True")
    write("site/sitecustomize.py", "import builtins\nbuiltins.CUSTOMISED = True")
    monkeypatch.setenv("PYTHONPATH", f"{folder / 'site'}{os.pathsep}{os.environ.get('PYTHONPATH', '')}")
    write("model.py", """
        import ctypes, os, torch, runner
        from torch import sigmoid

        assert runner.MINE and CUSTOMISED
        library = torch.library.Library("mine", "DEF")
        library.define("crash(Tensor x) -> Tensor")
        library.impl("crash", lambda x: ctypes.string_at(0), "CPU")
        os.chdir("site")
        x = sigmoid(torch.arange(8.0))
        if os.fork() == 0:
            x.cos()
            os._exit(0)
        os.wait()
        torch.ops.mine.crash(x)
    """)  # fmt: skip
    done = cli("capture", "-o", "cases", "--", sys.executable, "model.py", "-o", "--help")
    assert (done.code, "killed by signal 11" in done.err) == (128 + signal.SIGSEGV, True), done.said
    assert "The model ended inside the call in cases/unfinished.yaml" in done.out
    assert "torch.ops.mine.crash(x)" in (folder / "cases/unfinished.yaml").read_text()
    assert "at least 1 call, the first from model.py:9" in (folder / "cases/aten.sigmoid.yaml").read_text()
    assert len(list(folder.glob("cases/process-*/aten.cos.yaml"))) == 1
    done = cli("cases", *HERE, "--in-process")
    assert (done.code, "INCOMPLETE: 3 passed, 1 skipped" in done.out) == (1, True), done.said


FILLS_THE_DISK = """
    import resource, sys, torch

    torch.ones(1).neg()
    resource.setrlimit(resource.RLIMIT_FSIZE, (int(sys.argv[1]),) * 2)  # a write past it fails as on a full disk
    total = sum(int(torch.ones(size).neg().sum()) for size in range(2, 40))
    sys.exit(total != -779)
"""


@pytest.mark.parametrize("room", [0, 1000])
def test_a_full_disk_in_any_process_is_said_and_leaves_only_whole_cases(write, folder, cli, room):
    write("model.py", FILLS_THE_DISK)
    write("launch.py", "import subprocess, sys\nsubprocess.run(sys.argv[1:], capture_output=True, check=True)")
    done = cli("capture", "-o", "cases", "--", sys.executable, "launch.py", sys.executable, "model.py", room)
    assert (done.code, "the model exited" in done.said) == (3, False), done.said
    for summary in (done.out, (folder / "cases/summary.txt").read_text()):
        assert "The capture is incomplete" in summary and "ended inside" not in summary
        assert not room or "File too large" in summary
    assert {path.suffix for path in folder.glob("cases/*")} == {".yaml", ".txt"}
    assert cli("cases", *HERE, "--in-process").code == 0


@pytest.mark.skipif(not WHEEL, reason="RUNNER_TEST_TORCH_NPU does not name an unpacked torch_npu wheel")
@pytest.mark.skipif(any(Path(sys.prefix).glob("conda-meta/pytorch-*")), reason="torch_npu crashes on conda's torch")
def test_on_an_npu_that_cannot_add_only_its_calls_are_written_and_truly(write, folder, cli, monkeypatch):
    for name, value in build(WHEEL, folder / "cann").items():
        monkeypatch.setenv(name, value)
    write("model.py", """
        import torch, torch_npu

        torch_npu.npu.config.allow_internal_format = True
        x = torch.linspace(3, 5, 512).reshape(16, 32).half().npu()
        x * torch.tensor(2.0)
        torch_npu.npu_format_cast(x, 29).clone().cpu().neg()
    """)  # fmt: skip
    done = cli("capture", "-o", "cases", "--", sys.executable, "model.py")
    cases = {path.stem: yaml.safe_load(path.read_text()) for path in folder.glob("cases/*.yaml")}
    assert (done.code, sorted(cases)) == (0, ["aten.clone", "aten.mul"]), done.said
    assert cases["aten.mul"]["op"] == "torch.ops.aten.mul.Tensor(self, other.cpu())"
    assert cases["aten.mul"]["inputs"]["self"]["values"].endswith(", 3, 5))")
    assert cases["aten.clone"]["inputs"]["self"]["format"] == "FRACTAL_NZ"


@pytest.mark.parametrize(
    ("words", "code", "said"),
    [
        ((), 2, "name the program"),
        (("--", "model.py"), 2, "write `-- python model.py`"),
        (("--", sys.executable, "-c", "pass"), 5, "no operator call was captured"),
        (("--", sys.executable, "-c", "raise SystemExit(7)"), 7, "exited with code 7"),
    ],
)
def test_a_command_that_gives_nothing(cli, words, code, said):
    done = cli("capture", "-o", "cases", *words)
    assert (done.code, said in done.err) == (code, True), done.said
