"""`runner capture` runs a model, and writes its distinct operator calls as cases."""

import argparse
import signal
import sys

from runner.cli import arguments
from runner.errors import BadInput, Unavailable
from runner.recorder.options import DEFAULT_CAP_MIB
from runner.recorder.session import conclude, prepare, run_recorded

CONFIGURED = ("goldens",)
TAKES_A_COMMAND = True


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("-o", "--output", required=True, metavar="DIR", help="a new folder for the cases")
    add(
        "--store-floats", action="store_true", help="keep float inputs' real values; by default they are drawn to match"
    )
    add_recording(parser)


def add_recording(parser: argparse.ArgumentParser) -> None:
    """Adds the arguments that `verify` has too."""
    add = parser.add_argument
    add("command", nargs="*", metavar="-- COMMAND", help="what runs the model, such as `python model.py`")
    text = f"the cap on the tensors that each process stores (default: {DEFAULT_CAP_MIB})"
    add("--max-size", type=arguments.at_least(0), default=DEFAULT_CAP_MIB, metavar="MIB", help=text)
    add("--goldens", action="append", default=[], metavar="DIR", help="look for definitions here first")


def how_it_ended(code: int) -> str:
    """Says how the model's process went wrong, or returns an empty text if it ended well."""
    if code < 0:
        return f"the model was killed by signal {-code} ({signal.strsignal(-code)})"
    return f"the model exited with code {code}" if code else ""


def run(args: argparse.Namespace) -> int:
    if not args.command:
        raise BadInput("name the program to capture, as in `runner capture -o cases -- python model.py`")
    options = prepare(args.output, args.store_floats, args.max_size, args.goldens)
    code = run_recorded(args.command, options)
    captured, is_complete = conclude(options)
    if code:
        print(how_it_ended(code), file=sys.stderr)
    if captured:
        print(captured)
    else:
        print("no operator call was captured: the command must run torch in Python, without -I or -E", file=sys.stderr)
    if code:
        return 128 - code if code < 0 else code
    if not is_complete:
        return Unavailable.exit_code
    return 0 if captured else 5
