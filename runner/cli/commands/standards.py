"""`runner standards` shows the standards and their numbers."""

import argparse
from pathlib import Path
from typing import Any

from runner.bundled import bundled
from runner.errors import InvalidFiles
from runner.load.chips import visible_chips
from runner.load.standards import Catalogue, is_path
from runner.load.yaml_io import read_documents, shown
from runner.report.standards import print_chips, print_standards
from runner.spec.standard import Standard

CONFIGURED = ("standards",)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    text = "a name, a file or '{name: {rtol: 1e-3}}' (default: list them all)"
    parser.add_argument("names", nargs="*", metavar="NAME", help=text)
    parser.add_argument("--all", action="store_true", help="show the numbers and formulas of every standard")
    parser.add_argument("--standards", action="append", default=[], metavar="DIR", help="look for standards here first")
    parser.add_argument("--json", action="store_true", help="print JSON instead of text")


def run(args: argparse.Namespace) -> int:
    catalogue = Catalogue(args.standards)
    files = {name: paths[0] for name, paths in sorted(catalogue.names(Path.cwd()).items())}
    found = [
        (standard, Path(name).resolve() if is_path(name) else files.get(standard.name))
        for name in args.names
        for standard in catalogue.choose(name, origin="NAME")
    ]
    if not args.names:
        found = [(loaded, path) for path in files.values() if (loaded := catalogue.load(path))]
    print_standards([_described(*pair) for pair in found], args.json, args.all or bool(args.names))
    if not (args.names or args.json):
        print_chips(visible_chips(args.standards).values())
    if catalogue.problems:
        raise InvalidFiles(catalogue.problems)
    return 0


def _described(standard: Standard, path: Path | None) -> dict[str, Any]:
    documents = read_documents(path, []) if path else []
    written = documents[0].data if documents else {}
    return {
        "name": standard.name,
        "digest": standard.digest,
        "file": "inline" if not path or not documents else "" if path.parent == bundled("standards") else shown(path),
        "description": standard.description,
        "source": written.get("source", ""),
        "extends": written.get("extends", ""),
        "departures": written.get("departures", []),
        **standard.written,
    }
