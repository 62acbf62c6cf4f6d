"""Chooses which calls `runner verify` judges, has them judged, and keeps each distinct call's worst verdict."""

import dataclasses
import functools
import math
import os
import random
from collections.abc import Collection
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import torch

from runner.errors import describe
from runner.recorder.case import CaseDraft
from runner.recorder.extremes import Covered, Reach
from runner.recorder.folder import Suspects
from runner.recorder.gradients import Backward, Guarded, Tensors
from runner.recorder.inputs import NotACase, array_of
from runner.recorder.judge_link import Answer, ask, described_device
from runner.recorder.judging import MOST, Occurrence
from runner.recorder.operators import Operator
from runner.recorder.options import FINDINGS, VerifyOptions
from runner.recorder.origin import Origin, Origins
from runner.recorder.recorder import DistinctCall, Recorder, Started, Unseen
from runner.recorder.regions import Region, RegionDraft
from runner.recorder.tally import Tally, findings, gravity
from runner.storage import to_json, write_text
from runner.tensors.host_tensor import same_bytes
from runner.tensors.torch_bridge import tensors_in

_SAMPLE = 1 << 16  # This many elements of a stock operator's inputs and results are judged at a time.
_OWN = 8  # A user's own kernels and compiled regions get this many times the effort, as they are likelier to be wrong.
# A value is new at this many times the largest that a call was judged on, or up to twice this for a costly call.
_MORE_EXTREME = 1.5
_CHANCE = 0.5  # The Nth occurrence on ordinary values is judged with this chance over N.
_COSTLY = 4  # A call that costs more samples than this is judged no more once it has failed.
_RETRIES = 8  # Up to this many occurrences are judged while none has settled anything.
_MOST_ITEMS = 4  # If an optimiser's operator takes longer lists than this, only one item is judged.


@dataclass(eq=False)
class Verified(DistinctCall):
    """Holds a distinct call of a verification, with its verdicts so far."""

    forward: Tally = field(default_factory=Tally)
    # This is for a function or a region that has a backward pass of its own.
    backward: Tally = field(default_factory=Tally)
    covered: Covered = field(default_factory=lambda: Covered(_MORE_EXTREME))
    cost: float = 1  # This is the cost of judging it, in samples.


@dataclass
class _VerifyNotes:
    """Holds what `Verifying` keeps between the start of a call and its end."""

    reaches: list[Reach]
    draft: CaseDraft | None = None  # There is a draft only if the occurrence is to be judged.
    item: slice = field(default_factory=lambda: slice(None))  # This selects the results that are judged.


