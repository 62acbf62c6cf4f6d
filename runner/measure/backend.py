"""The faster back ends share this module. The chunked NumPy evaluator is the reference, and does what they leave."""

from dataclasses import dataclass
from typing import Any

from runner.expr.formula import NOISES
from runner.measure.comparison import Comparison
from runner.measure.program import Program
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
