"""Each file under tests/examples is named after the status that all of its cases must get, or must not."""

import subprocess
from pathlib import Path

import pytest

from runner.results.types import STATUSES

EXAMPLES = Path(__file__).parents[1] / "examples"
FILES = [path for path in sorted(EXAMPLES.glob("*/*.yaml")) if path.stem in (*STATUSES, "not-pass")]


@pytest.mark.parametrize("path", FILES, ids=lambda path: f"{path.parent.name}/{path.stem}")
def test_every_case_gets_the_status_of_its_file(path, cli, records):
    code = [EXAMPLES / "kernels.py", *path.parent.glob("*.py")]
    for source in path.parent.glob("*.c"):
        subprocess.run(["gcc", "-shared", "-fPIC", source, "-o", f"lib{source.stem}.so"], check=True)
        code.append(f"lib{source.stem}.so")
    place = () if path.parent.name == "isolation" else ("--in-process",)
    done = cli(path, "--device", "cpu", "--results", "results.jsonl", *(f"--import={one}" for one in code), *place)
    wanted = ("fail", "error") if path.stem == "not-pass" else (path.stem,)
    assert [(one["id"], one["message"]) for one in records() if one["status"] not in wanted] == []
    assert done.code == {"pass": 0, "xfail": 0, "skip": 5}.get(path.stem, 1)
    if path.parent.name == "overrun":
        assert {one["guards"]["bounds"] for one in records()} == {"broken"}
