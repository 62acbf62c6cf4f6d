"""runner import"""

import argparse
import io
import os
import sys
from pathlib import Path

from runner.cli import arguments
from runner.convert.csv_reader import read_text
from runner.convert.ttk.table import Converted, convert_table
from runner.errors import BadInput
from runner.imports import find_import
from runner.load.options import LoadOptions
from runner.storage import write_text
from runner.text import at_most, counted, for_log

CONFIGURED = ("imports",)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("file", type=Path, metavar="FILE", help="TTK's end-to-end cases, as CSV")
    parser.add_argument("-o", "--output", type=Path, metavar="YAML", help="write here (default: standard output)")
    parser.add_argument("--force", action="store_true", help="replace the output if it exists")
    parser.add_argument("--encoding", metavar="NAME", help="default: UTF-8, UTF-16 after its mark, or else GBK")
    text = "what a pair in precision_tolerances is; ptol is the share of elements that may miss (default: rtol,ptol)"
    pairs = ("rtol,ptol", "rtol,atol")
    parser.add_argument("--tolerances", choices=pairs, default=pairs[0], metavar="|".join(pairs), help=text)
    arguments.add_imports(parser)


def run(args: argparse.Namespace) -> int:
    output = None if args.output in (None, Path("-")) else args.output
    if output and output.is_dir():
        output /= f"{args.file.stem}.yaml"
    choices = LoadOptions(frozenset(find_import(given).root for given in args.imports))
    text = read_text(args.file, args.encoding)
    converted = convert_table(text, str(args.file), output or Path("cases.yaml"), choices, args.tolerances[-4:])
    if not converted.documents and not converted.refusals:
        raise BadInput(f"{args.file}: there is no row under the header")
    written = _write(converted.parts(), output, args) if converted.documents else []
    _account(converted, args.file, written)
    return 2 if not converted.documents else 1 if converted.refusals else 0


def _write(parts: list[str], output: Path | None, args: argparse.Namespace) -> list[Path]:
    if output is None:
        if len(parts) > 1:
            raise BadInput(
                f"{args.file}: these cases need {len(parts)} files; give -o NAME.yaml, and each gets a number"
            )
        if isinstance(sys.stdout, io.TextIOWrapper):
            sys.stdout.reconfigure(encoding="utf-8")
        print(parts[0], end="", flush=True)
        return []
    paths = [output.with_stem(f"{output.stem}-{n}") for n in range(1, len(parts) + 1)] if parts[1:] else [output]
    for path in paths:
        if os.path.realpath(path) == os.path.realpath(args.file):
            raise BadInput(f"{path} is the table itself; choose another file")
        if os.path.isfile(path) and not args.force:
            raise BadInput(f"{path} exists; choose another file, or replace it with --force")
    for path, part in zip(paths, parts, strict=True):
        write_text(path, part)
    return paths


def _account(converted: Converted, file: Path, written: list[Path]) -> None:
    lines = []
    for note, (first, *others) in converted.notes.items():
        also = f" (also line {', '.join(at_most(list(map(str, others)), 5))})" if others else ""
        lines.append(f"{file}:{first}: note: {note}{also}")
    lines += map(str, converted.refusals)
    rows = counted(len(converted.documents) + len(converted.refusals), "row")
    where = f", into {', '.join(map(str, written))}" if written else ""
    lines.append(f"converted {len(converted.documents):,} of {rows}{where}")
    print(for_log("\n".join(lines)), file=sys.stderr)
