"""runner compare"""

import argparse
import contextlib
import re
from collections import Counter
from pathlib import Path
from typing import Any

from runner.cli import arguments
from runner.dtypes import DType, dtype_named
from runner.errors import BadInput
from runner.judge.arrays import judge_arrays
from runner.load.standards import Catalogue
from runner.report.compare import comparison_record, print_comparison, write_comparison
from runner.results.types import exit_code
from runner.results.verdict import MismatchLimits
from runner.shapes import Shape
from runner.tensors import masks
from runner.tensors.array import Array
from runner.tensors.files import TYPED_SUFFIXES, is_raw, read_array

CONFIGURED = (*arguments.STANDARD_KEYS, *arguments.LISTING_KEYS)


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
    parser.add_argument("actual", type=Path, metavar="ACTUAL", help="the result under test: .npy, .pt or raw bytes")
    parser.add_argument("golden", type=Path, metavar="GOLDEN", help="what it should be, best in a wider dtype")
    parser.add_argument("--baseline", type=Path, metavar="FILE", help="another implementation's result")
    count = arguments.at_least(0)
    for title, flags in {
        "reading the files": (
            ("--dtype", _dtype, "DTYPE", "of ACTUAL, if it is raw or holds another format's codes"),
            ("--golden-dtype", _dtype, "DTYPE", "the same for GOLDEN (default: ACTUAL's)"),
            ("--baseline-dtype", _dtype, "DTYPE", "the same for the baseline (default: ACTUAL's)"),
            ("--shape", _sizes, "N,N", "of the tensor (default: that of a .npy or .pt file, else flat)"),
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
    arguments.add_listing(parser)
    parser.add_argument("--json", action="store_true", help="print the record as JSON instead of text")
    parser.add_argument("--results", type=Path, metavar="FILE", help="write a results file that `runner report` reads")


def run(args: argparse.Namespace) -> int:
    standards = Catalogue(args.standards).resolve(arguments.load_options(args))
    actual, golden, baseline = _read(args)
    verdict = judge_arrays(
        actual,
        golden,
        standards.of_output(actual.dtype.inexact),
        MismatchLimits(args.max_mismatches, args.show_matches),
        baseline=baseline,
        baseline_option="--baseline FILE",
        reduction=args.reduction or 1,
        valid=_valid(args, actual.shape),
        judge_as=args.judge_as,
    )
    record = comparison_record(verdict, args.actual, args.golden)
    print_comparison(record, args.json)
    if args.results:
        write_comparison(args.results, record)
    return exit_code(Counter([verdict.status]))


def _read(args: argparse.Namespace) -> tuple[Array, Array, Array | None]:
    inputs = [path for path in (args.actual, args.golden, args.baseline) if path and path.exists()]
    if args.results and args.results.exists() and any(map(args.results.samefile, inputs)):
        raise BadInput(f"--results {args.results} would overwrite a file that is being compared")
    if is_raw(args.actual) and not args.dtype:
        raise BadInput(f"{args.actual}: a raw file does not say its dtype; give --dtype")

    shape, place = args.shape, (args.golden_strides, args.golden_offset)
    if shape is None and is_raw(args.actual) and not is_raw(args.golden):
        shape = _read_other(args.golden, "golden", args.golden_dtype, args.dtype, None, *place).shape
    actual = read_array(args.actual, args.dtype, shape, args.strides, args.offset)
    _as_stated(actual, args.actual, args.dtype, "for another dtype's tolerances give --judge-as")
    shape = actual.shape if is_raw(args.golden) else args.shape
    golden = _read_other(args.golden, "golden", args.golden_dtype, actual.dtype, shape, *place)
    if args.baseline is None:
        return actual, golden, None
    shape = golden.shape if is_raw(args.baseline) else args.shape
    return actual, golden, _read_other(args.baseline, "baseline", args.baseline_dtype, actual.dtype, shape)


def _read_other(path: Path, role: str, stated: DType | None, like: DType, shape: Shape | None, *place: Any) -> Array:
    """With no dtype stated, the file is taken to hold the result's codes, unless it says otherwise itself."""
    if not stated and like.kind == "integer" and not is_raw(path):
        with contextlib.suppress(BadInput):
            if (own := read_array(path, None, shape, *place)).dtype.name != "uint8":
                return own
    try:
        array = read_array(path, stated or like, shape, *place)
    except BadInput as error:
        assumed = not stated and is_raw(path) and path.is_file()
        raise BadInput(f"{error}{f'; if it is not {like}, give --{role}-dtype' * assumed}") from None
    return _as_stated(array, path, stated, f"leave out --{role}-dtype")


def _as_stated(array: Array, path: Path, dtype: DType | None, fix: str) -> Array:
    if dtype and array.dtype is not dtype:
        raise BadInput(f"{path}: it holds {array.dtype}, not {dtype}; {fix}")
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
    if text.lower().endswith((*TYPED_SUFFIXES, ".bin")):
        stored = read_array(Path(text), dtype_named("int64"))
        if stored.dtype.kind == "integer" and len(stored.shape) == 1:
            return [int(end) for end in stored.values()]
    elif re.fullmatch(r"\[?\s*\d{1,18}([\s,]+\d{1,18})*\s*\]?", text):
        return [int(word) for word in re.findall(r"\d+", text)]
    raise BadInput(f"--group-list takes whole numbers, such as 3,3,8, or a file with one row of them, not {text!r}")
