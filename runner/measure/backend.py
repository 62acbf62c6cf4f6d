"""The faster back ends share this module. The chunked NumPy evaluator is the reference, and does what they leave."""

from dataclasses import dataclass
from typing import Any

from runner.dtypes import E8M0, FP64, HIFLOAT8
from runner.expr.formula import NOISES
from runner.measure.comparison import Comparison
from runner.measure.program import Program, format_of
from runner.tensors.array import Array


@dataclass
class Partials:
    """This is the part of a pass that a back end has made."""

    shares: list[list[tuple[Any, int]]]  # Each reduction has partial results, each with its count of elements.
    count: int  # The shares cover this many elements.
    left: list[tuple[int, int]]  # The shares do not cover these ranges of elements.


def arrays_of(program: Program, comparison: Comparison) -> dict[str, Array]:
    """Returns the stored arrays that a program reads, by their names in it."""
    arrays = {"actual": comparison.actual, "golden": comparison.golden}
    if "baseline" in program.sources and (baseline := comparison.baseline()):
        arrays["baseline"] = baseline.values
    if "sensitivity" in program.sources and (sensitivity := comparison.evidence.sensitivity()):
        arrays["sensitivity"] = sensitivity
    return arrays | {name: comparison.deviations(name) for name in NOISES if name in program.sources}


def has_plain_formats(program: Program, comparison: Comparison) -> bool:
    """Says whether the program uses only formats in which the faster back ends can round and rank."""
    output, judged = comparison.dtype, comparison.judge_as
    rounding = [format_of(node, output, judged) for node, _, _ in program.steps if node.value]
    if any(dtype in (HIFLOAT8, E8M0) or dtype.is_complex for dtype in (output, judged, *rounding)):
        return False
    return judged is not FP64 or all(node.op != "rank" for node, _, _ in program.steps)
