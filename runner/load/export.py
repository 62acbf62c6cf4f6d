"""This module writes one case as a document that needs neither its template's other cases nor a team's standards."""

from typing import Any

from runner.dtypes import DType
from runner.expr.allowlist import CHANCES
from runner.load.matrix import label
from runner.load.outputs import output_tables
from runner.load.yaml_io import Quoted
from runner.spec.case import Case
from runner.spec.standard import Standard


def standalone(case: Case) -> dict[str, Any]:
    """Returns a document with just this case, which has the same id, less any mode, and so the same random data."""
    template = case.template
    data: dict[str, Any] = {"name": template.name} | {
        key: value for key, value in template.data.items() if key not in ("where", "seeds", "plan")
    }
    axes = list(template.axes)
    if "dtype" in data:
        data["dtype"] = case.values["dtype"].name
        del axes[0]
    matrix = {name: [_datum(case.values[name])] for axis in axes for name in axis[0]}
    matrix = {name: [{name: row[0]}] if isinstance(row[0], dict) else row for name, row in matrix.items()}
    if template.seeds:
        matrix["seed"] = [case.values["seed"]]
        drawn = [name for name, let in template.lets if CHANCES.intersection(let.variables) - case.values.keys()]
        data["let"] = {**data.get("let", {}), **{name: _literal(case.values[name]) for name in drawn}}
    if case.variant:
        data["variant"] = case.variant.written
        data["let"] = {name: case.variant.sizes.get(name, let) for name, let in data.get("let", {}).items()}
    data |= {"matrix": matrix, "mode": case.mode}
    unused = ("matrix", "let") if case.mode == "compile" else ("matrix", "let", "mode", "compile")
    return {key: value for key, value in data.items() if key not in unused or (value and key in ("matrix", "let"))}


def with_standards(case: Case, data: dict[str, Any], by_name: dict[str, str]) -> dict[str, Any]:
    """Writes the resolved standards into the document. One whose digest is in `by_name` is written as that name."""

    def written(standards: tuple[Standard, ...]) -> Any:
        items = [by_name.get(standard.digest, standard.written) for standard in standards]
        return items[0] if len(items) == 1 else items

    template = case.template
    data = data | {"standard": written(template.standards.chosen)}
    if template.standards.required:
        data["require_standard"] = written(template.standards.required)
    for output in template.outputs:
        if output.standards:
            # A definition may have named the results.
            tables: dict[str, Any] = {result.name: {} for result in template.results}
            tables |= output_tables(data)
            table = tables.get(output.name, {}) | {"standard": written(output.standards)}
            data["outputs"] = tables | {output.name: table}
    return data


def _datum(value: object) -> object:
    if isinstance(value, list):
        return [_datum(item) for item in value]
    if isinstance(value, dict):
        return {key: _datum(item) for key, item in value.items()}
    return value.name if isinstance(value, DType) else Quoted(value) if isinstance(value, str) else value


def _literal(value: object) -> object:
    if isinstance(value, list | tuple):
        return [_literal(item) for item in value]
    return repr(value) if isinstance(value, str) else label(value) if isinstance(value, DType) else value
