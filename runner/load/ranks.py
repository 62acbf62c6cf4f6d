"""This module reads `ranks`, and refuses what a case can do only with ranks, or only without them."""

from dataclasses import replace
from typing import Any

from runner.expr.allowlist import GATHER, is_collective
from runner.expr.types import Scope
from runner.load.fields import Fields
from runner.load.yaml_io import Document, Table
from runner.spec.case import Template
from runner.spec.dataflow import sources
from runner.spec.native import is_program
from runner.spec.ranks import GROUP_NAME, RANK, WORLD_SIZE

_PROVIDED = {RANK: "the number of each process", "ranks": "the way to every rank's inputs"}


def with_axis_of_ranks(document: Document) -> Document:
    """A list of counts becomes the axis `world_size`, so that all that handles a matrix handles it too."""
    data, matrix = document.data, document.data.get("matrix", Table())
    if not (isinstance(data.get("ranks"), list) and isinstance(matrix, dict)):
        return document
    if WORLD_SIZE in matrix:
        document.add_error(("ranks",), f"a list under `ranks` makes the axis '{WORLD_SIZE}', which the matrix has too")
    axes, table = Table({WORLD_SIZE: data["ranks"], **matrix}), Table(data)
    axes.lines = {WORLD_SIZE: document.line_of(("ranks",)), **getattr(matrix, "lines", {})}
    table.update(matrix=axes, ranks=WORLD_SIZE)
    table.lines = {"matrix": document.line_of(("ranks",)), **getattr(data, "lines", {})}
    return replace(document, data=table)


def with_names_of_ranks(fields: Fields, data: dict[str, Any], scope: Scope) -> Scope:
    """Returns the scope of a case's constants, with those that its ranks add."""
    if "ranks" not in data:
        return scope
    taken = {*scope.variables, *data.get("let", {}), *data.get("inputs", {})}
    for name in taken & _PROVIDED.keys():
        fields.add_error(("ranks",), f"in a case with `ranks`, '{name}' is {_PROVIDED[name]}; rename yours")
    return scope.plus({RANK, WORLD_SIZE, GROUP_NAME} - taken)


def check_ranks(fields: Fields, template: Template) -> None:
    symbols = [symbol for _, step in template.op for symbol in step.symbols]
    replicated = [spec for spec in template.inputs if spec.replicated]
    if template.ranks is None:
        if "ranks" in fields.document.data:  # The key has a mistake, which has been reported.
            return
        advice = "say how many there are, as in `ranks: 2`"
        if any(map(is_collective, symbols)) or any(
            GATHER in expression.symbols for expression in template.expected_values
        ):
            fields.add_error(("op",), f"this op works across ranks; {advice}")
        for spec in replicated:
            fields.add_error(("inputs", spec.name, "replicated"), f"`replicated` is for a case with ranks; {advice}")
        return
    reaches_ranks = any(step.calls_user_code or any(map(is_collective, step.symbols)) for _, step in template.golden)
    if template.golden_from_op and reaches_ranks:
        said = "an op that works across ranks cannot be its own golden; add `golden`, in which ranks.NAME"
        fields.add_error(("op",), f"{said} is that input on every rank")
    if template.grad:
        said = "libraries differ on what a gradient across ranks is; test the backward op in a case of its own"
        fields.add_error(("grad",), said)
    if template.baseline.kind in ("op", "eager"):
        fields.add_error(("baseline",), "with `ranks`, a baseline cannot be an op; dump its run for --baseline")
    if is_program(template.op):
        fields.add_error(("ranks",), "a program cannot join the process group; let it start its own ranks")
    differing = {RANK, *(spec.name for spec in template.inputs if not spec.replicated)}
    for spec in replicated:
        parts = (spec.shape, spec.dtype, spec.values, spec.special, *dict(spec.each).values())
        if read := differing.intersection(name for part in parts if part for name in sources(part, template.lets)):
            said = f"'{spec.name}' is replicated, so it cannot rest on '{min(read)}', which differs between ranks"
            fields.add_error(("inputs", spec.name), said)
