"""The wrappers through which a recording sees what the dispatcher does not."""

import contextlib
import functools
import inspect
import threading
from collections.abc import Callable, Iterator
from typing import Any, Protocol

import torch

from runner.expr.allowlist import spellings
from runner.load.definitions import DefinitionFinder
from runner.recorder.functions import function_of
from runner.recorder.names import Rebinding, Wrap
from runner.recorder.operators import Operator
from runner.recorder.regions import region_of
from runner.tensors import torch_private
from runner.tensors.torch_private import OPERATORS, backend_of, forget_compiled, never_compile, push_mode

# These run kernels with no operator.
_LAUNCHES = {
    "triton.runtime.jit.JITFunction.run": "launches a Triton kernel",
    "triton.runtime.interpreter.InterpretedFunction.run": "launches a Triton kernel",
    "torch.cuda.graphs.CUDAGraph.replay": "replays a graph",
    "torch_npu.npu.graphs.NPUGraph.replay": "replays a graph",
}


class Watcher(Protocol):
    def call(self, operator: Operator, function: Callable[..., Any], args: Any, kwargs: Any) -> Any: ...

    def launch(self, does: str, function: Callable[..., Any], args: Any, kwargs: Any) -> Any: ...

    def address_taken(self, tensor: torch.Tensor) -> None: ...


_watchers: list[Watcher] = []  # the last is recording


@contextlib.contextmanager
def installed(watcher: Watcher, definitions: DefinitionFinder) -> Iterator[Rebinding]:
    wraps: dict[str, Wrap] = {name: functools.partial(_launching, does) for name, does in _LAUNCHES.items()}
    wraps |= {"torch.Tensor.data_ptr": _taking_address, "threading.Thread.start": _starting}
    wraps[torch_private.COMPILE_STEP] = _compiling
    for name in definitions.names():
        if "." in name and not name.startswith("torch.ops."):
            wraps[name] = functools.partial(_defined, definitions, name)
    forget_compiled()  # a region that is compiled already has no wrapper, and its graph is gone
    _watchers.append(watcher)
    try:
        with contextlib.closing(Rebinding(wraps)) as names:
            yield names
    finally:
        _watchers.remove(watcher)


def _wrapper(function: Any, instead: Callable[[Watcher, Any, Any], Any]) -> Any:
    """torch.compile traces straight through it. Where it cannot trace the function, the wrapper runs as it is."""

    @functools.wraps(function, updated=())
    def watched(*args: Any, **kwargs: Any) -> Any:
        if torch.compiler.is_dynamo_compiling() or not _watchers:
            return function(*args, **kwargs)
        return instead(_watchers[-1], args, kwargs)

    return watched


def _defined(definitions: DefinitionFinder, name: str, function: Any) -> Any:
    """An operator needs no wrapper, as the dispatcher shows it; nor does torch_npu's function of the same name."""
    is_operator = name.startswith("torch_npu.") and hasattr(torch.ops.npu, name.partition(".")[2])
    if is_operator or isinstance(function, OPERATORS) or not _is_function(function):
        return None
    defined = definitions.operator(spellings(name))
    assert defined
    operator = function_of(defined, name)
    return _wrapper(function, lambda watcher, args, kwargs: watcher.call(operator, function, args, kwargs))


def _is_function(value: Any) -> bool:
    return inspect.isroutine(value) or isinstance(value, functools.partial)


def _launching(does: str, function: Any) -> Any:
    def launch(watcher: Watcher, args: Any, kwargs: Any) -> Any:
        kernel = getattr(getattr(args[0], "fn", None), "__name__", "")
        return watcher.launch(f"{does}, {kernel}" if kernel else does, function, args, kwargs)

    return _wrapper(function, launch)


def _taking_address(function: Any) -> Any:
    def take(watcher: Watcher, args: Any, kwargs: Any) -> Any:
        watcher.address_taken(args[0])
        return function(*args, **kwargs)

    return _wrapper(function, take)


def _starting(function: Any) -> Any:
    """A dispatch mode belongs to one thread, so each new thread is given it."""

    def start(watcher: Watcher, args: Any, kwargs: Any) -> Any:
        thread: threading.Thread = args[0]
        run = thread.run

        def run_watched() -> None:
            del thread.run
            with push_mode(watcher):
                run()

        thread.run = run_watched  # type: ignore[method-assign]
        return function(*args, **kwargs)

    return _wrapper(function, start)


def _compiling(function: Any) -> Any:
    """Around the step in which Dynamo hands a graph to its back end."""
    never_compile(_wrapper(function, function))

    def compile_graph(output: Any, graph: torch.fx.GraphModule, *args: Any, **kwargs: Any) -> Any:
        if output.export:
            return function(output, graph, *args, **kwargs)
        region = region_of(graph, backend_of(output))
        compiled = function(output, graph, *args, **kwargs)
        return _wrapper(compiled, lambda watcher, args, kwargs: watcher.call(region, compiled, args, kwargs))

    return compile_graph
