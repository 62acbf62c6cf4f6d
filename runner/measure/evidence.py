"""Evidence is what the judge may ask about an output, beyond its values and its golden's."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, cast

import numpy as np

from runner.results.types import ArithmeticKind
from runner.tensors.array import Array

MANY = 32  # This many elements show how noisy a kernel is.
WRITTEN_OUT = 16  # The values of a given tensor with no more elements than this are taken to be chosen on purpose.
ALL_AT_ONCE = "all of them"  # This supposition is tried first, since most failures are explained by none.
SUPPOSING = " with "  # This joins an arithmetic and a supposition into the name of another arithmetic.


class NotJudged(Exception):
    """There can be no verdict, for the reason given."""


class UnusableBaseline(NotJudged):
    """The baseline could not be computed, or is not finite where the golden is."""


class NoNoise(NotJudged):
    """Noise cannot be followed through this golden, for the reason given."""


@dataclass(frozen=True)
class Baseline:
    """A baseline is another implementation's result."""

    values: Array
    eps: float  # This is the eps of the coarsest precision in which it is meant to hold intermediate results.
    same_kernel: bool = False


class Direction(NamedTuple):
    """This says how far the error goes in a direction in which a mistake would push it. All fields share one unit."""

    error: float
    deviation: float  # Rounding gives this standard deviation by chance.
    steady: float  # Roundings that are known to lean, such as a constant's, may add this much.
    of_functions: float  # A common error of one epsilon in each function would add this much.

    def deviations(self, common_error: float) -> float:
        """Returns how many deviations the error goes beyond what steady errors explain."""
        return max(abs(self.error) - self.steady - common_error * self.of_functions, 0) / self.deviation

    def resolution(self, most: float, common_error: float) -> float:
        """Returns the error that would be `most` deviations."""
        return float(f"{most * self.deviation + self.steady + common_error * self.of_functions:.2g}")


class Blame(NamedTuple):
    """This names the step of the golden whose change best explains an error, with a sentence that says how."""

    step: str
    text: str
    is_whole: bool = False  # The change leaves nothing but rounding to explain.
    place: str = ""  # This says where to look, such as "the step `p`". It is empty if there is no choice of steps.
    fits_a_tail: bool = False  # The mistake may lie in a tail block. If it cannot, errors that keep to a tail mislead.


