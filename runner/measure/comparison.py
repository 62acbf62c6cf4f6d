"""These types are what is put before the judge."""

from dataclasses import dataclass, field, replace

from runner.dtypes import BOOL, DType
from runner.errors import CaseStopped
from runner.expr.formula import SHARED_NOISE
from runner.measure.evidence import Baseline, Evidence
from runner.results.types import ArithmeticKind
from runner.spec.standard import Standard
from runner.tensors.array import Array, Mask


@dataclass(frozen=True)
class Comparison:
    """A comparison is a result and its golden, with the evidence that a standard's formulas may read."""

    actual: Array
    golden: Array
    dtype: DType  # This is the output's format, which decides `rounded` and overflow.
    judge_as: DType  # This format's tolerances and ulp apply.
    k: int = 1
    valid: Mask | None = None
    evidence: Evidence = field(default_factory=Evidence)

    # The fields below say how the judge reads the evidence in this attempt.
    arithmetic: ArithmeticKind = ArithmeticKind.WIDE  # The formulas see the noise of this arithmetic.
    all_shared: bool = False  # This takes all the noise for shared, which is the most generous and spares a trace.
    confirmed: bool = False  # This uses the noise that the record of the golden confirms.
    no_baseline: bool = False  # The baseline has been set aside.
    in_brief: bool = False  # A failure will not be reported, so the first check that fails ends the attempt.

    def baseline(self) -> Baseline | None:
        return None if self.no_baseline else self.evidence.baseline()

    @property
    def known_baseline(self) -> Baseline | None:
        """This is the baseline, if a formula has already read it."""
        return None if self.no_baseline else self.evidence.known.get("baseline")

    def without(self, mask: Array) -> "Comparison":
        """Returns the comparison with these elements left unjudged too."""
        rest = ~mask.codes
        if self.valid:
            rest &= self.valid.read_codes(0, rest.size).reshape(rest.shape)
        return replace(self, valid=Array(rest, BOOL))

    def deviations(self, source: str) -> Array:
        """Returns the array that a formula reads as `noise` or `shared_noise`, or raises NoNoise."""
        if self.confirmed and (noise := self.evidence.confirmed_noise(self.arithmetic)):
            return noise
        if source == SHARED_NOISE and not self.all_shared:
            return self.evidence.shared_noise(self.arithmetic)
        return self.evidence.noise(self.arithmetic)


@dataclass(frozen=True)
class OutputComparison:
    """This is a comparison with its output's name and standards."""

    name: str
    standards: tuple[Standard, ...]
    comparison: Comparison | CaseStopped  # A CaseStopped says why the values cannot be compared.
