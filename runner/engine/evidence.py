"""Sets each output of a running case beside its golden, with evidence that is worked out when the judge asks for it."""

import contextlib
import functools
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import numpy as np

from runner.devices.base import Device
from runner.dtypes import BOOL, FP64, DType
from runner.engine.baseline import Baselines, Stored
from runner.engine.calls import Calls
from runner.errors import CaseStopped
from runner.load.chips import generic_chip
from runner.measure.comparison import Comparison, OutputComparison
from runner.measure.evidence import Blame, Evidence
from runner.noise.blame import blame
from runner.noise.budget import Budget
from runner.noise.record import Unrecordable
from runner.noise.search import Search
from runner.reference.actual import compared
from runner.reference.conditioning import Conditioning
from runner.reference.expected import Expected, ExpectedOutputs
from runner.reference.golden import Golden
from runner.reference.large_noise import LARGE
from runner.reference.noise import Noises
from runner.reference.plainness import is_meant
from runner.reference.ties import jumps, nudged_golden
from runner.results.types import Phase
from runner.spec.chip import Chip
from runner.tensors.array import Array
from runner.tensors.coerce import as_array
from runner.tensors.torch_bridge import torch
from runner.tensors.torch_functions import working_in


class Inquiry:
    """Holds the sources of evidence that a case's outputs share.

    Without `calls`, as in an audit, the op is never called. `earlier` has the noises of a run that may have had the
    same data.
    """

    def __init__(
        self,
        expectations: ExpectedOutputs,
        device: Device,
        stored: Stored | None = None,
        calls: Calls | None = None,
        chip: Chip | None = None,
        earlier: Noises | None = None,
    ) -> None:
        self.expectations, self.calls = expectations, calls
        self.set_phase: Callable[[Phase], None] = calls.set_phase if calls else lambda phase: None
        self.baselines = Baselines(expectations, device, stored)
        self.noises = (
            earlier if earlier and earlier.serves(expectations) else Noises(expectations, chip or generic_chip())
        )
        self._results: list[tuple[Expected, Array]] = []  # These are the op's results, which may be blamed together.
        # The key is False for the forward pass, and True for the gradients.
        self._blames: dict[bool, Blame | None] = {}

    @functools.cached_property
    def conditioning(self) -> Conditioning:
        return Conditioning(self.expectations)

    def of_result(self, expected: Expected, got: Mapping[str, Array | None]) -> OutputComparison:
        try:
            comparison: Comparison | CaseStopped = self.comparison(
                expected, *compared(self.expectations, expected, got)
            )
        except CaseStopped as stop:
            comparison = stop
        if isinstance(comparison, Comparison):
            self._results.append((expected, comparison.actual))
        return OutputComparison(expected.ref.name, expected.standards, comparison)

    def blame(self, expected: Expected, actual: Array, arithmetic: str) -> Blame | None:
        """Looks for one mistake that explains all the outputs of a pass.

        Gradients add nothing once the forward pass is wrong.
        """
        backward = expected.ref.is_gradient
        if not any(result is actual for _, result in self._results) or (backward and False in self._blames):
            return None
        if backward not in self._blames:
            self._blames[backward] = None
            others = [pair for pair in self._results if pair[0].ref.is_gradient == backward and pair[0] is not expected]
            with _examining():
                budget = self.noises.budget([(expected, actual), *others], arithmetic)
                self._blames[backward] = blame(budget) if budget else None
        return self._blames[backward]

    @functools.cached_property
    def _nudged(self) -> list[Golden]:
        return [nudged_golden(self.expectations, sign) for sign in (1, -1)]

    def ties(self, expected: Expected) -> Array | None:
        with contextlib.suppress(CaseStopped):
            found = jumps(*(as_array(golden.expected(expected.ref)).values() for golden in self._nudged))
            return Array(found, BOOL) if found.shape == expected.golden.shape and found.any() else None
        return None

    def comparison(self, expected: Expected, actual: Array, dtype: DType) -> Comparison:
        evidence = _OfOutput(self, expected, actual, dtype)
        return Comparison(
            actual, expected.golden, dtype, expected.judge_as or dtype, expected.k, expected.valid, evidence
        )


class _OfOutput(Evidence):
    """Answers the judge's questions about one output of a running case."""

    def __init__(self, inquiry: Inquiry, expected: Expected, actual: Array, dtype: DType) -> None:
        super().__init__()
        self._inquiry, self._expected, self._actual, self._dtype = inquiry, expected, actual, dtype
        self._budgets: dict[str, Budget | None] = {}
        self.arithmetics = inquiry.noises.arithmetics(expected)
        self.names_steps = bool(inquiry.expectations.template.baseline.rounded_steps)

    def for_another(self, actual: Array) -> Evidence:
        return _OfOutput(self._inquiry, self._expected, actual, self._dtype)

    def find(self, question: str, *arithmetic: str) -> Any:
        inquiry, expected = self._inquiry, self._expected
        inquiry.set_phase(Phase.BASELINE if question == "baseline" else Phase.GOLDEN)
        try:
            match question:
                case "baseline":
                    return inquiry.baselines.of(expected, self._actual, self._dtype)
                case "sensitivity" | "fan_in" | "drift":
                    return getattr(inquiry.conditioning, question)(expected)
                case "shared_noise":  # The record knows it exactly, and only a golden without a record needs a trace.
                    if (share := self._examined("shared", *arithmetic)) is None:
                        return inquiry.noises.noise(expected, arithmetic[0], shared=True)
                    return Array(np.asarray(self.noise(*arithmetic).values() * share), FP64)
                case "blame":
                    return inquiry.blame(expected, self._actual, *arithmetic)
                case "directions" | "harm" | "excess":
                    return self._examined(question, *arithmetic)
                case "confirmed_noise":
                    in_order = inquiry.noises.noise(expected, arithmetic[0], in_order=True)
                    factor, least = self._examined(question, *arithmetic) or (1, torch.empty(0))
                    return _raised(self.noise(*arithmetic), in_order, factor, least)
                case "unwritten":
                    return inquiry.calls and inquiry.calls.count_unwritten(inquiry.expectations, expected)
                case "ties":
                    return None if inquiry.expectations.inputs.elements >= LARGE else inquiry.ties(expected)
                case "is_meant":
                    return is_meant(inquiry.expectations, expected)
                case _:
                    return getattr(inquiry.noises, question)(expected, *arithmetic)
        finally:
            inquiry.set_phase(Phase.JUDGE)

    def _examined(self, question: str, arithmetic: str) -> Any:
        noises, known = self._inquiry.noises, self._budgets
        with _examining():
            if arithmetic not in known:
                known[arithmetic] = noises.budget([(self._expected, self._actual)], arithmetic)
            budget = known[arithmetic]
            if budget and question == "directions":
                return Search(budget).directions()
            return budget and getattr(budget.tightened if question == "excess" else budget, question)()
        return None


@contextlib.contextmanager
def _examining() -> Iterator[None]:
    """Works in float64, and ends the block quietly if the golden cannot be recorded and so gives no evidence."""
    with contextlib.suppress(Unrecordable), working_in(torch.float64):
        yield


def _raised(noise: Array, in_order: Array, factor: float, least: torch.Tensor) -> Array | None:
    """Returns the noise raised to its confirmed size, or None if that is nowhere much larger.

    `least` may cover only the first elements.
    """
    before = noise.values().reshape(-1)
    after = np.maximum(before * factor, in_order.values().reshape(-1))
    after[: len(least)] = np.maximum(after[: len(least)], least.numpy())
    return Array(after.reshape(noise.shape), FP64) if (after > 1.25 * before).any() else None