class Evidence:
    """This answers the judge's questions about one output. Most verdicts need few, so none is worked out ahead.

    This class knows only the answers that it is given, and says None to the rest. A running case and a dump each have
    a subclass that can `find` more. `known` holds each answer so far, under the method's name and its arithmetic.
    """

    # The noise of these can be asked for. There are none if there is no formula to trace.
    arithmetics: tuple[ArithmeticKind, ...] = ()
    names_steps = False  # If the case says which steps are stored, every standard allows those.

    def __init__(self, known: Mapping[str, Any] | None = None) -> None:
        self.known = dict(known or {})
        self.failures: dict[str, NotJudged] = {}

    @staticmethod
    def of_noise(noise: Array) -> "Evidence":
        """Returns evidence that holds nothing but this noise, as that of `wide` arithmetic."""
        evidence = Evidence({f"noise {ArithmeticKind.WIDE}": noise})
        evidence.arithmetics = (ArithmeticKind.WIDE,)
        return evidence

    def baseline(self) -> Baseline | None:
        """Returns the baseline, if there is one. Raises UnusableBaseline if it cannot be computed."""
        return cast(Baseline | None, self._ask("baseline"))

    def sensitivity(self) -> Array | None:
        """Returns how far each element moves for a relative change in the inputs."""
        return cast(Array | None, self._ask("sensitivity"))

    def fan_in(self) -> float | None:
        """Estimates how many terms each element sums."""
        return cast(float | None, self._ask("fan_in"))

    def drift(self) -> float | None:
        """Returns how far a float32 sum of `fan_in` of the inputs' values strays, in roundings."""
        return cast(float | None, self._ask("drift"))

    def noise(self, arithmetic: str) -> Array:
        """Returns how far this arithmetic may move each element, as a standard deviation, or raises NoNoise."""
        if (found := self._ask("noise", arithmetic)) is None:
            raise NoNoise("there is no golden's formula to work the noise out from")
        return cast(Array, found)

    def shared_noise(self, arithmetic: str) -> Array:
        """Returns the part of the noise that does not average out over the tensor, or all of it if that is unknown."""
        return cast(Array, self._ask("shared_noise", arithmetic) or self.noise(arithmetic))

    def first_noise(self, arithmetic: str) -> Array | None:
        """Returns the noise of a large output's first elements, which costs less than that of them all."""
        return cast(Array | None, self._ask("first_noise", arithmetic))

    def least_noise(self, arithmetic: str) -> Array | None:
        """Returns a lower bound on the noise, if there is one that costs far less than the noise itself."""
        return cast(Array | None, self._ask("least_noise", arithmetic))

    def directions(self, arithmetic: str) -> list[Direction]:
        """Returns the likeliest directions of a mistake. The first is a factor's, so it is in shares of the result."""
        return [Direction(*map(float, numbers)) for numbers in self._ask("directions", arithmetic) or ()]

    def harm(self, arithmetic: str) -> float:
        """Returns what one step that the kernel stores costs, as a multiple of rounding the inputs and the result."""
        return float(self._ask("harm", arithmetic) or 0)

    def excess(self, arithmetic: str) -> float:
        """Returns the error's size, relative to the exact noise of the golden's own steps."""
        return float(self._ask("excess", arithmetic) or 0)

    def confirmed_noise(self, arithmetic: str) -> Array | None:
        """Returns the noise, raised where errors that the elements' terms share enlarge it, or None if they do not."""
        return cast(Array | None, self._ask("confirmed_noise", arithmetic))

    def blame(self, arithmetic: str) -> Blame | None:
        """Returns the step that best explains the error, or None if the evidence is unclear."""
        return Blame(*found) if (found := self._ask("blame", arithmetic)) else None

    def noisiest_step(self, arithmetic: str) -> str | None:
        """Says where in the golden the noise grows most."""
        return cast(str | None, self._ask("noisiest_step", arithmetic))

    def no_rule(self) -> list[str]:
        """Returns the golden's calls whose noise had to be sampled."""
        return cast(list[str], self._ask("no_rule") or [])

    def suppositions(self) -> list[str]:
        """Returns what would widen the noise: switches that the case leaves off, and sentences on other chips."""
        return list(self._ask("suppositions") or [])

    def known_limits(self) -> list[tuple[str, float, float]]:
        """Returns the limits of the chip's library that this case meets.

        Each is a sentence, a relative error and an absolute error.
        """
        return list(self._ask("known_limits") or [])

    def supposing(self, arithmetic: str, supposition: str) -> "Evidence":
        """Returns the evidence under that arithmetic alone, as it would be if the supposition held."""
        return _Supposing(self, arithmetic + SUPPOSING + supposition)

    def undefined(self, arithmetic: str) -> Array | None:
        """Returns a mask of the elements that the chip may make NaN or Inf by flushing a divisor, if there are any."""
        return cast(Array | None, self._ask("undefined", arithmetic))

    def unwritten(self) -> int:
        """Returns how many elements the op never wrote, as another call of it shows."""
        return cast(int, self._ask("unwritten") or 0)

    def ties(self) -> Array | None:
        """Returns a mask of the elements that a tie or a jump of the golden decides, if there are any."""
        return cast(Array | None, self._ask("ties"))

    def is_meant(self) -> bool:
        """Says whether a golden that is constant, tiny or NaN is so because the case asks for such data."""
        return bool(self._ask("is_meant"))

    def pool(self, name: str, arithmetic: str, others: Sequence["Evidence"]) -> None:
        """Takes in how far the output `name` is off by a factor on other draws. Only chance averages out over those."""
        draws = [found[0] for evidence in (self, *others) if (found := evidence.directions(arithmetic))]
        draws = [draw for draw in draws if 0 < draw.deviation < math.inf]
        if draws:
            weights = [draw.deviation**-2 for draw in draws]
            error, _, steady, of_functions = map(float, np.average(draws, 0, weights))
            pooled = Direction(error, sum(weights) ** -0.5, steady, of_functions)
            way = f"{100 * abs(error):.2g} % too {'large' if error > 0 else 'small'}"
            self.known[f"directions {arithmetic}"] = [pooled, *self.directions(arithmetic)]
            self.known[f"blame {arithmetic}"] = name, f"over {len(draws)} draws of the inputs, `{name}` is {way}"
            self.known["suppositions"] = []  # Each supposition would be tried on one draw, which passes anyway.

    def find(self, question: str, *arithmetic: str) -> Any:
        """Works out the answer to the method of this name."""

    def for_another(self, actual: Array) -> "Evidence":
        """Returns the evidence about another result for the same output, such as one with a planted fault."""
        return self.so_far()

    def so_far(self, change: Callable[[Array], Array] = lambda array: array) -> "Evidence":
        """Returns only the answers needed so far, each array passed through `change`, to judge another result by."""
        known: dict[str, Any] = {
            key: change(value) if isinstance(value, Array) else value for key, value in self.known.items()
        }
        if baseline := known.get("baseline"):
            known["baseline"] = replace(baseline, values=change(baseline.values), same_kernel=False)
        other = Evidence(
            {
                key: value
                for key, value in known.items()
                if not key.startswith(
                    ("first_noise", "least_noise", "shared_noise", "directions", "harm", "excess", "confirmed_noise")
                )
            }
        )
        other.arithmetics = tuple(kind for kind in self.arithmetics if known.get(f"noise {kind}"))
        other.names_steps = self.names_steps
        return other

    def _ask(self, *question: str) -> Any:
        key = " ".join(question)
        if key in self.failures:
            raise self.failures[key]
        if key not in self.known:
            try:
                self.known[key] = self.find(*question)
            except NotJudged as reason:
                self.failures[key] = reason
                raise
        return self.known[key]


class _Supposing(Evidence):
    """This passes each question on to the real evidence, under an arithmetic that includes a supposition."""

    arithmetics = (ArithmeticKind.WIDE,)

    def __init__(self, real: Evidence, arithmetic: str) -> None:
        super().__init__()
        self._real, self._arithmetic = real, arithmetic

    def find(self, question: str, *arithmetic: str) -> Any:
        return self._real._ask(question, *[self._arithmetic][: len(arithmetic)])
