"""This module reads one of an ATK case's inputs as a tensor or a plain value."""

import math
import random
from collections.abc import Mapping
from typing import Any

from runner.convert.cells import as_number, as_tuple, checked, field_of, is_real, shape_of, with_tuples
from runner.convert.refusal import Kind, Unconvertible
from runner.convert.tensors import Formula, Note, Tensor, drawn_between, drawn_number, held_by, shortened
from runner.dtypes import BOOL, DTYPES, FP64, DType, dtype_named

LEFT_OUT = object()  # This stands for an argument that keeps its default.

_COLUMN = "range_values"
_TENSORS = ("tensor", "tensors", "tensor_tuple")
_NUMBERS = ("scalar", "scalars", "scalar_tuple", "attr", "attrs", "attr_tuple")
_ATTRIBUTE_TYPES = {"attr_bool": BOOL, "int": DTYPES["int64"], "float": FP64}
_TEXT = ("string", "str", "char")
_PLAIN_FORMATS = ("ND", "NC", "NCL", "NCHW", "NCDHW")
_INFINITIES = (-math.inf, math.inf)


def read_value(item: Any, chance: random.Random, note: Note) -> Any:
    """Reads one input. What ATK would draw for each run, such as a scalar from a range, is drawn once from `chance`."""
    kind, spelling = (field_of(item, key, str).strip().lower() for key in ("type", "dtype"))
    if kind not in (*_TENSORS, *_NUMBERS):
        raise Unconvertible(f"an input of the type '{kind[:40]}' is not known", Kind.UNSUPPORTED)
    given = with_tuples(item.get(_COLUMN))
    if isinstance(given, tuple) and len(given) == 1:
        given = given[0]
    if given in (None, "null", "None"):
        if kind in _TENSORS and item.get("required") and item.get("shape") is not None:
            note(f"{_COLUMN}: null on a required tensor is taken as runner's default draw")
            return _tensor(item, None, checked("dtype", spelling, dtype_named), chance, note)
        note(f"{_COLUMN}: null is taken as an argument that is absent")
        return None
    if kind in _TENSORS:
        return _tensor(item, given, checked("dtype", spelling, dtype_named), chance, note)
    if given == "default":
        note(f"{_COLUMN}: 'default' is taken as an argument that is not passed")
        return LEFT_OUT
    if spelling in (*_TEXT, "torch_dtype"):
        word = _one_of(given, chance, note)
        return checked(_COLUMN, word, dtype_named) if spelling == "torch_dtype" else str(word)
    dtype = _ATTRIBUTE_TYPES.get(spelling) or checked("dtype", spelling.removesuffix("_t"), dtype_named)
    return _number(given, dtype, chance, note)


def _one_of(given: Any, chance: random.Random, note: Note) -> Any:
    if not isinstance(given, tuple):
        return given
    if not given:
        raise Unconvertible(f"{_COLUMN} is empty")
    note(f"{_COLUMN}: one of several values was chosen for an argument, once")
    return chance.choice(given)


def _ends(given: Any) -> tuple[float, float]:
    """Returns a range's ends, which are equal for a single value."""
    ends = tuple(map(as_number, given)) if isinstance(given, tuple) else (as_number(given),)
    if len(ends) not in (1, 2) or not all(map(is_real, ends)):
        raise Unconvertible(f"{_COLUMN} is a number or [lo, hi], not {str(given)[:60]}")
    if all(isinstance(end, bool) for end in ends):
        return min(ends), max(ends)
    return ends[0], ends[-1]


def _is_one_value(ends: tuple[float, float]) -> bool:
    return ends[0] == ends[1] or all(map(math.isnan, ends))


def _normal(given: Mapping[str, Any], chance: random.Random, note: Note) -> list[float]:
    if given.get("name") != "nd":
        raise Unconvertible(f"{_COLUMN}: the distribution '{given.get('name')}' is not known", Kind.UNSUPPORTED)
    note(f"{_COLUMN}: 'nd' is taken as a normal whose mean and std were drawn from their ranges, once")
    mean, std = (drawn_number(FP64, _ends(given.get(key)), chance, _COLUMN, note) for key in ("mean", "std"))
    if std < 0:
        raise Unconvertible(f"{_COLUMN}: a std cannot be negative")
    return [mean, std]


def _number(given: Any, dtype: DType, chance: random.Random, note: Note) -> Any:
    if isinstance(given, dict):
        given = shortened(chance.gauss(*_normal(given, chance, note)))
    ends = _ends(given)
    if ends == _INFINITIES:
        ends = (_one_of(ends, chance, note),) * 2
    if _is_one_value(ends):
        if dtype is BOOL:
            return bool(ends[0])
        return float(ends[0]) if dtype.inexact else held_by(dtype, ends, _COLUMN, note)[0]
    note(f"{_COLUMN}: a number was drawn from its range, once")
    return drawn_number(dtype, ends, chance, _COLUMN, note)


def _tensor(item: Mapping[str, Any], given: Any, dtype: DType, chance: random.Random, note: Note) -> Tensor:
    shape = shape_of(item)
    if item.get("outlier_values"):
        note("outlier_values is not converted")
    for form in [name for key in ("format", "formate") for name in as_tuple(with_tuples(item.get(key)))]:
        if form not in _PLAIN_FORMATS:
            note(f"the format {form} is not converted: the tensor is row-major")
    return Tensor(shape, dtype, _data(given, dtype, chance, note))


def _data(given: Any, dtype: DType, chance: random.Random, note: Note) -> dict[str, Any]:
    if given == "default":
        note(f"{_COLUMN}: 'default' is taken as runner's default draw")
    if given in ("default", None):
        return {}
    if isinstance(given, dict):
        return {"normal": _normal(given, chance, note)}
    ends = _ends(given)
    if _is_one_value(ends) and dtype.inexact:
        return {"values": ends[0]}
    low, high = held_by(dtype, ends, _COLUMN, note)
    if ends == _INFINITIES and dtype.inexact:
        note(f"{_COLUMN}: [-inf, inf] is taken as a mix of the two infinities")
        return {"values": Formula("where(bernoulli(), inf, -inf)")}
    return drawn_between(dtype, low, high)
