"""This module prints an audit's findings."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence

from tabulate import tabulate

from runner.audit.corpus.cases import HELD_OUT, TUNING
from runner.audit.types import CaseAudit, KernelScore
from runner.spec.case import Case
from runner.text import at_most, counted, for_log, one_line

_PARTS = {TUNING: "tuning", HELD_OUT: "held out"}
_LISTED = 3  # This many cases are named for each finding, unless all are asked for.


def print_scores(runs: Sequence[KernelScore], standards: Sequence[str], detailed: bool, verbose: bool) -> None:
    blocks = [_about(runs), _summary(runs, standards)]
    for name in standards if detailed else ():
        blocks += [f"{name}: false alarms, by sound kernel\n{_by_kernel(runs, name, 'sound', 'fail')}"]
        blocks += [f"{name}: misses, by fault\n{_by_kernel(runs, name, 'faulty', 'pass')}"]
    blocks.append(_diagnoses(runs, standards[0]))
    if verbose:
        blocks.append("\n".join(line for name in standards for line in _wrong_verdicts(runs, name)))
    print(for_log("\n\n".join(block for block in blocks if block)))


def _table(rows: Sequence[Sequence[str]], headers: Sequence[str]) -> str:
    return tabulate(rows, headers, "pipe", disable_numparse=True, colalign=["left", *["right"] * (len(headers) - 1)])


def _rate(runs: Sequence[KernelScore], happened: Callable[[KernelScore], bool], percent: bool = True) -> str:
    count = sum(map(happened, runs))
    if not runs:
        return "-"
    return f"{count}/{len(runs)}" + (f" ({100 * count / len(runs):.1f} %)" if percent else "")


def _verdicts(runs: Sequence[KernelScore], name: str, role: str, status: str, percent: bool = True) -> str:
    return _rate([run for run in runs if run.role == role], lambda run: run.statuses[name] == status, percent)


def _parts(runs: Sequence[KernelScore]) -> dict[str, list[KernelScore]]:
    parts = {title: [run for run in runs if run.part == part] for part, title in _PARTS.items()}
    return {title: part for title, part in parts.items() if part}


def _about(runs: Sequence[KernelScore]) -> str:
    lines = []
    for title, part in _parts(runs).items():
        roles = Counter(run.role for run in part)
        operators, cases = len({run.operator for run in part}), len({run.case_id for run in part})
        lines.append(
            f"{title}: {counted(operators, 'operator')}, {counted(cases, 'case')}, {roles['sound']:,} sound and "
            f"{roles['faulty']:,} faulty runs; left out: {roles['identical']:,} faults identical to a sound result, "
            f"and {roles['within']:,} within the sound results' range"
        )
    return "\n".join(lines)


def _summary(runs: Sequence[KernelScore], standards: Sequence[str]) -> str:
    parts, counting = _parts(runs), [run for run in runs if run.role in ("sound", "faulty")]
    columns = [("false alarms", "sound", "fail"), ("misses", "faulty", "pass")]
    rows = [
        [
            name,
            *(_verdicts(part, name, role, status) for part in parts.values() for _, role, status in columns),
            str(sum(run.statuses[name] not in ("pass", "fail") for run in counting)),
            _verdicts(runs, name, "within", "pass", percent=False),
        ]
        for name in standards
    ]
    titles = [f"{title}: {column}" for title in parts for column, _, _ in columns]
    return _table(rows, ["standard", *titles, "not judged", "in range: passed"])


def _by_kernel(runs: Sequence[KernelScore], name: str, role: str, status: str) -> str:
    runs = [run for run in runs if run.role == role]
    columns = {
        f"{title} {dtype}": [run for run in part if run.dtype == dtype]
        for title, part in _parts(runs).items()
        for dtype in dict.fromkeys(run.dtype for run in part)
    }
    rows = [
        [
            kernel,
            *(
                _verdicts([run for run in column if run.kernel == kernel], name, role, status, percent=False)
                for column in columns.values()
            ),
        ]
        for kernel in sorted({run.kernel for run in runs})
    ]
    return _table(rows, ["kernel", *columns]) if rows else "none"


def _diagnoses(runs: Sequence[KernelScore], name: str) -> str:
    rows = [
        [
            title,
            _rate([run for run in part if run.kind], lambda run: run.kind in (run.named or ())),
            _rate(part, lambda run: run.misnamed),
        ]
        for title, part in _parts([run for run in runs if run.named is not None]).items()
    ]
    headers = ["operators", "right kind, of faults that have one", "a wrong kind, of all"]
    return f"diagnoses of the faults that {name} fails\n{_table(rows, headers)}" if rows else ""


def _wrong_verdicts(runs: Sequence[KernelScore], name: str) -> Iterator[str]:
    for run in runs:
        status = run.statuses.get(name)
        if run.role in ("sound", "faulty") and status != ("pass" if run.role == "sound" else "fail"):
            what = {"fail": "false alarm", "pass": "miss"}.get(str(status), f"not judged ({status})")
            yield f"{name}: {what}: {run.kernel} in {run.case_id}"


def print_case_audits(cases: Sequence[Case], audits: Sequence[CaseAudit], verbose: bool) -> None:
    findings: dict[tuple[str, str], list[str]] = {}
    for case, audit in zip(cases, audits, strict=True):
        place = f"{case.template.file}:{case.template.line}"
        said = [f"{output}: {standard} lets through: {fault}" for output, standard, fault in audit.missed]
        said += [f"a run is an error, as {reason}" for reason in audit.refused]
        said += [f"NOT audited: {one_line(reason, 300)}" for reason in audit.unaudited]
        said += [f"nothing to plant a fault in: {audit.no_values}"] if audit.no_values else []
        for text in said:
            findings.setdefault((place, text), []).append(case.id)
    for (place, text), ids in findings.items():
        print(for_log("\n    ".join([f"{place}: {text}", *(ids if verbose else at_most(ids, _LISTED))])))
    _print_mutants(cases, audits)
    missed = sum(len(audit.missed) for audit in audits)
    planted = missed + sum(audit.caught for audit in audits)
    weak, unaudited = sum(bool(audit.missed) for audit in audits), sum(bool(audit.unaudited) for audit in audits)
    print(
        f"{counted(len(audits), 'case')}: {counted(planted, 'fault')} planted, {missed:,} let through"
        + (f" in {counted(weak, 'case')}" if weak else "")
        + (f"; {counted(unaudited, 'case')} NOT audited, in whole or in part" if unaudited else "")
    )


def _print_mutants(cases: Sequence[Case], audits: Sequence[CaseAudit]) -> None:
    """Prints the mutants that each template misses, which none of its cases or their variants exposes."""
    exposed: dict[str, dict[str, bool]] = {}
    for case, audit in zip(cases, audits, strict=True):
        mutants = exposed.setdefault(f"{case.template.file}:{case.template.line}", {})
        mutants |= {name: True for name, shows in audit.mutants.items() if shows}
        mutants |= {name: False for name in audit.mutants if name not in mutants}
    advice = "" if any(case.variant for case in cases) else "; --plan stress may expose them"
    for place, mutants in exposed.items():
        if missed := [name for name, shows in mutants.items() if not shows]:
            heading = f"{place}: would miss {len(missed)} of {counted(len(mutants), 'mutant')} of its golden{advice}"
            print(for_log("\n    ".join([heading, *missed])))
