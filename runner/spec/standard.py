"""Defines a resolved precision standard."""

import functools
import hashlib
import json
from dataclasses import dataclass, field, replace
from typing import Any

from runner.dtypes import DType
from runner.expr.formula import EXAMINED, NOISES, Formulas, Node, reads
from runner.results.types import ArithmeticKind

Parameters = dict[str, dict[str, float]]  # The key is a dtype's name, or "all".
OPTIONS = ("nonfinite", "complex", "baseline")


@dataclass(frozen=True)
class Standard:
    """Holds a standard with its `extends` and overrides worked in."""

    name: str
    description: str = ""
    params: Parameters = field(default_factory=dict)
    lets: dict[str, str] = field(default_factory=dict)
    checks: dict[str, str] = field(default_factory=dict)
    sentences: dict[str, str] = field(default_factory=dict)  # They say what a failure means, by the check's name.
    nonfinite: str = "match"
    complex: str = "parts"
    baseline: str = "required"
    arithmetic: tuple[ArithmeticKind, ...] = ()  # The noise of these kinds is tried, in order.
    fallback: "Standard | None" = None  # This judges a golden that has no noise.
    wide_allowance: str = "warn"  # With "fallback", a pass on a wide allowance must be a pass under the fallback too.
    ignores_judge_as: bool = False  # It is imposed on a case, whose `judge_as` therefore does not apply to it.

    @property
    def definition(self) -> dict[str, Any]:
        """Returns everything that can change a verdict, as a standard's file would say it."""
        options: dict[str, Any] = {option: getattr(self, option) for option in OPTIONS}
        if self.arithmetic:
            options["arithmetic"] = [kind.value for kind in self.arithmetic]
        if self.fallback:
            options["fallback"] = self.fallback.definition
        if self.wide_allowance != "warn":
            options["wide_allowance"] = self.wide_allowance
        return {"params": self.params, "let": self.lets, "checks": self.checks, **options}

    @property
    def written(self) -> dict[str, Any]:
        """Returns the definition with the sentences, which change no verdict and so are no part of the digest."""
        words = {"sentences": self.sentences, "fallback": self.fallback and self.fallback.written}
        return self.definition | {key: value for key, value in words.items() if value}

    @functools.cached_property
    def digest(self) -> str:
        return digest_of(self.definition)

    @functools.cached_property
    def parameter_names(self) -> frozenset[str]:
        return frozenset(name for entry in self.params.values() for name in entry)

    @property
    def graph(self) -> dict[str, Node]:
        return _graph(self.parameter_names, tuple(self.lets.items()), tuple(self.checks.items()))

    @functools.cached_property
    def stages(self) -> list[dict[str, Node]]:
        """Returns the checks in stages.

        Those that examine the error's shape cost the most, so they are made only if the others hold.
        """
        late = {name: check for name, check in self.graph.items() if reads(check) & {*EXAMINED}}
        return [{name: check for name, check in self.graph.items() if name not in late}, *filter(None, [late])]

    @functools.cached_property
    def reads(self) -> frozenset[str]:
        return frozenset().union(*map(reads, self.graph.values()))

    @property
    def reads_noise(self) -> bool:
        return bool(self.arithmetic) or not self.reads.isdisjoint(NOISES)

    def parameters(self, dtype: DType) -> dict[str, float] | None:
        """Returns the numbers for one dtype, or None if the standard does not cover it."""
        entry = self.params.get(dtype.name, self.params.get(dtype.real.name))
        covered = dtype.inexact or self.arithmetic  # A whole number that was rounded from a float has noise too.
        if entry is None and (not covered or (self.params and "all" not in self.params)):
            return None
        merged = self.params.get("all", {}) | (entry or {})
        return None if (self.reads & self.parameter_names) - merged.keys() else merged


def digest_of(definition: dict[str, Any]) -> str:
    """The short name by which results refer to a standard's definition."""
    return hashlib.sha256(json.dumps(definition, sort_keys=True).encode()).hexdigest()[:16]


@functools.cache
def _graph(
    parameters: frozenset[str], lets: tuple[tuple[str, str], ...], checks: tuple[tuple[str, str], ...]
) -> dict[str, Node]:
    formulas = Formulas(parameters, dict(lets))
    return {name: formulas.check(text) for name, text in checks}


@dataclass(frozen=True)
class StandardSet:
    """Holds the standards of a case or a comparison: those chosen for it, and those required of it as well."""

    chosen: tuple[Standard, ...]
    required: tuple[Standard, ...] = ()

    def of_output(
        self, inexact: bool, own: tuple[Standard, ...] = (), dtype: DType | None = None
    ) -> tuple[Standard, ...]:
        """Returns all the standards that an output must meet.

        Its `own` replace the chosen ones, but never the required.

        A required standard binds every float output, and any other whose `dtype` it lists.
        """
        required = [standard for standard in self._binding if inexact or (dtype and dtype.name in standard.params)]
        return tuple({standard.digest: standard for standard in (*(own or self.chosen), *required)}.values())

    @functools.cached_property
    def _binding(self) -> tuple[Standard, ...]:
        return tuple(replace(standard, ignores_judge_as=True) for standard in self.required)
