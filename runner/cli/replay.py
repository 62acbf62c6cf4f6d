"""runner replay"""

import argparse
import sys
from dataclasses import replace
from pathlib import Path

from runner.cli import options, running
from runner.errors import BadInput
from runner.schedule.run import Plan, executing
from runner.spec.select import select

CONFIGURED = (*options.STANDARD_KEYS, "imports", *running.EXECUTION_KEYS, *options.LISTING_KEYS, "verbose", "color")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("dumps", nargs="+", metavar="DUMP", help="files that --dump wrote, or their folder")
    options.add_imports(parser)
    options.add_filters(parser)
    options.add_standards(parser)
    running.add_execution(parser)
    running.add_outputs(parser)


def run(args: argparse.Namespace) -> int:
    from runner.engine.dumps import open_dumps, stored_case

    with running.results_file(args) as results, executing(running.settings_of(args)) as executor:
        dumps, given = open_dumps(args.dumps), running.options_of(args)
        notes: list[str] = []
        cases = [stored_case(dump, args.standards, given.choices, notes) for dump in dumps]
        paths: dict[tuple[str, str], Path] = {}
        for dump, case in zip(dumps, cases, strict=True):
            if paths.setdefault(dump.key, dump.path) != dump.path:
                raise BadInput(f"{dump.path} and {paths[dump.key]} hold the same case; replay them one at a time")
            if case.template.sequence:
                notes.append(
                    f"{dump.path}: this case is one of a sequence, and a fault that needs the others will not show"
                )
            for module in dump.manifest["imports"]:  # a dump never chooses which code runs
                if module["root"] not in given.choices.modules and module["root"] in case.template.modules:
                    raise BadInput(f"{dump.path}: this case calls {module['root']}; add --import {module['given']}")
        print(*notes, sep="\n", end="\n" * bool(notes), file=sys.stderr)
        given = replace(given, choices=replace(given.choices, seed=dumps[0].manifest["seed"]))
        chosen = select(cases, args.keywords, args.tag, args.ids)
        plan = Plan(cases, chosen, given, running.flags_of(args), results=results, inputs=paths)
        return running.follow(args, executor, plan)
