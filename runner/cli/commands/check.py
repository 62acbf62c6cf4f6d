"""`runner check` validates cases and standards, and with --deep also runs the goldens and checks NPU calls."""

import argparse
import itertools
import re
import sys
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

from runner.check.findings import Inspection, Remark, calls_npu
from runner.check.job import check_deeply
from runner.cli import arguments
from runner.errors import BadInput, InvalidFiles
from runner.expr.allowlist import spellings
from runner.imports import find_import
from runner.load.definitions import definitions_near, name_of
from runner.load.outputs import output_tables
from runner.load.standards import Catalogue
from runner.load.yaml_io import Document
from runner.spec.case import Case
from runner.spec.select import select
from runner.text import counted, for_log

CONFIGURED = (*arguments.SUITE_KEYS, "timeout")
_LABELS = {"invalid": "", "error": "", "warning": "warning: ", "unchecked": "not checked: "}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    arguments.add_suite(parser)
    group = parser.add_argument_group("checking with no device")
    text = "also draw the inputs, run the goldens, and hold NPU calls against the installed torch_npu"
    group.add_argument("--deep", action="store_true", help=text)
    text = "with --deep, fail on a warning too, and on anything that could not be checked"
    group.add_argument("--strict", action="store_true", help=text)
    text = "allowed to each case's inputs and golden (default: 300)"
    group.add_argument("--timeout", type=arguments.seconds, default=300, metavar="SECONDS", help=text)


def run(args: argparse.Namespace) -> int:
    if args.strict and not args.deep:
        raise BadInput("--strict has no effect without --deep")
    suite = arguments.load_suite(args)
    cases = select(suite.cases, args.keywords, args.tag, args.ids)
    _check_definitions(args, suite.definitions)
    if not cases and (suite.cases or not (suite.checked or suite.definitions)):
        print("no case matches the filters" if suite.cases else "found no case and no standard", file=sys.stderr)
        return 5
    counts = {"case": len(cases), **suite.checked, "definition": len(suite.definitions)}
    found = " and ".join(counted(count, noun) for noun, count in counts.items() if count)
    if args.deep and cases:
        return _check_deeply(args, cases, found)
    print(f"{found}: valid" + ("; --deep also runs the goldens and checks NPU calls" if cases else ""))
    return 0


def _check_definitions(args: argparse.Namespace, documents: Sequence[Document]) -> None:
    """Checks the definitions among the paths, whether a case calls them or not."""
    catalogue, choices = Catalogue(args.standards), arguments.load_options(args)
    for path, group in itertools.groupby(documents, lambda document: document.path):
        own = list(group)
        finder = definitions_near(path.parent, catalogue, choices, [own])
        for document in own:
            try:
                for shelf in finder.shelves:  # A shelf refuses a name that it holds twice.
                    shelf.get(spellings(name_of(document))[0])
                finder.read(document)
                for name, table in output_tables(document.data).items():
                    keys = ("outputs", name, "standard")
                    catalogue.select(replace(document, problems=catalogue.problems), keys, table.get("standard", []))
            except InvalidFiles as mistakes:
                catalogue.problems += mistakes.problems
    if catalogue.problems:
        raise InvalidFiles(catalogue.problems)


def _check_deeply(args: argparse.Namespace, cases: list[Case], found: str) -> int:
    check = check_deeply(cases, args.seed or 0, [find_import(given) for given in args.imports], args.timeout)
    inspections = check.inspections
    kinds = _print_findings(cases, inspections)
    passed = Counter(stage for inspection in inspections for stage in inspection.passed)
    print(f"goldens: {passed['golden']:,} of {sum(case.template.raises is None for case in cases):,} ran")
    on_npu = sum(calls_npu((*case.template.op, *case.template.baseline.op)) for case in cases)
    if check.no_wheel:
        print(f"NPU signatures were NOT checked, in {counted(on_npu, 'case')}: {check.no_wheel}")
    elif on_npu:
        agreed = f"{passed['schemas']:,} match the schemas and {passed['metas']:,} the meta kernels"
        print(f"NPU calls: of {counted(on_npu, 'case')}, {agreed} of {check.wheel}")
    errors, unchecked = kinds["invalid"] + kinds["error"], kinds["unchecked"] + bool(check.no_wheel)
    totals = [counted(errors, "error"), counted(kinds["warning"], "warning")]
    print(f"{found}: {', '.join(totals)}" + ("; not everything was checked" if unchecked else ""))
    if kinds["invalid"]:
        return 2
    return 1 if errors or (args.strict and (kinds["warning"] or unchecked)) else 0


def _print_findings(cases: Sequence[Case], inspections: Sequence[Inspection]) -> Counter[str]:
    """Prints the findings, and returns the count of each kind. Those that differ only in numbers are shown once."""
    alike: dict[tuple[str, int, str, str], list[tuple[Case, Remark]]] = {}
    for case, inspection in zip(cases, inspections, strict=True):
        for finding in inspection.findings:
            gist = re.sub(r"\[[\d, ]*\]|\b\d+|(?<=\dx)\d+", "", finding.message)
            alike.setdefault((case.template.file, finding.line, finding.kind, gist), []).append((case, finding))
    for (file, line, kind, _), group in sorted(alike.items(), key=lambda item: item[0][:2]):
        (case, finding), others = group[0], f" and {len(group) - 1:,} more" if len(group) > 1 else ""
        first, newline, rest = finding.message.partition("\n")
        print(for_log(f"{file}:{line}: {_LABELS[kind]}{first} (in {case.id}{others}){newline}{rest}"), file=sys.stderr)
    sys.stderr.flush()
    return Counter(kind for _, _, kind, _ in alike)
