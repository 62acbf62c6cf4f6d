"""This module reads the description of an input."""

import os
from dataclasses import replace
from pathlib import Path
from typing import Any

from runner.expr.allowlist import Place
from runner.expr.parse import Expression, Scope
from runner.load.fields import Fields
from runner.load.yaml_io import Keys
from runner.spec.case import FORMATS, FORMS, LAYOUTS, Input

_DRAWS = ("normal", "uniform", "integers")


def read_inputs(fields: Fields, table: dict[str, Any], scope: Scope) -> tuple[Input, ...]:
    inputs = []
    for name, value in table.items():
        keys = ("inputs", name)
        fields.name(keys, name, scope.variables)
        spec = read_input(fields, keys, name, value if isinstance(value, dict) else {"shape": value}, scope)
        self_shaped = (spec.values and not spec.draw) or (spec.file and not _is_raw(spec.file))
        draws = spec.values and any(
            symbol.startswith("draw.") and "outliers" not in symbol for symbol in spec.values.symbols
        )
        if spec.shape is None and (draws or not self_shaped):
            fields.add_error(keys, f"input '{name}' needs a shape; a scalar's is []")
        inputs.append(spec)
        scope = scope.plus([name])
    return tuple(inputs)


def read_input(fields: Fields, keys: Keys, name: str, table: dict[str, Any], scope: Scope) -> Input:
    each = tuple(
        (item, fields.expression((*keys, "for", item), text, scope)) for item, text in table.get("for", {}).items()
    )
    for item, _ in each:
        fields.name((*keys, "for", item), item, ())
    scope = scope.plus(item for item, _ in each)
    sources = [key for key in table if key in (*_DRAWS, "values", "file")]
    if len(sources) > 1:
        fields.add_error((*keys, sources[1]), f"'{sources[0]}' and '{sources[1]}' both give the values; keep one")
    draw = next((key for key in sources if key in _DRAWS), None)
    if table.get("as") == "list" and (misplaced := {"layout", "format"} & table.keys()):
        fields.add_error(keys, f"a list of host values has no {misplaced.pop()}; remove one of the two keys")
    file, tensor = _file(fields, (*keys, "file"), table["file"]) if "file" in table else (None, None)
    return Input(
        name,
        fields.document.line_of(keys),
        shape=fields.optional(keys, table, "shape", scope),
        dtype=fields.dtype(keys, table, "dtype", scope),
        draw=draw,
        values=fields.optional(keys, table, draw or "values", scope if draw else scope.at(Place.VALUES)),
        file=file,
        tensor=tensor,
        special=fields.optional(keys, table, "special", scope),
        layout=_layout(fields, keys, table, scope),
        format=fields.word(keys, table, "format", scope, FORMATS),
        form=fields.word(keys, table, "as", scope, FORMS),
        each=each,
        replicated=table.get("replicated", False),
    )


def _is_raw(path: Path) -> bool:
    from runner.tensors.files import is_raw

    return is_raw(path)


def _file(fields: Fields, keys: Keys, written: str) -> tuple[Path, str | None]:
    """Returns the file, and the name of the tensor in it if one is given."""
    from runner.tensors.files import split_name  # This imports NumPy, which most suites load without.

    reference, tensor = split_name(written)
    path = fields.document.path.parent / reference
    if not fields.document.detached and not os.path.isfile(path):
        fields.add_error(keys, f"there is no file '{reference}'; the path is relative to the case file")
    return path, tensor


def _layout(fields: Fields, keys: Keys, table: dict[str, Any], scope: Scope) -> Expression | None:
    layout = table.get("layout")
    if not isinstance(layout, dict):
        return fields.word(keys, table, "layout", scope, LAYOUTS)
    pair = fields.expression((*keys, "layout"), [layout.get("strides"), layout.get("offset", 0)], scope)
    return replace(pair, text="{strides, offset}")
