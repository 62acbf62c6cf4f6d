"""This module puts a row's arguments together as a call, by the function's signature where that is known."""

import functools
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from runner.convert.cells import Code, as_code, as_number
from runner.convert.draft import Draft
from runner.convert.tensors import tensors_in
from runner.convert.torch_signatures import Signature, SignatureParameter
from runner.dtypes import DTYPES, FP64, DType, find_dtype

_NUMERIC = re.compile(r"\b(int|SymInt|float|Scalar|bool|Tensor)\b")


def call_text(function: str, positional: Iterable[Any], keywords: Mapping[str, Any]) -> str:
    words = [*map(as_code, positional), *(f"{name}={as_code(value)}" for name, value in keywords.items())]
    return f"{function}({', '.join(words)})"


def names_in(code: object) -> list[str]:
    """Returns the names of the inputs in what `Draft.add_input` gave."""
    return [str(name) for name in (code if isinstance(code, list) else [code]) if isinstance(name, Code)]


def writes_in_place(function: str) -> bool:
    return function.removesuffix(".default").endswith("_") or function.startswith("aclnn.Inplace")


def widened(value: Any) -> Any:
    """Widens a dtype argument for the golden, since a golden that cast as the op does would be no more precise."""
    if isinstance(value, DType) and value.inexact:
        return DTYPES["complex128"] if value.is_complex else FP64
    return value


@dataclass(frozen=True)
class Binding:
    """A binding says which parameter takes each unnamed tensor. With no signature, they go before the attributes."""

    function: str
    signature: Signature | None
    takers: tuple[SignatureParameter, ...]
    attributes: dict[str, Any]

    @property
    def promotes(self) -> bool:
        return bool(self.signature and self.signature.promotes)

    def as_golden(self) -> "Binding":
        return replace(self, attributes={name: widened(value) for name, value in self.attributes.items()})

    def call(self, draft: Draft, tensors: Sequence[Any], **more: Any) -> str:
        taken = {taker.name: tensor for taker, tensor in zip(self.takers, tensors, strict=True)}
        given = {name: draft.attribute(name, value) for name, value in self.attributes.items() if name not in taken}
        given |= taken
        parameters = self.signature.parameters if self.signature else self.takers
        last = max((index for index, parameter in enumerate(parameters) if parameter.name in taken), default=0)
        positional = []
        for parameter in parameters[: last + 1]:
            if parameter.keyword_only or parameter.name not in given:
                break
            positional.append(given.pop(parameter.name))
        return call_text(self.function, positional, given | more)


def bind(
    function: str, signatures: Iterable[Signature], tensors: Sequence[Any], attributes: Mapping[str, Any]
) -> Binding:
    """Binds by the first signature that fits.

    `tensors` has a list for each list of tensors, and None for each absent one.
    """
    for signature in signatures:
        if (takers := _takers(signature, tensors, attributes)) is not None:
            kinds = {parameter.name: parameter.kind for parameter in signature.parameters}
            absent = {
                parameter.name: None
                for parameter in signature.parameters
                if _needs_none(parameter) and parameter not in takers
            }
            coerced = {name: _coerced(name, value, kinds.get(name, "")) for name, value in attributes.items()}
            return Binding(function, signature, takers, absent | coerced)
    takers = tuple(SignatureParameter(f"x{index}", "Tensor") for index in range(len(tensors)))
    return Binding(function, None, takers, {name: _coerced(name, value, "") for name, value in attributes.items()})


def bind_fewer(
    function: str, signatures: Sequence[Signature], tensors: Sequence[Any], attributes: Mapping[str, Any]
) -> Binding:
    """Binds to a function that may lack some of the attributes. The overload that takes most of them wins."""
    for signature in sorted(signatures, key=lambda overload: len(attributes.keys() - overload.names)):
        known = attributes.keys() if signature.takes_any_keyword else signature.names
        kept = {name: value for name, value in attributes.items() if name in known}
        if (binding := bind(function, [signature], tensors, kept)).signature:
            return binding
    return bind(function, (), tensors, attributes)


