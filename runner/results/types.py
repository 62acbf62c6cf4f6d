"""These types are the lines of a results file. schemas/results.schema.json says the same for stored files.

Records are plain dicts, because that is what `runner.run` gives its callers. A field outside the required few may be
absent or None in a file that another release or another tool wrote, so readers use `.get`. A record holds
an enum's value and never its member, which a caller could not print or write as YAML like any other text.
"""

from collections import Counter
from collections.abc import Sequence
from typing import Any, Literal, NamedTuple, TypedDict, get_args

from runner.text import TextEnum

VERSION = 1

Status = Literal["pass", "fail", "error", "crash", "timeout", "xpass", "xfail", "skip"]
STATUSES: tuple[Status, ...] = get_args(Status)
BAD = frozenset({"fail", "error", "crash", "timeout", "xpass"})
# The first of these that any part has is the status of the whole.
SEVERITY: tuple[Status, ...] = ("crash", "timeout", "fail", "error", "skip", "pass")

Environment = dict[str, Any]  # This holds the device, the versions and the switches. Each device adds its own.
CaseKey = tuple[str, str]  # This is a case's file and its id.


class ArithmeticKind(TextEnum):
    """These arithmetics may explain a result, and go from the best to the worst."""

    ROUNDED = "rounded"
    WIDE = "wide"
    STEPS = "steps"


class Phase(TextEnum):
    """A phase is what a worker is doing, and so the stage of a case in which an error arose."""

    START = "start"  # The worker is not yet ready for a case.
    BETWEEN_CASES = "between cases"
    INPUTS = "inputs"
    OP = "op"
    GOLDEN = "golden"
    BASELINE = "baseline"
    JUDGE = "judge"
    DUMP = "dump"
    WAITING = "waiting"  # A rank waits for the others.


class Finding(NamedTuple):
    """A finding is what a guard, an assertion or an error shows about a case, apart from its outputs' values."""

    status: Status
    message: str = ""


class _Advisory(TypedDict, total=False):
    """This holds the optional field of a warning."""

    advisory: bool  # The warning is too mild to make the pass an error, though its code otherwise does.


class CaseWarning(_Advisory):
    """A warning is a reason to trust a verdict less."""

    code: str  # This is the value of a `WarningCode`.
    message: str


class _Nearness(TypedDict, total=False):
    """This holds the optional field of a check."""

    closest: float


class CheckRecord(_Nearness):
    """This records one check of a standard, in which `value relation limit` should hold."""

    name: str
    value: float
    limit: float
    passed: bool
    relation: str
    standard: str


class AppliedStandard(TypedDict):
    """This names a standard that judged an output, with the numbers that it used."""

    name: str
    digest: str
    params: dict[str, float] | None  # This is None if the standard has no entry for the dtype.


class Element(TypedDict, total=False):
    """This is one listed element. A complex value is text, unless its parts are judged one by one."""

    index: list[int]
    part: str
    actual: float | str
    golden: float | str
    baseline: float | str
    error: float
    ulps: float


class _AtAStep(TypedDict, total=False):
    """This holds the optional field of a diagnosis."""

    step: str  # This is the name of the golden's step, or its file and line.


class Diagnosis(_AtAStep):
    """A diagnosis names a kind of failure, and says in a sentence what was seen."""

    kind: str
    text: str


class HeatMap(TypedDict, total=False):
    """A heat map has the share of wrong elements in each cell of a grid over the last axis and all the others."""

    rows: int
    columns: int
    percent: list[list[int]]


class OutputRecord(TypedDict, total=False):
    """This records the verdict on one result, mutated input or gradient."""

    name: str
    rank: int
    status: Status
    passed: bool
    message: str
    standard: str
    standards: tuple[AppliedStandard, ...]
    digest: str
    arithmetic: str  # This is the value of the first `ArithmeticKind` that explains the result.
    resolution: float
    no_rule: tuple[str, ...]  # The noise of these calls of the golden was sampled.
    no_noise: str  # This says why another standard had to judge the output.
    checks: list[CheckRecord]
    dtype: str
    shape: tuple[int, ...]
    n: int
    mismatches: int
    worst: tuple[Element, ...]
    matches: tuple[Element, ...]
    diagnosis: tuple[Diagnosis, ...]
    heat_map: HeatMap
    axes: Sequence[list[int]]
    histogram: tuple[int, ...]


class InputRecord(TypedDict, total=False):
    """This describes one input tensor. If a case drew no inputs, only what its file says is known."""

    shape: list[int]
    dtype: str
    layout: str | dict[str, Any]  # This is a name, or the strides and the offset.


