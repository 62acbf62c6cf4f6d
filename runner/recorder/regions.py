"""Treats a region that torch.compile made as an operator whose golden is its own graph.

The graph is written out as a case's steps. Each float dtype in it is spelt as that of an input, so that the same text
in float64 is the golden.
"""

import contextlib
import copy
import operator as python
import sys
from dataclasses import dataclass
from typing import Any

import torch

from runner.errors import describe
from runner.expr.allowlist import NAMESPACES, Place, Refused
from runner.expr.parse import parse
from runner.expr.types import Scope
from runner.recorder.case import CaseDraft
from runner.recorder.inputs import NotACase, dtype_of
from runner.recorder.names import module_name
from runner.recorder.operators import Operator, Parameter, import_flag, operator_of, variable_name
from runner.tensors.torch_bridge import tensors_in
from runner.tensors.torch_private import Overload, OverloadPacket, aten_graph, is_known_backend, was_written

_SIGNS = {"add": "+", "sub": "-", "mul": "*", "truediv": "/", "floordiv": "//", "mod": "%", "pow": "**", "matmul": "@"}
_SIGNS |= {"lt": "<", "le": "<=", "gt": ">", "ge": ">=", "eq": "==", "ne": "!=", "and_": "&", "or_": "|", "xor": "^"}
_CASTS = {"half": torch.float16, "bfloat16": torch.bfloat16, "float": torch.float32, "double": torch.float64}
# The golden's tensors need not lie in memory as the op's do.
_VIEWS = {"torch.ops.aten.view", "torch.ops.aten._unsafe_view"}
_MOST_CONSTANTS = 256  # A constant tensor with up to this many elements is written out.


@dataclass(frozen=True, eq=False)
class Region(Operator):
    """Stands for a compiled region. The field `function` holds the graph that Dynamo gave to the back end."""

    backend: Any = None

    def overwritten(self, given: dict[str, Any]) -> frozenset[str]:
        return self.written

    def is_random(self, given: dict[str, Any]) -> bool:
        return False

    def is_its_own_golden(self, device: str) -> bool:
        return True

    def imports(self, start: str) -> list[str]:
        module = sys.modules.get(getattr(self.backend[1], "__module__", ""))
        is_users = module and not module.__name__.startswith(("torch.", "torch_npu", "torchair"))
        return [import_flag(module, start)] if module and is_users else []

    def hides_a_gradient(self) -> bool:
        """Says whether autograd through its steps would miss its gradients, as it has a no_grad or a custom part."""

        def has_gradient(node: torch.fx.Node) -> bool:
            return bool(getattr(node.meta.get("example_value"), "requires_grad", False))

        for node in self.function.graph.nodes:
            value, name = node.meta.get("example_value"), str(node.target)
            is_cut = isinstance(value, torch.Tensor) and value.is_floating_point() and not value.requires_grad
            is_plain = any(word in name for word in ("detach", "_like", "new_"))
            if "autograd_function" in name or (
                is_cut and not is_plain and any(map(has_gradient, node.all_input_nodes))
            ):
                return True
        return False


def region_of(graph: torch.fx.GraphModule, backend: tuple[str, Any]) -> Region:
    """Makes a region of a graph. Call this before the back end has the graph, which it may change.

    `backend` has the back end's name and its function.
    """
    own = torch.fx.GraphModule(graph, copy.deepcopy(graph.graph))
    inputs = {_input_name(node.name): node.meta.get("example_value") for node in own.graph.find_nodes(op="placeholder")}
    written = frozenset(name for name, value in inputs.items() if torch.is_tensor(value) and was_written(value))
    parameters = tuple(map(Parameter, inputs))
    return Region(own, "compiled.region", "compiled.region", parameters, written=written, backend=backend)


def _input_name(name: str) -> str:
    """Shortens Dynamo's name for an input, so that l_self_modules_fc_parameters_weight_ is self_fc_weight_in."""
    for part in ("_modules", "_parameters", "_buffers"):
        name = name.replace(part, "")
    return f"{name.removeprefix('l_').removeprefix('L_').removesuffix('_')}_in"


