"""A real Dask scheduler and two workers, all on 127.0.0.1."""

import json
import shutil
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest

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
        command = [sys.executable, "-m", f"distributed.cli.dask_{program}", *LOCAL, *words]
        processes.append(subprocess.Popen(command, cwd=elsewhere, stderr=subprocess.DEVNULL))

    try:
        start("scheduler", "--port", "0", "--scheduler-file", "scheduler.json")
        card = elsewhere / "scheduler.json"
        wait_for(lambda: card.exists() and card.read_text().endswith("}"))
        address = json.loads(card.read_text())["address"]
        for _ in range(2):
            start("worker", address, "--nthreads", "1", "--no-nanny", "--local-directory", str(elsewhere))
        yield address, processes[1:]
    finally:
        for process in processes:
            process.kill()
            process.wait()


def test_every_case_is_reported_once_though_a_worker_is_killed(cluster, write, folder, records):
    address, workers = cluster
    shutil.copy(Path(__file__).with_name("unruly.py"), folder)
    np.save(folder / "x.npy", np.arange(4.0))
    write("standards/mine.yaml", "checks: {same: max(error) <= 0}")
    template = "name: {}\nop: {}\nseeds: {}\ninputs: {{x: {{file: x.npy}}}}\ngolden: x\nstandard: mine\n"
    kinds = [("slow", "unruly.dawdles", 300), ("crash", "unruly.segfaults", 1), ("wrong", "x + 1", 1)]
    write("a.yaml", "---\n".join(template.format(*kind) for kind in kinds))
    words = ["a.yaml", "--cluster", address, "--device", "cpu", "--import", "unruly.py", "--dump", "dumps"]
    run = subprocess.Popen(
        [sys.executable, "-m", "runner", *words, "--results", "results.jsonl"], stdout=subprocess.DEVNULL
    )
    try:
        results = folder / "results.jsonl"
        wait_for(lambda: run.poll() is not None or (results.exists() and results.read_text().count("\n") > 20))
        workers[0].kill()
        assert results.read_text().count("\n") < 300
        assert run.wait(180) == 1
    finally:
        run.kill()
    statuses = {record["id"]: record["status"] for record in records()}
    assert len(records()) == 302
    assert statuses == {f"slow[seed={i}]": "pass" for i in range(300)} | {
        "crash[seed=0]": "crash",
        "wrong[seed=0]": "fail",
    }
    assert len(list((folder / "dumps").iterdir())) == 2
