"""Tracks what imported code has put in the place of torch's own operators. The op runs it, and a golden must not.

A library may register kernels with the dispatcher, leave a mode on, or replace torch's Python functions. Each is noted
while the imports load, and from then on holds only around the op.
"""

import contextlib
import functools
import sys
import weakref
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

from runner.errors import CaseStopped
from runner.expr.allowlist import METHODS, NAMESPACES
from runner.tensors.torch_bridge import torch
from runner.tensors.torch_private import (
    DispatchMode,
    modes,
    operators_for,
    pop_mode,
    push_mode,
    registrations_of,
    unregister,
)

Library = torch.library.Library


class _Kernel(NamedTuple):
    """Notes a call of `Library.impl` that would have reached tensors on the host."""

    owner: "weakref.ref[Library]"  # A registration lasts no longer than its library.
    name: str
    function: Callable[..., Any]
    key: str
    options: dict[str, Any]


def _reaches_the_host(key: str) -> bool:
    return key in ("", "Autograd") or key.endswith("CPU") or key.startswith("Composite")


def _functions() -> dict[tuple[Any, str], Any]:
    """Returns the functions of torch that a golden can call, by their owner and name."""
    names = {sys.modules[space]: known for space, known in NAMESPACES.items() if space.startswith("torch")}
    operators = ("add", "sub", "mul", "truediv", "floordiv", "mod", "pow", "matmul", "neg")
    methods = METHODS | {f"__{side}{name}__" for name in operators for side in ("", "r")}
    owners = [*names.items(), (torch.Tensor, methods)]
    return {(owner, name): getattr(owner, name, None) for owner, known in owners for name in known}


class Takeover:
    """Holds what the imports have taken over, and is true if there is any."""

    def __init__(self) -> None:
        self.ran: set[str] = set()  # These names have run since the takeover was last put in force.
        self._kernels: list[_Kernel] = []
        self._modes: list[Any] = []
        self._fixed: set[str] = set()  # The host's kernel for these operators cannot be taken off again.
        self._exists = self._is_on = False

    def __bool__(self) -> bool:
        return self._exists

    @contextlib.contextmanager
    def noting(self) -> Iterator[None]:
        """Notes what is taken over inside the block, in which the imports are loaded."""
        functions, older, stock, impl = _functions(), modes(), set(operators_for("CPU")), Library.impl

        def noted_impl(library: Library, op_name: Any, fn: Any, dispatch_key: str = "", **options: Any) -> None:
            key = dispatch_key or library.dispatch_key
            name = op_name if isinstance(op_name, str) else op_name.name()
            name = name if "::" in name else f"{library.ns}::{name}"
            if name.startswith("aten::") and key != "Meta":  # A meta kernel computes no values.
                self._exists, fn = True, fn if fn is torch.library.fallthrough_kernel else self._counted(name, fn)
                if _reaches_the_host(key):
                    self._kernels.append(_Kernel(weakref.ref(library), name, fn, key, options))
                    return
            impl(library, op_name, fn, dispatch_key, **options)  # type: ignore[no-untyped-call]

        Library.impl = noted_impl  # type: ignore[assignment]
        try:
            yield
        finally:
            Library.impl = impl  # type: ignore[method-assign]
        new_modes = [mode for mode in modes() if mode not in older]
        for mode in new_modes:
            pop_mode(mode)
        self._modes += new_modes
        for (owner, name), function in _functions().items():
            if callable(function) and function is not functions[owner, name]:
                setattr(owner, name, self._gate(f"{owner.__name__}.{name}", function, functions[owner, name]))
                self._exists = True
        on_host = [name for name in operators_for("CPU") if name.startswith("aten::")]
        self._fixed |= {name for name in on_host if name not in stock or "\nCPU (inactive)" in registrations_of(name)}
        self._exists |= bool(self._modes or self._fixed)

    def _counted(self, name: str, function: Callable[..., Any]) -> Callable[..., Any]:
        def counted(*args: Any, **kwargs: Any) -> Any:
            self.ran.add(name)
            return function(*args, **kwargs)

        return counted

    def _gate(self, name: str, theirs: Callable[..., Any], stock: Callable[..., Any]) -> Callable[..., Any]:
        counted = self._counted(name, theirs)

        @functools.wraps(theirs)
        def gate(*args: Any, **kwargs: Any) -> Any:
            return (counted if self._is_on else stock)(*args, **kwargs)

        return gate

    @contextlib.contextmanager
    def for_transfers(self) -> Iterator[None]:
        """Turns on the imports' modes and functions, since a back end may have no other way to reach its tensors."""
        was_on, self._is_on = self._is_on, True
        pushed = [] if was_on else self._modes
        for mode in pushed:
            push_mode(mode)
        try:
            yield
        finally:
            self._is_on = was_on
            for mode in pushed:
                pop_mode(mode)

    @contextlib.contextmanager
    def in_force(self) -> Iterator[None]:
        """Puts all that was taken over in force, for the time that the op runs."""
        self.ran = {type(mode).__name__ for mode in self._modes}
        with contextlib.ExitStack() as stack:
            if self._kernels:
                library = Library("aten", "IMPL")
                stack.callback(unregister, library)
                for kernel in self._kernels:
                    if (owner := kernel.owner()) and owner.m is not None:
                        library.impl(kernel.name, kernel.function, kernel.key, **kernel.options)
            stack.enter_context(self.for_transfers())
            yield

    def kept_out(self) -> contextlib.AbstractContextManager[Any]:
        """Wraps a golden, and stops it if it calls an operator that cannot be given back to torch."""
        return _Refusing(self._fixed) if self._fixed else contextlib.nullcontext()


class _Refusing(DispatchMode):
    """Stops the case when one of the named operators is called."""

    def __init__(self, names: set[str]) -> None:
        super().__init__()  # type: ignore[no-untyped-call]
        self.names = names

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if func.name() in self.names:
            raise CaseStopped(
                f"the golden calls {func.name()}, whose CPU kernel was replaced natively or before the imports, so it "
                "would run the code under test; spell the golden in other operators"
            )
        return func(*args, **(kwargs or {}))


TAKEOVER = Takeover()