class RegionDraft(CaseDraft):
    """Builds a region's case. The op is its graph in aten's operators, with autocast and defaults worked out."""

    operator: Region

    def _spell(self) -> None:
        try:
            graph = aten_graph(self.operator.function, list(self.given.values()))
        except Exception as error:
            raise NotACase(f"tracing its graph raised {describe(error, 300)}") from None
        self.called: set[Operator] = set()
        self._steps = self._steps_of(graph)

    def _op(self, results: list[Any] | None) -> Any:
        return self._steps

    def as_compiled(self) -> dict[str, Any]:
        """Returns the keys with which a case compiles the region again.

        A back end may act on torch's own functions, so the op is Dynamo's graph if a case can say that.
        """
        name, function = self.operator.backend
        if function and not is_known_backend(name):
            name = f"{module_name(vars(sys.modules[function.__module__]))}.{getattr(function, '__name__', name)}"
        is_dynamic = not all(isinstance(value, torch.Tensor) for value in self.given.values())
        keys: dict[str, Any] = {
            "mode": "compile",
            "compile": {"backend": name} | ({"dynamic": True} if is_dynamic else {}),
        }
        with contextlib.suppress(NotACase):
            if not any(torch.is_autocast_enabled(tensor.device.type) for tensor in self.tensors.values()):
                keys["op"] = self._steps_of(self.operator.function)
        return keys

    def _steps_of(self, graph: torch.fx.GraphModule) -> dict[str, str]:
        given, steps = iter(self.given.values()), {}
        self._nodes: dict[torch.fx.Node, str] = {}
        for number, node in enumerate(graph.graph.nodes):
            if node.op == "placeholder":
                self._nodes[node] = self._text(next(given))
                continue
            name = "results" if node.op == "output" else f"{variable_name(node.name).rstrip('_0123456789')}_{number}"
            steps[name], self._nodes[node] = self._step(graph, node), name
            try:
                parse(steps[name], Scope(Place.OP, frozenset([*self.tensors, *steps])))
            except Refused as error:
                raise NotACase(f"a case cannot say a step of its graph: {error}") from None
        return steps

    def _step(self, graph: torch.fx.GraphModule, node: Any) -> str:
        target, name = node.target, getattr(node.target, "__name__", str(node.target))
        if node.op == "output":
            return self._text(node.args[0])
        if node.op == "get_attr":
            value = python.attrgetter(target)(graph)
            if not isinstance(value, torch.Tensor) or value.numel() > _MOST_CONSTANTS:
                raise NotACase("its graph holds another graph, or a large constant")
            return f"torch.tensor({value.tolist()}, dtype={self._text(value.dtype)})"
        if name.partition(".")[0] == "view" and any(isinstance(argument, torch.dtype) for argument in node.args):
            raise NotACase("its graph reads the bits of a tensor")
        words = [self._text(argument) for argument in node.args]
        if target is python.getitem:
            index = node.args[1] if isinstance(node.args[1], tuple) else [node.args[1]]
            return f"{words[0]}[{', '.join(map(self._text, index))}]"
        if getattr(python, name, None) is target and name in _SIGNS:
            return f"({words[0]}) {_SIGNS[name]} ({words[1]})"
        words += [f"{key}={self._text(value)}" for key, value in node.kwargs.items()]
        if node.op == "call_method":
            if name in _CASTS:
                name, words = "to", [words[0], self._text(_CASTS[name])]
            return f"{words[0]}.{'reshape' if name == 'view' else name}({', '.join(words[1:])})"
        return f"{self._symbol(node, name)}({', '.join(words)})"

    def _symbol(self, node: Any, name: str) -> str:
        if isinstance(node.target, Overload):
            called = operator_of(node.target)
            if called.is_collective or called.is_random(called.bind(node.args, node.kwargs)):
                raise NotACase(f"its graph has {called.name}, which is random or talks to other processes")
            self.called.add(called)
            return "torch.ops.aten.reshape" if called.symbol in _VIEWS else called.symbol
        if isinstance(node.target, OverloadPacket):
            return f"torch.ops.{node.target}"
        if node.target is python.neg:
            return "torch.neg"
        for space in ("torch", "torch.nn.functional", "torch.special", "torch.linalg"):
            if name in NAMESPACES.get(space, ()) and getattr(sys.modules[space], name, None) is node.target:
                return f"{space}.{name}"
        raise NotACase(f"a case cannot call {name}, which is in its graph")

    def _text(self, value: Any) -> str:
        if isinstance(value, torch.fx.Node):
            return self._nodes[value]
        if isinstance(value, slice):
            return f"slice({', '.join(map(self._text, (value.start, value.stop, value.step)))})"
        if isinstance(value, torch.layout):
            return "None"
        return "..." if value is Ellipsis else super()._text(value)

    def _dtype_text(self, dtype: torch.dtype) -> str:
        """Spells a dtype as that of an input. Where no input has the dtype, an empty input is added that does."""
        if not dtype.is_floating_point or dtype.itemsize == 1:
            return dtype_of(dtype).name
        if not any(tensor.dtype == dtype for tensor in self.tensors.values()):
            like = tensors_in(list(self.given.values()))[0]
            self.add_input(f"like_{dtype_of(dtype).name}", like.new_empty(0, dtype=dtype))
        return super()._dtype_text(dtype)

    def _names_narrow_dtype(self, op: Any) -> bool:
        return False
