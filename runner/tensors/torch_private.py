"""Holds every private name of torch's that the package uses. When a new torch breaks one, mend this file."""

import contextlib
import functools
import inspect
import itertools
import sys
from collections.abc import Callable, Iterator
from typing import Any

from runner.tensors.torch_bridge import torch

# isort: split
from torch.utils._python_dispatch import (
    TorchDispatchMode,
    _disable_current_modes,
    _get_current_dispatch_mode_stack,
    _pop_mode,
    _push_mode,
)
from torch.utils._pytree import tree_flatten, tree_map, tree_map_only

__all__ = ["tree_flatten", "tree_map", "tree_map_only"]

Overload = torch._ops.OpOverload
OverloadPacket = torch._ops.OpOverloadPacket
OPERATORS = Overload, OverloadPacket
DYNAMO = "torch._dynamo"  # This module is slow to import.

COMPILE_STEP = "torch._dynamo.output_graph.OutputGraph.call_user_compiler"  # This step hands a graph to a back end.
OPERATOR_CALLS = (
    "torch._ops.OpOverload.__call__",
    "torch._ops.OpOverloadPacket.__call__",
)  # All of torch.ops uses these.
MODULE_CALL = torch.nn.Module._call_impl.__code__  # This code is running while a module is.

without_function_modes = torch._C.DisableTorchFunction
running_autograd_node = torch._C._current_autograd_node
next_autograd_number = torch._C._autograd._get_sequence_nr
# A tensor that vmap or grad has wrapped has no memory of its own.
is_wrapped = torch._C._functorch.is_functorch_wrapped_tensor
has_kernel = torch._C._dispatch_has_kernel_for_dispatch_key
registrations_of = torch._C._dispatch_dump
operators_for = torch._C._dispatch_get_registrations_for_dispatch_key
redispatch = getattr(torch.overrides, "redispatch_function", None)  # Only recent versions of torch have it.
# These are the fp32_precision flags of torch 2.9 and later. One that is "none" follows its back end's "all", and that
# follows the first flag.
PRECISION_FLAGS = (
    (("generic", "all"), *itertools.product(("cuda", "mkldnn"), ("all", "matmul", "conv", "rnn")))
    if hasattr(torch._C, "_get_fp32_precision_getter")
    else ()
)
set_frame_hook = torch._C._dynamo.eval_frame.set_eval_frame


class DispatchMode(TorchDispatchMode):
    """Serves as the base of everything that watches aten calls.

    It does without torch's wrapper, which imports dynamo: that is slow, and a model may be in the middle of it.
    """

    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        return False


class Lbfgs(torch.optim.LBFGS):
    """This is torch's optimiser without the wrapper that imports dynamo."""

    add_param_group = inspect.unwrap(torch.optim.LBFGS.add_param_group)


@contextlib.contextmanager
def unwatched() -> Iterator[None]:
    """Hides torch's calls from every mode meanwhile."""
    with without_function_modes(), _disable_current_modes():
        yield


def storage_identity(storage: torch.UntypedStorage) -> int:
    return int(storage._cdata)


def modes() -> list[Any]:
    """Returns the function and dispatch modes that are on, the oldest of each kind first, less a default device's."""
    found = [*torch.overrides._get_current_function_mode_stack(), *_get_current_dispatch_mode_stack()]
    return [mode for mode in found if type(mode).__name__ != "DeviceContext"]


def push_mode(mode: Any) -> None:
    """Turns a mode on, without running any code of its own."""
    (_push_mode if isinstance(mode, TorchDispatchMode) else torch.overrides._push_mode)(mode)


def pop_mode(mode: Any) -> None:
    """Turns off the newest mode of this one's kind."""
    (_pop_mode if isinstance(mode, TorchDispatchMode) else torch.overrides._pop_mode)()  # type: ignore[no-untyped-call]


def unregister(library: torch.library.Library) -> None:
    library._destroy()


def sequence_number_of(node: Any) -> int:
    """Returns what `next_autograd_number` was when this node of a backward graph was made."""
    return int(node._sequence_nr())


def is_faking() -> bool:
    """Returns whether torch is tracing with tensors that have no values."""
    return bool(torch._C._get_dispatch_mode(torch._C._TorchDispatchModeKey.FAKE))


def schema_of(overload: Any) -> Any:
    return overload._schema


def operator_name(operator: Any) -> str:
    """Returns the name of an overload or of a packet, such as aten::add."""
    return str(operator._qualified_op_name if isinstance(operator, OverloadPacket) else operator._schema.name)


def check_arguments(overload: Any, /, *args: Any, **keywords: Any) -> None:
    """Raises RuntimeError if the arguments do not fit the operator's schema."""
    torch._C._check_schema_allow_fake_script_object(overload._schema, *args, **keywords)


