"""`runner list` shows the cases that templates expand to, or the definitions that they can call."""

import argparse
from pathlib import Path

from runner.cli import arguments
from runner.load.definitions import bundled_definitions, definitions_near
from runner.load.fields import listed
from runner.load.standards import Catalogue
from runner.load.suite import find_files
from runner.load.yaml_io import Document
from runner.text import counted, printable

CONFIGURED = arguments.SUITE_KEYS


def add_arguments(parser: argparse.ArgumentParser) -> None:
    arguments.add_suite(parser)
    text = "list the definitions that cases at PATH can call, and what each covers; -k picks some by name"
    parser.add_argument("--definitions", action="store_true", help=text)


def run(args: argparse.Namespace) -> int:
    if args.definitions:
        return _list_definitions(args)
    cases = arguments.chosen_cases(args)
    for case in cases:
        print(printable(f"{case.template.file}:{case.template.line}  {case.id}"))
    print(f"{len(cases):,} case(s)")
    return 0 if cases else 5


def _list_definitions(args: argparse.Namespace) -> int:
    catalogue, choices = Catalogue(), arguments.load_options(args)
    found: dict[tuple[str, str], Document] = {}
    for folder in dict.fromkeys(path.absolute().parent for path in find_files(args.paths)) or [Path.cwd()]:
        finder = definitions_near(folder, catalogue, choices)
        for name in (name for name in finder.names() if all(word.lower() in name.lower() for word in args.keywords)):
            documents = (shelf.get(name) for shelf in (*finder.shelves, *bundled_definitions().shelves))
            if document := next(filter(None, documents), None):
                found[name, document.file] = document
    for _, document in sorted(found.items()):
        lines = [f"{' '.join(str(document.data['define']).split())}  {document.file}:{document.line}"]
        lines += [f"    {' '.join(str(text).split())}" for text in listed(document.data.get("description"))]
        lines += [f"    covers: {condition}" for condition in listed(document.data.get("covers"))]
        lines += [
            f"    only_default: {' '.join(str(text).split())}" for text in listed(document.data.get("only_default"))
        ]
        print(*map(printable, lines), sep="\n")
    print(counted(len(found), "definition"))
    return 0 if found else 5
