"""Has one occurrence of a call judged: whole if it is small, and otherwise on samples of its rows."""

import functools
import json
import random
from collections.abc import Collection
from typing import Any

import torch

from runner.recorder import sampling
from runner.recorder.case import CaseDraft
from runner.recorder.inputs import NotACase, array_of
from runner.recorder.judge_link import Answer, ask
from runner.recorder.sampling import SamplePlan, elements
from runner.results.figures import arithmetic_of
from runner.results.types import ArithmeticKind

MOST = 1 << 26  # This many elements can be judged at once, which takes some GiB.
_CONFIRMED = 1 << 20  # A call whose sample fails is judged whole if it has up to this many elements.
_STEPS_COST = 8  # It costs this many times as much to judge a result that needs the arithmetic `steps`.


class Occurrence:
    """Holds a call's tensors on the host. Each is named for its role, as in `input x`, `result 0` and `grad x`."""

    def __init__(self, draft: CaseDraft, results: list[Any], gradients: dict[int, torch.Tensor] | None = None) -> None:
        self._results, self._module = results, draft.operator.symbol.partition(".")[0]
        self.document = draft.document(results)
        self.is_exact = bool(self.document.pop("skip", None))  # This is true if it has no narrow float.
        # The shapes are left out, so that one case serves all shapes.
        self.document["inputs"] = {name: {"values": 0} for name in draft.tensors}
        inputs = {f"input {name}": tensor for name, tensor in draft.values.items()}
        inputs |= {f"upstream {at}": tensor for at, tensor in draft.upstreams.items()}
        outputs = {f"result {at}": tensor for at, tensor in enumerate(results) if torch.is_tensor(tensor)}
        if gradients is None:
            outputs |= {f"new {name}": draft.tensors[name] for name in draft.overwritten()}
        else:  # What it overwrote was judged with the forward pass.
            outputs |= {f"grad {draft.names[key]}": tensor for key, tensor in gradients.items()}
            self.document["outputs"] |= dict.fromkeys(draft.overwritten(), "ignore")
        self._names = {id(tensor): name for name, tensor in outputs.items()}
        self._names |= {key: f"input {name}" for key, name in draft.names.items()}
        self._inputs = {name: array_of(tensor) for name, tensor in inputs.items()}
        self._outputs = {name: array_of(tensor) for name, tensor in outputs.items()}
        self.cost = 0.0  # This is the cost of the judging so far, in elements.

    def plans(self, budget: int) -> list[SamplePlan]:
        """Finds ways to sample the call that between them cover every result. Gradients need all the results."""
        optional = [name for name in self._outputs if name.startswith("result") and "grad" not in self.document]
        probe = functools.partial(ask, "probe", self._text())
        return sampling.find_plans(self._inputs, self._outputs, optional, budget, probe)

    def judged(
        self, plan: SamplePlan, budget: int, new: Collection[torch.Tensor], chance: random.Random, confirms: bool
    ) -> Answer:
        """Judges a sample that holds the extremes of the tensors in `new`. Raises NotACase if it is too large."""
        arrays = self._inputs | self._outputs
        kept = {name: array for name, array in arrays.items() if name not in plan.left_out}
        part, rows = sampling.sample(kept, plan.cuts, budget, {self._names.get(id(tensor)) for tensor in new}, chance)
        answer = self._asked(part, plan.left_out)
        if not rows or not (answer["is_error"] or answer["record"]["status"] == "fail"):
            return answer
        # The whole call has the last word where it can, so that a diagnosis has the real indices.
        given, text = {name: part[name] for name in self._inputs}, self._text(plan.left_out)
        found = (ask("probe", text, given, count, cut.axes) for cut, count in rows.items() if count > 1)
        if (confirms and elements(arrays) <= _CONFIRMED) or any(not axes or None in axes.values() for axes in found):
            return self._asked(arrays, ())
        if not answer["is_error"]:
            answer["record"]["message"] += "; this is of a sample of the call's rows, and so are the indices"
        return answer

    def _asked(self, arrays: sampling.Arrays, left_out: Collection[str]) -> Answer:
        if (size := elements(arrays)) > MOST:
            raise NotACase(f"it has over {MOST:,} elements, and no rows that can be judged alone")
        others = [None if torch.is_tensor(result) else result for result in self._results]
        answer: Answer = ask("judge", self._text(left_out), arrays, others)
        needs_steps = "record" in answer and arithmetic_of(answer["record"]) == ArithmeticKind.STEPS
        self.cost += size * (_STEPS_COST if needs_steps else 1)
        return answer

    def _text(self, left_out: Collection[str] = ()) -> str:
        """Gives the case, and the module that its op names, as JSON."""
        document = self.document
        if left_out:
            outputs = document.get("outputs") or dict.fromkeys(f"out{at}" for at in range(len(self._results)))
            ignored = {name: "ignore" for at, name in enumerate(outputs) if f"result {at}" in left_out}
            document = document | {"outputs": outputs | ignored}
        return json.dumps([document, self._module])
