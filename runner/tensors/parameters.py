"""Gives a module under test the parameters that a case has drawn for its reference.

The module may call them by other names, and may pack or fold them while it is constructed. So it is constructed under
the reference's seed, and each tensor that comes out with the first values of one of the reference's parameters gets
the drawn values at once. Parameters that start as a constant cannot be told apart in that way, and go by name.
"""

import contextlib
import difflib
from collections.abc import Mapping, Sequence
from typing import Any

from runner.tensors.torch_bridge import torch, working_in

Tensor = torch.Tensor
_SEED = 42


def constructed(kind: type, arguments: Sequence[Any]) -> torch.nn.Module:
    """Constructs a module in float32, with the same random numbers each time."""
    with torch.random.fork_rng([]), working_in(torch.float32):
        torch.default_generator.manual_seed(_SEED)
        instance: torch.nn.Module = kind(*arguments)
    if not isinstance(instance, torch.nn.Module):
        raise TypeError(f"{kind.__name__} is no torch.nn.Module")
    return instance


def is_constant(tensor: Tensor) -> bool:
    return not tensor.numel() or bool(tensor.min() == tensor.max())


def built_like(
    kind: type, arguments: Sequence[Any], reference: torch.nn.Module, parameters: Sequence[Tensor]
) -> tuple[torch.nn.Module, list[str]]:
    """Gives the module, and a sentence for each parameter that it lacks or whose place had to be guessed."""
    first = {name: parameter.detach() for name, parameter in reference.named_parameters()}
    drawn = dict(zip(first, parameters, strict=True))
    random = {name: values for name, values in first.items() if not is_constant(values)}

    def fill_constants(owner: Any, prefix: str, part: Any) -> None:
        if isinstance(owner, kind) and part is not None:
            held = {prefix: part} if torch.is_tensor(part) else dict(part.named_parameters(prefix))
            for name in (held.keys() & first.keys()) - random.keys():
                _fill(held[name], drawn[name])

    hooks = torch.nn.modules.module
    with contextlib.ExitStack() as stack:
        stack.enter_context(hooks.register_module_module_registration_hook(fill_constants))
        stack.enter_context(hooks.register_module_parameter_registration_hook(fill_constants))
        planting = stack.enter_context(_Planting(random, drawn))
        instance = constructed(kind, arguments)
    own: dict[str, Tensor] = dict(instance.named_parameters())
    named = own | dict(instance.named_buffers())
    left = [name for name in first if name not in planting.planted]
    left = [name for name in left if not (name in named and _fill(named[name], drawn[name]))]
    return instance, _fill_lookalikes({name: first[name] for name in left}, own, drawn, kind.__name__)


def _fill_lookalikes(
    first: Mapping[str, Tensor], own: Mapping[str, Tensor], drawn: Mapping[str, Tensor], title: str
) -> list[str]:
    """Fills parameters that have the right first values under other names, the most similar names first."""
    pairs = [(name, other) for name in first for other in own if _holds(own[other], first[name])]
    pairs.sort(key=lambda pair: -difflib.SequenceMatcher(None, *pair).ratio())
    chosen: dict[str, str] = {}
    for name, other in pairs:
        if name not in chosen and other not in chosen.values():
            chosen[name] = other
            _fill(own[other], drawn[name])
    rivals = [pair for pair in pairs if pair not in chosen.items()]
    guessed = [name for name, other in chosen.items() if any(name == pair[0] or other == pair[1] for pair in rivals)]
    doubts = [f"{title} has no parameter for the reference's '{name}'" for name in first if name not in chosen]
    return doubts + [
        f"'{chosen[name]}' of {title} was taken for the reference's '{name}' (if it is not, give it the right name)"
        for name in guessed
    ]


def _holds(tensor: Tensor, values: Tensor) -> bool:
    is_alike = tensor.is_floating_point() and tensor.layout == torch.strided and tensor.numel() == values.numel()
    return is_alike and not tensor.is_meta and torch.equal(tensor.flatten(), values.flatten().to(tensor))


def _fill(tensor: Tensor, values: Tensor) -> bool:
    """Copies the values in, and tells whether they fit."""
    fits = [size for size in tensor.shape if size != 1] == [size for size in values.shape if size != 1]
    if fits:
        tensor.data.copy_(values.reshape(tensor.shape))
    return fits


class _Planting(torch.overrides.TorchFunctionMode):
    """Puts the drawn values into each result that has a parameter's first values."""

    def __init__(self, first: Mapping[str, Tensor], drawn: Mapping[str, Tensor]) -> None:
        super().__init__()
        self._first, self._drawn = first, drawn
        self.planted: set[str] = set()

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        result = func(*args, **(kwargs or {}))
        if isinstance(result, Tensor):
            name = next((name for name, values in self._first.items() if _holds(result, values)), None)
            if name is not None:
                result.data.copy_(self._drawn[name].reshape(result.shape))
                self.planted.add(name)
        return result
