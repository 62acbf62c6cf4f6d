"""These types give a certificate the shape of its JSON, which docs/certificate.md explains."""

from typing import Any, Literal, TypedDict

from runner.results.types import Environment

VERSION = 1


class Item(TypedDict):
    """An item is a case that a certificate names."""

    id: str
    note: str


class Requirement(TypedDict):
    """This sets what is required beside what was run. `cases` are the cases that fall short of it."""

    name: str
    required: str
    run: str
    status: Literal["met", "waived", "unmet"]
    cases: list[Item]


class Subject(TypedDict):
    """A subject is one template, which stands for one operator."""

    name: str
    file: str
    call: str
    dtypes: list[str]
    requirements: list[Requirement]
    rechecked: list[Item]  # These are the failures that the re-check cleared.
    warnings: dict[str, int]  # This counts the passes that have each code.


class Waiver(TypedDict):
    """A waiver is a reason to accept a gap.

    Without `template` it holds for all templates, and without `ids` it holds for the whole requirement.
    """

    requirement: str
    reason: str
    template: str | None
    ids: list[str]
    used: bool


class Certificate(TypedDict):
    """A certificate says whether a run meets a plan's level, and gives the grounds."""

    type: Literal["certificate"]
    version: int
    level: str
    certified: bool
    verdict: str  # This gives the outcome in a sentence.
    void: list[str]  # These say why this run can certify nothing, whatever its verdicts and waivers.
    plan: dict[str, Any]
    standards: list[dict[str, str]]
    started: str
    environment: Environment
    flags: list[str]
    imports: dict[str, str]
    suite: str
    subjects: list[Subject]
    waivers: list[Waiver]
    unchecked: list[str]  # The procedure asks for these too, but no run can show them.