def is_native_function(name: str) -> bool:
    """Returns whether torch.NAME is an operator."""
    return hasattr(torch._C._VariableFunctions, name)


def custom_op_named(name: str) -> Any:
    """Returns what torch.library.custom_op made for this operator, or None."""
    return torch._library.custom_ops.OPDEFS.get(name)


def decomposition_of(overload: Overload, only_composite: bool) -> Callable[..., Any] | None:
    """Returns torch's own way to spell an operator in others. A composite operator's C

    form comes first, as its Python twin loads sympy.
    """
    from torch._decomp import decomposition_table

    composite = torch._C.DispatchKey.CompositeImplicitAutograd
    if has_kernel(overload.name(), composite):
        return functools.partial(overload._op_dk, composite)
    return None if only_composite else decomposition_table.get(overload)


def set_deterministic(on: bool, warn_only: bool) -> None:
    """Does as torch.use_deterministic_algorithms, but without importing Inductor."""
    torch._C._set_deterministic_algorithms(on, warn_only=warn_only)


def precision_of(flag: tuple[str, str]) -> str:
    """Returns the value that holds for one of PRECISION_FLAGS, be it its own or one that it follows."""
    return torch._C._get_fp32_precision_getter(*flag)


def set_precision(flag: tuple[str, str], value: str) -> None:
    torch._C._set_fp32_precision_setter(*flag, value)


def was_written(tensor: torch.Tensor) -> bool:
    """Returns whether an operator has changed the tensor in place."""
    return tensor._version > 0


def version_of(tensor: torch.Tensor) -> int:
    """Returns how many times an operator has changed the tensor in place."""
    return tensor._version


def is_lazy_zero(tensor: torch.Tensor) -> bool:
    """Returns whether this is a tensor of zeros with no memory, as some gradients are."""
    return tensor._is_zerotensor()


def base_of(tensor: Any) -> Any:
    """Returns the tensor of which this one is a view, or None."""
    return getattr(tensor, "_base", None)


def uncompiled(function: Any) -> Any:
    """Returns what torch.compile or torch.jit was given, if it made this function or module."""
    if isinstance(function, torch.jit.ScriptFunction):
        return getattr(function, "_torchdynamo_inline", function)
    if isinstance(function, torch.nn.Module):
        return type(inner).forward if (inner := getattr(function, "_orig_mod", None)) is not None else function
    return inspect.unwrap(function) if hasattr(function, "_torchdynamo_orig_callable") else function


def forget_compiled() -> None:
    """Drops whatever torch.compile has made, so that it is made again on the next call."""
    if DYNAMO in sys.modules:
        torch._dynamo.reset_code_caches()


def never_compile(function: Any) -> None:
    """Functions with this code run as they are, unless they are called from one that is being traced."""
    frames = torch._C._dynamo.eval_frame
    skip = frames._FrameExecStrategy(frames._FrameAction.SKIP, frames._FrameAction.DEFAULT)
    frames.set_code_exec_strategy(function.__code__, skip)


def compile_backend_of(output: Any) -> tuple[str, Any]:
    """Returns the name of the back end in `COMPILE_STEP`, and its function unless the name is enough to look it up."""
    backend = output.compiler_fn
    for inner in ("_torchdynamo_orig_backend", "_torchdynamo_orig_callable"):
        backend = getattr(backend, inner, backend)
    return getattr(backend, "compiler_name", ""), getattr(backend, "compiler_fn", None)


def is_known_backend(name: str) -> bool:
    return name in torch._dynamo.list_backends(exclude_tags=())


def aten_graph(graph: Any, arguments: list[Any]) -> Any:
    """Returns one of Dynamo's graphs in aten's operators. Nothing is computed."""
    from torch.fx.experimental.proxy_tensor import make_fx

    plain = [value.detach() if isinstance(value, torch.Tensor) else value for value in arguments]
    with torch.no_grad():
        return make_fx(graph, tracing_mode="fake", _allow_non_fake_inputs=True)(*plain)


def inductor(dynamic: bool | None) -> Any:
    """Returns the back end as torch.compile makes it. A device's package may load its support in this wrapper."""
    return torch._TorchCompileInductorWrapper(None, None, dynamic)


def operator_infos() -> list[Any]:
    """Returns OpInfo's entries.

    Importing them takes seconds, seeds torch's generators and freezes its backends' flags.
    """
    from torch.testing._internal.common_methods_invocations import op_db

    return list(op_db)


def backend_of(group: Any, kind: str) -> Any:
    """Returns the part of a process group that serves this kind of device."""
    return group._get_backend(torch.device(kind))
