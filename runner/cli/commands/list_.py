"""runner list"""

import argparse

from runner.cli import arguments
from runner.text import printable

CONFIGURED = arguments.SUITE_KEYS
add_arguments = arguments.add_suite


def run(args: argparse.Namespace) -> int:
    cases = arguments.chosen_cases(args)
    for case in cases:
        print(printable(f"{case.template.file}:{case.template.line}  {case.id}"))
    print(f"{len(cases):,} case(s)")
    return 0 if cases else 5
