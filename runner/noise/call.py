"""One aten call, as a rule sees it."""

import functools
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from runner.dtypes import FP32, FP64, DType
from runner.noise.arithmetic import Arithmetic, Tensor, Variance, nearest, total
from runner.noise.shadow import Shadow
from runner.tensors.torch_bridge import tensors_in, torch
from runner.tensors.torch_private import schema_of


def is_inexact(value: Any) -> bool:
    return isinstance(value, Tensor) and (value.is_floating_point() or value.is_complex())


@functools.cache
def parameters_of(function: Any) -> dict[str, Any]:
    """An aten operator's parameters in order, with their defaults."""
    return {one.name: one.default_value for one in schema_of(function).arguments}


@dataclass
class Call:
    """A call that has been made. `result` is what it gave."""

    name: str
    function: Callable[..., Any]
    args: tuple[Any, ...]
    kwargs: dict[str, Any]
    result: Any
    arithmetic: Arithmetic
    shadow: Shadow
    inside: bool = False  # it is part of another call's decomposition, not a step that the golden spells out

    @property
    def out(self) -> Tensor:
        """Its first tensor."""
        return next(tensors_in(self.result))

    @functools.cached_property
    def operands(self) -> list[Tensor]:
        """Each distinct tensor that it took."""
        return list({id(t): t for t in tensors_in((self.args, tuple(self.kwargs.values())))}.values())

    @functools.cached_property
    def named(self) -> dict[str, Any]:
        """Its arguments by the names in its schema, defaults too."""
        parameters = parameters_of(self.function)
        return parameters | dict(zip(parameters, self.args, strict=False)) | self.kwargs

    def carried(self, t: Tensor) -> Variance:
        """The variance that an operand has gathered so far."""
        variance = self.shadow.variance(t)
        if variance is not None and self.arithmetic.shared and t.numel() > self.out.numel() > 0:
            return variance * (t.numel() / self.out.numel())  # fewer values are left to average over
        return variance

    def read(self, operand: Any) -> Variance:
        """The variance of an operand of arithmetic, which has been rounded to be held in a register or stored.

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
        """The same for one that becomes an integer, which some chips do by way of a narrow float."""
        through = self.arithmetic.cast_through if is_inexact(operand) and self._meets_data else None
        return total(self.read(operand), self.arithmetic.rounding_of(operand, through) if through else None)

    def rounded_number(self, number: Any) -> Any:
        """A Python number as the kernel may hold it; but as it is, where the format's range does not reach it."""
        is_count = self.inside and isinstance(number, int)  # such as the divisor of a mean
        stored = self.arithmetic.stored if self._meets_data and not is_count else None
        return as_held(number, stored or self.arithmetic.working)

    def again(self, change: Callable[[Any], Any]) -> Any:
        """The same call with each argument, and each item of a list of tensors, passed through `change`."""

        def changed(value: Any) -> Any:
            if isinstance(value, list | tuple) and any(isinstance(item, Tensor) for item in value):
                return [change(item) for item in value]
            return change(value)

        return self.function(*map(changed, self.args), **{key: changed(value) for key, value in self.kwargs.items()})

    def replacing(self, operand: Any, value: Any) -> Any:
        """The same call with another value wherever it took this operand."""
        return self.again(lambda item: value if item is operand else item)

    def origin(self, operand: Any) -> tuple[str, tuple[Any, ...]]:
        """The name and the arguments of the call that made an operand, if that is known."""
        found = self.shadow.facts(operand).origin if isinstance(operand, Tensor) else None
        return found or ("", ())

    @property
    def held_in(self) -> DType:
        """The narrowest format in which its operands may be."""
        return self.arithmetic.stored if self.arithmetic.stored and self._meets_data else self.arithmetic.working

    @functools.cached_property
    def _meets_data(self) -> bool:
        """Kernels work out positions and coordinates in full precision, and narrow them only to combine with data."""
        return any(self.shadow.facts(t).from_data for t in self.operands)


@functools.lru_cache(maxsize=1024, typed=True)
def as_held(number: Any, dtype: DType) -> Any:
    """The number in a format. A kernel that is given 0.999 makes 1 - 0.999 itself, which float64's digits betray."""
    if isinstance(number, bool) or dtype is FP64:
        return number
    exact = torch.tensor(number, dtype=torch.complex128 if isinstance(number, complex) else torch.float64, device="cpu")
    if isinstance(number, float) and 0 < number < 0.5 and float(f"{number:.14g}") != number:
        exact = 1 - nearest(1 - exact, FP32) if float(f"{1 - number:.8g}") == 1 - number else exact
    rounded = nearest(exact, dtype).item()
    return rounded if 0 < abs(rounded) < float("inf") and rounded != number else number


Rule = Callable[[Call], Variance | tuple[Variance, ...]]  # a variance for each tensor of the result
