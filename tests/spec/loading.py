"""Loads YAML text from the current folder, which the `folder` fixture has made empty."""

import textwrap
from pathlib import Path

import pytest

from runner.errors import InvalidFiles
from runner.load.options import LoadOptions
from runner.load.standards import Catalogue
from runner.load.suite import load

NEGATE = "op: torch.neg\ninputs: {x: [4]}\n"


def cases_in(text, name="c.yaml", folders=(), **choices):
    path = Path(name)
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(text if isinstance(text, bytes) else textwrap.dedent(text).lstrip("\n").encode())
    return load([name], Catalogue(folders), LoadOptions(**choices)).cases


def ids_in(text, **options):
    return [case.id for case in cases_in(text, **options)]


def mistakes_in(text, **options):
    with pytest.raises(InvalidFiles) as caught:
        cases_in(text, **options)
    return caught.value.problems


def assert_refused(text, line, *words, **options):
    """There is just one mistake, on that line, and its message has those words."""
    problems = mistakes_in(text, **options)
    assert [problem.line for problem in problems] == [line], problems
    assert all(word in problems[0].message for word in words), problems[0].message
