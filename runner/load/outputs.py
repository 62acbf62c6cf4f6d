"""This module reads what a case judges, and refuses a comparison that could not fail."""

import re
from dataclasses import replace
from typing import Any

from runner.errors import Problem, suggest
from runner.expr.allowlist import Place
from runner.expr.parse import Expression, Scope
from runner.load.fields import Fields
from runner.load.standards import Catalogue
from runner.spec.case import Output, Template
from runner.spec.dataflow import reads_results, sources


def output_tables(data: dict[str, Any]) -> dict[str, dict[str, Any]]:
    """Returns the `outputs` of a case or a definition, each in its long form."""
    written = data.get("outputs", {})
    tables = written if isinstance(written, dict) else dict.fromkeys(written)
    return {name: {"ignore": True} if table == "ignore" else table or {} for name, table in tables.items()}


def read_outputs(
    fields: Fields, data: dict[str, Any], catalogue: Catalogue, extras: tuple[str, ...], scope: Scope, plain: Scope
) -> tuple[tuple[Output, ...], dict[str, Output]]:
    """Reads the results by position, and the `extras`, which are the gradients and the mutated inputs.

    `scope` sees the golden's steps, and `plain` does not.
    """
    named = {name: Output(name) for name in extras}
    results = []
    for name, table in output_tables(data).items():
        keys = ("outputs", name)
        output = Output(
            str(name),
            or_wider=False,
            standards=catalogue.select(fields.document, (*keys, "standard"), table.get("standard", [])),
            **{key: fields.optional(keys, table, key, scope) for key in ("expect", "actual", "valid")},
            **{key: fields.optional(keys, table, key, plain) for key in ("ignore", "reduction", "shape")},
            **{key: fields.dtype(keys, table, key, plain) for key in ("dtype", "judge_as")},
        )
        if name in named:
            named[name] = output
        elif name.startswith("grad."):
            fields.add_error(keys, f"'{name}' is not computed; list {name.removeprefix('grad.')} under `grad`")
        elif not name.isidentifier():
            fields.add_error(keys, f"'{name}' cannot be an output's name; use letters, digits and '_'")
        else:
            results.append(output)
    for name, text in data["mutates"].items() if isinstance(data.get("mutates"), dict) else ():
        if name in named and text is not None:
            named[name] = replace(
                named[name], expect=fields.expression(("mutates", name), text, scope.at(Place.GOLDEN))
            )
    return tuple(results), named


def always_ignored(output: Output) -> bool:
    return output.ignore is not None and output.ignore.code == "True"


def check_outputs(template: Template, problems: list[Problem]) -> None:
    def add_error(expression: Expression, message: str) -> None:
        problems.append(Problem(template.file, expression.line, message))

    steps, inputs = template.golden, {spec.name for spec in template.inputs}
    names = [output.name for output in template.outputs]
    readers = [step for _, step in steps] + list(template.asserts)
    readers += [part for output in template.outputs for part in (output.expect, output.actual) if part]
    readers += [part for claim in template.follows for part in (claim.sample, *claim.arguments)]
    for follows in template.follows:
        if follows.sample.text and not reads_results(follows.sample, steps):
            add_error(follows.sample, "`follows` tests the op's values, so this must read one, such as got.out")
    for expression in readers:
        for name in sorted(expression.got.difference(names, template.renamed)):
            if template.results or not re.fullmatch(r"out\d*", name):
                add_error(expression, f"got.{name} is not an output{suggest(name, names or ['out'])}")

    for output in template.outputs if template.results else (template.unnamed, *template.outputs):
        if output.valid and reads_results(output.valid, steps):
            add_error(
                output.valid, "`valid` may not depend on got: the result under test must not choose what is judged"
            )
        if output.actual and output.actual.text and not reads_results(output.actual, steps):
            add_error(output.actual, f"`actual` must depend on the op's result, such as got.{output.name}")
        expected, before = output.expect, steps
        if expected is None and steps and not always_ignored(output):
            order = [name for name, _ in steps]
            if output.name not in order and output.name in template.extras:
                continue
            index = order.index(output.name) if output.name in order else len(order) - 1
            expected, before = steps[index][1], steps[:index]
        if expected is not None:
            rests_on = sources(expected, before)
            echoes = f"got.{output.name}" in rests_on or re.fullmatch(r"got\.\w+", expected.text.strip())
            unnamed = not template.results and reads_results(expected, before)
            same = output.actual is not None and output.actual.code == expected.code
            if same or ((echoes or unnamed) and not rests_on & inputs):
                add_error(
                    expected,
                    f"the expected value of '{output.name}' is just the op's own result; derive it from the inputs",
                )
