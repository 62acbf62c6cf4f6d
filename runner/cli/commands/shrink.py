"""`runner shrink` finds the smallest case that still fails."""

import argparse
import contextlib
import itertools
import sys
from dataclasses import replace
from pathlib import Path

from runner.cli import arguments, execution
from runner.engine.task import EngineOptions
from runner.errors import BadInput
from runner.imports import find_import
from runner.load.chips import candidate_chips
from runner.load.yaml_io import write_document
from runner.results.explain import explain_case
from runner.results.types import BAD
from runner.schedule.on_demand import OnDemand
from runner.schedule.rerun import rerun_flags
from runner.shrink import Shrinker
from runner.storage import write_text
from runner.text import printable

CONFIGURED = (*arguments.SUITE_KEYS, *execution.EXECUTION_KEYS)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    arguments.add_suite(parser)
    execution.add_execution(parser)
    parser.add_argument("-o", "--output", type=Path, metavar="FILE", help="default: a new file, shrunk.yaml")
    text = "stop after running this many smaller cases (default: 1000)"
    parser.add_argument("--max-tries", type=arguments.at_least(1), default=1000, metavar="N", help=text)


def run(args: argparse.Namespace) -> int:
    unused = (Path(f"shrunk{f'-{number}' if number > 1 else ''}.yaml") for number in itertools.count(1))
    path = args.output or next(path for path in unused if not path.exists())
    cases = arguments.chosen_cases(args)
    if path.exists() and any(path.samefile(source) for source in {case.template.path for case in cases}):
        raise BadInput(f"--output {path}: that is the case's own file; name a new one")
    chosen = EngineOptions(
        arguments.load_options(args),
        tuple(map(find_import, args.imports)),
        not args.no_guards,
        chips=candidate_chips(args.chip, args.standards),
    )
    settings = replace(execution.settings_of(args), jobs=1)
    without_standards = replace(
        chosen, choices=replace(chosen.choices, standard=(), required=(), goldens=(), plan=None)
    )  # The shrunk case will hold them.
    flags = rerun_flags(settings, without_standards, seed=args.seed)
    with contextlib.closing(OnDemand(settings, chosen, flags)) as service:
        alone = (replace(case, template=replace(case.template, xfails=(), sequence=False)) for case in cases)
        case = next((case for case in alone if service.record(case)["status"] in BAD), None)
        shrinker = case and Shrinker(case, path, chosen.choices, service.record, args.max_tries)
        if not case or not shrinker or shrinker.record["status"] not in BAD:
            print(f"nothing to shrink: none of the {len(cases):,} case(s) fails when it runs alone", file=sys.stderr)
            return 5
        shrinker.shrink()

    origin = (
        printable(f"{case.template.file}:{case.template.line} {case.id}")
        .encode("ascii", "backslashreplace")
        .decode()
        .replace("\n", " ")
    )
    seed = f"; it needs --seed {args.seed}" if args.seed else ""
    write_text(path, f"{write_document(shrinker.data)}# Shrunk from {origin}{seed}\n")
    print(printable(write_document(shrinker.data)))
    print(*explain_case(shrinker.record), sep="\n")
    stopped = ", which is the limit (--max-tries)" if shrinker.tries >= args.max_tries else ""
    print(printable(f"\nwrote {path} after {shrinker.tries} tries{stopped}"))
    return 0
