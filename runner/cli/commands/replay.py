"""`runner replay` runs dumped inputs again."""

import argparse
import sys
from dataclasses import replace
from pathlib import Path

from runner.cli import arguments, execution
from runner.errors import BadInput
from runner.load.maps import check_maps
from runner.schedule.run import RunRequest, executing
from runner.spec.select import select
from runner.text import command_line

CONFIGURED = (
    *arguments.STANDARD_KEYS,
    *arguments.IMPORT_KEYS,
    "deny",
    "allow",
    *execution.EXECUTION_KEYS,
    *arguments.LISTING_KEYS,
    "verbose",
    "color",
)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("dumps", nargs="+", metavar="DUMP", help="files that --dump wrote, or their folder")
    arguments.add_imports(parser)
    arguments.add_filters(parser)
    arguments.add_standards(parser)
    execution.add_execution(parser)
    execution.add_outputs(parser)


def run(args: argparse.Namespace) -> int:
    from runner.dumps.lookup import open_dumps, stored_case

    execution.claim_outputs(args)
    with execution.results_file(args) as results, executing(execution.settings_of(args)) as executor:
        dumps, given = open_dumps(args.dumps), execution.options_of(args)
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
            for module in dump.manifest["imports"]:  # A dump never chooses which code runs.
                if module["root"] not in given.choices.modules and module["root"] in case.template.modules:
                    flag = command_line([module.get("flag", "--import"), module["given"]])
                    raise BadInput(f"{dump.path}: this case calls {module['root']}; add {flag}")
        # The rerun of one dump carries the flags of a whole run.
        is_rerun = list(map(Path, args.dumps)) == [dumps[0].path]
        check_maps({case.template for case in cases}, arguments.load_options(args, is_rerun))
        print(*notes, sep="\n", end="\n" * bool(notes), file=sys.stderr)
        given = replace(given, choices=replace(given.choices, seed=dumps[0].manifest["seed"]))
        chosen = select(cases, args.keywords, args.tag, args.ids)
        request = RunRequest(cases, chosen, given, execution.flags_of(args), results=results, inputs=paths)
        return execution.follow(args, executor, request)
