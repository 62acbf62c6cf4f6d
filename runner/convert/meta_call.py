"""This module makes one of torch's calls on tensors that have no values, which is quick at any size."""

import re
import warnings
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from runner.convert.call import widened
from runner.convert.tensors import Tensor
from runner.dtypes import DType, find_dtype
from runner.errors import describe
from runner.expr.allowlist import Place, Refused
from runner.expr.parse import parse
from runner.expr.types import Scope
from runner.recorder.case import leaves
from runner.recorder.operators import operator_of
from runner.tensors.host_tensor import each, items_of
from runner.tensors.torch_bridge import tensors_in, torch, torch_dtype
from runner.tensors.torch_functions import Library
from runner.tensors.torch_private import DispatchMode

_NEEDS_VALUES = re.compile(r"(?i)\bmeta\b|data.dependent|without output_size")
_PRODUCT = re.compile(r"(mm|mv|dot|convolution)$")


@dataclass
class MetaCall:
    """This holds what the call showed. If it has neither a problem nor results, the call needs values to go on."""

    problem: str = ""  # This says why the call cannot be made.
    results: list[Tensor | None] = field(default_factory=list)  # None stands for a result that is no tensor.
    written: list[str] = field(default_factory=list)  # The call writes into these inputs.
    returned: str = ""  # The call gives this input back, and does nothing else.
    is_random: bool = False
    # These are the operators that the call comes to, with their arguments.
    steps: list[str] = field(default_factory=list)


def call_on_meta(text: str, inputs: Mapping[str, Any], place: Place) -> MetaCall:
    """Makes the call in `text`, and says what it showed. `inputs` has a Tensor or a list of them for each name."""
    found = MetaCall()
    try:
        expression = parse(text, Scope(place, frozenset(inputs)))
        scope = {name: each(described, lambda tensor: _empty(tensor, place)) for name, described in inputs.items()}
        with warnings.catch_warnings(action="ignore"), _Watch(found, scope):
            results = leaves(Library("meta").evaluate(expression, scope))
        found.results = [
            Tensor(tuple(result.shape), dtype) if (dtype := _dtype(result)) else None for result in results
        ]
        if len(results) == 1 and not found.steps:
            found.returned = next((name for name, value in scope.items() if value is results[0]), "")
    except Refused as error:
        found.problem = str(error)
    except Exception as error:  # Torch refuses arguments with errors of every class.
        if not (isinstance(error, NotImplementedError) or _NEEDS_VALUES.search(str(error))):
            found.problem = describe(error, 200)
    return found


def _empty(tensor: Tensor, place: Place) -> torch.Tensor:
    dtype = widened(tensor.dtype) if place is Place.GOLDEN else tensor.dtype
    return torch.empty(tensor.shape, dtype=torch_dtype(dtype), device="meta")


def _dtype(result: object) -> DType | None:
    return find_dtype(result.dtype) if torch.is_tensor(result) else None


class _Watch(DispatchMode):
    """This mode notes the operators that a call comes to, what they overwrite and whether they are random."""

    def __init__(self, found: MetaCall, scope: Mapping[str, Any]) -> None:
        super().__init__()  # type: ignore[no-untyped-call]
        self.found = found
        self.names = {tensor.untyped_storage(): name for name, value in scope.items() for tensor in items_of(value)}

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        operator, found = operator_of(func), self.found
        given = operator.bind(args, kwargs or {})
        for tensor in tensors_in([given.get(name) for name in sorted(operator.overwritten(given))]):
            if (name := self.names.get(tensor.untyped_storage())) and name not in found.written:
                found.written.append(name)
        found.is_random |= operator.is_random(given)
        plain = {parameter.name: operator.value_of(parameter.name, given) for parameter in operator.parameters}
        found.steps.append(f"{operator.name}{[value for value in leaves([*plain.values()]) if not _dtype(value)]}")
        if _PRODUCT.search(operator.name) and len({tensor.dtype for tensor in tensors_in(args)}) > 1:
            raise TypeError("the dtypes of a product's operands differ")  # Only real kernels would check this.
        # This overrides whatever device a row asks for.
        on_meta = {"device": torch.device("meta")} if (kwargs or {}).get("device") else {}
        return func(*args, **(kwargs or {}) | on_meta)
