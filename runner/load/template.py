"""This module turns a YAML document into a template, and reports every mistake in one go."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from runner.dtypes import FP32, FP64, find_dtype
from runner.errors import nearest
from runner.expr.allowlist import CHANCES, Place
from runner.expr.evaluate import Steps
from runner.expr.parse import Scope
from runner.expr.types import all_steps
from runner.load.calls import CallReader
from runner.load.conditions import read_devices, read_excuses
from runner.load.definitions import DefinitionFinder, definitions_near
from runner.load.expand import count_combinations, expand
from runner.load.fields import Fields, listed
from runner.load.inputs import read_input, read_inputs
from runner.load.matrix import read_axes
from runner.load.native import check_native
from runner.load.options import LoadOptions
from runner.load.outputs import check_outputs
from runner.load.properties import read_batch, read_variant
from runner.load.ranks import check_ranks, with_axis_of_ranks, with_names_of_ranks
from runner.load.schema import keys_of, validate
from runner.load.standards import DEFAULT, DEFAULT_WITHOUT_NOISE, Catalogue
from runner.load.yaml_io import Document, Keys, Table
from runner.results.warning_codes import UNCHECKED
from runner.spec.case import BaselineSpec, Compile, Grad, Template
from runner.spec.standard import Standard, StandardSet
from runner.spec.variant import UPSTREAM

# These stand in for a faulty entry, so that its name stays defined while the rest is checked.
_STAND_INS = {"inputs": [], "let": 1, "matrix": [1], "outputs": None, "golden": 1, "op": 1}
_DEFINING = ("op", "program", "inputs", "matrix", "let", "golden", "outputs", "grad", "mutates", "seeds", "ranks")
_GIVING_VALUES = ("dtype", "matrix", "let", "where")
_MOST_TRIED = 10_000


def read_template(
    document: Document, catalogue: Catalogue, choices: LoadOptions, beside: Sequence[Document] = ()
) -> Template | None:
    """Returns the template, or reports its mistakes and returns None. `beside` are the definitions in its file."""
    before = len(document.problems)
    document = _respelt(document)
    mistakes = validate("case", document, (), document.data)
    document = document if mistakes else with_axis_of_ranks(document)
    data = _salvage(document.data, mistakes)
    if data is None:
        return None
    inside = [
        replace(document, line=document.line_of(("definitions", i)), data=written)
        for i, written in enumerate(data.get("definitions", ()))
    ]
    definitions = definitions_near(document.path.parent, catalogue, choices, (inside, beside))
    reader = _TemplateReader(document, data, catalogue, choices, definitions)
    template = reader.template()
    check_outputs(template, document.problems)
    check_native(reader.fields, template)
    check_ranks(reader.fields, template)
    if len(document.problems) == before:
        return template
    sound = reader.has_values and not any(keys[0] in _GIVING_VALUES for keys in mistakes)
    if sound and count_combinations(template) <= _MOST_TRIED:  # Some mistakes show only in a case's values.
        expand(replace(template, skips=(), xfails=()), choices.seed, document.problems)
    return None


def _respelt(document: Document) -> Document:
    """Reports misspelt keys and returns the document with them put right, so that what they hold is checked too."""
    if not isinstance(document.data, Table):
        return document
    table = Table()
    table.lines = {}
    for key, value in document.data.items():
        meant = key if key in keys_of("case") else nearest(key, keys_of("case"))
        if meant is None or meant not in _DEFINING or meant in document.data or meant in table:
            meant = key
        else:
            document.add_error((key,), f"unknown key '{key}'; did you mean '{meant}'?")
        table[meant], table.lines[meant] = value, document.line_of((key,))
    return replace(document, data=table)


def _salvage(written: Any, mistakes: list[Keys]) -> dict[str, Any] | None:
    """Returns a document's data without its faulty parts, or None if the rest would only give false complaints."""
    if () in mistakes:
        return None
    data: dict[str, Any] = dict(written)
    for top, *below in mistakes:
        assert isinstance(top, str)
        if below and top in _STAND_INS and isinstance(data.get(top), dict):
            data[top] = {**data[top], below[0]: _STAND_INS[top]}
        elif top in _DEFINING:
            return None
        else:
            data.pop(top, None)
    return data


