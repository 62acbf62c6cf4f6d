"""Each file under tests/examples is named after the status that all of its cases must get."""

from pathlib import Path

import pytest

from runner.results.types import STATUSES

EXAMPLES = Path(__file__).parents[1] / "examples"
FILES = [path for path in sorted(EXAMPLES.glob("*/*.yaml")) if path.stem in STATUSES]


@pytest.mark.parametrize("path", FILES, ids=lambda path: f"{path.parent.name}/{path.stem}")
def test_every_case_gets_the_status_of_its_file(path, cli, records):
    place = () if path.parent.name == "isolation" else ("--in-process",)
    done = cli(path, "--device", "cpu", "--results", "results.jsonl", "--import", EXAMPLES / "kernels.py", *place)
    assert [(one["id"], one["message"]) for one in records() if one["status"] != path.stem] == []
    assert done.code == {"pass": 0, "xfail": 0, "skip": 5}.get(path.stem, 1)
