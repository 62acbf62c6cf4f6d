"""Describes one aten call as a noise rule sees it.

A rule takes an `AtenCall` and returns the variance of each result, which is the expected square of each element's
error, or None if the result is exact. It gets an operand's variance in one of two ways. `carried` is what the operand
has gathered so far, and suits a call that only moves values. `read` adds the rounding of the operand itself, and suits
a call that computes with it.
"""

import functools
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from runner.dtypes import FP32, FP64, DType
from runner.noise.arithmetic import Arithmetic, Tensor, Variance, nearest, total
from runner.noise.shadow import Shadow
from runner.tensors.torch_bridge import tensors_in, torch
from runner.tensors.torch_private import schema_of


def is_inexact(value: Any) -> bool:
    return isinstance(value, Tensor) and (value.is_floating_point() or value.is_complex())


@functools.cache
def parameters_of(function: Callable[..., Any]) -> dict[str, Any]:
    """Returns an aten operator's parameters in order, with their defaults."""
    return {parameter.name: parameter.default_value for parameter in schema_of(function).arguments}


def by_name(function: Callable[..., Any], args: tuple[Any, ...], kwargs: dict[str, Any]) -> dict[str, Any]:
    """Returns the arguments that a call gives, by their names in the schema."""
    return dict(zip(parameters_of(function), args, strict=False)) | kwargs


@dataclass
class AtenCall:
    """Holds an aten call that has been made, with its `result` and with what is known of its operands."""

    name: str
    function: Callable[..., Any]
    args: tuple[Any, ...]
    kwargs: dict[str, Any]
    result: Any
    arithmetic: Arithmetic
    shadow: Shadow
    inside: bool = False  # It is true for a part of another call's decomposition, which the golden does not spell out.
    results: list[Tensor] = field(init=False)  # These are the tensors of the result.
    operands: list[Tensor] = field(init=False)  # These are the distinct tensors that the call took.

    def __post_init__(self) -> None:
        self.results = tensors_in(self.result)
        self.operands = list({id(t): t for t in tensors_in((*self.args, *self.kwargs.values()))}.values())

    @property
    def out(self) -> Tensor:
        return self.results[0]

    @functools.cached_property
    def named(self) -> dict[str, Any]:
        """Returns the arguments by their names in the schema, with the defaults filled in."""
        return parameters_of(self.function) | by_name(self.function, self.args, self.kwargs)

    def carried(self, t: Tensor) -> Variance:
        """Returns the variance that an operand has gathered so far."""
        variance = self.shadow.variance(t)
        if variance is not None and self.arithmetic.shared and t.numel() > self.out.numel() > 0:
            return variance * (t.numel() / self.out.numel())  # Fewer values are left to average over.
        return variance

    def read(self, operand: Any) -> Variance:
        """Returns the variance of an operand of arithmetic, which has been rounded to be held in a register or stored.

        Rounding counts when a value is used, not when it is made, so a result is not taken to be rounded twice.
        """
        if not isinstance(operand, Tensor):
            error = abs(self.rounded_number(operand) - operand)
            return self.out.new_full((), error**2, dtype=torch.get_default_dtype()) if error > 0 else None
        if not is_inexact(operand) or self.shadow.facts(operand).exact:
            return self.carried(operand)
        arithmetic = self.arithmetic
        rounding = arithmetic.rounding_of(operand, self.held_in)
        if arithmetic.shared and operand.numel() > self.out.numel() > 0:
            rounding *= operand.numel() / self.out.numel()
        carried = self.carried(operand)
        return rounding if carried is None else rounding.add_(carried)

    def read_for_cast(self, operand: Tensor) -> Variance:
        """Does as `read` for an operand that becomes an integer, which some chips do by way of a narrow float."""
        through = self.arithmetic.cast_through if is_inexact(operand) and self._meets_data else None
        return total(self.read(operand), self.arithmetic.rounding_of(operand, through) if through else None)

    def rounded_number(self, number: Any) -> Any:
        """Returns a Python number as the kernel may hold it, or unchanged if it is beyond the format's range."""
        is_count = self.inside and isinstance(number, int)  # The divisor of a mean is a count, for example.
        stored = self.arithmetic.stored if self._meets_data and not is_count else None
        return as_held(number, stored or self.arithmetic.working)

    def again(self, change: Callable[[Any], Any]) -> Any:
        """Makes the same call with each argument, and each item of a list of tensors, passed through `change`."""

        def changed(value: Any) -> Any:
            if isinstance(value, list | tuple) and any(isinstance(item, Tensor) for item in value):
                return [change(item) for item in value]
            return change(value)

        return self.function(*map(changed, self.args), **{key: changed(value) for key, value in self.kwargs.items()})

    def replacing(self, operand: Any, value: Any) -> Any:
        """Makes the same call with another value wherever it took this operand."""
        return self.again(lambda item: value if item is operand else item)

    def origin(self, operand: Any) -> tuple[str, tuple[Any, ...]]:
        """Returns the name and the arguments of the call that made an operand, if that is known."""
        found = self.shadow.facts(operand).origin if isinstance(operand, Tensor) else None
        return found or ("", ())

    @property
    def held_in(self) -> DType:
        """Returns the narrowest format in which the kernel may hold the operands."""
        return self.arithmetic.stored if self.arithmetic.stored and self._meets_data else self.arithmetic.working

    @functools.cached_property
    def _meets_data(self) -> bool:
        """Kernels work out positions and coordinates in full precision, and narrow them only to combine with data."""
        return any(self.shadow.facts(t).from_data for t in self.operands)


@functools.lru_cache(maxsize=1024, typed=True)
def as_held(number: Any, dtype: DType) -> Any:
    """Rounds a number to a format.

    A kernel that is given 0.999 makes 1 - 0.999 itself, and the float64 digits of such a difference give it away.
    """
    if isinstance(number, bool) or dtype is FP64:
        return number
    exact = torch.tensor(number, dtype=torch.complex128 if isinstance(number, complex) else torch.float64, device="cpu")
    if isinstance(number, float) and 0 < number < 0.5 and float(f"{number:.14g}") != number:
        exact = 1 - nearest(1 - exact, FP32) if float(f"{1 - number:.8g}") == 1 - number else exact
    rounded = nearest(exact, dtype).item()
    return rounded if 0 < abs(rounded) < float("inf") and rounded != number else number


Rule = Callable[[AtenCall], Variance | tuple[Variance, ...]]  # A rule gives a variance for each tensor of the result.