class Verifying(Recorder):
    """Has a model's calls judged as they are made, and writes what it finds to a file."""

    def __init__(self, options: VerifyOptions, origins: Origins, defined: Collection[str]) -> None:
        super().__init__(origins, defined)
        self._options, self._suspects, self._chance = options, Suspects(options), random.Random(0)
        self._file = Path(options.folder, FINDINGS.replace("*", str(os.getpid())))
        self._environment: dict[str, Any] = {}  # This holds the chip too.
        self._standards: dict[str, Any] = {}
        self._order: list[Verified] = []
        self.write(final=False)

    def has_golden(self, operator: Operator, device: str) -> bool:
        """Says whether the judge has a golden. It loads none of the model's libraries, so has only torch's kernels."""
        return self.is_defined(operator) or (operator.is_its_own_golden("cpu") and operator.is_its_own_golden(device))

    def new_call(self, operator: Operator, origin: Origin, untested: str | None) -> Verified:
        return Verified(operator, origin, untested)

    def begin(self, started: Started) -> None:
        call = started.call
        if not isinstance(call, Verified) or call.untested:
            return
        if call.forward.first_wrong and call.cost > _COSTLY and not self._options.every_call:
            return
        started.notes = notes = _VerifyNotes(self.extremes.of(started.read))
        chance = _CHANCE * self._effort(call) ** 2 / call.cost / (call.count + 1)
        is_open = any(
            tally.count and tally.is_open and tally.count < _RETRIES for tally in (call.forward, call.backward)
        )
        is_due = self._options.every_call or not call.count or is_open or self._chance.random() < chance
        if is_due or call.covered.passed_by(notes.reaches):
            self._draft(call, started)

    def end(self, started: Started, results: list[Any]) -> None:
        call, notes = started.call, started.notes
        if not isinstance(call, Verified):
            return
        call.forward.count = call.count
        if call.count == 1:
            self._order.append(call)
        if not self._environment:
            self._environment = ask("begin", dataclasses.asdict(self._options), described_device(started.device))
        if call.untested or not notes:
            return
        if not call.operator.overwritten(started.given):
            notes.reaches += self.extremes.of(tensors_in(results))
            if not notes.draft and call.covered.passed_by(notes.reaches):
                self._draft(call, started)
        if notes.draft:
            tensors = started.read + tensors_in(results)
            new = [tensors[at] for at in call.covered.passed_by(notes.reaches)]
            call.covered.add(notes.reaches)
            try:
                self._judge(call, notes.draft, results[notes.item], new, started.device)
            except NotACase as reason:
                call.untested = str(reason)

    def follow(self, started: Started, results: list[Any], backward: Backward, guarded: Guarded) -> bool:
        call, draft = started.call, started.notes and started.notes.draft
        if not isinstance(call, Verified):
            return False
        is_region = isinstance(call.operator, Region)
        if backward.is_tangled or (isinstance(call.operator, Region) and call.operator.hides_a_gradient()):
            said = f"the gradients of {call.operator.name} cannot be told from its graph alone"
            backward.watch(guarded, lambda *_: self.note_unseen(Unseen(said, self.origins.here()), started.device))
        elif draft and not call.untested:
            kept = [result.detach().to("cpu", copy=True) if torch.is_tensor(result) else result for result in results]
            origin = self.origins.backward_from_here()
            backward.watch(guarded, functools.partial(self._judge_gradients, call, origin, draft, kept))
        return is_region or not call.untested

    def forget(self) -> None:
        self._suspects.forget()
        self._order.clear()
        self._environment = {}

    def write(self, final: bool) -> None:
        about = self._environment | {"standards": self._standards, "final": final}
        calls = [(call, call.forward, call.backward) for call in self._order]
        write_text(self._file, to_json(about | findings(calls, self.unseen.values())))

    def abandon(self) -> None:
        self.write(final=True)

    def _effort(self, call: Verified) -> int:
        return 1 if call.operator.is_stock else _OWN

    def _draft(self, call: Verified, started: Started) -> None:
        """Prepares an occurrence for judging.

        Only one item is taken from an optimiser's long lists. The inputs of a user's own kernel are copied, in case it
        overwrites them.
        """
        operator, given, notes = call.operator, started.given, started.notes
        count = max((len(value) for value in given.values() if isinstance(value, list | tuple)), default=0)
        if operator.name.startswith(("aten._foreach_", "aten._fused_")) and count > _MOST_ITEMS:
            notes.item, call.forward.plans = slice(self._chance.randrange(count), None, count), []
            given = {
                name: value[notes.item] if isinstance(value, list | tuple) else value for name, value in given.items()
            }
        try:
            if isinstance(operator, Region) and sum(tensor.numel() for tensor in started.read) > MOST:
                raise NotACase(f"its inputs have over {MOST:,} elements; compile the model's blocks one by one")
            draft = (RegionDraft if isinstance(operator, Region) else CaseDraft)(operator, given)
            for inner in draft.called if isinstance(draft, RegionDraft) else ():
                if not inner.is_stock and not self.is_defined(inner):
                    raise NotACase(f"its graph has {inner.name}, which has no golden")
            draft.keep_values(draft.overwritten() if operator.is_stock else draft.tensors)
            notes.draft = draft
        except NotACase as reason:
            call.untested = str(reason)
        except RuntimeError as error:
            call.untested = f"reading its inputs raised {describe(error)}"

    def _judge(
        self, call: Verified, draft: CaseDraft, results: list[Any], new: list[torch.Tensor], device: str
    ) -> None:
        """Judges the forward pass of one occurrence. `new` has the tensors whose values are new."""
        changed = [
            name
            for name, tensor in draft.tensors.items()
            if tensor is not draft.values[name] and name not in draft.overwritten()
            if not same_bytes(array_of(tensor).codes, array_of(draft.values[name]).codes)
        ]
        # A region may overwrite an input, as batch norm does its statistics, and the golden then shows that.
        if isinstance(draft, RegionDraft):
            draft.also_overwritten, changed = changed, []
        occurrence, operator = Occurrence(draft, results), call.operator
        is_stock_on_cpu = device == "cpu" and operator.is_stock and not self.is_defined(operator)
        call.forward.is_its_own_golden = occurrence.is_exact and is_stock_on_cpu
        answer = self._answer(call, call.forward, occurrence, new)
        if changed and "record" in answer:
            said = (
                f"the op changed its input '{changed[0]}'; list it under `mutates` in its definition if that is meant"
            )
            answer |= {"unjudged": "", "record": answer["record"] | {"status": "fail", "message": said}}
        self._add(call, call.forward, self.origins.here(), answer, draft, results)

    def _judge_gradients(
        self,
        call: Verified,
        origin: Origin,
        draft: CaseDraft,
        results: list[Any],
        upstreams: Tensors,
        gradients: Tensors,
    ) -> None:
        call.backward.count += 1
        draft.add_gradients(gradients, upstreams)
        try:
            answer = self._answer(call, call.backward, Occurrence(draft, results, gradients), [])
        except NotACase as reason:
            answer = {"unjudged": str(reason), "is_error": True}
        self._add(call, call.backward, origin, answer, draft, results)

    def _answer(self, call: Verified, tally: Tally, occurrence: Occurrence, new: list[torch.Tensor]) -> Answer:
        """Gives the worst verdict on its samples. A call that proves costly is judged more rarely from now on."""
        budget = MOST if self._options.every_call else _SAMPLE * self._effort(call)
        tally.plans = tally.plans or occurrence.plans(budget)
        answers = []
        for plan in tally.plans:
            answers.append(occurrence.judged(plan, budget, new, self._chance, confirms=not tally.first_wrong))
        call.cost = max(occurrence.cost / budget, call.cost)
        call.covered.factor = _MORE_EXTREME * min(math.sqrt(call.cost), 2)
        return max(answers, key=gravity)

    def _add(
        self, call: Verified, tally: Tally, origin: Origin, answer: Answer, draft: CaseDraft, results: list[Any]
    ) -> None:
        self._standards |= answer.get("standards", {})
        if "record" in answer:
            answer["record"]["inputs"] = draft.described()
        was_right = not tally.first_wrong
        tally.add(answer, origin)
        if was_right and tally.first_wrong:
            name = call.name + "-backward" * (tally is call.backward)
            tally.rerun = self._suspects.add(name, origin, draft, results, answer["definitions"])
            self.write(final=False)
