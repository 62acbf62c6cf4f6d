"""This module reads what a cann-bench task's `proto.yaml` and `golden.py` say about all its cases."""

import functools
import re
from pathlib import Path
from typing import Any

from runner.convert.cells import as_number, field_of, with_tuples
from runner.convert.choices import Choices
from runner.convert.python_files import PythonFile, read_python
from runner.convert.refusal import Kind, Unconvertible
from runner.convert.torch_signatures import Signature, SignatureParameter, schema_parameters, signature_of_def
from runner.dtypes import DType, find_dtype
from runner.errors import Problem
from runner.load.yaml_io import plain, read_documents

HOOK = "get_input"  # This function of golden.py makes drawn inputs valid.

_SCHEMA = re.compile(r"\s*(\w+)\s*\((.*?)\)\s*(?:->(.*))?", re.DOTALL)


class CannBenchTask:
    """A task's proto.yaml and golden.py may both be missing.

    The latter is read only if --import names it, and is never run.
    """

    def __init__(self, folder: Path, choices: Choices) -> None:
        self._folder = folder
        self.has_python = (folder / "golden.py").is_file()
        self.module = choices.named(folder / "golden.py")

    @functools.cached_property
    def _proto(self) -> dict[str, Any]:
        path = self._folder / "proto.yaml"
        problems: list[Problem] = []
        documents = read_documents(path, problems) if path.is_file() else []
        if problems and not documents:
            raise Unconvertible(str(problems[0]))
        return field_of(with_tuples(plain(documents[0].data)), "operator", dict) if documents else {}

    @functools.cached_property
    def _schema(self) -> re.Match[str] | None:
        return _SCHEMA.fullmatch(field_of(self._proto, "schema", str, "").strip())

    @functools.cached_property
    def _python(self) -> PythonFile | None:
        return read_python(self._folder / "golden.py") if self.module else None

    @property
    def function(self) -> str | None:
        return self._schema[1] if self._schema else None

    @functools.cached_property
    def reference(self) -> str | None:
        """This is the function of golden.py that computes the operator, as a case calls it."""
        if not (self.module and self._python):
            return None
        if self.function not in self._python.signatures:
            raise Unconvertible("golden.py has no function of the name that proto.yaml's schema gives", Kind.NO_GOLDEN)
        return f"{self.module.root}.{self.function}"

    @property
    def oracle(self) -> str | None:
        """This is the reference's twin that keeps float64, or the reference itself if it has no twin."""
        if self._python and f"{self.function}_oracle" in self._python.signatures:
            return f"{self.reference}_oracle"
        return self.reference

    @functools.cached_property
    def signature(self) -> Signature | None:
        if self.reference and self._python and self.function:
            return self._python.signatures[self.function]
        return Signature(schema_parameters(" ".join(self._schema[2].split()))) if self._schema else None

    @functools.cached_property
    def declared_inputs(self) -> list[str]:
        return [field_of(declared, "name", str) for declared in field_of(self._proto, "inputs", tuple, ())]

    @functools.cached_property
    def outputs(self) -> tuple[dict[str, Any], ...]:
        return tuple(output for output in field_of(self._proto, "outputs", tuple, ()) if field_of(output, "name", str))

    def takers(self, count: int) -> tuple[SignatureParameter, ...]:
        """Returns the parameters that take a case's tensors, in order."""
        assert self.signature
        parameters = self.signature.parameters
        takers = [
            parameter for parameter in parameters if parameter.is_tensor or parameter.name in self.declared_inputs
        ]
        if len(takers) < count:
            takers = [parameter for parameter in parameters if parameter.is_tensor or not parameter.kind]
        if len(takers) < count:
            raise Unconvertible(f"input_shape has {count} entries, and {self.function} takes {len(takers)} tensors")
        return tuple(takers[:count])

    def input_names(self, count: int) -> list[str]:
        if len(self.declared_inputs) >= count:
            return self.declared_inputs[:count]
        return (
            [parameter.name for parameter in self.takers(count)] if self.signature else [f"x{i}" for i in range(count)]
        )

    @functools.cached_property
    def _hook(self) -> Signature | None:
        function = self._python.functions.get(HOOK) if self._python else None
        return signature_of_def(function) if function else None

    @property
    def hook_takes_tensors_in_order(self) -> bool:
        """This is true if the hook gathers its tensors as `*args`, where keywords would not reach it."""
        return bool(self._python and self._python.functions[HOOK].args.vararg)

    def hook_takes(self, attribute: str) -> bool:
        return bool(self._hook and (self._hook.takes_any_keyword or attribute in self._hook.names))

    def replaced_by_hook(self, names: list[str]) -> list[int]:
        if not (self._python and self._hook):
            return []
        return [i for i, name in enumerate(names) if not self._python.returned_unchanged(HOOK, i, name)]

    @property
    def has_output_hook(self) -> bool:
        return bool(self._python and "get_output" in self._python.functions)

    @property
    def has_fixed_results(self) -> bool:
        """This is true if each of `outputs` is one tensor that is always there."""
        returned = self._schema[3] if self._schema else None
        return "[]" not in (returned or "") and not any(output.get("optional") for output in self.outputs)

    @functools.cached_property
    def thresholds(self) -> dict[DType, Any]:
        stated = field_of(self._proto, "precision_thresholds", dict, {})
        return {dtype: as_number(value) for name, value in stated.items() if (dtype := find_dtype(name))}
