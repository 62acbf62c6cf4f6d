"""This module runs a task's own functions, at its own sizes or at others."""

import ast
import contextlib
import inspect
import runpy
import sys
from collections.abc import Callable, Collection, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from types import FunctionType
from typing import Any

from runner.convert.kernelbench.sizes import Footprint, TracedSize
from runner.convert.kernelbench.tracing import Drawing, Elements
from runner.convert.refusal import Unconvertible
from runner.errors import describe
from runner.tensors.parameters import constructed
from runner.tensors.torch_bridge import tensors_in, torch
from runner.tensors.torch_private import tree_flatten, was_written


@dataclass(frozen=True)
class Trial:
    """A trial holds what one real call of the reference showed."""

    is_finite: bool
    is_random: bool
    written: list[int]  # These are the positions of the arguments that it changed.
    dtypes: list[torch.dtype]  # These are the dtypes of its results.


@contextlib.contextmanager
def running(what: str, seed: int = 0) -> Iterator[None]:
    """Wraps a task's code, whose prints must not get among the cases on standard output."""
    try:
        with contextlib.redirect_stdout(sys.stderr), torch.random.fork_rng([]):
            torch.default_generator.manual_seed(seed)
            yield
    except Unconvertible:
        raise
    except (Exception, SystemExit) as error:
        raise Unconvertible(f"{what} raised {describe(error, 300)}") from None


class KernelBenchTask:
    """A task is one file of KernelBench, which has been run.

    `sizes` are the whole numbers that the file assigns at its top level, under the names that `rename` gives.
    """

    def __init__(self, path: Path, rename: Callable[[str], str]) -> None:
        if (folder := str(path.resolve().parent)) not in sys.path:
            sys.path.append(folder)  # Its neighbours can then be imported, as with --import.
        with running(path.name):
            self._globals = runpy.run_path(str(path))
            self.model = self._globals["Model"]
        self._assignments = [
            (node, compile(ast.Module([node], []), str(path), "exec"))
            for node in ast.parse(path.read_bytes()).body
            if isinstance(node, ast.Assign | ast.AnnAssign) and self._sets_sizes(node)
        ]
        self._rename, self._names = rename, dict[str, str]()
        self.sizes: dict[str, int] = {}
        with running(path.name):
            self._namespace({}, found=self.sizes)

    def _sets_sizes(self, node: ast.AST) -> bool:
        values = [self._globals.get(name) for name in _names_in(node, ast.Store)]
        return bool(values) and all(isinstance(value, int | float | tuple | list) for value in values)

    def _namespace(self, sizes: Mapping[str, int], found: dict[str, int] | None = None) -> dict[str, Any]:
        """Makes the file's assignments again, with named sizes. `Model` itself keeps the file's own, as in a run."""
        namespace = dict(self._globals)

        def named(written: str, value: Any) -> Any:
            if type(value) in (tuple, list):
                return type(value)(named(f"{written}_{at}", item) for at, item in enumerate(value))
            if type(value) is not int:
                return value
            name = self._names.get(written) or self._names.setdefault(written, self._rename(written))
            if found is not None:
                found[name] = value
            return TracedSize(sizes.get(name, value), name)

        for node, code in self._assignments:
            exec(code, namespace)
            if not _names_in(node.value, ast.Load):
                namespace |= {name: named(name, namespace[name]) for name in _names_in(node, ast.Store)}
        return namespace

    def _call(self, name: str, namespace: dict[str, Any]) -> list[Any]:
        function = self._globals[name]
        return list(FunctionType(function.__code__, namespace, name, function.__defaults__)())

    def init_inputs(self, sizes: Mapping[str, int]) -> list[Any]:
        with running("get_init_inputs"):
            return self._call("get_init_inputs", self._namespace(sizes))

    def inputs(self, sizes: Mapping[str, int], drawing: Drawing, seed: int = 0) -> list[Any]:
        namespace = self._namespace(sizes)
        with running("get_inputs", seed), drawing:
            return self._call("get_inputs", namespace)

    @property
    def argument_names(self) -> list[str]:
        with running("Model.forward"):
            _, *parameters = inspect.signature(self.model.forward).parameters.values()
        return [parameter.name for parameter in parameters if parameter.kind is parameter.POSITIONAL_OR_KEYWORD]

    def footprint(self, sizes: Mapping[str, int], forward: bool = True) -> Footprint | None:
        """Runs the task on tensors with no values. Gives None if it raises."""
        try:
            arguments, inputs = self.init_inputs(sizes), self.inputs(sizes, Drawing("meta"))
            with running("Model"), torch.no_grad(), torch.device("meta"):
                model = constructed(self.model, arguments)
                with Elements() as seen:
                    if forward:
                        model(*inputs)
        except Unconvertible:
            return None
        seen.shapes += [tensor.shape for tensor in tensors_in([inputs, list(model.parameters())])]
        return Footprint(seen.largest, sum(list(shape).count(1) for shape in seen.shapes))

    def tried(self, sizes: Mapping[str, int], signed: Collection[int]) -> Trial:
        arguments, inputs = self.init_inputs(sizes), self.inputs(sizes, Drawing("cpu", signed))
        inputs = [value.clone() if torch.is_tensor(value) else value for value in inputs]
        dtype = next((tensor.dtype for tensor in tensors_in(inputs) if tensor.is_floating_point()), torch.float32)
        with running("Model"), torch.no_grad():
            model, state = constructed(self.model, arguments).to(dtype), torch.get_rng_state()
            results = tensors_in(tree_flatten(model(*inputs))[0])
            return Trial(
                is_finite=all(result.isfinite().all() for result in results),
                is_random=not torch.equal(state, torch.get_rng_state()),
                written=[at for at, value in enumerate(inputs) if torch.is_tensor(value) and was_written(value)],
                dtypes=[result.dtype for result in results],
            )


def _names_in(node: ast.AST | None, use: type) -> list[str]:
    parts = ast.walk(node) if node else ()
    return [part.id for part in parts if isinstance(part, ast.Name) and isinstance(part.ctx, use)]
