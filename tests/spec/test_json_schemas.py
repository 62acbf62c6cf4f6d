import json
import re

import jsonschema
import pytest
from referencing import Registry, Resource

from runner.bundled import bundled
from runner.dtypes import SPELLINGS
from runner.load.yaml_io import plain, read_documents
from runner.results.types import ArithmeticKind

SCHEMAS = {
    name: json.loads((bundled("schemas") / f"{name}.schema.json").read_text())
    for name in ("case", "standard", "definition", "plan", "chip")
}
each_schema = pytest.mark.parametrize("schema", SCHEMAS.values(), ids=SCHEMAS)


def tables(part):
    """Every part of a schema that lists keys."""
    if isinstance(part, dict) and "properties" in part:
        yield part
    for child in part.values() if isinstance(part, dict) else part if isinstance(part, list) else ():
        yield from tables(child)


@each_schema
def test_it_is_valid_draft_7(schema):
    assert jsonschema.validators.validator_for(schema) is jsonschema.Draft7Validator
    jsonschema.Draft7Validator.check_schema(schema)


@each_schema
def test_every_key_has_hover_text(schema):
    keys = [pair for table in tables(schema) for pair in table["properties"].items()]
    assert keys
    assert [key for key, entry in keys if not entry.get("description")] == []


@each_schema
def test_unknown_keys_are_refused_at_every_level(schema):
    assert {table.get("additionalProperties") for table in tables(schema)} == {False}


def test_the_editor_knows_just_the_dtypes_that_the_loader_knows():
    pattern = SCHEMAS["case"]["definitions"]["dtype"]["pattern"]
    listed = re.sub(r"\[(\w)\w\]", r"\1", pattern).removeprefix(r"^(torch\.)?(").removesuffix(")$")
    assert set(listed.split("|")) == set(SPELLINGS)


def test_the_editor_knows_just_the_arithmetics_that_the_judge_knows():
    assert SCHEMAS["standard"]["properties"]["arithmetic"]["items"]["enum"] == list(ArithmeticKind)


def test_every_key_of_a_case_is_in_the_reference():
    page = (bundled("schemas").parent / "docs/cases.md").read_text()
    keys = {key for table in tables(SCHEMAS["case"]) for key in table["properties"]}
    assert [key for key in sorted(keys) if not re.search(rf"`{key}[`:]", page)] == []


def test_each_bundled_file_points_an_editor_at_a_schema_that_accepts_it():
    files = [
        *bundled("cases").rglob("*.yaml"),
        *bundled("standards").rglob("*.yaml"),
        *bundled("goldens").rglob("*.yaml"),
    ]
    registry = Registry().with_resource("case.schema.json", Resource.from_contents(SCHEMAS["case"]))
    validators = {name: jsonschema.Draft7Validator(schema, registry=registry) for name, schema in SCHEMAS.items()}
    assert files
    for path in files:
        header = re.match(r"# yaml-language-server: \$schema=(\S+/(\w+)\.schema\.json)\n", path.read_text())
        assert header and (path.parent / header[1]).is_file(), path
        for document in read_documents(path, []):
            validators[header[2]].validate(plain(document.data))