def _needs_none(parameter: SignatureParameter) -> bool:
    """Says whether the parameter must be passed, but None will do."""
    return not parameter.optional and parameter.takes_none


def _takers(
    signature: Signature, tensors: Sequence[Any], attributes: Mapping[str, Any]
) -> tuple[SignatureParameter, ...] | None:
    """Returns the parameters that take the tensors, or None if the signature does not fit.

    A parameter with no type takes a tensor, unless an attribute names it and the others are enough.
    """
    possible = [
        parameter
        for parameter in signature.parameters
        if parameter.is_tensor or not (parameter.kind or parameter.keyword_only)
    ]
    unnamed = [parameter for parameter in possible if parameter.is_tensor or parameter.name not in attributes]
    takers = tuple(unnamed if len(unnamed) >= len(tensors) else possible)[: len(tensors)]
    if len(takers) < len(tensors) or (attributes.keys() - signature.names and not signature.takes_any_keyword):
        return None
    for taker, tensor in zip(takers, tensors, strict=True):
        if tensor is not None and taker.kind and isinstance(tensor, list) != taker.is_list:
            return None
    unfilled = [
        parameter for parameter in signature.parameters if parameter not in takers and parameter.name not in attributes
    ]
    return takers if all(parameter.optional or parameter.takes_none for parameter in unfilled) else None


def _coerced(name: str, value: Any, kind: str) -> Any:
    """Converts an attribute's text, which TTK lets stand for a number, a dtype or one of torch's constants."""
    if isinstance(value, tuple):
        return tuple(_coerced(name, item, kind) for item in value)
    if not isinstance(value, str):
        return value
    if value == "None":
        return None
    if (dtype := find_dtype(value)) and (
        value.startswith("torch.") or re.search("ScalarType|dtype|_type$", kind + name)
    ):
        return dtype
    if re.fullmatch(r"torch\.\w+", value) or (name == "memory_format" and value.isidentifier()):
        return Code(f"torch.{value.removeprefix('torch.')}")
    return as_number(value) if _NUMERIC.search(kind) and "str" not in kind else value


@dataclass(frozen=True)
class Argument:
    """This is one of a call's arguments, from a source that lists them in order."""

    name: str  # The name may be empty.
    value: Any  # This is a Tensor, a list that holds tensors, or a plain value with tuples for its sequences.
    by_keyword: bool = False
    has_gradient: bool = False

    @functools.cached_property
    def is_tensor(self) -> bool:
        return any(tensors_in([self.value]))


