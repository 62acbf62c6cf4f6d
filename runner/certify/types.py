"""A certificate, in the shape of its JSON. docs/certificate.md explains it."""

from typing import Any, Literal, TypedDict

from runner.results.types import Environment

VERSION = 1


class Item(TypedDict):
    """A case that a certificate names."""

    id: str
    note: str


class Requirement(TypedDict):
    """What is required, beside what was run. `cases` are those that fall short of it."""

    name: str
    required: str
    run: str
    status: Literal["met", "waived", "unmet"]
    cases: list[Item]


class Subject(TypedDict):
    """One template, which stands for one operator."""

    name: str
    file: str
    call: str
    dtypes: list[str]
    requirements: list[Requirement]
    rechecked: list[Item]  # failures that the re-check cleared
    warnings: dict[str, int]  # how many passes have each code


class Waiver(TypedDict):
    """A reason to accept a gap. Without `template` it holds for all, and without `ids` for the whole requirement."""

    requirement: str
    reason: str
    template: str | None
    ids: list[str]
    used: bool


class Certificate(TypedDict):
    type: Literal["certificate"]
    version: int
    level: str
    certified: bool
    verdict: str  # in a sentence
    void: list[str]  # why this run can certify nothing, whatever its verdicts and waivers
    plan: dict[str, Any]
    standards: list[dict[str, str]]
    started: str
    environment: Environment
    flags: list[str]
    imports: dict[str, str]
    suite: str
    subjects: list[Subject]
    waivers: list[Waiver]
    unchecked: list[str]  # what the procedure also asks, and no run can show
