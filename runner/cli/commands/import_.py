"""`runner import` converts the cases of other tools to YAML."""

import argparse
import io
import os
import sys
from collections import Counter, defaultdict
from pathlib import Path

from runner.cli import arguments
from runner.cli.collector import rare_collections
from runner.convert.choices import Choices
from runner.convert.conversion import Converted
from runner.convert.csv_reader import NoTable
from runner.convert.formats import files_in, read_sources
from runner.convert.source import Source
from runner.errors import BadInput
from runner.imports import find_import
from runner.load.folders import has_suffix
from runner.storage import write_text
from runner.text import counted, for_log

CONFIGURED = arguments.IMPORT_KEYS

_GOLDEN = "golden.py"
_PLACES_SHOWN = 6


def add_arguments(parser: argparse.ArgumentParser) -> None:
    text = "cases of ATK, TTK, cann-bench, KernelBench or flashinfer-bench, msprobe's dump.json, or a folder of them"
    parser.add_argument("file", type=Path, metavar="FILE_OR_FOLDER", help=text)
    text = "write to this file, or to a file for each source in this folder (default: standard output)"
    parser.add_argument("-o", "--output", type=Path, metavar="YAML_OR_FOLDER", help=text)
    parser.add_argument("--force", action="store_true", help="replace the output if it exists")
    text = (
        "a function, called with each row's arguments, or an expression over their names; {name} is the row's operator"
    )
    parser.add_argument("--op", metavar="CALL", help=f"what to test: {text}")
    parser.add_argument("--golden", metavar="CALL", help="what it should give, written as for --op")
    text = "for KernelBench and flashinfer-bench: scale the sizes down until no tensor has more than N elements"
    parser.add_argument("--elements", type=arguments.at_least(1), metavar="N", help=text)
    parser.add_argument("--encoding", metavar="NAME", help="default: UTF-8, UTF-16 after its mark, or else GBK")
    text = "what a pair in precision_tolerances is; ptol is the share of elements that may miss (default: rtol,ptol)"
    pairs = ("rtol,ptol", "rtol,atol")
    parser.add_argument("--tolerances", choices=pairs, default=pairs[0], metavar="|".join(pairs), help=text)
    arguments.add_imports(parser)


@rare_collections()
def run(args: argparse.Namespace) -> int:
    from_folder = args.file.is_dir()
    files = files_in(args.file) if from_folder else [args.file]
    output = None if args.output in (None, Path("-")) else args.output
    choices = _choices(args)
    targets: dict[Path, Converted] = {}
    unread, read = [], []
    for file in files:
        target = _target(file, args.file, output, targets)
        try:
            sources = read_sources(file, args.encoding, choices)
            converted = targets.setdefault(target, Converted(target, choices))
            for source in sources:
                converted.add(source)
            read.append(file)
        except BadInput as error:
            if not from_folder:
                raise
            if not isinstance(error, NoTable):
                unread.append(str(error))
    results = list(targets.values())
    if not any(converted.rows or converted.refusals for converted in results) and not unread:
        cause = "no file in it holds cases in a known format" if from_folder else "there is no row under the header"
        raise BadInput(f"{args.file}: {cause}")
    written = _write([converted for converted in results if converted.rows], output is None, read, args)
    lines = [*_notes(results), *(str(refusal) for converted in results for refusal in converted.refusals), *unread]
    if from_folder:
        others = len(files) - len(read) - len(unread)
        lines.append(f"read {counted(len(read), 'file')}; {len(unread):,} could not be read, {others:,} held no cases")
    print(for_log("\n".join([*lines, *_totals(results, written)])), file=sys.stderr)
    if not any(converted.rows for converted in results):
        return 2
    return 1 if unread or any(converted.refusals for converted in results) else 0


def _choices(args: argparse.Namespace) -> Choices:
    """Gathers the choices that the flags make.

    `--import golden.py` names the file of that name beside each source, if there is none in this folder.
    """
    beside = _GOLDEN in args.imports and not os.path.exists(_GOLDEN)
    args.imports = [given for given in args.imports if not (beside and given == _GOLDEN)]
    imports = tuple(map(find_import, args.imports))
    options = arguments.load_options(args)
    return Choices(args.op, args.golden, imports, beside, args.tolerances[-4:], args.elements, options=options)


def _target(file: Path, given: Path, output: Path | None, taken: dict[Path, Converted]) -> Path:
    if output is None:
        return Path("cases.yaml")
    if file == given:
        return output / f"{file.stem}.yaml" if output.is_dir() else output
    if has_suffix(output) and not output.is_dir():
        return output
    mirrored = output / file.relative_to(given)
    target = mirrored.with_suffix(".yaml")
    return mirrored.with_name(f"{mirrored.name}.yaml") if target in taken else target


def _write(results: list[Converted], to_terminal: bool, sources: list[Path], args: argparse.Namespace) -> list[Path]:
    """Writes the cases and returns their files. Every file is checked first, so a refusal leaves nothing written."""
    texts: dict[Path, str] = {}
    for converted in results:
        parts, target = converted.parts(), converted.target
        numbered = [target.with_stem(f"{target.stem}-{n}") for n in range(1, len(parts) + 1)]
        texts |= zip(numbered if parts[1:] else [target], parts, strict=True)
    beside = {path: text for converted in results for path, text in converted.files.items()}
    if to_terminal:
        if beside:
            raise BadInput(f"{args.file}: these cases need their reference in a file beside them; give -o NAME.yaml")
        if len(texts) > 1:
            raise BadInput(
                f"{args.file}: these cases need {len(texts)} files; give -o NAME.yaml, and each gets a number"
            )
        if isinstance(sys.stdout, io.TextIOWrapper):
            sys.stdout.reconfigure(encoding="utf-8")
        print(*texts.values(), end="", flush=True)
        return []
    texts |= beside
    originals = {os.path.realpath(source) for source in sources}
    for path in texts:
        if os.path.realpath(path) in originals:
            raise BadInput(f"{path} is the table itself; choose another file")
        if os.path.isfile(path) and not args.force:
            raise BadInput(f"{path} exists; choose another file, or replace it with --force")
    for path, text in texts.items():
        write_text(path, text)
    return list(texts)


def _notes(results: list[Converted]) -> list[str]:
    """Gives each note once, at the first row that it is about."""
    notes: dict[str, list[tuple[Source, int]]] = defaultdict(list)
    for converted in results:
        for note, rows in converted.notes.items():
            notes[note] += rows
    lines = []
    for note, rows in notes.items():
        source = rows[0][0]
        first, *here = sorted(number for other, number in rows if other is source)
        also = ""
        if len(rows) > _PLACES_SHOWN or len(rows) > len(here) + 1:
            also = f" (also {counted(len(rows) - 1, 'more row')})"
        elif here:
            also = f" (also {source.listed(here)})"
        lines.append(f"{source.place(first)}: note: {note}{also}")
    return lines


def _totals(results: list[Converted], written: list[Path]) -> list[str]:
    kinds: Counter[str] = Counter()
    for converted in results:
        for refusal in converted.refusals:
            kinds[refusal.kind.value] += len(refusal.numbers)
    lines = [f"not converted, {kind}: {counted(count, 'row')}" for kind, count in kinds.most_common()]
    rows = sum(converted.rows for converted in results)
    where = ""
    if len(written) > _PLACES_SHOWN:
        where = f", into {counted(len(written), 'file')} under {os.path.commonpath(written) or '.'}"
    elif written:
        where = f", into {', '.join(map(str, written))}"
    return [*lines, f"converted {rows:,} of {counted(rows + kinds.total(), 'row')}{where}"]