class OrderedCall:
    """This enters ordered arguments in a draft. Those with no name take one from the first signature that fits."""

    def __init__(self, draft: Draft, arguments: Sequence[Argument], signatures: Iterable[Signature]) -> None:
        self.arguments = arguments
        self.signature, self.parameters = _fitted(arguments, signatures)
        self.names: list[str] = []
        self.codes: list[Any] = []
        for index, (argument, parameter) in enumerate(zip(arguments, self.parameters, strict=True)):
            name = argument.name or (parameter.name if parameter else f"x{index}")
            self.names.append(name)
            if argument.is_tensor:
                self.codes.append(draft.add_input(draft.new_name(name, f"x{index}"), argument.value))
            else:
                self.codes.append(draft.attribute(name, argument.value))

    @property
    def values(self) -> list[Any]:
        return [argument.value for argument in self.arguments]

    def input_names(self, index: int) -> list[str]:
        """Returns the names of the inputs that stand for one argument."""
        return names_in(self.codes[index]) if self.arguments[index].is_tensor else []

    @property
    def mutated(self) -> list[str]:
        """These inputs are marked as written in the schema or given as `out`. With `inplace`, it is the first."""
        if "inplace" in self.names and self.values[self.names.index("inplace")]:
            return self.input_names(0)
        marked = ["!" in parameter.kind if parameter else False for parameter in self.parameters]
        written = [index for index, name in enumerate(self.names) if marked[index] or name == "out"]
        return [name for index in written for name in self.input_names(index)]

    @property
    def differentiated(self) -> list[str]:
        """These are the inputs whose gradients the source asks for, as far as they can have one."""
        wanted = [
            index
            for index, argument in enumerate(self.arguments)
            if argument.has_gradient and all(tensor.dtype.inexact for tensor in tensors_in([argument.value]))
        ]
        return [name for index in wanted for name in self.input_names(index)]

    @property
    def casts(self) -> bool:
        """This is true if an argument asks for a float dtype that the golden would widen."""
        return any(widened(value) is not value for value in self.values)

    def as_listed(self, function: str, golden: bool = False) -> str:
        """Writes the call that the source makes. A tensor that stands at its own position goes without its keyword."""
        positional, keywords = [], {}
        in_place = (
            [parameter.name for parameter in self.signature.parameters if not parameter.keyword_only]
            if self.signature
            else []
        )
        leading = all(argument.by_keyword for argument in self.arguments)
        for index, (argument, code) in enumerate(zip(self.arguments, self._codes(golden), strict=True)):
            leading = leading and argument.is_tensor and in_place[index : index + 1] == [argument.name]
            if argument.by_keyword and not leading:
                keywords[argument.name] = code
            else:
                positional.append(code)
        return call_text(function, positional, keywords)

    def by_position(self, function: str, signatures: Iterable[Signature], golden: bool = False) -> str:
        """Writes a call of another function, whose parameters have other names.

        Those that need a keyword get theirs.
        """
        _, parameters = _fitted([replace(argument, by_keyword=False) for argument in self.arguments], signatures, True)
        positional, keywords = [], {}
        for parameter, code in zip(parameters, self._codes(golden), strict=True):
            if parameter and parameter.keyword_only:
                keywords[parameter.name] = code
            else:
                positional.append(code)
        return call_text(function, positional, keywords)

    def by_name(self, function: str, signatures: Sequence[Signature], golden: bool = False) -> tuple[str, list[str]]:
        """Writes a call with every tensor, and with the other arguments whose names the function has.

        It also returns the names that are left out.
        """
        known = {name for signature in signatures for name in signature.names}
        positional: list[Any] = []
        keywords: dict[str, Any] = {}
        left_out = []
        for argument, name, code in zip(self.arguments, self.names, self._codes(golden), strict=True):
            comes_next = {
                parameter.name for signature in signatures for parameter in signature.parameters[len(positional) :][:1]
            }
            in_order = not keywords and (not positional or name in comes_next)
            if not argument.name or (argument.is_tensor and (name not in known or in_order)):
                positional.append(code)
            elif name in known:
                keywords[name] = code
            else:
                left_out.append(name)
        return call_text(function, positional, keywords), left_out

    def _codes(self, golden: bool) -> list[Any]:
        if not golden:
            return self.codes
        pairs = zip(self.values, self.codes, strict=True)
        return [code if widened(value) is value else widened(value) for value, code in pairs]


def _fitted(
    arguments: Sequence[Argument], signatures: Iterable[Signature], keywords_in_order: bool = False
) -> tuple[Signature | None, Sequence[SignatureParameter | None]]:
    """Returns the first signature that takes the arguments, and the parameter of each argument."""
    for signature in signatures:
        by_name = {parameter.name: parameter for parameter in signature.parameters}
        in_order = (parameter for parameter in signature.parameters if keywords_in_order or not parameter.keyword_only)
        found = [by_name.get(argument.name) if argument.by_keyword else next(in_order, None) for argument in arguments]
        missing = [
            parameter
            for parameter in signature.parameters
            if not (parameter.optional or parameter.takes_none or parameter in found)
        ]
        if not missing and all(map(_takes, found, arguments)):
            return signature, found
    return None, [None] * len(arguments)


def _takes(parameter: SignatureParameter | None, argument: Argument) -> bool:
    if parameter is None:
        return False
    return parameter.is_tensor or not parameter.kind or not argument.is_tensor
