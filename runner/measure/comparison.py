"""What is put before the judge."""

from dataclasses import dataclass, field

from runner.dtypes import DType
from runner.errors import CaseStopped
from runner.expr.formula import SHARED_NOISE
from runner.measure.lazy import Lazy, NotJudged
from runner.measure.noise import Noise, NoNoise
from runner.spec.standard import Standard
from runner.tensors.array import Array, Mask


class UnusableBaseline(NotJudged):
    """The baseline could not be computed, or is not finite where the golden is."""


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
    noise: Noise | None = None  # None where there is no formula to trace
    arithmetic: str = "wide"  # whose noise the formulas read
    unwritten: Lazy[int] = field(default_factory=Lazy)  # how many elements the op is known not to have written

    def deviations(self, source: str) -> Array:
        """The array that a formula reads as `noise` or `shared_noise`. Raises NoNoise."""
        found = self.noise.under.get(self.arithmetic) if self.noise else None
        array = found.shared.get() if found and source == SHARED_NOISE else None
        if found and array is None:  # which is also the most that can be shared
            array = found.whole.get()
        if array is None:
            raise NoNoise("there is no golden's formula to work the noise out from")
        return array


@dataclass(frozen=True)
class OutputComparison:
    """A comparison with its output's name and standards."""

    name: str
    standards: tuple[Standard, ...]
    comparison: Comparison | CaseStopped  # or why its values cannot be compared
