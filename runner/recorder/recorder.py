"""Sorts one process's operator calls into distinct ones, and has each written as a case."""

import time
from collections.abc import Collection, Hashable
from dataclasses import dataclass, replace
from typing import Any

import torch

from runner.errors import describe
from runner.expr.allowlist import spellings
from runner.recorder.case import CaseDraft, leaves, tensors_in
from runner.recorder.folder import NO_GOLDEN, Call, CaptureFolder, case_text
from runner.recorder.inputs import NotACase, count_constant, format_of, misalignment
from runner.recorder.non_finite import made_non_finite
from runner.recorder.operators import Operator
from runner.recorder.options import CaptureOptions
from runner.recorder.origin import Origins

_FLOAT_VARIANTS = 8  # of one call; an optimiser's step size is new at every step
_LARGEST_COPY = 256 << 20  # bytes of overwritten inputs that are saved in case the call makes NaN
_WRITING_SHARE = 0.02  # of the time, at most, goes to bringing the counts on disk up to date
_SKIP_UNDEFINED = {
    "reason": "untested: it has no golden; summary.txt has the definition to write",
    "when": "not defined",
}


@dataclass
class Started:
    """A call that has not returned yet."""

    operator: Operator
    given: dict[str, Any]
    device: str
    saved: dict[str, Any] | None = None  # the arguments as they were, if it is watched for NaN and Inf
    new: Call | None = None
    draft: CaseDraft | None = None
    variants: dict[Hashable, Call] | None = None  # which it joins once it has returned
    floats: Hashable = ()
    replaces: Call | None = None  # an earlier one like it, whose values were poorer


class Recorder:
    """`defined` has the names of the definitions that the cases will find."""

    def __init__(self, options: CaptureOptions, origins: Origins, defined: Collection[str]) -> None:
        self._options, self._origins, self._defined = options, origins, defined
        self._folder = CaptureFolder(options)
        self._seen: dict[Hashable, dict[Hashable, Call]] = {}  # by all but the float arguments, then by those
        self._has_accelerator = self._has_non_finite = False
        self._write_at = time.monotonic() + 1

    def before(self, operator: Operator, given: dict[str, Any], device: str) -> Started:
        started = Started(operator, given, device)
        if not self._has_non_finite and not operator.is_collective:
            started.saved = _saved(operator, given)
        if device != "cpu" and not self._has_accelerator:  # what the host does for such a model is not under test
            self._has_accelerator = True
            self._seen.clear()
            self._folder.forget_calls()
        if (device == "cpu" and self._has_accelerator) or operator.is_transfer(given):
            return started

        numbers: list[float] = []
        variants = self._seen.setdefault((operator, *given, _signature(list(given.values()), numbers, {})), {})
        floats = repr(numbers)  # in which NaN equals itself
        if known := variants.get(floats):
            known.count += 1
            is_due = known.constant_inputs and known.count.bit_count() == 1  # less and less often
            if is_due and _constant_inputs(operator, given) < known.constant_inputs:
                started.replaces = known
                started.new, started.draft = self._drafted(started, given, whole=False)
        elif len(variants) >= _FLOAT_VARIANTS:
            next(reversed(variants.values())).count += 1
            self._folder.merged += 1
        else:
            started.variants, started.floats = variants, floats
            started.new, started.draft = self._drafted(started, given, whole=False)
            if started.draft:
                self._folder.start_call(self._written(started.new, started.draft, started, None))
        return started

    def after(self, started: Started, result: Any) -> None:
        operator, saved = started.operator, started.saved
        results = [] if result is None else leaves(result)
        if started.new and started.variants is not None:
            call = self._written(started.new, started.draft, started, results)
            started.variants[started.floats] = call
            self._folder.add(call)
            self._folder.end_call()
        elif started.new and started.replaces:
            call = self._written(started.new, started.draft, started, results)
            started.replaces.body = call.body or started.replaces.body
            started.replaces.constant_inputs = call.constant_inputs
            self._folder.rewrite(operator)
        if saved is not None and not self._has_non_finite:
            written = tensors_in([results, [started.given.get(name) for name in operator.written]])
            read = [value for name, value in saved.items() if name not in operator.unread]
            if made := made_non_finite(read, list({id(tensor): tensor for tensor in written}.values())):
                self._has_non_finite = True
                self._folder.add_non_finite(self._written(*self._drafted(started, saved, True), started, results), made)
        if (now := time.monotonic()) > self._write_at:
            self._folder.write_counts(final=False)
            self._write_at = now + max((time.monotonic() - now) / _WRITING_SHARE, 1)

    def finish(self, raised: bool) -> None:
        """A call that raised an error is left as unfinished only if the model did not get over it."""
        if not raised:
            self._folder.end_call()
        self._folder.write_counts(final=True)

    def abandon(self) -> None:
        """The model goes on unrecorded, so it did not end inside the latest call."""
        self._folder.end_call()

    def _drafted(self, started: Started, given: dict[str, Any], whole: bool) -> tuple[Call, CaseDraft | None]:
        operator = started.operator
        call = Call(operator, self._origins.here())
        if operator.is_collective:
            return replace(call, untested="it talks to other processes"), None
        if operator.is_random(given):
            return replace(call, untested="it is random; a case can test it with `follows`"), None
        if not operator.is_its_own_golden(started.device) and spellings(operator.symbol)[0] not in self._defined:
            call.untested = NO_GOLDEN
        store = self._folder.whole if whole else self._folder.store
        try:
            draft = CaseDraft(operator, given, store, whole or self._options.store_floats)
            return replace(call, constant_inputs=_constant_inputs(operator, given)), draft
        except NotACase as reason:
            return replace(call, untested=str(reason)), None
        except RuntimeError as error:
            return replace(call, untested=f"reading its inputs raised {describe(error)}"), None

    def _written(self, call: Call, draft: CaseDraft | None, started: Started, results: list[Any] | None) -> Call:
        if draft is None:
            return call
        try:
            document = draft.document(results)
        except NotACase as reason:
            return replace(call, untested=str(reason))
        if not started.operator.is_its_own_golden(started.device):
            document["skip"] = _SKIP_UNDEFINED
        return replace(call, body=case_text(document))


