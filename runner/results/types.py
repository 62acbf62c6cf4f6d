"""The lines of a results file, as types. schemas/results.schema.json says the same for stored files.

Records are plain dicts, because that is what `runner.run` gives its callers. A field outside the required few may be
absent or None in a file that another release or another tool wrote, so readers use `.get`.
"""

from collections import Counter
from collections.abc import Sequence
from typing import Any, Literal, NamedTuple, TypedDict, get_args

VERSION = 1

Status = Literal["pass", "fail", "error", "crash", "timeout", "xpass", "xfail", "skip"]
STATUSES: tuple[Status, ...] = get_args(Status)
BAD = frozenset({"fail", "error", "crash", "timeout", "xpass"})
# The first of these that any part has is the status of the whole.
SEVERITY: tuple[Status, ...] = ("crash", "timeout", "fail", "error", "skip", "pass")

ARITHMETIC = ("rounded", "wide", "steps")  # that may explain a result, from the best to the worst

Environment = dict[str, Any]  # the device, the versions and the switches; each device adds its own
CaseKey = tuple[str, str]  # a case's file and its id


class Finding(NamedTuple):
    """Something learnt about a case apart from its outputs' values: by a guard, an assertion or an error."""

    status: Status
    message: str = ""


class _Advisory(TypedDict, total=False):
    advisory: bool  # too mild to make the pass an error, though its code otherwise does


class CaseWarning(_Advisory):
    """A reason to trust a verdict less."""

    code: str
    message: str


class _Nearness(TypedDict, total=False):
    closest: float


class CheckRecord(_Nearness):
    """One check of a standard: `value relation limit` should hold."""

    name: str
    value: float
    limit: float
    passed: bool
    relation: str
    standard: str


class AppliedStandard(TypedDict):
    name: str
    digest: str
    params: dict[str, float] | None  # None if it has no entry for the dtype


class Element(TypedDict, total=False):
    """One listed element. A complex value is text, unless its parts are judged one by one."""

    index: list[int]
    part: str
    actual: float | str
    golden: float | str
    baseline: float | str
    error: float
    ulps: float


class _AtAStep(TypedDict, total=False):
    step: str  # the name of the golden's step, or its file and line


class Diagnosis(_AtAStep):
    kind: str
    text: str


class HeatMap(TypedDict, total=False):
    """The share of wrong elements in each cell of a grid over the last axis and all the others."""

    rows: int
    columns: int
    percent: list[list[int]]


class OutputRecord(TypedDict, total=False):
    """The verdict on one result, mutated input or gradient."""

    name: str
    rank: int
    status: Status
    passed: bool
    message: str
    standard: str
    standards: tuple[AppliedStandard, ...]
    digest: str
    arithmetic: str  # the first that explains it: rounded, wide or steps
    resolution: float
    no_rule: tuple[str, ...]  # the golden's calls whose noise was sampled
    no_noise: str  # why another standard had to judge it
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
    """One input tensor. Of a case that drew no inputs, only what its file says is known."""

    shape: list[int]
    dtype: str
    layout: str | dict[str, Any]  # a name, or its strides and offset


class OpSeconds(TypedDict):
    """The time of one warm call."""

    median: float
    spread: float  # between the quartiles
    count: int  # of the calls that were timed
    yardstick: float  # the seconds that the host took meanwhile for a fixed piece of work


class CaseDetails(TypedDict, total=False):
    """The fields of a case's record that it need not have."""

    description: str
    op: str  # a short name, by which reports group cases
    call: str  # the text of the op
    library: str  # the file that supplied a native op's code
    sample_of: str  # the operator that the case counts towards, as right, wrong or missing
    missing: bool  # the error is that the back end lacks the operator
    taken_over: list[str]  # what an imported library put in torch's place, as far as the op ran it
    mapped: dict[str, str]  # each namespace whose calls ran on an imported module instead
    variant: str  # under a plan, how it differs from the case that it varies
    group: str  # the plan's entry from which it comes
    base: str  # the id of that case
    order: int  # its place among that case's variants, the simplest first
    needs_earlier_call: bool  # it went wrong after other cases, and passed in a fresh worker
    repeat: int  # the calls of a variant that had to agree
    weak_data: bool  # on this variant's data, a plainly wrong kernel would have passed too
    left_out: str  # why a variant or a sample was skipped: range, ties, memory, size, refused, nothing or unchecked
    no_golden: bool  # it was skipped for want of a definition, which leaves the run incomplete
    origin: str  # under `verify`: the module and the line of the model that made the call
    module: str
    calls: int  # how often the model made it
    calls_judged: int
    dtype: str
    tags: list[str]
    values: dict[str, Any]  # of the lets
    inputs: dict[str, InputRecord]
    device: str
    chip: str  # whose arithmetic was allowed
    warnings: list[CaseWarning]
    outputs: list[OutputRecord]
    switches: dict[str, Any]
    guards: dict[str, str]
    golden_device: str
    ranks: int
    graphs: int
    excused: str  # how an xfail really ended
    phase: str
    signal: str
    log: str
    seconds: float
    op_seconds: OpSeconds
    dump: str
    fingerprint: str
    definition: str  # a digest of the case's own text, definitions and files
    within_rounding: bool  # whether rounding explains a failure, under a plan that may re-check it
    recheck: dict[str, Any]  # how a failure fared on new data
    rerun: list[str]
    watched: dict[str, str]  # as in the header: the files that were first loaded while it ran


class CaseRecord(CaseDetails):
    """How one case ended."""

    type: Literal["case"]
    id: str
    file: str
    line: int
    status: Status
    message: str


class RunDetails(TypedDict, total=False):
    """The fields of a run's header that it need not have."""

    started: str
    imports: dict[str, str]  # each one's digest, by the name that it was given
    chip: dict[str, Any]  # its name, its digest and its facts
    baseline: str  # a digest of the --baseline dumps
    plan: dict[str, Any]  # the plan, and the cases that it made of each template; a certificate rests on it
    folder: str  # where the run started, relative to the results file's folder
    watched: dict[str, str]  # files whose change makes --resume start again, each with its digest
    flags: list[str]  # those that a case needs in order to run again alone
    planned: int  # the cases that this file should hold
    total: int  # the cases of all the shards
    shard: list[int] | None
    suite: str | None  # a digest of the cases, imports and standards
    standards: dict[str, dict[str, Any]]  # their definitions, by digest
    gaps: list[str]  # why the results are not a whole run


class RunHeader(RunDetails):
    """The first line of a results file."""

    type: Literal["run"]
    version: int
    environment: Environment


def key_of(record: CaseRecord) -> CaseKey:
    return record["file"], record["id"]


def exit_code(counts: Counter[str]) -> int:
    """The exit code of a run, from the number of its cases of each status."""
    if any(counts[status] for status in BAD):
        return 1
    return 0 if counts["pass"] or counts["xfail"] else 5
