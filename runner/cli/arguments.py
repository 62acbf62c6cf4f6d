"""This module defines the flags that several commands share."""

import argparse
import math
import os
import re
from collections.abc import Callable, Collection, Iterable
from pathlib import Path

from runner.cli.other_kinds import check_other_kinds
from runner.errors import BadInput
from runner.imports import find_import
from runner.load import aten
from runner.load.options import LoadOptions
from runner.load.standards import DEFAULT_WITHOUT_NOISE, Catalogue
from runner.load.suite import Suite
from runner.native.command import ExternalProgram, find_program
from runner.plans.expand import load_with_plan
from runner.spec.case import Case
from runner.spec.select import select
from runner.storage import refuse_foreign

# These are the keys of [tool.runner] that each group of flags takes. A command lists its own in CONFIGURED.
STANDARD_KEYS = ("standard", "standards", "require_standard", "default_standard")
IMPORT_KEYS = ("imports", "goldens", "map")
SUITE_KEYS = (*STANDARD_KEYS, *IMPORT_KEYS, "paths", "plan", "mode", "seed", "tag")
LISTING_KEYS = ("max_mismatches", "show_matches")


def at_least(least: int) -> Callable[[str], int]:
    def whole_number(text: str) -> int:
        if not text.isdecimal() or int(text) < least:
            raise argparse.ArgumentTypeError(f"give a whole number, {least} or more, not {text!r}")
        return int(text)

    return whole_number


def seconds(text: str) -> float:
    if not 0 < float(text) < math.inf:
        raise argparse.ArgumentTypeError(f"give a number of seconds above 0, not {text!r}")
    return float(text)


