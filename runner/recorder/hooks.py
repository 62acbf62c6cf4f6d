"""Installs the wrappers through which a recording sees what the dispatcher does not."""

import contextlib
import functools
import gc
import importlib.machinery
import inspect
import re
from collections.abc import Callable, Iterator
from types import BuiltinFunctionType, ModuleType
from typing import Any, Protocol

import torch

from runner.expr.allowlist import spellings
from runner.load.definitions import DefinitionFinder
from runner.recorder.functions import function_of
from runner.recorder.names import Rebinding, Wrap
from runner.recorder.operators import Operator
from runner.recorder.regions import region_of
from runner.recorder.unseen import Memory
from runner.tensors.torch_private import (
    COMPILE_STEP,
    OPERATOR_CALLS,
    compile_backend_of,
    forget_compiled,
    never_compile,
    pop_mode,
    push_mode,
)

# These run kernels with no operator.
_LAUNCHES = {
    "triton.runtime.jit.JITFunction.run": "launches a Triton kernel",
    "triton.runtime.interpreter.InterpretedFunction.run": "launches a Triton kernel",
    "torch.cuda.graphs.CUDAGraph.replay": "replays a graph",
    "torch_npu.npu.graphs.NPUGraph.replay": "replays a graph",
}
# These let other code at a tensor's memory.
_EXITS = {
    "torch.Tensor.data_ptr": Memory.watch,
    "torch.Tensor.numpy": Memory.lend,
    "torch.Tensor.__dlpack__": Memory.lend,
}
_STOCK = re.compile(r"(torch|torch_npu|aten|prims?|npu|profiler|inductor|\w*c10d\w*|symm_mem)\b")

Event = Callable[[Memory, torch.Tensor], None]


class Watcher(Protocol):
    """A watcher is told of each call, launch and taking of an address that the wrappers see."""

    def call(self, operator: Operator, function: Callable[..., Any], args: Any, kwargs: Any) -> Any: ...

    def launch(self, does: str, function: Callable[..., Any], args: Any, kwargs: Any) -> Any: ...

    def extension(self, function: Callable[..., Any], args: Any, kwargs: Any) -> Any: ...

    def notice(self, event: Event, tensor: torch.Tensor) -> None: ...


_watchers: list[Watcher] = []  # The last of these is recording.
_rebindings: list[Rebinding] = []  # Each watcher has one.


@contextlib.contextmanager
def installed(watcher: Watcher, definitions: DefinitionFinder) -> Iterator[Rebinding]:
    steps: dict[str, Any] = {name: functools.partial(_launch, does) for name, does in _LAUNCHES.items()}
    steps |= {name: functools.partial(_hand_out, event) for name, event in _EXITS.items()}
    steps |= dict.fromkeys(OPERATOR_CALLS, _call_operator)
    steps |= {"torch.utils.dlpack.from_dlpack": _take_back, "threading.Thread.start": _start_thread}
    steps |= {"importlib.machinery.ExtensionFileLoader.exec_module": _load_extension, COMPILE_STEP: _compile}
    wraps: dict[str, Wrap] = {name: functools.partial(_wrapper, instead=step) for name, step in steps.items()}
    for name in definitions.names():
        if "." in name and not name.startswith("torch.ops."):
            wraps[name] = functools.partial(_defined, definitions, name)
    forget_compiled()  # A region that is compiled already has no wrapper, and its graph is gone.
    never_compile(_wrapper(len, _take_back))  # This holds for all the wrappers, as they share their code.
    _watchers.append(watcher)
    try:
        with contextlib.closing(Rebinding(wraps)) as names:
            _rebindings.append(names)
            # An extension that torch has built on the spot is not in sys.modules.
            _wrap_extensions([found for found in gc.get_objects() if type(found) is ModuleType])
            yield names
    finally:
        _watchers.remove(watcher)
        del _rebindings[len(_watchers) :]


