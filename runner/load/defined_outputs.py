"""A case takes outputs, overwritten inputs and assertions from the definitions that its golden calls."""

import ast
import hashlib
import re
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any

from runner.expr.allowlist import spellings
from runner.expr.evaluate import free_variables
from runner.expr.types import RESULT, Definition, Expression, Steps, composed, identifier
from runner.load.definitions import DefinedOperator, DefinitionFinder
from runner.load.fields import Fields
from runner.load.outputs import output_tables
from runner.load.standards import Catalogue
from runner.spec.case import Output
from runner.spec.dataflow import needed_steps

_SETTINGS = ("dtype", "judge_as", "ignore", "reduction")  # These are evaluated apart from the golden's steps.


def _calls(step: Expression) -> Iterator[tuple[ast.Call, Definition]]:
    known = {identifier(definition.symbol): definition for definition in step.definitions}
    for node in ast.walk(ast.parse(step.code, mode="eval")) if known else ():
        if isinstance(node, ast.Call) and isinstance(node.func, ast.Name) and node.func.id in known:
            yield node, known[node.func.id]


def _arguments(call: ast.Call, definition: Definition) -> dict[str, Any]:
    """Returns the call's argument for each parameter, as far as that can be told from the text."""
    if any(isinstance(argument, ast.Starred) for argument in call.args):
        return {}
    return definition.signature.bind(
        *call.args, **{str(keyword.arg): keyword.value for keyword in call.keywords}
    ).arguments


def overwritten_inputs(golden: Steps, inputs: Collection[str]) -> Iterator[str]:
    """Yields the inputs that the golden hands, whole or as a view, to a definition that overwrites them."""
    for _, step in golden:
        for call, definition in _calls(step):
            given = _arguments(call, definition)
            for argument in (given[name] for name in definition.mutates if name in given):
                for node in argument.elts if isinstance(argument, ast.List | ast.Tuple) else [argument]:
                    while isinstance(node, ast.Subscript | ast.Attribute | ast.Call):
                        node = node.func if isinstance(node, ast.Call) else node.value
                    if isinstance(node, ast.Name) and node.id in inputs:
                        yield node.id


def sentinels(golden: Steps, constants: Mapping[str, Any]) -> dict[str, float]:
    """Returns the sentinel of each name that the golden hands whole to a parameter for which one is declared."""
    found = {}
    for call, definition in (pair for _, step in golden for pair in _calls(step)):
        given = _arguments(call, definition)
        for parameter, value in definition.written.get("sentinels", {}).items():
            if isinstance(value, str):  # Another parameter holds the sentinel.
                default = definition.signature.parameters[value].default
                code = ast.unparse(given[value]) if value in given else getattr(default, "code", "None")
                value = int(code) if re.fullmatch(r"-?\d+", code) else constants.get(code)
            if isinstance(argument := given.get(parameter), ast.Name) and isinstance(value, int | float):
                found[argument.id] = value
    return found


