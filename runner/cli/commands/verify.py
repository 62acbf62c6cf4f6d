"""`runner verify` runs a model, and judges its calls on their real inputs."""

import argparse
import sys
from pathlib import Path

from runner.cli import arguments, execution
from runner.cli.commands.capture import add_recording, how_it_ended
from runner.cli.deny import add_deny
from runner.errors import BadInput
from runner.recorder.session import run_recorded, verifying
from runner.report.verified import report

CONFIGURED = (*arguments.STANDARD_KEYS, "chip", "imports", "goldens", "allow", "deny", "verbose", "color")
TAKES_A_COMMAND = True


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("-o", "--output", metavar="DIR", help="a new folder, for each call that fails as a case with its inputs")
    add_recording(parser)
    add("--every-call", action="store_true", help="judge every occurrence of each call, whole; this is slow")
    text = "a module or file that the definitions call, or that the cases in -o need"
    add("--import", dest="imports", action="append", default=[], metavar="MODULE_OR_FILE", help=text)
    add(
        "--chip", metavar="NAME", help="the chip whose arithmetic is allowed (default: the one that matches the device)"
    )
    arguments.add_standards(parser)
    add = parser.add_argument_group("results").add_argument
    add("--results", type=Path, metavar="FILE", help="write JSON Lines, a line for each distinct call")
    add("--junit", type=Path, metavar="FILE", help="write JUnit XML")
    add("--html", type=Path, metavar="FILE", help="write one self-contained page")
    add("-v", "--verbose", action="store_true", help="show every distinct call")
    add_deny(parser)
    arguments.add_color(parser)


def run(args: argparse.Namespace) -> int:
    execution.claim_outputs(args)
    if not args.command:
        raise BadInput("name the program to verify, as in `runner verify -- python model.py`")
    imports = [given for given in args.imports if isinstance(given, str)]  # A team's programs are of no use here.
    choices = arguments.load_options(args)
    with verifying(args.output, choices, imports, args.standards, args.deny, args.every_call, args.max_size) as session:
        code = run_recorded(args.command, session.options)
        found = session.findings(how_it_ended(code))
    if not found.records and not found.header["gaps"]:
        print("no call was seen: the command must run torch in Python, without -I or -E", file=sys.stderr)
    return report(found, args.results, args.junit, args.html, args.color, args.verbose).exit_code
