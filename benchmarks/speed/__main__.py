"""Times every way of using the runner, each beside its yardstick in the same run, and prints one Markdown table."""

import argparse
import tempfile
from pathlib import Path

import asserting
import growth
import judging
import model_sizes
import reporting
import running
import whole_models
from tabulate import tabulate

# Each part gets an empty folder and the flags, and gives its rows.
PARTS = {
    "small": lambda folder, args: running.against_pytest(folder, 2000, [32, 32], 3, args.rounds),
    "large": lambda folder, args: running.against_pytest(folder, 24, [4096, 4096], 5, args.rounds),
    "raising": lambda folder, args: running.raising(folder, args.rounds),
    "plan": lambda folder, args: running.planned(folder, args.rounds),
    "stress": lambda folder, args: reporting.plan_against_release(folder, args.rounds),
    "aten": lambda folder, args: whole_models.aten(folder, args.rounds),
    "verify": lambda folder, args: whole_models.verify(),
    "assert": lambda folder, args: asserting.against_by_hand(args.k, args.rounds),
    "first": lambda folder, args: running.first_call(folder, args.rounds),
    "compare": lambda folder, args: judging.against_assert_close(args.rounds),
    "judge": lambda folder, args: running.from_dumps(folder, args.rounds),
    "files": lambda folder, args: reporting.against_release(folder, args.rounds),
    "default": lambda folder, args: model_sizes.default_over_cosine(folder),
    "memory": lambda folder, args: model_sizes.memory_of_a_failure(folder),
    "device": lambda folder, args: model_sizes.against_pytest(folder, args.device, 4 if args.device == "cpu" else 1),
    "imports": lambda folder, args: running.without_torch(folder),
    "growth": lambda folder, args: growth.at_ten_times(folder),
    "parent": lambda folder, args: growth.memory_of_the_parent(folder),
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=PARTS, metavar="PART", help=f"{', '.join(PARTS)} (default: all)")
    parser.add_argument("--rounds", type=int, default=3, help="the least time of this many counts")
    parser.add_argument("-k", default="", help="a regular expression for the rows of `assert`")
    parser.add_argument("--device", default="cpu", help="for the part `device`; on a CPU each size is divided by 4")
    args, rows = parser.parse_args(), []
    for part in args.parts:
        with tempfile.TemporaryDirectory() as folder:
            rows += PARTS[part](Path(folder), args)
    print(tabulate(rows, ["Work", "Measured", "Beside it", "Result", "Target"], "github", disable_numparse=True))


if __name__ == "__main__":
    main()
