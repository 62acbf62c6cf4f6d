"""This module reads what a case calls, which is its op and its golden, and works out from these what it judges."""

from dataclasses import dataclass, replace
from typing import Any

from runner.errors import InvalidFiles, suggest
from runner.expr.allowlist import Place, is_random, is_root, needs_npu, spellings
from runner.expr.types import Expression, Scope, Steps
from runner.load.defined_outputs import DefinedCall, check_whole_calls, overwritten_inputs
from runner.load.definitions import DefinitionFinder
from runner.load.fields import Fields, listed
from runner.load.native import op_scope, read_op
from runner.load.options import LoadOptions
from runner.load.outputs import always_ignored, output_tables, read_outputs
from runner.load.properties import read_follows
from runner.load.standards import Catalogue
from runner.spec.case import Follows, Grad, Output
from runner.spec.variant import UPSTREAM


@dataclass(frozen=True)
class Judged:
    """This holds the fields of a template that say what is judged. Each has the name that it has in `Template`."""

    results: tuple[Output, ...]
    extras: dict[str, Output]
    mutates: tuple[str, ...]
    asserts: tuple[Expression, ...]
    follows: tuple[Follows, ...]
    renamed: dict[str, str]
    unnamed: Output


class CallReader:
    """This reads a case's op and golden.

    `scope` holds the case's constants and its `inputs`. The golden is final only after `judged` has been called.
    """

    def __init__(
        self,
        fields: Fields,
        data: dict[str, Any],
        catalogue: Catalogue,
        choices: LoadOptions,
        definitions: DefinitionFinder,
        scope: Scope,
        inputs: list[str],
    ) -> None:
        self.fields, self.data, self.catalogue, self.definitions = fields, data, catalogue, definitions
        self.scope, self.inputs = scope, inputs
        self.op_scope = replace(scope, place=Place.OP, mapped=choices.mapped)
        self._call_scope = op_scope(fields, data, self.op_scope, inputs, self._defined_outputs)
        before = len(fields.document.problems)
        self.op = read_op(fields, data, self._call_scope, inputs)
        self._op_is_sound = len(fields.document.problems) == before
        self._symbols = [symbol for _, step in self.op for symbol in step.symbols]
        self.needs_npu = any(map(needs_npu, self._symbols))
        self.mapped = {name: to for name, to in choices.mapped if any(name in step.mapped for _, step in self.op)}

        self.golden: Steps = ()
        self.golden_from_op = False
        self._golden_scope = replace(scope, place=Place.GOLDEN, definitions=definitions).plus(["got"])
        if "ranks" in data:
            self._golden_scope = replace(self._golden_scope, ranked_inputs=frozenset(inputs))
        tables = output_tables(data).values()
        if "golden" in data:
            self.golden = fields.steps(("golden",), data["golden"], self._golden_scope, inputs)
            self._golden_scope = self._golden_scope.plus(dict(self.golden))
        elif not tables or not all("expect" in table for table in tables):
            self._take_the_op()

    def _defined_outputs(self, function: str) -> list[str]:
        try:
            operator = self.definitions.operator(spellings(function))
        except InvalidFiles:  # The mistakes are reported if the golden calls the definition.
            return []
        return list(operator.values) if operator else []

    def _take_the_op(self) -> None:
        """Sets the default golden, which is the op with each defined call replaced by its definition."""
        if "raises" in self.data or self.golden:
            return
        self.golden, self.golden_from_op = self.op, True
        if self._op_is_sound and "op" in self.data:
            scope = replace(self._call_scope, definitions=self.definitions, mapped=())
            defined = self.fields.steps(("op",), self.data["op"], scope, self.inputs)
            if [step.code for _, step in defined] != [step.code for _, step in self.op]:
                self.golden = defined

    def judged(self, grad: Grad | None) -> Judged:
        fields, data = self.fields, self.data
        written = [name for name in data.get("mutates", []) if name in self.inputs or not (grad and name == UPSTREAM)]
        own = fields.members(("mutates",), written, self.inputs, "an input")
        mutates = tuple(dict.fromkeys([*own, *overwritten_inputs(self.golden, self.inputs)]))
        names = (*mutates, *(f"grad.{name}" for name in (grad.wrt if grad else ())))
        results, extras = read_outputs(fields, data, self.catalogue, names, self._golden_scope, self.scope)
        asserts, follows = (
            fields.each(data, "assert", self._golden_scope),
            read_follows(fields, data, self._golden_scope),
        )
        judged = Judged(results, extras, mutates, asserts, follows, {}, Output("out"))
        if not results or any(
            output.expect is None and not always_ignored(output) for output in (*results, *extras.values())
        ):
            self._take_the_op()
        elif self.golden_from_op and not DefinedCall.ending(self.golden, self.definitions):
            self.golden, self.golden_from_op = (), False
        states_all = bool(extras) and not results and all(output.expect for output in extras.values())
        if (
            self.golden_from_op
            and "ranks" in data
            and states_all
            and not DefinedCall.ending(self.golden, self.definitions)
        ):
            self.golden, self.golden_from_op = (), False  # The op cannot run as its own golden, and need not.
        if self.golden_from_op and "follows" in data and not DefinedCall.ending(self.golden, self.definitions):
            self.golden, self.golden_from_op = (), False
            if grad:
                fields.add_error(("grad",), "a random op's gradients need a `golden`, which may read got")
        if self.golden_from_op and any(is_random(step.code) for _, step in self.golden):
            fields.add_error(("op",), "a random op cannot be its own golden; add `follows` or `golden`")
        undefined = [symbol for _, step in self.golden for symbol in step.symbols if needs_npu(symbol)]
        waits = any(isinstance(skip, dict) and skip.get("when") == "not defined" for skip in listed(data.get("skip")))
        if undefined and not waits:
            defined = [name for name in self.definitions.names() if needs_npu(name)]
            hint = suggest(undefined[0], defined)
            said = f"an NPU operator cannot be its own golden on the CPU; add `golden`, or define {undefined[0]}"
            fields.add_error(("op",), said + (hint if "mean" in hint else ""))
        ending = DefinedCall.ending(self.golden, self.definitions)
        check_whole_calls(fields, self.golden, ending)
        return self._completed(judged, ending) if ending else judged

    def _completed(self, own: Judged, ending: DefinedCall) -> Judged:
        results, renamed = ending.results(own.results, self.golden_from_op)
        theirs = {mine: name for name, mine in renamed.items()}
        each = ending.operator.each_output
        results = tuple(
            ending.completed(output, theirs[output.name], position, self.catalogue)
            if output.name in theirs
            else ending.with_parts(output, each)
            for position, output in enumerate(results)
        )
        overwritten = {name: mine for name, mine in ending.overwritten().items() if mine in own.extras}
        extras = {
            mine: ending.completed(own.extras[mine], name, None, self.catalogue) for name, mine in overwritten.items()
        }
        renamed |= overwritten
        readable = [
            condition for condition in ending.operator.asserts if condition.got <= renamed.keys() or not results
        ]
        asserts = (*own.asserts, *map(ending.outside, readable))
        follows = [
            replace(claim, sample=ending.outside(claim.sample), arguments=tuple(map(ending.outside, claim.arguments)))
            for claim in ending.operator.follows
            if claim.sample.got <= renamed.keys() or not results
        ]
        unnamed = ending.with_parts(own.unnamed, each)
        return Judged(
            results, own.extras | extras, own.mutates, asserts, own.follows or tuple(follows), renamed, unnamed
        )

    def functions(self) -> tuple[str, ...]:
        """Returns the functions whose absence is no mistake: the case asks for them or a definition names them."""
        asked = list(map(str, listed(self.data.get("requires", {}).get("functions"))))
        for name in asked:
            root = name.partition(".")[0]
            if "." not in name or not (is_root(root, self.scope.modules) or root in self.mapped):
                self.fields.add_error(("requires", "functions"), f"'{name}' is not in torch, torch_npu or an --import")
        known = set(self.definitions.names()) if self.needs_npu or self.mapped else set()
        names = [*asked, *(symbol for symbol in self._symbols if needs_npu(symbol) and spellings(symbol)[0] in known)]
        for namespace, module in self.mapped.items():
            called = [
                symbol.removeprefix("module.") for symbol in self._symbols if symbol.startswith(f"module.{module}.")
            ]
            names = [
                module + name.removeprefix(namespace) if name.startswith(f"{namespace}.") else name for name in names
            ]
            names += [name for name in called if namespace + name.removeprefix(module) in known]
        return tuple(dict.fromkeys(names))

    def with_definitions(self) -> dict[str, Any]:
        """Returns the case's document with the definitions that it calls, so that it needs no `goldens/` folder."""
        by_name = {spellings(definition.name)[0]: definition for definition in self.fields.called}
        for called in self.fields.called:
            if (other := by_name[spellings(called.name)[0]]) is not called:
                places = f"{called.file}:{called.line} and {other.file}:{other.line}"
                self.fields.add_error(
                    ("op",), f"this case needs two definitions of {called.name}, at {places}; rename yours"
                )
        return (
            self.data | {"definitions": [definition.written for definition in by_name.values()]}
            if by_name
            else self.data
        )
