"""The commands that execute cases share these flags, and this way of following a run to its reports."""

import argparse
import contextlib
import os
import signal
import sys
import tempfile
import threading
from collections.abc import Callable, Iterator
from pathlib import Path

from runner.cli import arguments
from runner.cli.deny import add_deny
from runner.devices.names import parse_devices
from runner.engine.task import GOLDEN_DEVICES, EngineOptions
from runner.errors import BadInput
from runner.imports import find_import
from runner.load.chips import candidate_chips
from runner.report.terminal import Terminal
from runner.results.jsonl import Results
from runner.results.types import RunHeader
from runner.results.verdict import MismatchLimits
from runner.schedule.earlier import supersede
from runner.schedule.executor import DEFAULT_TIMEOUT, Executor, ExecutorSettings
from runner.schedule.rerun import rerun_flags
from runner.schedule.run import Run, RunRequest
from runner.storage import remove_own, writing
from runner.text import printable

EXECUTION_KEYS = ("device", "jobs", "threads", "timeout", "in_process", "no_guards", "golden_device", "chip")
KEYS = (
    *EXECUTION_KEYS,
    *arguments.LISTING_KEYS,
    "deny",
    "allow",
    "results",
    "junit",
    "html",
    "dump",
    "dump_all",
    "verbose",
    "color",
)


def add_execution(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("execution").add_argument
    add("--device", help="npu, cuda or cpu; npu:0,1 or npu:all or all for several (default: the first that works)")
    text = "the chip whose arithmetic is allowed: a name or a file (default: the one that matches the device)"
    add("--chip", metavar="NAME", help=text)
    add("-j", "--jobs", type=arguments.at_least(1), metavar="N", help="workers (default: one a core, or two a device)")
    add(
        "--threads",
        type=arguments.at_least(1),
        metavar="N",
        help="torch's threads in each worker (default on a CPU: 1)",
    )
    text = f"allowed to an op, and again to its golden, unless the case says (default: {DEFAULT_TIMEOUT:g})"
    add("--timeout", type=arguments.seconds, default=DEFAULT_TIMEOUT, metavar="SECONDS", help=text)
    add("--in-process", action="store_true", help="use no workers, for a debugger; a crash then ends the run")
    add("--no-guards", action="store_true", help="do not check for changed inputs, stray writes or unwritten outputs")
    text = "where goldens, noise and judging run (default: auto, the device if it has float64 and the case is large)"
    add("--golden-device", choices=GOLDEN_DEVICES, default="auto", help=text)


def add_outputs(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("results").add_argument
    add("--results", type=Path, metavar="FILE", help="write JSON Lines, a line for each case as it ends")
    add("--junit", type=Path, metavar="FILE", help="write JUnit XML")
    add("--html", type=Path, metavar="FILE", help="write one self-contained page")
    add("--dump", type=Path, metavar="DIR", help="store the tensors of failing cases, for `judge` and `replay`")
    add("--dump-all", action="store_true", help="with --dump, store passing cases too")
    add("-v", "--verbose", action="store_true", help="show every case")
    add_deny(parser)
    arguments.add_listing(parser)
    arguments.add_color(parser)


def settings_of(args: argparse.Namespace) -> ExecutorSettings:
    request, cluster = parse_devices(args.device), getattr(args, "cluster", None)
    return ExecutorSettings(request, args.jobs, args.threads, args.timeout, args.in_process, cluster)


def options_of(args: argparse.Namespace) -> EngineOptions:
    if args.dump_all and not args.dump:
        raise BadInput("--dump-all needs a folder; name it with --dump")
    if args.dump:
        with writing(args.dump):
            args.dump.mkdir(parents=True, exist_ok=True)
    return EngineOptions(
        choices=arguments.load_options(args),
        imports=tuple(map(find_import, args.imports)),
        guards=not args.no_guards,
        golden_device=args.golden_device,
        listing=MismatchLimits(args.max_mismatches, args.show_matches),
        dump=args.dump,
        dump_all=args.dump_all,
        time=getattr(args, "time", False),
        deny=frozenset(args.deny),
        chips=candidate_chips(args.chip, args.standards),
    )


def flags_of(args: argparse.Namespace) -> list[str]:
    """Returns the flags that can change a verdict."""
    seed, baseline = getattr(args, "seed", None), getattr(args, "baseline", None)
    return rerun_flags(settings_of(args), options_of(args), args.standards, seed, baseline)


def claim_outputs(args: argparse.Namespace) -> None:
    """Call this first, so that what an earlier run wrote cannot pass for the verdict of one that dies."""
    remove_own("junit", args.junit)
    remove_own("html", args.html)
    arguments.protect_files(args, ("results", "junit", "html"))
    continued = args.results if getattr(args, "resume", False) else getattr(args, "failed", None)
    if args.results and not (continued and os.path.realpath(continued) == os.path.realpath(args.results)):
        supersede(args.results)


@contextlib.contextmanager
def results_file(args: argparse.Namespace) -> Iterator[Path | None]:
    """Gives the file to which the records go. It is a scratch file if only the reports at the end need them."""
    if args.results or not (args.junit or args.html or getattr(args, "plan", None)):
        yield args.results
    else:
        with tempfile.TemporaryDirectory(prefix="runner-") as scratch:
            yield Path(scratch, "results.jsonl")


def follow(
    args: argparse.Namespace,
    executor: Executor,
    request: RunRequest,
    conclude: Callable[[RunHeader, int], int] | None = None,
) -> int:
    """Runs the cases, shows their progress, writes the reports and returns the exit code.

    `conclude` has the last word on that code, and is called even for a run that is cut short.
    """
    if getattr(args, "resume", False) and not args.results:
        raise BadInput("--resume continues from a results file; name it with --results")
    run = Run(executor, request)
    terminal = Terminal(run.header, args.color, args.verbose)
    if run.changed:
        print(f"{printable(run.changed)} is new or has changed, so the earlier results no longer hold", file=sys.stderr)
    if run.resumed:
        print(f"{run.resumed:,} case(s) are kept from {request.results}", file=sys.stderr)
    finished = False
    try:
        with _terminating_gently():
            for record in run:
                terminal.add(record)
        finished = True
    finally:
        terminal.finish(interrupted=not finished)
        if request.results and (args.junit or args.html):
            from runner.report.files import Reports

            Reports(run.header, html=args.html, junit=args.junit).read(Results(request.results)).write(run.header)
        code = terminal.summary.exit_code
        code = conclude(run.header, code) if conclude else code
    return code


@contextlib.contextmanager
def _terminating_gently() -> Iterator[None]:
    """SIGTERM, with which CI cancels a job, is taken as Ctrl-C."""
    if threading.current_thread() is not threading.main_thread():
        yield
        return
    before = signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        yield
    finally:
        signal.signal(signal.SIGTERM, before)
