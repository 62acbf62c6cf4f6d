"""Stored lines may have been edited or written by another tool, so they are held to schemas/results.schema.json."""

import functools
import json
from collections.abc import Callable
from typing import Any

from runner.bundled import bundled
from runner.errors import BadInput
from runner.text import JSON_TYPES, one_line

_MOST_SHARDS = 10**6
_IN_EVERY_CASE = ("input", "output", "check")


@functools.cache
def _validator(kind: str) -> Callable[[Any], Any]:
    """Compiles the schema to Python, since a run may have 100,000 lines and jsonschema takes over 1 ms for each."""
    import fastjsonschema

    definitions = json.loads((bundled("schemas") / "results.schema.json").read_bytes())["definitions"]

    def spelt_out(part: Any) -> Any:
        """Inlines references, as each would compile to a call that names its place even where nothing is wrong."""
        if not isinstance(part, dict):
            return part
        if (name := part.get("$ref", "").removeprefix("#/definitions/")) in _IN_EVERY_CASE:
            return spelt_out(definitions[name])
        return {key: spelt_out(value) for key, value in part.items()}

    validator: Callable[[Any], Any] = fastjsonschema.compile(
        spelt_out(definitions[kind]) | {"definitions": definitions}
    )
    return validator


def check_line(line: dict[str, Any], place: str) -> None:
    """Raises BadInput, which starts with `place`, if a header or a case's record is damaged."""
    if flaw := _flaw(line):
        whose = f"the case {one_line(line['id'])}" if line["type"] == "case" else "the first line"
        raise BadInput(f"{place}: {whose} is damaged: {one_line(flaw)}")


def _flaw(line: dict[str, Any]) -> str | None:
    from fastjsonschema import JsonSchemaValueException

    try:
        _validator(line["type"])(line)
    except JsonSchemaValueException as error:
        if error.rule != "type":
            return str(error.message).removeprefix("data.")
        wanted = error.rule_definition if isinstance(error.rule_definition, str) else error.rule_definition[0]
        return f"{str(error.name).removeprefix('data.')} should be {JSON_TYPES[wanted]}"
    shard = line.get("shard") if line["type"] == "run" else None
    if shard and not (len(shard) == 2 and 1 <= shard[0] <= shard[1] <= _MOST_SHARDS):
        return "shard should be [I, N], with I from 1 to N"
    return None
