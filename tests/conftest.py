import json
import random
import subprocess
import sys
import textwrap
from dataclasses import dataclass

import numpy as np
import pytest
import warm_start

from runner.cli import main


@dataclass
class Done:
    code: int
    out: str
    err: str

    @property
    def said(self):
        return self.out + self.err


@pytest.fixture(scope="session", autouse=True)
def warm_starts():
    with warm_start.keeping_warm():
        yield


@pytest.fixture(autouse=True)
def seeded():
    """Every test draws the same numbers, whatever ran before it. A test that draws with torch imports it at the top."""
    random.seed(0)
    np.random.seed(0)
    if torch := sys.modules.get("torch"):
        torch.manual_seed(0)


@pytest.fixture
def folder(tmp_path, monkeypatch):
    """An empty current folder."""
    monkeypatch.chdir(tmp_path)
    for name in ("GITHUB_ACTIONS", "GITHUB_STEP_SUMMARY", "FORCE_COLOR", "NO_COLOR"):
        monkeypatch.delenv(name, raising=False)
    return tmp_path


@pytest.fixture
def write(folder):
    def write(name, text):
        path = folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(textwrap.dedent(text).lstrip("\n"), encoding="utf-8")
        return path

    return write


@pytest.fixture
def cli(folder, capfd):
    """Runs a command in this process. With --in-process, a run then costs no import of torch."""

    def cli(*words):
        capfd.readouterr()
        try:
            code = main(list(map(str, words)))
        except SystemExit as stop:
            code = stop.code
        return Done(code, *capfd.readouterr())

    return cli


@pytest.fixture
def shell(folder):
    """Runs a command in a process of its own, as a user does."""

    def shell(*words, **options):
        command = [sys.executable, "-m", "runner", *map(str, words)]
        done = subprocess.run(command, capture_output=True, text=True, errors="replace", timeout=300, **options)
        return Done(done.returncode, done.stdout, done.stderr)

    return shell


@pytest.fixture
def records(folder):
    """The case records of a results file."""

    def records(name="results.jsonl"):
        lines = [json.loads(line) for line in (folder / name).read_text().splitlines()]
        return [line for line in lines if line["type"] == "case"]

    return records


@pytest.fixture
def run_cases(write, cli, records):
    """Runs YAML text on the CPU in this process, and gives the records."""

    def run_cases(text, *flags):
        done = cli(
            write("cases.yaml", text).name, "--device", "cpu", "--in-process", "--results", "results.jsonl", *flags
        )
        assert done.code in (0, 1, 5), done.said
        return records()

    return run_cases
