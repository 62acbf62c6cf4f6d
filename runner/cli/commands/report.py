"""`runner report` merges, renders and compares stored results."""

import argparse
import contextlib
import math
from pathlib import Path

from runner.cli import arguments, certifying
from runner.cli.collector import rare_collections
from runner.errors import BadInput
from runner.load.suite import find_files
from runner.report import markdown
from runner.report.diff import diff_runs
from runner.report.files import Reports
from runner.report.terminal import Terminal
from runner.results.jsonl import ResultsWriter
from runner.results.merge import Merged
from runner.schedule.earlier import supersede
from runner.storage import remove_own, write_text

CONFIGURED = ("color", "waivers")
_FORMATS = {
    "html": "one page that works offline",
    "junit": "JUnit XML",
    "markdown": "a summary for a pull request",
    "csv": "a row for each check",
    "results": "the merged results",
}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("paths", nargs="+", metavar="RESULTS", help="files that --results wrote, or folders of *.jsonl")
    text = "an earlier run to compare with; a folder or a quoted glob for its shards"
    parser.add_argument("--against", action="append", default=[], metavar="RESULTS", help=text)
    text = "list a passing error that is this many times what it was (default: 1.25)"
    parser.add_argument("--growth", type=_factor, default=1.25, metavar="FACTOR", help=text)
    parser.add_argument("-v", "--verbose", action="store_true", help="list every case and every change")
    arguments.add_color(parser)
    group = parser.add_argument_group("files to write")
    for name, text in _FORMATS.items():
        group.add_argument(f"--{name}", type=Path, metavar="FILE", help=text)
    certifying.add_certificate(parser)


@rare_collections()
def run(args: argparse.Namespace) -> int:
    _claim_outputs(args)
    paths, earlier_paths = _found(args.paths), _found(args.against)
    merged = Merged(paths)
    certifier = certifying.certifier_for(args, merged.opening.get("plan"))
    diff = diff_runs(Merged(earlier_paths), merged, args.growth) if earlier_paths else None
    files = {"html": args.html, "junit": args.junit, "csv": args.csv}
    reports = merged.read_into(lambda records: Reports(merged.opening, **files, diff=diff).read(records))
    header = merged.header
    if diff:
        earlier_gaps = [f"in the earlier run, {gap}" for gap in diff.earlier.header["gaps"]]
        header = header | {"gaps": header["gaps"] + earlier_gaps}
    changes = diff.lines() if diff else []

    # The files come first, so that a pipe that closes early, as into `head`, loses none.
    if args.results:
        ResultsWriter(args.results, merged.header, merged).close()
    summary = reports.write(header)
    if args.markdown:
        write_text(args.markdown, markdown.render(summary, changes))
    terminal = Terminal(header, args.color, args.verbose, stored=summary)
    for record in merged if args.verbose else ():
        terminal.show(record)
    terminal.finish(changes=changes)
    code = terminal.summary.exit_code
    return certifier.conclude(merged.header, merged, code) if certifier else code


def _claim_outputs(args: argparse.Namespace) -> None:
    """What an earlier report wrote must not stand for this one, even if the results to read are missing."""
    certifying.remove_certificate(args.certificate)
    for flag in _FORMATS.keys() - {"results"}:
        remove_own(flag, getattr(args, flag))
    read = []
    for pattern in (*args.paths, *args.against):
        with contextlib.suppress(BadInput):
            read += _found([pattern])
    arguments.protect_files(args, _FORMATS, read)
    if args.results:
        supersede(args.results)


def _factor(text: str) -> float:
    try:
        if 1 <= float(text) < math.inf:
            return float(text)
    except ValueError:
        pass
    raise argparse.ArgumentTypeError(f"give a factor of 1 or more, not {text!r}")


def _found(given: list[str]) -> list[Path]:
    paths = []
    for pattern in given:
        if not (found := find_files([pattern], (".jsonl",))):
            raise BadInput(f"{pattern}: there is no *.jsonl here; name the files that --results wrote")
        paths += found
    return paths