@dataclass(frozen=True)
class DefinedCall:
    """This describes a golden that ends in one call of a definition, or in one result of that call."""

    operator: DefinedOperator
    call: ast.Call
    picked: str | None  # This is the result that a subscript takes.
    golden: Steps

    @staticmethod
    def ending(golden: Steps, finder: DefinitionFinder) -> "DefinedCall | None":
        for call, definition in _calls(golden[-1][1]) if golden else ():
            operator, code, text = finder.operator(spellings(definition.name)), golden[-1][1].code, ast.unparse(call)
            if operator is None or operator.definition is not definition:
                continue
            picks = {f"{text}[{i}]": name for i, name in enumerate(operator.values)} if len(operator.values) > 1 else {}
            is_an_item = operator.each_output and re.fullmatch(r"\[-?\d+\]", code.removeprefix(text))
            if code == text or ((code in picks or is_an_item) and not definition.got):
                return DefinedCall(operator, call, picks.get(code), golden)
        return None

    def results(self, own: tuple[Output, ...], is_the_op: bool) -> tuple[tuple[Output, ...], dict[str, str]]:
        """Returns the case's results, and the name that the case has for each of the definition's results."""
        names = [self.picked] if self.picked else list(self.operator.values)
        stated = {output.name: output for output in own}
        if not own and self.picked:
            return (Output("out"),), {self.picked: "out"}
        if not own or (is_the_op and len(own) < len(names) and stated.keys() <= set(names)):
            return tuple(stated.get(name, Output(name)) for name in names), {name: name for name in names}
        if not is_the_op and stated.keys() <= set(names):
            return own, {name: name for name in stated}
        return own, dict(zip(names, stated, strict=False))

    def overwritten(self) -> dict[str, str]:
        """Returns the case's input for each parameter that the definition overwrites."""
        given = _arguments(self.call, self.operator.definition)
        mutated = {name: given.get(name) for name in self.operator.definition.mutates}
        return {name: node.id for name, node in mutated.items() if isinstance(node, ast.Name)}

    def completed(self, output: Output, name: str, position: int | None, catalogue: Catalogue) -> Output:
        """Returns the case's output, with each key that it leaves out taken from the definition's output `name`."""
        operator = self.operator
        parts = dict(operator.outputs.get(name, {}))
        if name in operator.values and parts.get("expect") is operator.values[name]:
            del parts["expect"]  # The call itself gives this value.
        if name in operator.values and not self.picked and position != list(operator.values).index(name):
            parts.setdefault("expect", operator.values[name])
        output = self.with_parts(output, parts)
        choice = output_tables(operator.document.data).get(name, {}).get("standard")
        if choice and not output.standards:
            document = replace(operator.document, problems=catalogue.problems)
            return replace(output, standards=catalogue.select(document, ("outputs", name, "standard"), choice))
        return output

    def with_parts(self, output: Output, parts: dict[str, Expression]) -> Output:
        """Returns the case's output, with each key that it leaves out taken from a definition's `parts`."""
        missing: dict[str, Any] = {
            key: self.outside(part, key in _SETTINGS) for key, part in parts.items() if getattr(output, key) is None
        }
        return replace(output, **missing)

    def outside(self, part: Expression, with_steps: bool = False) -> Expression:
        """Turns an expression of the definition into one of the case: a call with the same arguments that gives it."""
        last, whole = self.golden[-1][1], self.operator.definition
        if not (part.variables or part.definitions):
            return replace(part, line=last.line)
        steps = (*needed_steps(part, whole.steps), (RESULT, part))
        symbol = f"{whole.symbol}{hashlib.sha256(part.code.encode()).hexdigest()[:8]}"
        got = frozenset[str]().union(*(step.got for _, step in steps))
        cut = replace(whole, symbol=symbol, steps=steps, mutates=(), got=got)
        code = ast.unparse(ast.Call(ast.Name(identifier(symbol), ast.Load()), self.call.args, self.call.keywords))
        before = needed_steps(last, self.golden[:-1]) if with_steps else ()
        if before:
            code = f"({''.join(f'({name} := ({step.code})), ' for name, step in before)}{code})[-1]"
        joined = composed(part.text, code, [*(step for _, step in before), last])
        return replace(
            joined,
            variables=free_variables((*before, (RESULT, last))),
            symbols=(*joined.symbols, symbol),
            got=got,
            line=last.line,
            definitions=(*joined.definitions, cut),
        )


def check_whole_calls(fields: Fields, golden: Steps, ending: DefinedCall | None) -> None:
    """Refuses a definition that reads its operator's results, unless those are the op's results."""
    for name, step in golden:
        for call, definition in _calls(step):
            whole = ending and step is golden[-1][1] and ast.unparse(call) == ast.unparse(ending.call)
            if definition.got and not whole:
                said = f"the definition of {definition.name} reads the op's results, so it must be the last call, alone"
                fields.add_error(("golden" if "golden" in fields.document.data else "op", name), said)
