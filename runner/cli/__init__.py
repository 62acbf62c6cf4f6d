"""This package is the command line.

Each command is a thin module with `add_arguments(parser)`, and a `run(args)` that returns the exit code.
"""

import argparse
import atexit
import contextlib
import gc
import importlib
import io
import os
import sys
from collections.abc import Sequence
from types import ModuleType

from runner.errors import RunnerError
from runner.version import __version__

# This gives each command's module and its job.
COMMANDS = {
    "run": ("run", "Run cases and judge the results. The word `run` may be left out"),
    "check": ("check", "Validate cases and standards; with --deep, run the goldens and check NPU signatures too"),
    "list": ("list_", "Show the cases that templates expand to"),
    "standards": ("standards", "Show the standards and their numbers"),
    "compare": ("compare", "Judge files that any harness wrote"),
    "judge": ("judge", "Judge dumped outputs under today's standards, and list the verdicts that change"),
    "replay": ("replay", "Run dumped inputs again"),
    "audit": ("audit", "Score standards, or your own cases, against planted faults"),
    "probe": ("probe", "Measure a device's arithmetic, and write it as a chip's file"),
    "shrink": ("shrink", "Find the smallest case that still fails"),
    "report": ("report", "Merge, render and compare stored results"),
    "verify": ("verify", "Run a model, and judge its calls on their real inputs"),
    "capture": ("capture", "Run a model, and write its distinct operator calls as cases"),
    "import": ("import_", "Convert the cases of ATK, TTK, cann-bench or msprobe to YAML"),
}
# These flags add to the team's setting; the others replace it.
_ADDITIVE = ("imports", "standards", "require_standard", "deny", "allow", "watch", "goldens", "map")
_WITHOUT_WORKERS = frozenset({"--in-process", "--cluster", "--help", "-h", "--version"})


def main(argv: Sequence[str] | None = None) -> int:
    atexit.register(gc.freeze)  # Python's last collection would take a tenth of a second.
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")
    try:
        words = list(sys.argv[1:] if argv is None else argv)
        with _head_start(words):
            command, args = parse(words)
            code = int(command.run(args))
        sys.stdout.flush()
        return code
    except RunnerError as error:
        print(error, file=sys.stderr)
        return error.exit_code
    except KeyboardInterrupt:
        print("interrupted", file=sys.stderr)
        return 130
    except BrokenPipeError:  # This happens with `runner list | head`, for example.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141
    except Exception:
        sys.excepthook(*sys.exc_info())
        return 3


def _head_start(words: list[str]) -> contextlib.AbstractContextManager[None]:
    """Importing torch is most of a short run, so where the words look like a run on local workers, it begins now."""
    flags = {word.partition("=")[0] for word in words}
    if not words or (words[0] in COMMANDS and words[0] != "run") or flags & _WITHOUT_WORKERS:
        return contextlib.nullcontext()
    from runner.schedule.forkserver import started_early

    return started_early()


def parse(words: list[str]) -> tuple[ModuleType, argparse.Namespace]:
    """Returns the command's module, and its arguments with the team's defaults filled in."""
    from runner.cli.config import read_config  # This is slow to import, so it comes after the head start.

    named = bool(words) and words[0] in COMMANDS
    name = words.pop(0) if named else "run"
    module, job = COMMANDS[name]
    others = "commands:\n" + "\n".join(f"  {command:<10} {text}" for command, (_, text) in COMMANDS.items())
    parser = argparse.ArgumentParser(
        prog=f"runner {name}" if named else "runner",
        description=f"{job}." if named else "Test the precision of operators, with cases and standards in YAML.",
        epilog=None if named else others,
        formatter_class=argparse.RawDescriptionHelpFormatter,
        allow_abbrev=False,
    )
    parser.add_argument("--version", action="version", version=f"runner {__version__}")
    command = importlib.import_module(f"runner.cli.commands.{module}")
    command.add_arguments(parser)
    program: list[str] = []
    if getattr(command, "TAKES_A_COMMAND", False) and "--" in words:
        # Otherwise argparse would read the program's flags.
        words, program = words[: words.index("--")], words[words.index("--") + 1 :]
    given = parser.parse_intermixed_args(words)

    config = {key: value for key, value in read_config().items() if key in getattr(command, "CONFIGURED", ())}
    lists = {key: config.pop(key) for key, value in list(config.items()) if isinstance(value, list)}
    parser.set_defaults(**config)
    args = parser.parse_intermixed_args(words)
    for key, value in lists.items():
        setattr(args, key, [*getattr(given, key), *value] if key in _ADDITIVE else getattr(given, key) or value)
    args.given = given  # These are the arguments without the team's defaults.
    if program:
        args.command += program
    return command, args
