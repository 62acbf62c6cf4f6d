"""Calls a definition on tensors."""

import contextlib
import contextvars
import functools
from collections import ChainMap
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from runner.dtypes import DType
from runner.errors import BadInput, CaseStopped, describe
from runner.expr.evaluate import spelt
from runner.expr.steps import Interpreter
from runner.expr.types import RESULT, Definition, Expression
from runner.tensors.torch_bridge import torch
from runner.tensors.torch_private import base_of, unwatched

Evaluate = Callable[[Expression, Mapping[str, Any]], Any]


class NotCovered(BadInput):
    """A call lies outside what its definition covers."""


@dataclass(frozen=True)
class Caller:
    """Holds what a definition knows of the case that calls it."""

    dtype: Any  # This is the case's float dtype.
    got: Mapping[str, Any] | None = None
    after: Callable[[str, Any], Any] | None = None
    # This serves a cast in a Python reference; see reference/widening.py.
    store: Callable[[Any, DType], Any] | None = None
    run_widened: Callable[..., Any] | None = None  # This calls a user's function in a golden's precision.
    rank: int = 0
    ranks: int = 1
    gather: Callable[[Any, str, bool], list[Any]] | None = None  # This serves `ranks.NAME`; see reference/gathering.py.


_CALLER: contextvars.ContextVar[Caller | None] = contextvars.ContextVar("caller", default=None)


@contextlib.contextmanager
def called_by(caller: Caller) -> Iterator[None]:
    token = _CALLER.set(caller)
    try:
        yield
    finally:
        _CALLER.reset(token)


def current_caller() -> Caller:
    return _CALLER.get() or Caller(torch.float32)


def on_every_rank(value: Any, name: str, is_input: bool) -> list[Any]:
    """Returns a value as each rank has it.

    Outside a golden only shapes and dtypes are wanted, so this rank's value stands for all.
    """
    caller = current_caller()
    return caller.gather(value, name, is_input) if caller.gather else [value] * caller.ranks


def widened_from(tensor: Any, dtype: Any) -> Any:
    """Returns the tensor, marked with the dtype that `dtype_of` is to give for it."""
    if isinstance(tensor, torch.Tensor):
        vars(tensor)["_stored_dtype"] = dtype
    return tensor


def marked_dtype(tensor: Any) -> Any:
    """Returns the dtype that `widened_from` was told, or None."""
    return getattr(tensor, "_stored_dtype", None)


def dtype_of(t: Any) -> Any:
    """Returns the dtype in which the op sees an input, or a view of one. Any other float has the case's."""
    if marked := marked_dtype(t) or marked_dtype(base_of(t)):
        return marked
    caller = _CALLER.get()
    return caller.dtype if caller and isinstance(t, torch.Tensor) and t.is_floating_point() else t.dtype


def call_definition(definition: Definition, evaluate: Evaluate, /, *args: Any, **keywords: Any) -> Any:
    caller = current_caller()
    errors_at = functools.partial(_errors_at, definition)
    try:
        bound = definition.signature.bind(*args, **keywords)
    except TypeError as error:
        raise BadInput(f"this call does not fit the definition of {definition.name}: {error}") from None
    bound.apply_defaults()
    given = {
        name: evaluate(argument, {}) if isinstance(argument, Expression) else argument
        for name, argument in bound.arguments.items()
    }
    for name in definition.only_default:
        default = definition.signature.parameters[name].default
        if not is_same_setting(given[name], evaluate(default, {})):
            said = f"covers only calls that leave '{name}' at its default, {default.text}"
            raise NotCovered(f"the definition of {definition.name} {said} ({definition.file}:{definition.line})")
    scope = ChainMap({}, given, {"dtype": caller.dtype, "got": caller.got, "rank": caller.rank})
    for condition in definition.covers:
        with errors_at(RESULT, condition), unwatched():  # A condition is no step, and needs no noise.
            value = evaluate(condition, scope)
            covered = bool(value.all() if hasattr(value, "all") else value)
        if not covered:
            place = f"{definition.file}:{condition.line}"
            raise NotCovered(f"the definition of {definition.name} covers only calls with `{condition.text}` ({place})")
    overwritten = [name for name in definition.mutates if given[name] is not None]
    for name in overwritten:  # Autograd may need the old values.
        copies = [widened_from(tensor.clone(), dtype_of(tensor)) for tensor in _tensors(given[name])]
        scope[name] = copies if isinstance(given[name], list | tuple) else copies[0]
    value = Interpreter(evaluate, errors_at, caller.after).run(definition.steps, scope)
    for name in overwritten:
        for old, new in zip(_tensors(given[name]), _tensors(scope[name]), strict=True):
            if old.shape != new.shape:
                said = f"gives '{name}' the shape {list(new.shape)}, but it has {list(old.shape)}"
                raise BadInput(f"the definition of {definition.name} ({definition.file}:{definition.line}) {said}")
            old.copy_(new)
    return value


def is_same_setting(value: Any, default: Any) -> bool:
    """Returns whether a value equals a default.

    A tensor never does, a tuple equals a list, and a dtype equals each of its spellings.
    """
    if isinstance(value, list | tuple) and isinstance(default, list | tuple):
        return len(value) == len(default) and all(map(is_same_setting, value, default))
    return not getattr(value, "ndim", 0) and not isinstance(value, torch.Tensor) and spelt(value) == spelt(default)


def _tensors(value: Any) -> list[Any]:
    return list(value) if isinstance(value, list | tuple) else [value]


@contextlib.contextmanager
def _errors_at(definition: Definition, name: str, step: Expression) -> Iterator[None]:
    try:
        yield
    except (CaseStopped, NotCovered):
        raise
    except Exception as error:
        what = "the definition" if name == RESULT else f"the step '{name}' in the definition"
        cause = f": {error}" if isinstance(error, BadInput) else f" raised {describe(error)}"
        raise BadInput(f"{what} of {definition.name} ({definition.file}:{step.line}){cause}") from error