def add_standards(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("standards")
    for flag, metavar, text in (
        ("--standard", "NAME", "use this standard instead of each case's: a name, a file or '{name: {rtol: 1e-3}}'"),
        ("--require-standard", "NAME", "outputs must meet this one too, whatever their cases say"),
        ("--standards", "DIR", "look for standards here first"),
    ):
        group.add_argument(flag, action="append", default=[], metavar=metavar, help=text)
    group.add_argument("--default-standard", metavar="NAME", help="for the cases that name none (default: derived)")


def _program(text: str) -> ExternalProgram:
    try:
        return find_program(text)
    except BadInput as error:
        raise argparse.ArgumentTypeError(str(error).removeprefix("--program ")) from None


def add_imports(parser: argparse.ArgumentParser) -> None:
    text = "a module or file of your own kernels, which cases may then call"
    parser.add_argument("--import", dest="imports", action="append", default=[], metavar="MODULE_OR_FILE", help=text)
    text = "a program, with any launcher and arguments, which cases may then run under that name"
    parser.add_argument("--program", dest="imports", action="append", type=_program, metavar="NAME=COMMAND", help=text)
    for flag, metavar, text in (
        ("--goldens", "DIR", "look for definitions here first"),
        ("--map", "NAMESPACE=MODULE", "run the calls of a namespace, such as torch_npu, on an imported module"),
    ):
        parser.add_argument(flag, action="append", default=[], metavar=metavar, help=text)


def add_filters(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("choosing cases")
    for flag, dest, metavar, text in (
        ("-k", "keywords", "TEXT", "cases whose id holds this text; `and`, `or` and `not` join several"),
        ("--tag", "tag", "TAG", "cases with any of these tags"),
        ("--id", "ids", "ID", "the cases with exactly these ids"),
    ):
        group.add_argument(flag, dest=dest, action="append", default=[], metavar=metavar, help=text)


def add_suite(parser: argparse.ArgumentParser) -> None:
    """Adds all the flags that `load_suite` and `chosen_cases` read."""
    parser.add_argument(
        "paths", nargs="*", metavar="PATH", help="case files, folders or globs; @matmul is a bundled set"
    )
    parser.add_argument("--seed", type=int, help="of all random data (default: 0)")
    parser.add_argument(
        "--plan", metavar="NAME", help="turn each case into many: stress, cann-l0 to cann-l2, or a file"
    )
    text = "run every case in this way, whatever its own `mode`"
    parser.add_argument("--mode", choices=("eager", "compile"), help=text)
    add_imports(parser)
    add_filters(parser)
    add_standards(parser)


def add_listing(parser: argparse.ArgumentParser) -> None:
    text = "list this many of the worst elements (default: 5)"
    parser.add_argument("--max-mismatches", type=at_least(0), default=5, metavar="N", help=text)
    parser.add_argument("--show-matches", action="store_true", help="list as many good elements too")


def add_color(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--color", choices=("auto", "always", "never"), default="auto", help="default: auto")


def protect_files(args: argparse.Namespace, flags: Iterable[str], read: Iterable[Path] = ()) -> None:
    """Refuses a flag that would overwrite a source, a file that has another use, or a file that we did not write."""
    taken = dict.fromkeys(map(os.path.realpath, read), "holds results that are being read")
    for flag in flags:
        if path := getattr(args, flag):
            if path.suffix.lower() in (".yaml", ".yml", ".py", ".toml", ".npz") or path.is_dir():
                raise BadInput(f"--{flag} {path}: that would overwrite a source file or a folder; choose another")
            if use := taken.get(os.path.realpath(path)):
                raise BadInput(f"--{flag} {path}: that file {use}; choose another")
            refuse_foreign(flag, path)
            taken[os.path.realpath(path)] = f"is also given to --{flag}"


def load_options(args: argparse.Namespace, is_part: bool = False) -> LoadOptions:
    """Turns the flags into options for loading.

    A --map need not be used if it is the team's, or if the cases are only a part of those for which it was given.
    """
    modules = frozenset(find_import(given).root for given in getattr(args, "imports", ()))
    mapped = _maps(args)
    is_rerun = getattr(args, "ids", None) or getattr(args, "failed", None)
    asked = {} if is_part or is_rerun else _maps(getattr(args, "given", args))
    return LoadOptions(
        modules,
        tuple(getattr(args, "standard", ())),
        tuple(getattr(args, "require_standard", ())),
        getattr(args, "seed", None) or 0,
        tuple(getattr(args, "goldens", ())),
        tuple(mapped.items()),
        allow=tuple(getattr(args, "allow", ())),
        plan=getattr(args, "plan", None),
        chip=getattr(args, "chip", None),
        default=getattr(args, "default_standard", None)
        or (DEFAULT_WITHOUT_NOISE if getattr(args, "baseline", None) else None),
        mode=getattr(args, "mode", None),
        spare_maps=frozenset(mapped.keys() - asked.keys()),
    )


def _maps(args: argparse.Namespace) -> dict[str, str]:
    """Reads each --map. The first one for a name holds, because flags come before the team's settings."""
    pairs: dict[str, str] = {}
    for text in getattr(args, "map", ()):
        name, _, value = (part.strip() for part in text.partition("="))
        if not (re.fullmatch(r"[\w.-]+", name) and value):
            raise BadInput(f"--map {text}: give a name and what stands for it, as in --map torch_npu=my_port")
        pairs.setdefault(name, value)
    return pairs


def load_suite(args: argparse.Namespace, is_part: bool = False) -> Suite:
    if not args.paths:
        raise BadInput("name the cases, as in `runner cases/matmul/*.yaml`; `runner --help` lists the commands")
    paths = args.paths if args.plan else aten.narrowed(args.paths, args.keywords, args.ids)
    return load_with_plan(paths, Catalogue(args.standards), load_options(args, is_part), check_other_kinds)


def check_ids(ids: Collection[str], cases: Iterable[Case]) -> None:
    if unknown := set(ids).difference(case.id for case in cases):
        raise BadInput(f"--id {min(unknown)}: no case has this id; `runner list` shows them")


def chosen_cases(args: argparse.Namespace) -> list[Case]:
    return select(load_suite(args).cases, args.keywords, args.tag, args.ids)
