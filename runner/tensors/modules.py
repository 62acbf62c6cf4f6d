"""Holds the helpers `module` and `widened`, with which a case calls a user's torch module or Python reference."""

import contextlib
import contextvars
import functools
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from runner.errors import CaseStopped
from runner.tensors.definitions import current_caller, dtype_of
from runner.tensors.parameters import built_like, constructed
from runner.tensors.structure import Path, substituted
from runner.tensors.torch_bridge import tensors_in, torch
from runner.tensors.torch_private import unwatched, version_of

Tensor = torch.Tensor


@dataclass
class _Built:
    """Holds a module under test, and the parameters from which it was built."""

    module: torch.nn.Module
    given: list[tuple[Tensor, int]]  # Each comes with its version at that time.
    values: list[Tensor]

    def has(self, parameters: Sequence[Tensor]) -> bool:
        return all(
            (new is old and version_of(new) == version) or torch.equal(new, value)
            for new, (old, version), value in zip(parameters, self.given, self.values, strict=True)
        )


class KeptModules:
    """Keeps the modules of one case. Its calls share an instance, so that whatever an instance wrongly keeps shows."""

    def __init__(self) -> None:
        self.built: dict[tuple[type, str], _Built] = {}  # The key is the class and its arguments.
        self.doubts: list[str] = []  # Doubts about how the parameters were paired may explain a failure.

    @contextlib.contextmanager
    def in_use(self) -> Iterator[None]:
        token = _KEPT.set(self)
        try:
            yield
        finally:
            _KEPT.reset(token)


_KEPT: contextvars.ContextVar[KeptModules | None] = contextvars.ContextVar("modules", default=None)


def widened(function: Callable[..., Any]) -> Callable[..., Any]:
    """Makes a function run in a golden's precision whatever casts it holds. Outside a golden it is unchanged."""
    run = current_caller().run_widened
    return functools.partial(run, function) if run else function


def module(
    kind: type, arguments: Sequence[Any] = (), parameters: Sequence[Tensor] = (), like: type | None = None
) -> Callable[..., Any]:
    """Stands for `kind(*arguments)` with these parameters, which are in the order of `like`'s, or else of its own."""

    def call(*args: Any, **kwargs: Any) -> Any:
        tensors = tensors_in([parameters, args, list(kwargs.values())])
        dtype = next((dtype_of(tensor) for tensor in tensors if tensor.is_floating_point()), torch.float32)
        reference = _reference(like or kind, arguments, parameters)
        if current_caller().run_widened:
            return widened(_with_parameters(reference, parameters, dtype))(*args, **kwargs)
        if any(parameter.requires_grad for parameter in parameters):
            raise CaseStopped("`module` gives no gradient to a parameter; take it out of `grad`, or use assert_op")
        kept, key = _KEPT.get() or KeptModules(), (kind, repr(arguments))
        if key not in kept.built or not kept.built[key].has(parameters):
            instance, kept.doubts = built_like(kind, arguments, reference, parameters)
            instance.to(tensors[0].device if tensors else "cpu", dtype).requires_grad_(False)
            kept.built[key] = _Built(instance, [], [parameter.clone() for parameter in parameters])
        kept.built[key].given = [(parameter, version_of(parameter)) for parameter in parameters]
        with torch.set_grad_enabled(any(tensor.requires_grad for tensor in tensors)):
            return kept.built[key].module(*args, **kwargs)

    return call


_LAST_REFERENCE: dict[tuple[type, str], torch.nn.Module] = {}  # A golden runs many times, and nothing changes this.


def _reference(kind: type, arguments: Sequence[Any], parameters: Sequence[Tensor]) -> torch.nn.Module:
    """Gives the module as it constructs itself, once the parameters are known to fit it."""
    if (key := (kind, repr(arguments))) not in _LAST_REFERENCE:
        _LAST_REFERENCE.clear()
        with unwatched():
            _LAST_REFERENCE[key] = constructed(kind, arguments).requires_grad_(False)
    own = {name: list(parameter.shape) for name, parameter in _LAST_REFERENCE[key].named_parameters()}
    if list(own.values()) != (shapes := [list(parameter.shape) for parameter in parameters]):
        raise CaseStopped(f"{kind.__name__} has the parameters {own}, but the case gives it the shapes {shapes}")
    return _LAST_REFERENCE[key]


def _with_parameters(reference: torch.nn.Module, parameters: Sequence[Tensor], dtype: torch.dtype) -> Any:
    """Gives a copy that holds the golden's own tensors. Its buffers are rounded as those of the op's module are."""
    given = dict(zip(map(id, reference.parameters()), parameters, strict=True))

    def replace(path: Path, tensor: Any) -> Any:
        is_buffer = path[-2:-1] == ("_buffers",) and tensor.is_floating_point()
        return given.get(id(tensor), tensor.to(dtype) if is_buffer else tensor)

    with unwatched():
        return substituted(reference, replace)
