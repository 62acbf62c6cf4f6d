"""Writes each distinct call as a case for `runner capture`, on its first values and on its most extreme ones."""

from collections.abc import Collection
from dataclasses import dataclass
from typing import Any

import torch

from runner.errors import describe
from runner.recorder.case import CaseDraft, case_text
from runner.recorder.extremes import Covered
from runner.recorder.folder import Captured, CaptureFolder, KeptOccurrence
from runner.recorder.inputs import NotACase, count_constant
from runner.recorder.non_finite import made_non_finite
from runner.recorder.operators import Operator
from runner.recorder.options import CaptureOptions
from runner.recorder.origin import Origin, Origins
from runner.recorder.recorder import COLLECTIVE, RANDOM, Recorder, Started
from runner.recorder.regions import Region
from runner.tensors.torch_bridge import tensors_in

_LARGEST_COPY = 256 << 20  # Up to this many bytes of overwritten inputs are saved, in case the call makes NaN.
# An occurrence becomes a case if it reaches this many times the largest value that the call's cases have.
_MORE_EXTREME = 2
_COMPILED = "it is compiled; `runner verify` judges it against its own graph"
_SKIP_UNDEFINED = {
    "reason": "untested: it has no golden; summary.txt has the definition to write",
    "when": "not defined",
}


@dataclass
class _CaptureNotes:
    """Holds what `Capturing` keeps between the start of a call and its end."""

    saved: dict[str, Any] | None = None  # These are the arguments as they were, if the call is watched for NaN and Inf.
    draft: CaseDraft | None = None
    is_extreme: bool = False  # If this is false, the draft is the call's first case, or takes its place.


class Capturing(Recorder):
    """Records a model's calls as cases in a folder, and saves the first call that makes a NaN or an Inf."""

    def __init__(self, options: CaptureOptions, origins: Origins, defined: Collection[str]) -> None:
        super().__init__(origins, defined)
        self._options, self._folder = options, CaptureFolder(options, self)
        self._has_non_finite = False

    def new_call(self, operator: Operator, origin: Origin, untested: str | None) -> Captured:
        untested = _COMPILED if isinstance(operator, Region) else untested
        return Captured(operator, origin, untested, covered=Covered(_MORE_EXTREME))

    def begin(self, started: Started) -> None:
        operator, call = started.operator, started.call
        started.notes = notes = _CaptureNotes()
        if not (self._has_non_finite or operator.is_collective or isinstance(operator, Region)):
            notes.saved = _saved(operator, started.given)
        if not isinstance(call, Captured) or call.untested in (COLLECTIVE, RANDOM, _COMPILED):
            return
        if call.count and not call.first:
            return
        read = started.read
        reaches = self.extremes.of(tensor for tensor in read if tensor.is_floating_point() and tensor.numel() > 1)
        is_beyond = call.covered.passed_by(reaches, small_too=False)
        # A warm-up on constant data gives way to real data, which is looked for less and less often.
        is_due = call.constant_inputs and (is_beyond or (call.count + 1).bit_count() == 1)
        if not call.count or (is_due and count_constant(read) < call.constant_inputs):
            call.covered, call.constant_inputs = Covered(_MORE_EXTREME), count_constant(read)
        elif is_beyond:
            notes.is_extreme = True
        else:
            return
        call.covered.add(reaches)
        notes.draft = self._drafted(call, started.given, whole=False)
        if notes.draft and not call.count:
            self._folder.start_call(call, self._body(call, notes.draft, started, None))

    def end(self, started: Started, results: list[Any]) -> None:
        operator, call, notes = started.operator, started.call, started.notes
        if isinstance(call, Captured):
            if notes.draft and (body := self._body(call, notes.draft, started, results)):
                occurrence = KeptOccurrence(self.origins.here(), body)
                call.first, call.extreme = (call.first, occurrence) if notes.is_extreme else (occurrence, None)
            if call.count == 1:
                self._folder.add(call)
                self._folder.end_call()
            elif notes.draft:
                self._folder.rewrite(operator.name)
        if notes.saved is not None and not self._has_non_finite:
            written = tensors_in([results, [started.given.get(name) for name in operator.written]])
            read = [value for name, value in notes.saved.items() if name not in operator.unread]
            if made := made_non_finite(read, list({id(tensor): tensor for tensor in written}.values())):
                self._has_non_finite = True
                call = self.new_call(operator, self.origins.here(), None)
                draft = None if operator.is_random(notes.saved) else self._drafted(call, notes.saved, whole=True)
                self._folder.add_non_finite(call, self._body(call, draft, started, results) if draft else "", made)

    def forget(self) -> None:
        self._folder.forget_calls()

    def write(self, final: bool) -> None:
        self._folder.write_counts(final)

    def finish(self, raised: bool) -> None:
        """Ends the capture. A call that raised is left as unfinished only if the model did not get over it."""
        if not raised:
            self._folder.end_call()
        super().finish(raised)

    def abandon(self) -> None:
        """Removes the unfinished case, since the model did not end inside the latest call."""
        self._folder.end_call()

    def _drafted(self, call: Captured, given: dict[str, Any], whole: bool) -> CaseDraft | None:
        try:
            draft = CaseDraft(call.operator, given)
            draft.add_values(self._folder.whole if whole else self._folder.store, whole or self._options.store_floats)
            return draft
        except NotACase as reason:
            call.untested = str(reason)
        except RuntimeError as error:
            call.untested = f"reading its inputs raised {describe(error)}"
        return None

    def _body(self, call: Captured, draft: CaseDraft, started: Started, results: list[Any] | None) -> str:
        try:
            document = draft.document(results)
        except NotACase as reason:
            call.untested = str(reason)
            return ""
        if not started.operator.is_its_own_golden(started.device):
            document["skip"] = _SKIP_UNDEFINED
        return case_text(document)


def _saved(operator: Operator, given: dict[str, Any]) -> dict[str, Any] | None:
    """Returns the arguments, with copies of those that the call overwrites, or None if those cannot be copied."""
    doomed = tensors_in([given.get(name) for name in operator.overwritten(given) - operator.unread])
    if not doomed:
        return given
    if any(tensor.layout != torch.strided or tensor.is_nested for tensor in doomed):
        return None
    if sum(tensor.numel() * tensor.element_size() for tensor in doomed) > _LARGEST_COPY:
        return None
    copies = {id(tensor): tensor.detach().clone() for tensor in doomed}

    def copied(value: Any) -> Any:
        return [copied(item) for item in value] if isinstance(value, list | tuple) else copies.get(id(value), value)

    return {name: copied(value) for name, value in given.items()}
