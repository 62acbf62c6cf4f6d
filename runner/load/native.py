"""This module reads the ops whose caller provides the outputs: aclnn operators, C functions and programs."""

import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from pathlib import PurePosixPath
from typing import Any

from runner.errors import suggest
from runner.expr.allowlist import Place
from runner.expr.parse import list_of, literal
from runner.expr.types import RESULT, Expression, Scope, Steps, identifier
from runner.load.fields import BROKEN, Fields, listed
from runner.load.outputs import always_ignored
from runner.spec.case import Template
from runner.spec.native import PROGRAM_NAME, STREAM, calls_aclnn, is_program, program_root, provided_names

_OPTION = re.compile(r"--[A-Za-z][^\s\0]*")  # As an expression, such an option would be a name negated twice.


def op_scope(
    fields: Fields,
    data: dict[str, Any],
    scope: Scope,
    inputs: Sequence[str],
    defined_outputs: Callable[[str], Iterable[str]],
) -> Scope:
    """Returns the op's scope, with the outputs and the stream in it if the op asks for them.

    `defined_outputs` gives the names that a function's definition has for its outputs.
    """
    roots = "|".join(map(re.escape, ["aclnn", *scope.modules]))
    called = re.findall(rf"\b(?:{roots})\.[\w.]+", str(data.get("op", "")))
    if not called:  # No other code can be given somewhere to write.
        return scope
    trial = Fields(replace(fields.document, problems=[]))
    trial.steps(("op",), data["op"], scope, inputs)
    if not trial.document.problems:  # The op needs no new names, and so they never hide a function or a step.
        return scope
    defined = [name for function in called for name in defined_outputs(function)]
    return scope.plus([*_output_names(data, scope), *defined, STREAM])


def read_op(fields: Fields, data: dict[str, Any], scope: Scope, inputs: Sequence[str]) -> Steps:
    """Reads a case's `op` or its `program`."""
    if "program" not in data:
        return fields.steps(("op",), data["op"], scope, inputs)
    if "op" in data:
        fields.add_error(("program",), "`program` stands in place of `op`; keep one")
    outputs = _output_names(data, scope)
    return ((RESULT, _program(fields, data["program"], scope.at(Place.DATA), inputs, outputs)),)


def _output_names(data: dict[str, Any], scope: Scope) -> list[str]:
    mutated = list(data.get("mutates", []))
    named = [name for name in data.get("outputs", []) if name not in mutated and name.isidentifier()]
    return [name for name in named or ["out"] if name not in scope.variables]


def _program(
    fields: Fields, table: dict[str, Any], scope: Scope, inputs: Sequence[str], outputs: Sequence[str]
) -> Expression:
    """Reads the program as a call of a function, which takes a list of arguments and the tensor for each file."""
    name, before = str(table["name"]), len(fields.document.problems)
    if not re.fullmatch(PROGRAM_NAME, name):
        said = f"'{name}' cannot be a program's name; choose a word, and give the command with --program WORD=COMMAND"
        fields.add_error(("program", "name"), said)
    elif program_root(name) not in scope.modules:
        given = [root.removeprefix("program:") for root in scope.modules if root.startswith("program:")]
        said = f"a case cannot choose what runs: pass --program {name}=COMMAND{suggest(name, given)}"
        fields.add_error(("program", "name"), said)
    words = [
        literal(str(word))
        if isinstance(word, str) and _OPTION.fullmatch(word)
        else fields.expression(("program", "args", index), word, scope)
        for index, word in enumerate(listed(table.get("args")))
    ]
    files = _files(fields, table["files"], [*inputs, *outputs])
    line = fields.document.line_of(("program",))
    if len(fields.document.problems) > before:
        return replace(BROKEN, variables=(*BROKEN.variables, *outputs), symbols=("program.broken",), line=line)
    symbol, arguments = program_root(name).replace(":", "."), list_of(words)
    tensors = ", ".join(f"{path!r}: {tensor}" for path, tensor in files.items())
    return Expression(
        f"{name}({', '.join(word.text for word in words)})",
        f"{identifier(symbol)}({arguments.code}, {{{tensors}}})",
        tuple(dict.fromkeys([*arguments.variables, *files.values()])),
        (symbol, *arguments.symbols),
        line=line,
    )


def _files(fields: Fields, table: dict[str, Any], tensors: Sequence[str]) -> dict[str, str]:
    """Returns the name of the tensor that each file holds, by the file's path."""
    files: dict[PurePosixPath, str] = {}
    for name in fields.members(("program", "files"), table, tensors, "an input or an output"):
        keys, path = ("program", "files", name), PurePosixPath(table[name])
        clashes = [other for other in files if other == path or other in path.parents or path in other.parents]
        if path.is_absolute() or ".." in path.parts or not path.parts or "\0" in str(path):
            fields.add_error(keys, f"'{table[name]}' must name a file inside the program's folder, as input/x.bin does")
        elif clashes:
            advice = "an input that the program overwrites goes under `mutates`"
            fields.add_error(keys, f"'{table[name]}' clashes with the file of '{files[clashes[0]]}'; {advice}")
        else:
            files[path] = name
    return {str(path): name for path, name in files.items()}


def check_native(fields: Fields, template: Template) -> None:
    """Refuses what such an op cannot do, and outputs that it is never given."""
    data, steps = template.data, template.op
    key = "program" if "program" in data else "op"
    outputs = [name for name in provided_names(template) if name != STREAM]
    if any(BROKEN.variables[0] in step.variables for _, step in steps):
        return
    if calls_aclnn(template.baseline.op):
        fields.add_error(("baseline", "op"), "an aclnn operator cannot be a baseline; dump its run for --baseline")
    written = data.get("outputs")
    for name, table in written.items() if isinstance(written, dict) else ():
        if isinstance(table, dict) and "shape" in table and name not in outputs:
            fields.add_error(("outputs", name, "shape"), f"the op is not given '{name}', so `shape` has no effect")
    if not (outputs or calls_aclnn(steps) or is_program(steps)):
        return
    if calls_aclnn(template.golden) or [step.code for _, step in template.golden] == [step.code for _, step in steps]:
        fields.add_error((key,), "this op cannot be its own golden; add `golden`")
    results = [output.name for output in template.results] or ["out"]
    if strangers := [name for name in outputs if name not in results]:
        # This happens where a definition names the results.
        said = f"the op is given '{strangers[0]}', but its results are named {', '.join(results)}"
        fields.add_error((key,), f"{said}; pass those, or name yours under `outputs`")
        return
    if template.grad:
        fields.add_error(("grad",), "this op has no autograd; test its backward operator in a case of its own")
    if "compile" in template.modes or template.baseline.kind == "eager":
        fields.add_error(("mode" if "mode" in data else "baseline",), "torch.compile cannot take this op")
    for output in template.results if outputs or is_program(steps) else ():
        if output.name not in outputs and not always_ignored(output):
            how = "give it a file under `files`" if is_program(steps) else "pass it in the call"
            fields.add_error(("outputs", output.name), f"nothing writes '{output.name}'; {how}, or mark it `ignore`")
    if is_program(steps):
        for name in set(template.mutates) - data["program"]["files"].keys():
            fields.add_error(("mutates",), f"the program cannot change '{name}', which has no file")
        if not (outputs or template.results or template.mutates or template.raises):
            fields.add_error(("program", "files"), "no file holds a result; add one, as in `out: output/z.bin`")
