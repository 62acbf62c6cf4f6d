"""`runner run` runs cases and judges their results."""

import argparse
import glob
import os
import re
import sys
from pathlib import Path

from runner.certify.intent import intent_of
from runner.cli import arguments, certifying, execution, parse
from runner.errors import BadInput
from runner.load.standards import Catalogue, is_path
from runner.plans.plan import Plan, find_plan
from runner.results.jsonl import Results
from runner.schedule.earlier import EarlierRun
from runner.schedule.run import RunRequest, executing
from runner.spec.select import select

CONFIGURED = (*arguments.SUITE_KEYS, *execution.KEYS, "time", "baseline", "cluster", "watch", "certificate", "waivers")


def _shard(text: str) -> tuple[int, int]:
    found = re.fullmatch(r"(\d+)/(\d+)", text)
    if not found or not 1 <= int(found[1]) <= int(found[2]):
        raise argparse.ArgumentTypeError(f"give I/N with I from 1 to N, such as 2/8, not {text!r}")
    return int(found[1]), int(found[2])


def add_arguments(parser: argparse.ArgumentParser) -> None:
    arguments.add_suite(parser)
    execution.add_execution(parser)
    execution.add_outputs(parser)
    text = "time the op of each passing case, one at a time on a device, for `report --against`"
    parser.add_argument_group("timing").add_argument("--time", action="store_true", help=text)
    group = parser.add_argument_group("large runs")
    group.add_argument("--resume", action="store_true", help="continue the run in the --results file")
    text = "a file or folder whose change makes --resume run the cases again, such as an operator package"
    group.add_argument("--watch", action="append", default=[], metavar="PATH", help=text)
    group.add_argument("--failed", type=Path, metavar="RESULTS", help="only the cases that went wrong in that run")
    group.add_argument("--shard", type=_shard, metavar="I/N", help="only part I of N, counted from 1")
    group.add_argument("--cluster", metavar="ADDRESS", help="run on the workers of this Dask scheduler")
    group.add_argument("--baseline", type=Path, metavar="DUMP", help="take the results in these dumps as the baseline")
    certifying.add_certificate(parser)


def run(args: argparse.Namespace) -> int:
    certifying.remove_certificate(args.certificate)
    execution.claim_outputs(args)
    if args.failed:
        _take_settings(args, EarlierRun(args.failed))
    plan, name = _plan_and_certificate(args)
    watch = [path for given in args.watch for path in _watched_paths(given)]
    with execution.results_file(args) as results, executing(execution.settings_of(args)) as executor:
        suite = arguments.load_suite(args).cases
        arguments.check_ids(args.ids, suite)
        cases = select(suite, args.keywords, args.tag, args.ids)
        if not cases:
            print(f"nothing to run: {len(suite):,} case(s) were found, and none is chosen", file=sys.stderr)
            return 5
        intent = intent_of(plan, suite) if plan else None
        certifier = certifying.certifier_for(args, intent, name)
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
            watch=watch,
            reports=[path for path in (args.junit, args.html) if path],
            plan=intent,
            recheck=plan.data["certificate"].get("recheck") if plan and intent else None,
        )
        if not (certifier and results):
            return execution.follow(args, executor, request)
        return execution.follow(
            args, executor, request, lambda header, code: certifier.conclude(header, Results(results), code)
        )


def _plan_and_certificate(args: argparse.Namespace) -> tuple[Plan | None, Path | None]:
    """Returns the plan and its certificate's default name, and removes a certificate that this run is to replace."""
    if not args.plan:
        return None, None
    plan, name = None, Path(f"{args.results.with_suffix('') if args.results else Path(args.plan).stem}-certificate")
    is_part = args.keywords or args.tag or args.ids or args.shard or args.failed
    try:
        plan = find_plan(args.plan, Catalogue(args.standards))
    finally:
        if not args.certificate and (args.results or not is_part) and (not plan or plan.data.get("certificate")):
            certifying.remove_certificate(name)
    return plan, name


def _take_settings(args: argparse.Namespace, earlier: EarlierRun) -> None:
    """Takes over the earlier run's settings, wherever this command does not say otherwise."""

    def standard_from_here(choice: str) -> str:
        return os.path.abspath(earlier.here(choice)) if is_path(choice) and choice[0] not in "{[" else choice

    args.paths = args.paths or list(dict.fromkeys(record["file"] for record in earlier))
    then = parse(["run", *map(str, earlier.header.get("flags") or ())])[1]
    if not earlier.folder.samefile("."):
        then.standards = list(map(earlier.here, then.standards))
        then.goldens = list(map(earlier.here, then.goldens))
        then.standard = list(map(standard_from_here, then.standard))
        then.require_standard = list(map(standard_from_here, then.require_standard))
    args.plan = args.plan or (then.plan and standard_from_here(then.plan))
    args.chip = args.chip or (then.chip and standard_from_here(then.chip))
    if args.seed is None:
        args.seed = then.seed
    for name in (*arguments.STANDARD_KEYS, "goldens", "deny", "allow", "mode"):
        setattr(args, name, getattr(args, name) or getattr(then, name))


def _watched_paths(given: str) -> list[Path]:
    found = [given] if os.path.exists(given) else sorted(glob.glob(given, recursive=True))
    if not found:
        raise BadInput(f"--watch {given}: no such file or folder")
    return list(map(Path, found))
