"""An output's noise, as the judge reads it."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace

from runner.measure.lazy import Lazy, NotJudged
from runner.tensors.array import Array


class NoNoise(NotJudged):
    """Noise cannot be followed through this golden, for the reason given."""


@dataclass(frozen=True)
class Deviations:
    """How far one kind of arithmetic may move each element, as standard deviations. Reading may raise NoNoise."""

    whole: Lazy[Array]
    shared: Lazy[Array]  # the part that does not average out over the tensor
    cause: Lazy[str] = field(default_factory=Lazy)  # the step at which the noise grows most
    head: Lazy[Array] = field(default_factory=Lazy)  # of a large output's first elements, which costs less


@dataclass(frozen=True)
class Noise:
    """The deviations under `wide` arithmetic, and under `steps` if the case has a dtype to store steps in."""

    under: Mapping[str, Deviations]
    names_steps: bool = False  # the case says which steps are stored, so every standard allows those
    doubtful: bool = False  # the golden may leave torch, so ask before judging anything
    no_rule: Lazy[list[str]] = field(default_factory=Lazy)  # the calls whose noise was sampled

    def known(self, change: Callable[[Array], Array] = lambda array: array) -> "Noise":
        """With only what has been computed, each array passed through `change`."""

        def kept(lazy: Lazy[Array]) -> Lazy[Array]:
            return Lazy(known=None if lazy.known is None else change(lazy.known))

        under = {
            name: Deviations(kept(one.whole), kept(one.shared)) for name, one in self.under.items() if one.whole.known
        }
        return replace(self, under=under, doubtful=False, no_rule=Lazy())
