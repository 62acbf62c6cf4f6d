"""`runner judge` judges dumped outputs under today's standards, and lists the verdicts that change."""

import argparse
import sys
from collections import Counter
from pathlib import Path

from runner.cli import arguments
from runner.cli.deny import add_deny
from runner.results.jsonl import ResultsWriter
from runner.results.types import exit_code
from runner.results.verdict import MismatchLimits

CONFIGURED = (*arguments.STANDARD_KEYS, *arguments.LISTING_KEYS, "deny", "allow")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("dumps", nargs="+", metavar="DUMP", help="files that --dump wrote, or their folder")
    parser.add_argument("--results", type=Path, metavar="FILE", help="write today's verdicts as JSON Lines")
    arguments.add_standards(parser)
    add_deny(parser)
    arguments.add_listing(parser)


def run(args: argparse.Namespace) -> int:
    from runner.dumps.lookup import open_dumps
    from runner.dumps.rejudge import Rejudge
    from runner.report.rejudged import print_changes

    arguments.protect_files(args, ["results"])
    dumps = open_dumps(args.dumps)
    listing = MismatchLimits(args.max_mismatches, args.show_matches)
    rejudge = Rejudge(args.standards, arguments.load_options(args), listing, args.deny)
    records = [rejudge.judge(dump) for dump in dumps]
    print(*rejudge.notes, sep="\n", end="\n" * bool(rejudge.notes), file=sys.stderr)
    if args.results:
        ResultsWriter(args.results, rejudge.header(dumps), records).close()
    print_changes([(dump.record, record) for dump, record in zip(dumps, records, strict=True)])
    return exit_code(Counter(record["status"] for record in records))