def _wrapper(function: Callable[..., Any], instead: Callable[[Watcher, Any, Any, Any], Any]) -> Any:
    """Makes a wrapper that calls `instead` during a recording, and that torch.compile traces straight through."""

    @functools.wraps(function, updated=())
    def watched(*args: Any, **kwargs: Any) -> Any:
        if torch.compiler.is_dynamo_compiling() or not _watchers:
            return function(*args, **kwargs)
        return instead(_watchers[-1], function, args, kwargs)

    return watched


def _defined(definitions: DefinitionFinder, name: str, function: Any) -> Any:
    """Wraps a function that has a definition, or returns None if it gets no wrapper.

    An operator needs none, as the dispatcher shows it. Nor does torch_npu's function of the same name.
    """
    is_operator = name.startswith("torch_npu.") and hasattr(torch.ops.npu, name.partition(".")[2])
    if is_operator or not (inspect.isroutine(function) or isinstance(function, functools.partial)):
        return None
    defined = definitions.operator(spellings(name))
    assert defined
    return _wrapper(function, functools.partial(_call, function_of(defined, name)))


def _call(operator: Operator, watcher: Watcher, function: Callable[..., Any], args: Any, kwargs: Any) -> Any:
    return watcher.call(operator, function, args, kwargs)


def _launch(does: str, watcher: Watcher, function: Callable[..., Any], args: Any, kwargs: Any) -> Any:
    kernel = getattr(getattr(args[0], "fn", None), "__name__", "")
    return watcher.launch(f"{does}, {kernel}" if kernel else does, function, args, kwargs)


def _hand_out(event: Event, watcher: Watcher, function: Callable[..., Any], args: Any, kwargs: Any) -> Any:
    result = function(*args, **kwargs)
    watcher.notice(event, args[0])
    return result


def _take_back(watcher: Watcher, function: Callable[..., Any], args: Any, kwargs: Any) -> Any:
    watcher.notice(Memory.take_back, tensor := function(*args, **kwargs))
    return tensor


def _call_operator(watcher: Watcher, function: Callable[..., Any], args: Any, kwargs: Any) -> Any:
    """Treats a custom operator as an extension, as the dispatcher never shows one that has a kernel for all keys."""
    if _STOCK.match(str(args[0])):
        return function(*args, **kwargs)
    return watcher.extension(function, args, kwargs)


def _load_extension(watcher: Watcher, function: Callable[..., Any], args: Any, kwargs: Any) -> None:
    function(*args, **kwargs)
    _wrap_extensions([args[1]])


def _wrap_extensions(modules: list[ModuleType]) -> None:
    """Wraps the functions of these modules that pybind11 says take a tensor."""
    functions = [
        function
        for space in map(vars, modules)
        if isinstance(space.get("__loader__"), importlib.machinery.ExtensionFileLoader)
        if not _STOCK.match(space["__name__"])
        for function in list(space.values())
        if isinstance(function, BuiltinFunctionType) and "torch.Tensor" in (function.__doc__ or "")
    ]
    if functions:
        _rebindings[-1].replace([(function, _wrapper(function, _call_extension)) for function in functions])


def _call_extension(watcher: Watcher, function: Callable[..., Any], args: Any, kwargs: Any) -> Any:
    return watcher.extension(function, args, kwargs)


def _start_thread(watcher: Watcher, function: Callable[..., Any], args: Any, kwargs: Any) -> Any:
    """Starts a thread with the recording mode on, since a dispatch mode belongs to one thread."""
    thread, run = args[0], args[0].run

    def run_watched() -> None:
        vars(thread).pop("run", None)
        push_mode(watcher)
        try:
            run()
        finally:
            pop_mode(watcher)

    thread.run = run_watched
    return function(*args, **kwargs)


def _compile(watcher: Watcher, function: Callable[..., Any], args: Any, kwargs: Any) -> Any:
    """Takes the step in which Dynamo hands a graph to its back end, and wraps the code that comes back."""
    output, graph = args[:2]
    if output.export:
        return function(*args, **kwargs)
    region = region_of(graph, compile_backend_of(output))
    return _wrapper(function(*args, **kwargs), functools.partial(_call, region))
