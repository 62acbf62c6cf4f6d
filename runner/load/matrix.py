"""This module reads a case's axes. Their values are data, in which a dtype is one value under all its spellings."""

import math
from typing import Any

from runner.dtypes import SPELLINGS, dtype_named, find_dtype
from runner.errors import suggest
from runner.load.fields import Fields, listed
from runner.load.yaml_io import Quoted

Axis = tuple[dict[str, Any], ...]

_ALSO_WORDS = ("half", "float", "double", "int", "long", "short", "bool")
_BARE_WORDS = {"inf": math.inf, "+inf": math.inf, "-inf": -math.inf, "nan": math.nan, "None": None}


def read_axes(fields: Fields, data: dict[str, Any]) -> tuple[Axis, ...]:
    axes: list[Axis] = []
    taken: set[str] = set()
    if "dtype" in data:
        axes.append(tuple({"dtype": dtype_named(name)} for name in listed(data["dtype"])))
        taken.add("dtype")
    for axis, values in data.get("matrix", {}).items():
        keys = ("matrix", axis)
        rows = [value if isinstance(value, dict) else {axis: value} for value in values]
        names = list(dict.fromkeys(name for row in rows for name in row))
        for name in names:
            fields.name(keys, name, taken)
        for index, row in enumerate(rows):
            if missing := [name for name in names if name not in row]:
                fields.add_error(
                    (*keys, index), f"each value of '{axis}' must set the same names; this lacks {missing[0]}"
                )
            if "dtype" in row and not find_dtype(row["dtype"]):
                fields.add_error(
                    (*keys, index), f"unknown dtype '{row['dtype']}'{suggest(str(row['dtype']), SPELLINGS)}"
                )
        columns = {name: _column([row.get(name) for row in rows], name == "dtype") for name in names}
        axes.append(tuple({name: columns[name][i] for name in names} for i in range(len(rows))))
        taken.update(names)
    return tuple(axes)


def _column(values: list[Any], dtypes: bool = False) -> list[Any]:
    """Reads a list of values.

    `half` is a dtype among dtypes, but it is text in quotes or beside other text, as in [half, interleave].
    """
    all_dtypes = all(find_dtype(value) for value in values if isinstance(value, str) and value not in _BARE_WORDS)
    return [_datum(value, dtypes or (all_dtypes and not isinstance(value, Quoted))) for value in values]


def _datum(value: Any, words_are_dtypes: bool) -> Any:
    if isinstance(value, list):
        return _column(value)
    if isinstance(value, dict):
        return dict(zip(value, _column(list(value.values())), strict=True))
    if not isinstance(value, str):
        return value
    if value in _BARE_WORDS and not isinstance(value, Quoted):
        return _BARE_WORDS[value]
    dtype = find_dtype(value)
    return dtype if dtype and (words_are_dtypes or value.lower() not in _ALSO_WORDS) else str(value)


def label(value: object) -> str:
    """Writes a value as it stands in a case's id."""
    if isinstance(value, list | tuple):
        return f"[{','.join(map(label, value))}]"
    if isinstance(value, dict):
        return f"{{{','.join(f'{key}={label(item)}' for key, item in value.items())}}}"
    return str(value).lower() if isinstance(value, bool) else "null" if value is None else str(value)
