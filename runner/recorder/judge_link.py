"""This is the model's end of the link to the process in `judge.py`."""

import functools
import json
import os
import pickle
import subprocess
import sys
from pathlib import Path
from typing import Any

import torch

from runner.errors import Unavailable
from runner.recorder.options import VARIABLE
from runner.tensors.array import Array

_START = "import sys; sys.path[0] = sys.argv[1]; from runner.recorder.judge import serve; serve()"
_PACKAGES = str(Path(__file__).parents[2])

Answer = dict[str, Any]  # This is what `Judge.judge` gives.


@functools.cache
def _process(owner: int) -> "subprocess.Popen[bytes]":
    """Starts a judge for the process `owner`. It takes seconds to start, so it lasts as long as its owner."""
    return subprocess.Popen(
        [sys.executable, "-c", _START, _PACKAGES],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        env={name: value for name, value in os.environ.items() if name != VARIABLE},
        start_new_session=True,  # Ctrl-C is meant for the model.
    )


def ask(method: str, *arguments: Any) -> Any:
    """Calls a method of `Judge`. Only plain values travel, since the model may have its own `runner`."""
    process = _process(os.getpid())
    assert process.stdin and process.stdout
    try:
        pickle.dump((method, _plain(arguments)), process.stdin, pickle.HIGHEST_PROTOCOL)
        process.stdin.flush()
        return json.loads(process.stdout.readline())
    except BaseException as error:  # After any error the two processes would be out of step.
        _process.cache_clear()
        process.kill()
        if isinstance(error, BrokenPipeError | json.JSONDecodeError):
            raise Unavailable(f"the process that judges the calls ended with code {process.wait()}") from None
        raise


def _plain(value: Any) -> Any:
    if isinstance(value, Array):
        return value.codes, value.dtype.name
    if isinstance(value, dict):
        return {key: _plain(item) for key, item in value.items()}
    return list(map(_plain, value)) if isinstance(value, list | tuple) else value


def described_device(kind: str) -> dict[str, Any]:
    """Describes the model's device, which the judge does not open. Nothing is started or set."""
    described: dict[str, Any] = {"device": kind, "threads": torch.get_num_threads()}
    if kind != "cpu":
        runtime: Any = getattr(torch, kind, None)
        index = runtime.current_device() if hasattr(runtime, "current_device") else 0
        name = runtime.get_device_name(index) if hasattr(runtime, "get_device_name") else kind
        described |= {"device": f"{kind}:{index}", "soc": name}
    if kind == "npu":
        described["torch_npu_version"] = str(sys.modules["torch_npu"].__version__)
    return described | ({"cuda_version": torch.version.cuda} if kind == "cuda" else {})
