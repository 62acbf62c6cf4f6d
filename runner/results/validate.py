"""The form that the reports expect of stored results, which may have been edited or written by another tool."""

from typing import Any

from runner.errors import BadInput
from runner.results.jsonl import Record
from runner.text import one_line

# A mapping gives its fields' forms, or under "*" every value's; a list gives its items'. Any field may be absent.
_CHECK = {"name": str, "passed": bool, "relation": str, "standard": str}
_OUTPUT = {
    **dict.fromkeys(("name", "status", "standard", "digest", "dtype"), str),
    "passed": bool,
    "standards": [{"name": str, "digest": str, "params": dict}],
    "checks": [_CHECK],
    "shape": [int],
    "mismatches": int,
    **{name: [dict] for name in ("worst", "matches", "diagnosis")},
    "heat_map": {"rows": int, "columns": int, "percent": [[int]]},
    "histogram": [int],
}
_FORMS = {
    "run": {
        **dict.fromkeys(("planned", "total"), int),
        "shard": [int],
        "suite": str,
        "gaps": [str],
        "standards": {"*": {"params": {"*": dict}, "let": dict, "checks": dict}},
    },
    "case": {
        "line": int,
        "warnings": [dict],
        "outputs": [_OUTPUT],
        **dict.fromkeys(("tags", "rerun"), list),
        **dict.fromkeys(("guards", "switches"), dict),
    },
}
_WORDS = {str: "text", int: "a whole number", bool: "true or false", list: "a list", dict: "a mapping"}


def check_form(record: Record, where: str) -> None:
    flaw = _flaw(record, _FORMS[record["type"]])
    shard = record.get("shard") if record["type"] == "run" else None
    if not flaw and shard and not (len(shard) == 2 and 1 <= shard[0] <= shard[1] <= 10**6):
        flaw = ".shard should be [I, N], with I from 1 to N"
    if flaw:
        whose = f"the case {one_line(record['id'])}" if record["type"] == "case" else "the first line"
        raise BadInput(f"{where}: {whose} is damaged: {one_line(flaw[1:])}")


def _flaw(value: Any, form: Any) -> str | None:
    kind: Any = form if isinstance(form, type) else type(form)
    if not isinstance(value, kind):
        return f" should be {_WORDS[kind]}"
    if isinstance(form, list):
        for index, item in enumerate(value):
            if flaw := _flaw(item, form[0]):
                return f"[{index}]{flaw}"
    elif isinstance(form, dict):
        for name, item in value.items():
            inner = form.get("*") or (item is not None and form.get(name))
            if inner and (flaw := _flaw(item, inner)):
                return f".{name}{flaw}"
    return None
