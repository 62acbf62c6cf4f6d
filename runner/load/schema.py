"""This module validates a document against a bundled JSON Schema, and says each mistake in plain words."""

import functools
import json
import math
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

from runner.bundled import bundled
from runner.dtypes import SPELLINGS
from runner.errors import InvalidFiles, Problem, suggest
from runner.load.yaml_io import Document, Keys, read_documents, shown
from runner.text import JSON_TYPES

if TYPE_CHECKING:
    import jsonschema


@functools.cache
def _validator(name: str) -> Any:
    import jsonschema  # This is slow to import, and a worker validates nothing.

    # JSON Schema would let 3.0 pass as an integer.
    types = jsonschema.Draft7Validator.TYPE_CHECKER.redefine("integer", lambda _, value: type(value) is int)
    strict = jsonschema.validators.extend(jsonschema.Draft7Validator, type_checker=types)  # type: ignore[no-untyped-call]
    return strict(_inlined(_schema(f"{name}.schema.json"), f"{name}.schema.json"))


@functools.cache
def _schema(file: str) -> Any:
    return json.loads((bundled("schemas") / file).read_text(encoding="utf-8"))


def keys_of(name: str) -> frozenset[str]:
    return frozenset(_validator(name).schema["properties"])


def _inlined(part: Any, file: str) -> Any:
    """Returns the schema without references, which take most of the validator's time."""
    if isinstance(part, list):
        return [_inlined(item, file) for item in part]
    if not isinstance(part, dict):
        return part
    if "$ref" in part:
        file = part["$ref"].partition("#")[0] or file
        return _inlined(_schema(file)["definitions"][part["$ref"].rpartition("/")[2]], file)
    return {key: _inlined(value, file) for key, value in part.items() if key != "$schema"}


def read_sole_document(name: str, path: Path) -> Document:
    """Returns a file's one document. Raises InvalidFiles unless it is valid under the schema of this name."""
    problems: list[Problem] = []
    documents = read_documents(path, problems)
    if len(documents) != 1:
        raise InvalidFiles(problems or [Problem(shown(path), 1, f"a {name}'s file holds exactly one document")])
    (document,) = documents
    if validate(name, document, (), document.data) or problems:
        raise InvalidFiles(problems)
    return document


def validate(name: str, document: Document, at: Keys, data: Any) -> list[Keys]:
    """Reports each mistake in `data`, which lies at `at` in the document, and returns where the mistakes are."""
    mistakes = [mistake for error in _validator(name).iter_errors(data) for mistake in _explain(error)]
    if name == "case" and isinstance(data, dict):
        timeout = data.get("timeout")
        if isinstance(timeout, float) and not math.isfinite(timeout):
            mistakes.append((("timeout",), "timeout must be a finite number of seconds"))
    for keys, message in mistakes:
        document.add_error(at + keys, message)
    return [keys for keys, _ in mistakes]


def _explain(error: "jsonschema.ValidationError") -> Iterator[tuple[Keys, str]]:
    keys: Keys = tuple(error.absolute_path)
    value: Any = error.instance
    rule: Any = error.validator_value
    schema: Any = error.schema
    subject = next((f"'{key}'" for key in reversed(keys) if isinstance(key, str)), "the document")
    if error.validator == "additionalProperties":
        for key in value:
            if key not in schema["properties"]:
                yield (*keys, key), _unknown_key(key, value[key], schema["properties"])
    elif error.validator == "required":
        for key in rule:
            if key not in value:
                yield keys, f"{subject} needs the key '{key}'"
    elif schema.get("title") == "dtype" and isinstance(value, str):
        hint = f"; a list needs brackets: [{value}]" if "," in value else suggest(value, SPELLINGS)
        yield keys, f"unknown dtype '{value}'{hint}"
    elif schema.get("title") == "name":
        yield (
            (*keys, value),
            _split(value) or f"'{value}' cannot be a name; use letters, digits and '_', a letter first",
        )
    elif error.validator == "type":
        kinds = [rule] if isinstance(rule, str) else rule
        found = "empty" if value is None else _brief(value)
        hint = _type_hint(kinds, value, keys)
        yield keys, f"{subject} must be {' or '.join(JSON_TYPES[kind] for kind in kinds)}, but it is {found}{hint}"
    elif error.validator == "enum":
        yield keys, f"{subject} cannot be {_brief(value)}; choose from {', '.join(rule)}"
    elif error.validator in ("minimum", "exclusiveMinimum"):
        yield keys, f"{subject} must be {'at least' if error.validator == 'minimum' else 'above'} {rule}, not {value}"
    elif error.validator == "uniqueItems":
        repeated = next((item for index, item in enumerate(value) if item in value[:index]), value[0])
        yield keys, f"{subject} lists {_brief(repeated)} twice; keep one"
    elif error.validator == "dependencies":
        yield from ((keys, f"'{key}' needs the key '{needed[0]}' beside it") for key, needed in rule.items())
    elif error.validator in ("minItems", "minProperties", "minLength") and rule == 1:
        yield keys, f"{subject} is empty, so there is nothing to use; fill it in or remove it"
    elif error.validator in ("minItems", "maxItems"):
        yield keys, f"{subject} takes {rule} values, not {len(value)}; quote any expression that holds a comma"
    else:
        yield keys, f"{subject}: {error.message[:300]}"


def _type_hint(kinds: list[str], value: object, keys: Keys) -> str:
    if isinstance(value, list) and "object" in kinds:
        return "; remove the '- ' before each entry" if keys else "; separate templates with a line of '---'"
    if isinstance(value, dict) and "string" in kinds:
        return "; quote text that holds ': '"
    if "array" in kinds and isinstance(value, str | int | float) and not isinstance(value, bool):
        return f"; write [{str(value)[:80]}]"
    return ""


def _brief(value: object) -> str:
    return "a mapping" if isinstance(value, dict) else "a list" if isinstance(value, list) else repr(value)[:80]


def _split(key: str) -> str | None:
    if key.count(")") > key.count("(") or "=" in key:
        return f"a comma split an expression before '{key}'; inside {{...}}, quote any expression that holds a comma"
    return None


def _unknown_key(key: str, value: object, known: dict[str, Any]) -> str:
    if value is None and ":" in key:
        return f"unknown key '{key}'; put a space after the colon"
    return _split(key) or f"unknown key '{key}'{suggest(key, known)}"
