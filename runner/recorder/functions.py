"""Treats a Python function that has a definition, such as a Triton, pybind or C kernel's wrapper, as an operator."""

import sys
from dataclasses import dataclass
from typing import Any

from runner.load.definitions import DefinedOperator
from runner.recorder.inputs import NotACase
from runner.recorder.operators import Operator, Parameter, import_flag


@dataclass(frozen=True, eq=False)
class Function(Operator):
    """Stands for a Python function of the model. The field `function` holds its definition."""

    def bind(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> dict[str, Any]:
        try:
            return dict(self.function.definition.signature.bind(*args, **kwargs).arguments)
        except TypeError as error:
            raise NotACase(f"the call does not fit its definition: {error}") from None

    def overwritten(self, given: dict[str, Any]) -> frozenset[str]:
        return self.written

    def is_random(self, given: dict[str, Any]) -> bool:
        return bool(self.function.follows)

    def is_its_own_golden(self, device: str) -> bool:
        return False

    def imports(self, start: str) -> list[str]:
        parts = self.symbol.split(".")
        modules = (sys.modules.get(".".join(parts[:end])) for end in range(len(parts) - 1, 0, -1))
        module = next(filter(None, modules), sys.modules["__main__"])
        return [] if parts[0] in ("torch", "torch_npu") else [import_flag(module, start)]


def function_of(defined: DefinedOperator, symbol: str) -> Function:
    parameters = tuple(
        Parameter(parameter.name, parameter.kind is parameter.KEYWORD_ONLY, parameter.kind is parameter.VAR_POSITIONAL)
        for parameter in defined.definition.signature.parameters.values()
    )
    return Function(defined, symbol, symbol, parameters, written=frozenset(defined.definition.mutates))