def _signature(value: Any, floats: list[float], positions: dict[int, int]) -> Any:
    """All that makes a call distinct, but for its floats, which are put aside."""
    if isinstance(value, torch.Tensor):
        if value.layout != torch.strided or value.is_nested:
            return value.layout, value.dtype
        same_as = positions.setdefault(id(value), len(positions))
        place = "host" if value.is_cpu else format_of(value)
        return value.dtype, value.shape, value.stride(), misalignment(value), place, same_as
    if isinstance(value, list | tuple):
        return tuple([_signature(item, floats, positions) for item in value])
    if isinstance(value, float):
        floats.append(value)
        return float
    if value is None or isinstance(value, int | complex | str | torch.dtype | torch.memory_format):
        return type(value), value
    return type(value)


def _constant_inputs(operator: Operator, given: dict[str, Any]) -> int:
    return count_constant(tensors_in([value for name, value in given.items() if name not in operator.unread]))


def _saved(operator: Operator, given: dict[str, Any]) -> dict[str, Any] | None:
    """The arguments, with copies of those that the call overwrites. None if they are too large to copy."""
    doomed = tensors_in([given.get(name) for name in operator.overwritten(given) - operator.unread])
    if not doomed:
        return given
    if any(one.layout != torch.strided or one.is_nested for one in doomed):
        return None
    if sum(one.numel() * one.element_size() for one in doomed) > _LARGEST_COPY:
        return None
    copies = {id(one): one.clone() for one in doomed}

    def copied(value: Any) -> Any:
        return [copied(item) for item in value] if isinstance(value, list | tuple) else copies.get(id(value), value)

    return {name: copied(value) for name, value in given.items()}
