"""`runner compare` judges a result against a golden, from files that any harness wrote."""

import argparse
import contextlib
import re
from collections import Counter
from pathlib import Path
from typing import Any, NamedTuple

from runner.cli import arguments
from runner.cli.deny import add_deny
from runner.dtypes import DType, dtype_named
from runner.errors import BadInput
from runner.judge.arrays import Arrays, judge_arrays
from runner.load.standards import Catalogue
from runner.report.compare import print_comparison, write_comparison
from runner.results.types import CaseWarning, exit_code
from runner.results.verdict import MismatchLimits
from runner.results.warning_codes import WarningCode, case_warning
from runner.shapes import Shape, contiguous_strides
from runner.tensors import masks
from runner.tensors.array import Array
from runner.tensors.files import is_raw, read_array, split_name

CONFIGURED = (*arguments.STANDARD_KEYS, *arguments.LISTING_KEYS, "deny", "allow")


class _Source(NamedTuple):
    """A source is a tensor on disk: its file, and its name there if the file holds several."""

    path: Path
    name: str | None

    def __str__(self) -> str:
        return str(self.path) if self.name is None else f"{self.path}:{self.name}"

    @property
    def label(self) -> str:
        return str(_Source(Path(self.path.name), self.name))

    @property
    def is_raw(self) -> bool:
        return is_raw(self.path)

    def read(self, dtype: DType | None, shape: Shape | None = None, *place: Any) -> Array:
        return read_array(self.path, dtype, shape, *place, name=self.name)

    def is_also(self, other: "_Source") -> bool:
        """Says whether two sources are one tensor.

        Call it once both have been read, because a file that then needed no name holds only one tensor.
        """
        return self.path.samefile(other.path) and (self.name == other.name or None in (self.name, other.name))


def _source(text: str) -> _Source:
    file, name = split_name(text)
    return _Source(Path(file), name)


def _sizes(text: str) -> Shape:
    words = re.findall(r"[^\s,x]+", text.strip("[]()"))
    if not all(word.isdecimal() for word in words) or len(words) > 32:
        raise argparse.ArgumentTypeError(f"give up to 32 whole numbers, such as 128,64, not {text!r}")
    return tuple(map(int, words))


def _dtype(text: str) -> DType:
    try:
        return dtype_named(text)
    except BadInput as error:
        raise argparse.ArgumentTypeError(str(error)) from None


def add_arguments(parser: argparse.ArgumentParser) -> None:
    text = "the result under test: raw bytes, .npy, .pt, .npz or .safetensors; FILE:NAME picks one tensor of several"
    parser.add_argument("actual", type=_source, metavar="ACTUAL", help=text)
    parser.add_argument("golden", type=_source, metavar="GOLDEN", help="what it should be, best in a wider dtype")
    parser.add_argument("--baseline", type=_source, metavar="FILE", help="another implementation's result")
    count = arguments.at_least(0)
    for title, flags in {
        "reading the files": (
            ("--dtype", _dtype, "DTYPE", "of ACTUAL, if it is raw or holds another format's codes"),
            ("--golden-dtype", _dtype, "DTYPE", "the same for GOLDEN (default: ACTUAL's)"),
            ("--baseline-dtype", _dtype, "DTYPE", "the same for the baseline (default: ACTUAL's)"),
            ("--shape", _sizes, "N,N", "of the tensor (default: that of a typed file, else flat)"),
            ("--strides", _sizes, "N,N", "ACTUAL is a storage, and this is the view of it, in elements"),
            ("--offset", count, "N", "of that view, in elements"),
            ("--golden-strides", _sizes, "N,N", "the same for GOLDEN (default: it is dense)"),
            ("--golden-offset", count, "N", "of that view, in elements"),
        ),
        "what to judge": (
            ("--reduction", arguments.at_least(1), "K", "how many terms each element sums (default: 1)"),
            ("--judge-as", _dtype, "DTYPE", "the dtype whose tolerances apply, where that is not ACTUAL's"),
            ("--valid", count, "N", "only the first N elements"),
            ("--group-list", str, "N,N|FILE", "only the non-empty groups of this cumulative list"),
        ),
    }.items():
        group = parser.add_argument_group(title)
        for flag, kind, metavar, text in flags:
            group.add_argument(flag, type=kind, metavar=metavar, help=text)
    text = "m: the groups are runs of rows; k: each has an equal share of the tensor (default: as the shape shows)"
    group.add_argument("--split", choices=("m", "k"), help=text)
    arguments.add_standards(parser)
    add_deny(parser)
    arguments.add_listing(parser)
    parser.add_argument("--json", action="store_true", help="print the record as JSON instead of text")
    parser.add_argument("--results", type=Path, metavar="FILE", help="write a results file that `runner report` reads")


