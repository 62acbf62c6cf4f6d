"""This module writes drafts as YAML.

Rows that differ only in values become one template, with a line of its matrix for each.
"""

import json
import math
import re
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from runner.convert.cells import Code, as_code
from runner.convert.draft import SLOT, Draft
from runner.dtypes import DType, find_dtype
from runner.load.yaml_io import MAX_NODES, Quoted, write_document
from runner.text import one_line, printable

_ORDER = ("op", "dtype", "or_wider", "let", "where", "inputs", "golden", "golden_dtype", "mutates", "outputs")
_LONGEST_TABLE = MAX_NODES // 2  # With no more characters than this, any template fits in a file.
_PLAIN_TYPES = frozenset({int, float, bool, DType, type(None)})
_PLAIN_WORD = re.compile(r"(?!(?:null|true|false|inf|nan|none)$)[a-z][\w.+-]*", re.IGNORECASE | re.ASCII)


def grouped(drafts: Iterable[Draft]) -> Iterator[list[Draft]]:
    """Yields the drafts of each template, in the order of their first rows."""
    forms: dict[str, list[Draft]] = {}
    for draft in drafts:
        fixed = {name: value for name, value in draft.values.items() if not _is_data(value)}
        forms.setdefault(repr((draft.operator, draft.case, list(draft.values), fixed)), []).append(draft)
    for alike in forms.values():
        if len(alike) < alike[0].fewest_in_table:
            yield from ([draft] for draft in alike)
            continue
        most = max(1, _LONGEST_TABLE // max(len(repr((draft.name, draft.values))) for draft in alike))
        yield from (alike[start : start + most] for start in range(0, len(alike), most))


def _is_data(value: object) -> bool:
    """Says whether a matrix gives the value back as it is. It would take the text 'float16' for a dtype."""
    if type(value) in _PLAIN_TYPES:
        return True
    if isinstance(value, list | tuple):
        return _PLAIN_TYPES.issuperset(map(type, value)) or all(map(_is_data, value))
    if isinstance(value, str):
        return not isinstance(value, Code) and not find_dtype(value) and printable(value) == value
    return not isinstance(value, complex)


def document_of(drafts: Sequence[Draft], name: str) -> dict[str, Any]:
    """Makes the template of drafts that have one form. A value that all of them share is written in place."""
    first = drafts[0]
    columns = _columns(drafts)
    filled = _filled(first.case, columns, first.values)
    for keys in filled.get("inputs", {}).values():
        if "dtype" in keys and keys["dtype"] == filled.get("dtype"):
            del keys["dtype"]
        if keys.get("special") == []:
            del keys["special"]
    if "dtype" in columns:
        del filled["dtype"]
    filled["let"] = {key: value for key, value in filled.get("let", {}).items() if columns.get(key) != key}
    same_tags = all(draft.tags == first.tags for draft in drafts)
    document = {
        "name": name,
        "description": first.description if _share_description(drafts) else "",
        "tags": first.tags if same_tags else [],
        **{key: filled[key] for key in _ORDER if key in filled},
        **filled,
    }
    if len(drafts) > 1:
        kept = list(dict.fromkeys(columns.values()))
        rows = [
            {
                "case": _datum(draft.name),
                **{column: _datum(draft.values[column]) for column in kept},
                **({} if same_tags else {"tags": _datum(draft.tags)}),
            }
            for draft in drafts
        ]
        document["matrix"] = {"case": rows}
    return {key: value for key, value in document.items() if value}


def _share_description(drafts: Sequence[Draft]) -> bool:
    return all(draft.description == drafts[0].description for draft in drafts)


def _columns(drafts: Sequence[Draft]) -> dict[str, str]:
    """Returns the column of each value that differs between the rows.

    Two values of a kind that are always equal, such as two shapes, share a column.
    """
    columns: dict[str, str] = {}
    by_content: dict[tuple[str, ...], str] = {}
    for name in drafts[0].values if len(drafts) > 1 else ():
        content = [repr(draft.values[name]) for draft in drafts]
        if len(set(content)) > 1:
            is_attribute = name in drafts[0].attributes  # An attribute keeps its own name, which says what it is.
            columns[name] = name if is_attribute else by_content.setdefault((name.rpartition("_")[2], *content), name)
    return columns


def _filled(part: Any, columns: dict[str, str], values: dict[str, Any]) -> Any:
    if isinstance(part, dict):
        return {key: _filled(item, columns, values) for key, item in part.items()}
    if isinstance(part, list):
        return [_filled(item, columns, values) for item in part]
    if not isinstance(part, str):
        return part
    if whole := SLOT.fullmatch(part):
        return columns.get(whole[1]) or _literal(values[whole[1]])
    return SLOT.sub(lambda slot: columns.get(slot[1]) or as_code(values[slot[1]]), str(part))


def _literal(value: object) -> object:
    """Returns a value as it is written under a key that takes an expression."""
    if isinstance(value, list | tuple):
        return [_literal(item) for item in value]
    if value is None or isinstance(value, int) or (isinstance(value, float) and math.isfinite(value)):
        return value
    return as_code(value)


def _datum(value: object) -> object:
    """Returns a value as the YAML reader gives it from a matrix."""
    if isinstance(value, list | tuple):
        return [_datum(item) for item in value]
    if isinstance(value, str):
        return Quoted(value)
    return value.name if isinstance(value, DType) else value


def text_of(document: dict[str, Any], drafts: Sequence[Draft]) -> str:
    """Returns the YAML, with one line for each row. A remark that the rows do not share follows as a comment."""
    text = write_document({key: value for key, value in document.items() if key != "matrix"})
    if "matrix" not in document:
        return text
    lines, shared = [], _share_description(drafts)
    for row, draft in zip(document["matrix"]["case"], drafts, strict=True):
        cells = ", ".join(f"{column}: {_flow(value)}" for column, value in row.items())
        remark = f"  # {one_line(draft.description, 1000)}" if draft.description and not shared else ""
        lines.append(f"  - {{{cells}}}{remark}\n")
    return f"{text}matrix:\n  case:\n{''.join(lines)}"


def _flow(value: object) -> str:
    if type(value) in (int, float):
        return repr(value)
    if isinstance(value, list):
        return f"[{', '.join(map(_flow, value))}]"
    if isinstance(value, str):
        return value if _PLAIN_WORD.fullmatch(value) else json.dumps(printable(value), ensure_ascii=False)
    return json.dumps(value)
