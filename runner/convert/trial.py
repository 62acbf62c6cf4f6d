"""This module tries a call to learn what no source says of it.

Only torch's own functions are tried, and never a user's code.
"""

from collections.abc import Iterable
from typing import TYPE_CHECKING

from runner.convert.cells import as_code
from runner.convert.draft import SLOT, Draft
from runner.convert.tensors import tensors_in
from runner.convert.torch_signatures import signatures_of
from runner.dtypes import DType
from runner.expr.allowlist import Place

if TYPE_CHECKING:
    from runner.convert.meta_call import MetaCall

# What a call overwrites, and its results' dtypes, do not depend on its sizes. So one trial serves each form of call.
_BY_FORM: dict[str, "MetaCall"] = {}


def is_torch(function: str) -> bool:
    is_custom = function.startswith("torch.ops.") and not function.startswith("torch.ops.aten.")
    return function.startswith("torch.") and not is_custom


def tried(draft: Draft, call: str, place: Place = Place.OP) -> "MetaCall":
    from runner.convert.meta_call import call_on_meta  # This imports torch, which other tables start sooner without.

    if (call, place) not in draft.trials:
        text = SLOT.sub(lambda slot: as_code(draft.values[slot[1]]), call)
        draft.trials[call, place] = call_on_meta(text, draft.tensors, place)
    found: MetaCall = draft.trials[call, place]
    return found


def add_mutated(draft: Draft, names: list[str]) -> None:
    if names and not isinstance(stated := draft.case.get("mutates", []), dict):
        draft.case["mutates"] = list(dict.fromkeys([*stated, *names]))


def add_unstated(draft: Draft) -> None:
    """Adds what the op overwrites and whether a result may be wider, for a source that does not state these."""
    op, dtype = draft.case["op"], draft.values.get("dtype")
    may_be_wider = not op.startswith("aclnn.")  # The caller of an aclnn operator makes its outputs.
    if is_torch(op) and "let" not in draft.case:
        signatures = signatures_of(op.partition("(")[0])
        if len(draft.tensors) < 3 and signatures and all(signature.gives_one for signature in signatures):
            return  # No side results or running statistics are likely, and torch takes seconds to load.
        kinds = [
            (name, tensor.dtype, len(tensor.shape))
            for name, item in draft.tensors.items()
            for tensor in tensors_in([item])
        ]
        form = repr((op, kinds, [_without_numbers(draft.values[name]) for name in SLOT.findall(op)]))
        trial = _BY_FORM.get(form) or tried(draft, op)
        if trial.results:
            _BY_FORM[form] = trial
        add_mutated(draft, trial.written)
        may_be_wider = has_wider(dtype, [result.dtype for result in tensors_in(trial.results)])
    if may_be_wider and dtype:
        allow_wider(draft)


def _without_numbers(value: object) -> object:
    if isinstance(value, list | tuple):
        return [_without_numbers(item) for item in value]
    return type(value) if type(value) in (int, float) else value


def has_wider(dtype: DType | None, results: Iterable[DType | None]) -> bool:
    return any(dtype and result and result.inexact and result.real.bits > dtype.real.bits for result in results)


def allow_wider(draft: Draft) -> None:
    draft.case["or_wider"] = True
    draft.note("the results' dtypes are not all stated, so a float result may have `dtype` or a wider one")
