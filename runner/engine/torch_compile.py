"""Compiles the op for `mode: compile`, counts the graphs, and makes sure that a compiled graph is what ran."""

import importlib
from collections.abc import Callable
from typing import Any

import numpy as np

from runner.devices.base import Device
from runner.errors import BadInput, CaseStopped, Lacking, Untested, describe, suggest
from runner.reference.inputs import Inputs
from runner.reference.outputs import flatten
from runner.spec.case import Template
from runner.tensors.torch_bridge import torch
from runner.tensors.torch_private import DYNAMO, inductor, tree_map_only

_UNCOMPILED = "eager"  # This is the one backend whose declared job is to run the graph as it is.


class Compiler:
    """Holds what has been compiled for one case, or for all the cases of a sequence."""

    def __init__(self, template: Template, device: Device) -> None:
        self.template, self.device, self.dynamo = template, device, importlib.import_module(DYNAMO)
        self.dynamo.reset()
        self.dynamo.config.suppress_errors = False
        for limit in ("cache_size_limit", "accumulated_cache_size_limit"):  # Past these limits, calls run uncompiled.
            setattr(self.dynamo.config, limit, 1 << 20)
        self.graphs = 0
        self._runs = 0
        self._ran_as_traced = False
        self._runs_on_host = 0
        self._compiled: dict[Any, Callable[..., Any]] = {}

    def compile(self, function: Callable[..., Any], inputs: Inputs) -> Callable[..., Any]:
        settings = self.template.compile
        backend = inputs.setting(settings.backend, self._known, self.device.backend)
        dynamic = inputs.setting(settings.dynamic, lambda value: value)
        if (backend, dynamic) not in self._compiled:
            counting = self._counting(self._look_up(backend, dynamic), getattr(backend, "__name__", str(backend)))
            options = {"backend": counting, "dynamic": dynamic, "fullgraph": settings.fullgraph}
            self._compiled[backend, dynamic] = self._start(function, options)

        def call(*arguments: Any) -> Any:
            self._runs, self._ran_as_traced, self._runs_on_host = 0, False, 0
            try:
                result = self._compiled[backend, dynamic](*arguments)
            except (self.dynamo.exc.Unsupported, self.dynamo.exc.UserError) as error:
                # The op raised while it was traced, so it is run again to raise its own error.
                if "Observed exception" in str(error):
                    function(*arguments)
                raise Lacking(f"graph break: {' '.join(str(error).split('Hint:')[0].split())[:400]}", "fail") from error
            if not self._runs:
                raise Untested("no compiled graph ran, so the op ran eagerly")
            if self._ran_as_traced and backend != _UNCOMPILED:
                name = getattr(backend, "__name__", backend)
                raise CaseStopped(
                    f"the backend {name} did not compile the graph, but ran it eagerly; is its compiler installed?"
                )
            if self._runs_on_host == self._runs:
                raise CaseStopped(f"the compiled graph ran on the host, so {self.device.name} was not tested")
            return result

        return call

    def _start(self, function: Callable[..., Any], options: dict[str, Any]) -> Callable[..., Any]:
        try:
            if self.device.kind == "cpu":
                return torch.compile(function, **options)
            return _compile_for_device(function, options, self.device.name)
        except Exception as error:
            raise CaseStopped(f"the backend {options['backend'].__name__} cannot start: {describe(error)}") from error

    def _known(self, backend: Any) -> Any:
        names = self.dynamo.list_backends(exclude_tags=())
        if not callable(backend) and backend not in names:
            raise BadInput(f"torch.compile has no backend {backend!r} here{suggest(str(backend), names)}")
        return backend

    def _look_up(self, backend: Any, dynamic: bool | None) -> Any:
        return inductor(dynamic) if backend == "inductor" else self.dynamo.lookup_backend(backend)

    def _is_on_host(self, graph: torch.fx.GraphModule) -> bool:
        """Says whether a graph that is meant for an accelerator computes tensors, and none of them there."""
        computed = [node.meta.get("example_value") for node in graph.graph.nodes if node.op != "placeholder"]
        kinds = {value.device.type for value in flatten(computed) if isinstance(value, torch.Tensor)}
        return self.device.kind != "cpu" and kinds == {"cpu"}

    def _counting(self, backend: Callable[..., Any], name: str) -> Callable[..., Any]:
        def counting(graph: torch.fx.GraphModule, examples: Any) -> Callable[..., Any]:
            on_host = self._is_on_host(graph)
            compiled = backend(graph, examples)
            self.graphs += 1
            owner = getattr(compiled, "__self__", compiled)
            unchanged = isinstance(owner, torch.fx.GraphModule) and owner.code == graph.code

            def traced(*arguments: Any) -> Any:
                self._ran_as_traced = True
                return type(graph).forward(graph, *arguments)

            def run(*arguments: Any) -> Any:
                self._runs += 1
                self._runs_on_host += on_host
                return traced(*arguments) if unchanged else compiled(*arguments)

            graph.forward = traced
            return run

        counting.__name__ = name  # Dynamo's messages use the name, and torch_npu starts torchair when it sees "npu".
        return counting


def _compile_for_device(function: Callable[..., Any], options: dict[str, Any], device: str) -> Callable[..., Any]:
    """Compiles a function so that its NumPy code runs on the device too.

    Its arrays travel there as tensors, become arrays again inside the graph, and are copied back in case it wrote to
    them. A default device would neither copy them back nor let `a * b` be traced.
    """

    def traced(are_arrays: tuple[bool, ...], *arguments: Any) -> Any:
        restored = []
        for is_array, value in zip(are_arrays, arguments):  # noqa: B905  # older versions of dynamo refuse `strict`
            if is_array:
                value = [item.numpy() for item in value] if isinstance(value, list) else value.numpy()
            restored.append(value)
        return function(*restored)

    compiled = torch.compile(traced, **options)

    def call(*arguments: Any) -> Any:
        sent: list[tuple[np.ndarray, torch.Tensor]] = []

        def send(array: np.ndarray) -> torch.Tensor:
            sent.append((array, torch.from_numpy(array).to(device)))
            return sent[-1][1]

        are_arrays = tuple(any(isinstance(item, np.ndarray) for item in flatten(value)) for value in arguments)
        moved = tree_map_only(np.ndarray, send, arguments)
        result = compiled(are_arrays, *moved)
        for array, tensor in sent:
            np.copyto(array, tensor.cpu().numpy())
        return result

    return call