def run(args: argparse.Namespace) -> int:
    standards = Catalogue(args.standards).resolve(arguments.load_options(args))
    actual, golden, baseline = _read(args)
    record = judge_arrays(
        Arrays(actual, golden, baseline, args.reduction or 1, _valid(args, actual.shape), args.judge_as),
        standards.of_output(actual.dtype.inexact, dtype=actual.dtype),
        MismatchLimits(args.max_mismatches, args.show_matches),
        "--baseline FILE",
        _doubts_about_the_files(args, actual),
        args.allow,
        args.deny,
    )
    record["id"], record["file"] = f"{args.actual.label} against {args.golden.label}", str(args.actual.path)
    print_comparison(record, args.json)
    if args.results:
        write_comparison(args.results, record)
    return exit_code(Counter([record["status"]]))


def _doubts_about_the_files(args: argparse.Namespace, actual: Array) -> list[CaseWarning]:
    """Warns if the files are empty, or if the result is also the golden or the baseline.

    Two views of one storage are two tensors, unless they lie in the same place.
    """
    if not actual.size and args.shape is None and args.actual.is_raw and args.golden.is_raw:
        return [case_warning(WarningCode.EMPTY, "the files are empty, so no value was compared")]
    dense = contiguous_strides(actual.shape)
    place = (args.strides or dense, args.offset or 0)
    others = {
        "golden": (args.golden, (args.golden_strides or dense, args.golden_offset or 0)),
        "baseline": (args.baseline, (dense, 0)),
    }
    return [
        case_warning(WarningCode.SAME_FILE, f"the result and the {role} are both {args.actual}")
        for role, (source, its_place) in others.items()
        if source and source.is_also(args.actual) and its_place == place
    ]


def _read(args: argparse.Namespace) -> tuple[Array, Array, Array | None]:
    inputs = [source.path for source in (args.actual, args.golden, args.baseline) if source and source.path.exists()]
    if args.results and args.results.exists() and any(map(args.results.samefile, inputs)):
        raise BadInput(f"--results {args.results} would overwrite a file that is being compared")
    if args.actual.is_raw and not args.dtype:
        raise BadInput(f"{args.actual}: a raw file does not say its dtype; give --dtype")

    shape, place = args.shape, (args.golden_strides, args.golden_offset)
    if shape is None and args.actual.is_raw and not args.golden.is_raw:
        shape = _read_other(args.golden, "golden", args.golden_dtype, args.dtype, None, *place).shape
    actual = args.actual.read(args.dtype, shape, args.strides, args.offset)
    _as_stated(actual, args.actual, args.dtype, "for another dtype's tolerances give --judge-as")
    shape = actual.shape if args.golden.is_raw else args.shape
    golden = _read_other(args.golden, "golden", args.golden_dtype, actual.dtype, shape, *place)
    if args.baseline is None:
        return actual, golden, None
    shape = golden.shape if args.baseline.is_raw else args.shape
    return actual, golden, _read_other(args.baseline, "baseline", args.baseline_dtype, actual.dtype, shape)


def _read_other(
    source: _Source, role: str, stated: DType | None, like: DType, shape: Shape | None, *place: Any
) -> Array:
    """Reads the golden or the baseline.

    With no dtype stated, the file is taken to hold the result's codes, unless it says otherwise itself.
    """
    if not stated and like.kind == "integer" and not source.is_raw:
        with contextlib.suppress(BadInput):
            if (own := source.read(None, shape, *place)).dtype.name != "uint8":
                return own
    try:
        array = source.read(stated or like, shape, *place)
    except BadInput as error:
        assumed = not stated and source.is_raw and source.path.is_file()
        raise BadInput(f"{error}{f'; if it is not {like}, give --{role}-dtype' * assumed}") from None
    return _as_stated(array, source, stated, f"leave out --{role}-dtype")


def _as_stated(array: Array, source: _Source, dtype: DType | None, fix: str) -> Array:
    if dtype and array.dtype is not dtype:
        raise BadInput(f"{source}: it holds {array.dtype}, not {dtype}; {fix}")
    return array


def _valid(args: argparse.Namespace, shape: Shape) -> masks.Spans | None:
    if args.group_list is None:
        if args.split:
            raise BadInput("--split says how the groups of --group-list lie; give that too")
        return None if args.valid is None else masks.prefix(args.valid, shape)
    if args.valid is not None:
        raise BadInput("give --valid or --group-list, not both")
    return masks.groups(_group_list(args.group_list), shape, args.split)


def _group_list(text: str) -> list[int]:
    source = _source(text)
    if not source.is_raw or text.lower().endswith(".bin"):
        stored = source.read(dtype_named("int64"))
        if stored.dtype.kind == "integer" and len(stored.shape) == 1:
            return [int(end) for end in stored.values()]
    elif re.fullmatch(r"\[?\s*\d{1,18}([\s,]+\d{1,18})*\s*\]?", text):
        return [int(word) for word in re.findall(r"\d+", text)]
    raise BadInput(f"--group-list takes whole numbers, such as 3,3,8, or a file with one row of them, not {text!r}")