class OpSeconds(TypedDict):
    """This is the time of one warm call."""

    median: float
    spread: float  # This is the distance between the quartiles.
    count: int  # This many calls were timed.
    yardstick: float  # The host took this many seconds meanwhile for a fixed piece of work.


class CaseDetails(TypedDict, total=False):
    """These are the optional fields of a case's record."""

    description: str
    op: str  # Reports group cases by this short name.
    call: str  # This is the text of the op.
    library: str  # This file supplied a native op's code.
    sample_of: str  # The case counts towards this operator, as right, wrong or missing.
    missing: bool  # The error is that the back end lacks the operator.
    taken_over: list[str]  # An imported library put these in torch's place, and the op ran them.
    mapped: dict[str, str]  # The calls of each of these namespaces ran on an imported module instead.
    variant: str  # Under a plan, this says how the case differs from the one that it varies.
    group: str  # The variant comes from this entry of the plan.
    base: str  # This is the id of the case that it varies.
    order: int  # This is its place among that case's variants, with the simplest first.
    needs_earlier_call: bool  # The case went wrong after other cases, and passed in a fresh worker.
    repeat: int  # This many calls of a variant had to agree.
    weak_data: bool  # On this variant's data, a plainly wrong kernel would have passed too.
    # This says why a variant or a sample was skipped: range, ties, memory, size, refused, nothing or unchecked.
    left_out: str
    no_golden: bool  # The case was skipped for want of a definition, which leaves the run incomplete.
    origin: str  # Under `verify`, this is the module and the line of the model that made the call.
    module: str
    calls: int  # The model made the call this often.
    calls_judged: int
    dtype: str
    tags: list[str]
    values: dict[str, Any]  # These are the values of the lets.
    inputs: dict[str, InputRecord]
    device: str
    chip: str  # This chip's arithmetic was allowed.
    warnings: list[CaseWarning]
    outputs: list[OutputRecord]
    switches: dict[str, Any]
    guards: dict[str, str]
    golden_device: str
    ranks: int
    graphs: int
    excused: str  # This says how an xfail really ended.
    phase: str  # This is the value of a `Phase`.
    signal: str
    log: str
    seconds: float
    op_seconds: OpSeconds
    dump: str
    fingerprint: str
    definition: str  # This is a digest of the case's own text, definitions and files.
    within_rounding: bool  # Under a plan that may re-check a failure, this says whether rounding explains it.
    recheck: dict[str, Any]  # This says how a failure fared on new data.
    rerun: list[str]
    watched: dict[str, str]  # These files were first loaded while the case ran. They are listed as in the header.


class CaseRecord(CaseDetails):
    """A record says how one case ended."""

    type: Literal["case"]
    id: str
    file: str
    line: int
    status: Status
    message: str


class RunDetails(TypedDict, total=False):
    """These are the optional fields of a run's header."""

    started: str
    imports: dict[str, str]  # This holds each import's digest, by the name that it was given.
    chip: dict[str, Any]  # This holds the chip's name, its digest and its facts.
    baseline: str  # This is a digest of the --baseline dumps.
    plan: dict[str, Any]  # A certificate rests on this: the plan, and the cases that it made of each template.
    folder: str  # The run started in this folder, which is relative to the results file's folder.
    watched: dict[str, str]  # A change of one of these files makes --resume start again. Each has its digest.
    flags: list[str]  # A case needs these in order to run again alone.
    planned: int  # This file should hold this many cases.
    total: int  # All the shards together hold this many cases.
    shard: list[int] | None
    suite: str | None  # This is a digest of the cases, imports and standards.
    standards: dict[str, dict[str, Any]]  # This holds the standards' definitions, by digest.
    gaps: list[str]  # These say why the results are not a whole run.


class RunHeader(RunDetails):
    """A header is the first line of a results file."""

    type: Literal["run"]
    version: int
    environment: Environment


def looseness(arithmetic: str | None) -> int:
    """Returns an arithmetic's place, counted from the best, or -1 if a record names none that is known."""
    return next((place for place, kind in enumerate(ArithmeticKind) if kind == arithmetic), -1)


def key_of(record: CaseRecord) -> CaseKey:
    return record["file"], record["id"]


def exit_code(counts: Counter[str]) -> int:
    """Returns the exit code of a run, from the number of its cases of each status."""
    if any(counts[status] for status in BAD):
        return 1
    return 0 if counts["pass"] or counts["xfail"] else 5
