"""--time, on a clock that only the kernel moves, so that no test rests on this machine's speed."""

import sys

import pytest

from runner.engine import timing

KERNELS = """
import torch

now, seen = 0.0, []


def doubled(x, cost, factor=2):
    global now
    now += cost
    return x * factor


def doubled_in_place(x):
    seen.append(float(x.sum()))
    doubled(x, 0.001)
    x *= 2


def tiring(x):
    seen.append(0)
    if len(seen) > 2:
        raise RuntimeError("out of buffers")
    return doubled(x, 0.001)


class SlowBackward(torch.autograd.Function):
    forward = staticmethod(lambda context, x: doubled(x, 0.001))
    backward = staticmethod(lambda context, gradient: doubled(gradient, 0.5))
"""
REST = "inputs: {x: [100]}\ngolden: 2 * x\n"


@pytest.fixture
def timed(write, run_cases, monkeypatch):
    write("clocked.py", KERNELS)
    monkeypatch.setattr(timing._Clock, "_readings", staticmethod(lambda: (sys.modules["clocked"].now, 0, 0, 0)))
    yield lambda text, *flags: run_cases(text, "--import", "clocked.py", *(flags or ["--time"]))
    sys.modules.pop("clocked", None)


def test_only_a_pass_is_timed(timed):
    text = f"op: clocked.doubled(x, 0.001, factor)\nmatrix: {{factor: [2, 3]}}\n{REST}"
    right, wrong = timed(text)
    assert (right["op_seconds"]["median"], wrong["status"], wrong.get("op_seconds")) == (0.001, "fail", None)
    assert right["op_seconds"]["spread"] < 1e-9 and right["op_seconds"]["count"] >= 21
    assert "op_seconds" not in timed(text, "-v")[0]


def test_the_terminal_shows_the_median(timed, cli):
    timed(f"op: clocked.doubled(x, 0.001)\n{REST}")
    assert "  1 ms\n" in cli("report", "results.jsonl", "-v").out


def test_an_op_in_place_gets_its_own_inputs_each_time(timed):
    (record,) = timed(f"op: clocked.doubled_in_place(x)\nmutates: [x]\n{REST}")
    seen = sys.modules["clocked"].seen
    assert record["op_seconds"]["median"] == 0.001 and len(seen) > 21 and len(set(seen)) == 1


def test_the_backward_pass_counts_and_a_slow_op_is_called_less(timed):
    (record,) = timed(f"op: clocked.SlowBackward.apply(x)\ngrad: [x]\n{REST}")
    assert (record["op_seconds"]["median"], record["op_seconds"]["count"]) == (0.501, 5)


def test_an_op_that_raises_while_it_is_timed_does_not_pass(timed):
    (record,) = timed(f"op: clocked.tiring(x)\n{REST}")
    assert record["status"] == "error" and record["message"].startswith("while it was timed, the op")


def test_resuming_times_what_was_not_timed(timed):
    text = f"op: clocked.doubled(x, 0.001)\n{REST}"
    timed(text, "-v")
    assert "op_seconds" in timed(text, "--time", "--resume")[0]


@pytest.mark.parametrize(("waits", "interruptions", "due"), [(0, 0, 9), (0, 3, 2), (1, 3, 9)])
def test_the_clock_leaves_out_other_processes_but_not_a_wait(monkeypatch, waits, interruptions, due):
    readings = iter([(0, 0, 0, 0), (9, 2, waits, interruptions)])
    monkeypatch.setattr(timing._Clock, "_readings", staticmethod(readings.__next__))
    assert timing._Clock(timing.CPU)() == due


def test_ranks_are_timed_together_and_a_device_has_one_worker(write, cli, records, folder):
    write("a.yaml", "op: torch.distributed.all_reduce(x)\nranks: 2\ninputs: {x: [99]}\nmutates: {x: sum(ranks.x)}")
    cli("a.yaml", "--device", "cpu", "--time", "-j", "2", "--standard", "torch", "--results", "results.jsonl")
    assert records()[0]["op_seconds"]["median"] > 0
    assert '"workers":1' in (folder / "results.jsonl").read_text().replace(" ", "")
