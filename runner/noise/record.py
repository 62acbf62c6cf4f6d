"""Holds a golden as a fixed list of plain steps, which can be run again with one step made otherwise.

Each tensor has a numbered slot, and each step names the slots that it reads and fills. The record holds no variances.
It says only which steps round, from which `adjoint` works out their noise.
"""

import functools
import math
from collections.abc import Callable, Collection, Hashable, Mapping
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

from runner.dtypes import DType
from runner.noise.arithmetic import Tensor
from runner.tensors.torch_bridge import tensors_in

# A change gives a step's result from its arguments, in place of the step's function.
Change = Callable[["Step", list[Any]], Any]

_CORRECTLY_ROUNDED = frozenset({"add", "sub", "rsub", "mul", "div", "input", "store", "round_to"})


class Unrecordable(Exception):
    """The golden does something that its steps do not show, or is too large."""


class Slot(NamedTuple):
    """Stands for a tensor among a step's arguments."""

    number: int


@dataclass(frozen=True)
class Label:
    """Says where a step comes from, as the golden's author would say."""

    step: str  # This is the name of the golden's step, or a file and a line.
    is_named: bool = False
    is_gradient: bool = False
    is_inner: bool = False  # It is true for a part of that step's work, rather than its value.


@dataclass(frozen=True)
class Step:
    """Describes one aten call. `kind` says what it does to rounding errors:

    - `view` and `move` only pass them on, and `write` copies them into another tensor.
    - `rounds` adds one of its own, and so does `adds`, which sums `count` terms for each element.
    - `terms` is no call of the golden's: it marks the operand whose elements the next step sums along `axes`.
    """

    name: str
    kind: str
    function: Callable[..., Any]
    args: tuple[Any, ...]
    kwargs: Mapping[str, Any]
    results: tuple[int, ...]  # These are slot numbers.
    site: Hashable = None  # It is the same for each turn of a loop.
    label: Label | None = None
    from_data: bool = True  # It is false for a step that is made of constants and positions alone.
    held_in: DType | None = None  # The case says that the kernel keeps the result in this format.
    count: int = 1
    of_products: bool = True  # The terms are products, so a matrix unit may add them.
    axes: tuple[int, ...] = ()

    @property
    def is_function(self) -> bool:
        """Returns whether the step is a library function, such as exp, which has steps and an error of its own."""
        return self.kind == "rounds" and self.name not in _CORRECTLY_ROUNDED

    @functools.cached_property
    def operands(self) -> list[int]:
        lists = (
            argument if type(argument) in (list, tuple) else [argument]
            for argument in (*self.args, *self.kwargs.values())
        )
        return [item.number for items in lists for item in items if type(item) is Slot]


@dataclass(frozen=True)
class Record:
    """Holds a golden's steps. `given` has the tensors that no step makes, which are the inputs and constants."""

    steps: tuple[Step, ...]
    given: Mapping[int, Tensor]
    # These are the slots of the float inputs, with the formats in which the kernel gets them.
    inputs: Mapping[int, DType]
    has_jumps: bool  # A rounding could tip a comparison or a floor, which no slope shows.

    def run(
        self,
        changes: Mapping[int, Change] | None = None,
        known: Mapping[int, Tensor] | None = None,
        after: Callable[[int, list[Any], Tensor], None] | None = None,
        wanted: Collection[int] = (),
    ) -> dict[int, Tensor]:
        """Returns the tensor in each slot, and may stop once it has the `wanted` ones.

        `known` is from an earlier run, and all that no change reaches is kept.
        """
        writes, changes = self.has_writes, changes or {}
        values = {slot: t.clone() if writes else t.detach() for slot, t in self.given.items()}
        values |= {} if writes else known or {}
        reached: set[int] = set()
        last = max(wanted) if wanted and not writes else math.inf  # Slots are numbered in the order of their steps.
        for index, step in enumerate(self.steps):
            if step.results and step.results[0] > last:
                break
            if known and not writes and index not in changes and reached.isdisjoint(step.operands):
                continue
            args, kwargs = (
                [_filled(argument, values) for argument in step.args],
                {key: _filled(argument, values) for key, argument in step.kwargs.items()},
            )
            if index in changes:
                result = changes[index](replace(step, kwargs=kwargs), args)
            else:
                result = step.function(*args, **kwargs)
            values.update(zip(step.results, tensors_in(result), strict=True))
            reached.update(step.results)
            if after and step.results:
                after(index, args, values[step.results[0]])
        return values

    def moved_into(self, slots: Collection[int]) -> set[int]:
        """Returns these slots, and those whose values reach them unchanged."""
        found = set(slots)
        for step in reversed(self.steps):
            if step.kind in ("view", "move") and not found.isdisjoint(step.results):
                found.update(step.operands)
        return found

    @functools.cached_property
    def has_writes(self) -> bool:
        return any(step.kind == "write" for step in self.steps)


def _filled(argument: Any, values: Mapping[int, Tensor]) -> Any:
    """Returns an argument with a tensor in place of each slot."""
    if type(argument) is Slot:
        return values[argument.number]
    return [_filled(item, values) for item in argument] if type(argument) in (list, tuple) else argument
