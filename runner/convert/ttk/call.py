"""Tensors without names and attributes with them, put together as a call."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from runner.convert.torch_signatures import Parameter, Signature, signatures_of
from runner.convert.ttk.cells import Code, as_code, as_number
from runner.dtypes import find_dtype

_NUMERIC = re.compile(r"\b(int|SymInt|float|Scalar|bool|Tensor)\b")


@dataclass(frozen=True)
class Binding:
    """Which parameter takes each tensor. Without a signature they go in order, before the attributes."""

    function: str
    signature: Signature | None
    takers: tuple[Parameter, ...]
    attributes: dict[str, Any]

    def call(self, tensors: Sequence[Any], **more: Any) -> str:
        given = self.attributes | {taker.name: tensor for taker, tensor in zip(self.takers, tensors, strict=True)}
        parameters = self.signature.parameters if self.signature else self.takers
        last = max((index for index, parameter in enumerate(parameters) if parameter in self.takers), default=0)
        words = []
        for parameter in parameters[: last + 1]:
            if parameter.keyword_only or parameter.name not in given:
                break
            words.append(as_code(given.pop(parameter.name)))
        words += [f"{name}={as_code(value)}" for name, value in (given | more).items()]
        return f"{self.function}({', '.join(words)})"


def bind(function: str, tensors: Sequence[Any], attributes: Mapping[str, Any]) -> Binding:
    """`tensors` has a list for each list of tensors, and None for each absent one."""
    for signature in signatures_of(function):
        if (takers := _takers(signature, tensors, attributes)) is not None:
            kinds = {parameter.name: parameter.kind for parameter in signature.parameters}
            absent = {one.name: None for one in signature.parameters if _may_be_none(one) and one not in takers}
            coerced = {name: _coerced(name, value, kinds[name]) for name, value in attributes.items()}
            return Binding(function, signature, takers, absent | coerced)
    takers = tuple(Parameter(f"x{index}", "Tensor") for index in range(len(tensors)))
    return Binding(function, None, takers, {name: _coerced(name, value, "") for name, value in attributes.items()})


def _may_be_none(parameter: Parameter) -> bool:
    """Whether it must be passed, but None will do."""
    return not parameter.optional and (parameter.kind.endswith("?") or bool(re.search("None|Optional", parameter.kind)))


def _takers(
    signature: Signature, tensors: Sequence[Any], attributes: Mapping[str, Any]
) -> tuple[Parameter, ...] | None:
    takers = tuple(parameter for parameter in signature.parameters if parameter.is_tensor)[: len(tensors)]
    if len(takers) < len(tensors) or attributes.keys() - {parameter.name for parameter in signature.parameters}:
        return None
    if any(
        tensor is not None and isinstance(tensor, list) != taker.is_list
        for taker, tensor in zip(takers, tensors, strict=True)
    ):
        return None
    unfilled = [one for one in signature.parameters if one not in takers and one.name not in attributes]
    return takers if all(one.optional or _may_be_none(one) for one in unfilled) else None


def _coerced(name: str, value: Any, kind: str) -> Any:
    """TTK lets text stand for a number, a dtype or one of torch's constants."""
    if isinstance(value, tuple):
        return tuple(_coerced(name, item, kind) for item in value)
    if not isinstance(value, str):
        return value
    if value == "None":
        return None
    if (dtype := find_dtype(value)) and (
        value.startswith("torch.") or re.search("ScalarType|dtype|_type$", kind + name)
    ):
        return Code(dtype.name)
    if re.fullmatch(r"torch\.\w+", value) or (name == "memory_format" and value.isidentifier()):
        return Code(f"torch.{value.removeprefix('torch.')}")
    return as_number(value) if _NUMERIC.search(kind) and "str" not in kind else value
