"""What is put before the judge."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Generic, TypeVar

from runner.dtypes import DType
from runner.errors import CaseStopped
from runner.spec.standard import Standard
from runner.tensors.array import Array, Mask

T = TypeVar("T")


class NotJudged(Exception):
    """There can be no verdict, for the reason given."""


class UnusableBaseline(NotJudged):
    """The baseline could not be computed, or is not finite where the golden is."""


class Lazy(Generic[T]):
    """A value that costs something, computed when a formula first reads it."""

    def __init__(self, compute: Callable[[], T | None] | None = None, known: T | None = None) -> None:
        self._compute, self.known = compute, known

    def get(self) -> T | None:
        if self._compute is not None:
            self.known = self._compute()
            self._compute = None
        return self.known


@dataclass(frozen=True)
class Baseline:
    """Another implementation's result."""

    values: Array
    eps: float  # of the coarsest precision in which it is meant to hold intermediate results
    same_kernel: bool = False


@dataclass(frozen=True)
class Comparison:
    """A result and its golden, with all else that a standard's formulas may read."""

    actual: Array
    golden: Array
    dtype: DType  # the format of the output, which decides `rounded` and overflow
    judge_as: DType  # the format whose tolerances and ulp apply
    k: int = 1
    valid: Mask | None = None
    baseline: Lazy[Baseline] = field(default_factory=Lazy)
    sensitivity: Lazy[Array] = field(default_factory=Lazy)  # without one, |golden| stands in
    fan_in: Lazy[float] = field(default_factory=Lazy)  # without one, infinite
    drift: Lazy[float] = field(default_factory=Lazy)  # without one, 0


@dataclass(frozen=True)
class OutputComparison:
    """A comparison with its output's name and standards."""

    name: str
    standards: tuple[Standard, ...]
    comparison: Comparison | CaseStopped  # or why its values cannot be compared
