"""runner list"""

import argparse

from runner.cli import options
from runner.report.text import printable

CONFIGURED = options.SUITE_KEYS
add_arguments = options.add_suite


def run(args: argparse.Namespace) -> int:
    cases = options.chosen_cases(args)
    for case in cases:
        print(printable(f"{case.template.file}:{case.template.line}  {case.id}"))
    print(f"{len(cases):,} case(s)")
    return 0 if cases else 5
