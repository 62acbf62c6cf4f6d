"""A real Dask scheduler and two workers, all on 127.0.0.1."""

import json
import re
import shutil
import socket
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest
import warm_start

pytest.importorskip("distributed")

LOCAL = ("--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0")


def wait_for(condition):
    deadline = time.monotonic() + 180
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)


@pytest.fixture
def cluster(tmp_path_factory):
    elsewhere = tmp_path_factory.mktemp("cluster")
    processes = []

    def start(program, *words):
        command = [*warm_start.arguments(f"distributed.cli.dask_{program}"), *LOCAL, *words]
        processes.append(subprocess.Popen(command, cwd=elsewhere, stderr=subprocess.DEVNULL))

    try:
        start("scheduler", "--port", "0", "--scheduler-file", "scheduler.json")
        card = elsewhere / "scheduler.json"
        wait_for(lambda: card.exists() and card.read_text().endswith("}"))
        address = json.loads(card.read_text())["address"]
        for _ in range(2):
            start("worker", address, "--nthreads", "1", "--no-nanny", "--local-directory", str(elsewhere))
        yield address, *processes
    finally:
        for process in processes:
            process.kill()
            process.wait()


def test_every_case_is_reported_once_though_a_worker_is_killed_and_a_lost_scheduler_is_one_line(
    cluster, write, folder, records
):
    address, scheduler, *workers = cluster
    shutil.copy(Path(__file__).with_name("unruly.py"), folder)
    np.save(folder / "x.npy", np.arange(4.0))
    write("standards/mine.yaml", "checks: {same: max(error) <= 0}")
    template = "name: {}\nop: {}\nseeds: {}\ninputs: {{x: {{file: x.npy}}}}\ngolden: x\nstandard: mine\n"
    kinds = [("slow", "unruly.dawdles", 150), ("crash", "unruly.segfaults", 1), ("wrong", "x + 1", 1)]
    write("a.yaml", "---\n".join(template.format(*kind) for kind in kinds))
    words = ["a.yaml", "--cluster", address, "--device", "cpu", "--import", "unruly.py", "--dump", "dumps"]

    def run_and_kill(victim, results):
        command = [sys.executable, "-m", "runner", *words, "--results", results]
        with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True) as run:
            try:
                wait_for(lambda: run.poll() is not None or (results.exists() and results.read_text().count("\n") > 10))
                victim.kill()
                assert results.read_text().count("\n") < 150
                said = run.communicate(timeout=180)[1]
            finally:
                run.kill()
        return run.returncode, said

    assert run_and_kill(workers[0], folder / "results.jsonl")[0] == 1
    statuses = {record["id"]: record["status"] for record in records()}
    assert len(records()) == 152
    assert statuses == {f"slow[seed={i}]": "pass" for i in range(150)} | {
        "crash[seed=0]": "crash",
        "wrong[seed=0]": "fail",
    }
    assert len(list((folder / "dumps").iterdir())) == 2

    code, said = run_and_kill(scheduler, folder / "second.jsonl")
    assert (code, len(said.splitlines()), f"{address}: the Dask scheduler has stopped" in said) == (3, 1, True), said
    assert len(records("second.jsonl")) >= 10


def test_an_absent_scheduler_is_one_line(write, cli, monkeypatch):
    monkeypatch.setattr("runner.schedule.dask_cluster._CONNECT_SECONDS", 0.5)
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        done = cli(write("a.yaml", "op: -x\ninputs: {x: [2]}"), "--cluster", f"tcp://127.0.0.1:{deaf.getsockname()[1]}")
    assert (done.code, len(done.err.splitlines())) == (3, 1), done.said
    assert re.search("no Dask scheduler answers: (ConnectionRefused|Timeout)Error", done.err)  # as its last try ended
