"""`runner audit` scores standards, or a user's own cases, against planted faults."""

import argparse
import sys
from pathlib import Path

from runner.audit.corpus.cases import corpus_cases
from runner.audit.job import audit_cases, score_standards
from runner.bundled import bundled
from runner.cli import arguments
from runner.errors import BadInput
from runner.imports import find_import
from runner.load.options import LoadOptions
from runner.load.standards import DEFAULT, Catalogue
from runner.report.audit import print_case_audits, print_scores
from runner.spec.select import select
from runner.spec.standard import Standard

# This leaves out `paths` and `tag`, because with no path on the command line it is the corpus that is meant.
CONFIGURED = (*arguments.STANDARD_KEYS, "imports", "seed")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.epilog = (
        "With no PATH, it scores each --standard, or else every bundled one, on the bundled corpus of kernels.\n"
        "With a PATH, it plants faults in those cases' goldens and lists the ones that their standards let through."
    )
    arguments.add_suite(parser)
    parser.add_argument("-v", "--verbose", action="store_true", help="name every case behind the counts")
    text = "judge the corpus as `runner compare` would, with no formula: alone, or with PyTorch's result as baseline"
    parser.add_argument("--as-compare", choices=("alone", "baseline"), default="", help=text)


def run(args: argparse.Namespace) -> int:
    if args.paths and args.as_compare:
        raise BadInput("--as-compare applies to the bundled corpus; leave out the paths")
    return _audit_cases(args) if args.paths else _score_standards(args)


def _audit_cases(args: argparse.Namespace) -> int:
    cases = arguments.chosen_cases(args)
    if not cases:
        print("found no case to audit", file=sys.stderr)
        return 5
    audits = audit_cases(cases, args.seed or 0, [find_import(given) for given in args.imports])
    print_case_audits(cases, audits, args.verbose)
    if not any(audit.caught or audit.missed for audit in audits):
        return 5
    return int(any(audit.missed or audit.unaudited for audit in audits))


def _score_standards(args: argparse.Namespace) -> int:
    standards = _named_standards(args)

    cases = select(corpus_cases(args.seed or 0), args.keywords, args.tag, args.ids)
    if not cases:
        print("no case of the corpus matches the filters", file=sys.stderr)
        return 5
    runs = score_standards(cases, standards, args.seed or 0, args.as_compare)
    print_scores(runs, list(standards), bool(args.standard), args.verbose)
    return 0


def _named_standards(args: argparse.Namespace) -> dict[str, tuple[Standard, ...]]:
    """Returns the standards to score, by name. Each is scored by itself, together with any that are required."""
    catalogue = Catalogue(args.standards)
    everything = sorted(bundled("standards").glob("*.yaml"), key=lambda path: (path.stem != DEFAULT, path.stem))
    selections: dict[str, str | Path] = {given: given for given in args.standard}
    selections = selections or {path.stem: path for path in everything}
    named = {}
    for name, selection in selections.items():
        standards = catalogue.resolve(LoadOptions(standard=(selection,), required=tuple(args.require_standard)))
        named[" + ".join([name, *(standard.name for standard in standards.required)])] = standards.of_output(
            inexact=True
        )
    return named
