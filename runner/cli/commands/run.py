"""runner run"""

import argparse
import re
import sys
from pathlib import Path

from runner.cli import arguments, execution, parse
from runner.errors import BadInput
from runner.results.jsonl import Results
from runner.schedule.run import RunRequest, executing
from runner.spec.select import select

CONFIGURED = (*arguments.SUITE_KEYS, *execution.KEYS, "baseline", "cluster")


def _shard(text: str) -> tuple[int, int]:
    found = re.fullmatch(r"(\d+)/(\d+)", text)
    if not found or not 1 <= int(found[1]) <= int(found[2]):
        raise argparse.ArgumentTypeError(f"give I/N with I from 1 to N, such as 2/8, not {text!r}")
    return int(found[1]), int(found[2])


def add_arguments(parser: argparse.ArgumentParser) -> None:
    arguments.add_suite(parser)
    execution.add_execution(parser)
    execution.add_outputs(parser)
    group = parser.add_argument_group("large runs")
    group.add_argument("--resume", action="store_true", help="continue the run in the --results file")
    group.add_argument("--failed", type=Path, metavar="RESULTS", help="only the cases that went wrong in that run")
    group.add_argument("--shard", type=_shard, metavar="I/N", help="only part I of N, counted from 1")
    group.add_argument("--cluster", metavar="ADDRESS", help="run on the workers of this Dask scheduler")
    group.add_argument("--baseline", type=Path, metavar="DUMP", help="take the results in these dumps as the baseline")


def run(args: argparse.Namespace) -> int:
    if args.failed:  # as that run was made, where this command does not say otherwise
        earlier = Results(args.failed)
        args.paths = args.paths or list(dict.fromkeys(record["file"] for record in earlier))
        then = parse(["run", *map(str, earlier.header.get("flags", ()))])[1]
        if args.seed is None:
            args.seed = then.seed
        for name in arguments.STANDARD_KEYS:
            setattr(args, name, getattr(args, name) or getattr(then, name))
    with execution.results_file(args) as results, executing(execution.settings_of(args)) as executor:
        suite = arguments.load_suite(args).cases
        if unknown := set(args.ids).difference(case.id for case in suite):
            raise BadInput(f"--id {min(unknown)}: no case has this id; `runner list` shows them")
        cases = select(suite, args.keywords, args.tag, args.ids)
        if not cases:
            print(f"nothing to run: {len(suite):,} case(s) were found, and none is chosen", file=sys.stderr)
            return 5
        request = RunRequest(
            suite,
            cases,
            execution.options_of(args),
            execution.flags_of(args),
            args.shard,
            results,
            args.resume,
            args.failed,
            args.baseline,
        )
        return execution.follow(args, executor, request)