class _TemplateReader:
    """This reads the document of one template."""

    def __init__(
        self,
        document: Document,
        data: dict[str, Any],
        catalogue: Catalogue,
        choices: LoadOptions,
        definitions: DefinitionFinder,
    ) -> None:
        self.definitions = definitions
        self.document, self.data, self.catalogue, self.choices = document, data, catalogue, choices
        self.fields = Fields(document)
        self.has_values = False  # This says whether the axes, lets and filters were read with no mistake.

    def template(self) -> Template:
        data, fields, document = self.data, self.fields, self.document
        before = len(document.problems)
        axes = read_axes(fields, data)
        bound = {name for axis in axes for name in axis[0]}
        for key, name in (("seeds", "seed"), ("mode", "mode")):
            if key in data and name in bound and (key == "seeds" or isinstance(data[key], list)):
                fields.add_error((key,), f"`{key}` makes the axis '{name}', which the matrix has too; rename that one")
        constants = Scope(Place.DATA, frozenset({"dtype", *bound, *(["seed"] if "seeds" in data else [])}))
        constants = with_names_of_ranks(fields, data, replace(constants, modules=self.choices.modules))
        for name in data.get("let", {}):
            fields.name(("let", name), name, bound)
        lets = fields.steps(("let",), data.get("let", {}), constants.plus(CHANCES if "seeds" in data else ()))
        constants = constants.plus(data.get("let", {}))
        where = fields.each(data, "where", constants)
        self.has_values = len(document.problems) == before

        inputs = read_inputs(fields, data.get("inputs", {}), constants)
        names = [spec.name for spec in inputs]
        scope = constants.plus(names)
        calls = CallReader(fields, data, self.catalogue, self.choices, self.definitions, scope, names)
        grad = self.grad(names, scope)
        judged = calls.judged(grad)
        if grad and judged.results:
            fields.members(("grad", "of"), grad.of, [output.name for output in judged.results], "an output")
        requires = data.get("requires", {})
        if "torch_npu" in calls.mapped:  # The requirements were written for the NPU's own kernels.
            requires = {}

        standards = StandardSet(
            self.catalogue.select(document, ("standard",), data.get("standard", self.default_standard())),
            self.catalogue.select(document, ("require_standard",), data.get("require_standard", [])),
        )
        return Template(
            name=str(data.get("name", document.path.stem)),
            path=document.path,
            file=document.file,
            line=document.line,
            data=calls.with_definitions(),
            tags=self.tags(),
            sample_of=data.get("sample_of"),
            axes=axes,
            modes=tuple(map(str, listed(data.get("mode", "eager")))),
            seeds=data.get("seeds"),
            lets=lets,
            where=where,
            inputs=inputs,
            op=calls.op,
            golden=calls.golden,
            golden_from_op=calls.golden_from_op,
            golden_dtype=self.golden_dtype(),
            baseline=self.baseline(calls.golden, calls.op_scope, names),
            results=judged.results,
            unnamed=judged.unnamed,
            extras=judged.extras,
            renamed=judged.renamed,
            grad=grad,
            mutates=judged.mutates,
            asserts=judged.asserts,
            follows=judged.follows,
            batch=read_batch(fields, data, names, (*judged.results, *judged.extras.values())),
            or_wider=data.get("or_wider", False),
            invariant=data.get("invariant", False),
            standards=self.catalogue.resolve(self.choices, standards, document.path.parent),
            reduction=fields.optional((), data, "reduction", scope),
            raises=self.raises(),
            allow=frozenset([*self.allowed(), *self.choices.allow]),
            skips=read_excuses(fields, data, "skip", constants),
            xfails=read_excuses(fields, data, "xfail", constants),
            devices=read_devices(fields, requires, calls.needs_npu),
            socs=tuple(map(str, listed(requires.get("soc")))),
            functions=calls.functions(),
            mapped=calls.mapped,
            switches=self.switches(constants),
            compile=self.compile(constants),
            variant=read_variant(fields, data, names),
            sequence=data.get("sequence", False),
            repeat=data.get("repeat", 1),
            second_call=fields.members(("second_call",), data.get("second_call", []), names, "an input"),
            own_kernel=data.get("own_kernel", False),
            guards=data.get("guards", True),
            timeout=data.get("timeout"),
            ranks=fields.optional((), data, "ranks", constants),
        )

    def default_standard(self) -> str | tuple[Standard, ...]:
        if self.choices.default:
            return self.catalogue.choose(self.choices.default, self.document.path.parent, "--default-standard")
        baseline = self.data.get("baseline", "fp32")
        asks_for_baseline = baseline != "fp32" if isinstance(baseline, str) else "op" in baseline
        return DEFAULT_WITHOUT_NOISE if asks_for_baseline else DEFAULT

    def tags(self) -> tuple[str, ...]:
        written = self.data.get("tags")
        if isinstance(written, str) and "," in written:
            self.fields.add_error(("tags",), f"a list of tags needs brackets: [{written}]")
        return tuple(map(str, listed(written)))

    def golden_dtype(self) -> str:
        dtype = find_dtype(self.data.get("golden_dtype", "fp64"))
        if dtype not in (FP64, FP32):
            self.fields.add_error(("golden_dtype",), f"golden_dtype is fp64 or fp32, not {dtype}")
        return str(dtype)

    def grad(self, inputs: list[str], scope: Scope) -> Grad | None:
        if "grad" not in self.data:
            return None
        table = self.data["grad"] if isinstance(self.data["grad"], dict) else {"wrt": self.data["grad"]}
        for name in table["wrt"]:
            written = self.data.get("inputs", {}).get(name)
            if isinstance(written, dict) and written.get("as") in ("list", "numpy"):
                self.fields.add_error(("grad",), f"'{name}' is not a tensor, so it has no gradient; remove its `as`")
        return Grad(
            self.fields.members(("grad", "wrt"), table["wrt"], inputs, "an input"),
            tuple(map(str, listed(table.get("of")))),
            read_input(self.fields, ("grad", "upstream"), "upstream", table.get("upstream", {}), scope),
            UPSTREAM in self.data.get("mutates", ()) and UPSTREAM not in inputs,
        )

    def baseline(self, golden: Steps, scope: Scope, inputs: list[str]) -> BaselineSpec:
        written = self.data.get("baseline", "fp32")
        if isinstance(written, str):
            return BaselineSpec(str(written), on_device=written in ("device", "eager"))
        if "op" not in written:
            defined = [step for _, caller in golden for definition in caller.definitions for step in definition.steps]
            steps = [name for name, _ in all_steps((*golden, *defined)) if not name.startswith("_")]
            return BaselineSpec(
                "fp32", self.fields.members(("baseline", "round"), written["round"], steps, "a golden step")
            )
        if "round" in written:
            self.fields.add_error(("baseline", "round"), "`round` and `op` are two kinds of baseline; keep one")
        op = self.fields.steps(("baseline", "op"), written["op"], scope, inputs)
        return BaselineSpec("op", op=op, on_device=written.get("on") == "device")

    def raises(self) -> str | None:
        if "raises" not in self.data:
            return None
        for key in (key for key in ("assert", "follows", "invariant") if self.data.get(key)):
            self.fields.add_error((key,), "an op that raises gives no results, so this would never be checked")
        return self.fields.pattern(("raises",), self.data["raises"])

    def allowed(self) -> tuple[str, ...]:
        return self.fields.members(("allow",), self.data.get("allow", {}), UNCHECKED, "a code that refuses a pass")

    def switches(self, scope: Scope) -> Steps:
        return tuple(
            ("hf32" if name == "tf32" else name, self.fields.expression(("switches", name), value, scope))
            for name, value in self.data.get("switches", {}).items()
        )

    def compile(self, scope: Scope) -> Compile:
        table, keys = self.data.get("compile", {}), ("compile",)
        if "compile" in self.data and "compile" not in listed(self.document.data.get("mode")):
            self.fields.add_error(keys, "`compile` has no effect on an eager case; add `mode: compile`")
        backend = table.get("backend", "")
        return Compile(
            self.fields.word(keys, table, "backend", scope.at(Place.OP), [backend]),
            self.fields.optional(keys, table, "dynamic", scope),
            self.fields.optional(keys, table, "graphs", scope),
            table.get("fullgraph", True),
        )
