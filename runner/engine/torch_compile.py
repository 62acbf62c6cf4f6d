"""mode: compile. Counts the graphs, and makes sure that a compiled one is what ran."""

import contextlib
from collections.abc import Callable
from typing import Any

from runner.devices.base import Device
from runner.engine.inputs import Inputs
from runner.errors import BadInput, CaseStopped, suggest
from runner.spec.case import Template
from runner.tensors.torch_bridge import torch

_UNCOMPILED = "eager"  # the one backend whose declared job is to run the graph as it is


class Compiler:
    """Holds what has been compiled: for one case, or for all of a sequence."""

    def __init__(self, template: Template, device: Device) -> None:
        import torch._dynamo

        self.template, self.device, self.dynamo = template, device, torch._dynamo
        self.dynamo.reset()
        self.dynamo.config.suppress_errors = False
        for limit in ("cache_size_limit", "accumulated_cache_size_limit"):  # past these, calls run uncompiled
            setattr(self.dynamo.config, limit, 1 << 20)
        self.graphs = 0
        self._runs = 0
        self._ran_as_traced = False
        self._compiled: dict[Any, Callable[..., Any]] = {}

    def compile(self, function: Callable[..., Any], inputs: Inputs) -> Callable[..., Any]:
        settings = self.template.compile
        backend = inputs.setting(settings.backend, self._known, self.device.backend)
        dynamic = inputs.setting(settings.dynamic, lambda value: value)
        if (backend, dynamic) not in self._compiled:
            counting = self._counting(self.dynamo.lookup_backend(backend))
            compiled = torch.compile(function, backend=counting, dynamic=dynamic, fullgraph=settings.fullgraph)
            self._compiled[backend, dynamic] = compiled
        # Compiled NumPy code runs on the default device.
        numpy = self.device.kind != "cpu" and any(
            "numpy." in name for _, step in self.template.op for name in step.symbols
        )

        def call(*arguments: Any) -> Any:
            self._runs, self._ran_as_traced = 0, False
            try:
                with torch.device(self.device.name) if numpy else contextlib.nullcontext():
                    result = self._compiled[backend, dynamic](*arguments)
            except (self.dynamo.exc.Unsupported, self.dynamo.exc.UserError) as error:
                if "Observed exception" in str(error):  # the op raised while it was traced: let it say so itself
                    function(*arguments)
                raise CaseStopped(
                    f"graph break: {' '.join(str(error).split('Hint:')[0].split())[:400]}", "fail"
                ) from error
            if not self._runs:
                raise CaseStopped("no compiled graph ran, so the op ran eagerly")
            if self._ran_as_traced and backend != _UNCOMPILED:
                name = getattr(backend, "__name__", backend)
                raise CaseStopped(
                    f"the backend {name} did not compile the graph, but ran it eagerly; is its compiler installed?"
                )
            return result

        return call

    def _known(self, backend: Any) -> Any:
        names = self.dynamo.list_backends(exclude_tags=())
        if not callable(backend) and backend not in names:
            raise BadInput(f"torch.compile has no backend {backend!r} here{suggest(str(backend), names)}")
        return backend

    def _counting(self, backend: Callable[..., Any]) -> Callable[..., Any]:
        def counting(graph: torch.fx.GraphModule, examples: Any) -> Callable[..., Any]:
            compiled = backend(graph, examples)
            self.graphs += 1
            owner = getattr(compiled, "__self__", compiled)
            unchanged = isinstance(owner, torch.fx.GraphModule) and owner.code == graph.code

            def traced(*arguments: Any) -> Any:
                self._ran_as_traced = True
                return type(graph).forward(graph, *arguments)

            def run(*arguments: Any) -> Any:
                self._runs += 1
                return traced(*arguments) if unchanged else compiled(*arguments)

            graph.forward = traced
            return run

        counting.__name__ = getattr(backend, "__name__", str(backend))  # for dynamo's messages
        return counting
