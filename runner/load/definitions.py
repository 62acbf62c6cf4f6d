"""This module finds definitions in `goldens/` folders, and reads each when a case first calls it."""

import ast
import functools
import hashlib
import inspect
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from runner.bundled import bundled
from runner.errors import BadInput, InvalidFiles, Problem, suggest
from runner.expr.allowlist import Place, spellings
from runner.expr.types import RESULT, Definition, Expression, Scope, Steps, composed
from runner.load.fields import Fields
from runner.load.folders import files_under
from runner.load.options import LoadOptions
from runner.load.outputs import output_tables
from runner.load.properties import read_follows
from runner.load.schema import validate
from runner.load.standards import Catalogue, nearest_folder
from runner.load.yaml_io import MAX_BYTES, Document, read_documents
from runner.spec.case import Follows
from runner.spec.ranks import RANK
from runner.text import decode

_DEFINE = re.compile(r"""\bdefine["']?\s*:[\s>|+-]*["']?\s*([\w.]+)""")
_MOST_NESTED = 32
_BAD_PARAMETERS = (SyntaxError, ValueError, AssertionError, RecursionError, MemoryError)


@dataclass(frozen=True)
class DefinedOperator:
    """This is a definition, with what it tells a case about the outputs.

    Its expressions see the definition's parameters and steps.
    """

    definition: Definition
    document: Document
    # This describes the results in order, and the parameters that the operator overwrites.
    outputs: dict[str, dict[str, Expression]]
    values: dict[str, Expression]  # These give the results.
    asserts: tuple[Expression, ...]
    follows: tuple[Follows, ...]
    each_output: dict[str, Expression]  # These keys hold for every tensor, where the call gives a list of any length.


def is_definition(data: object) -> bool:
    return isinstance(data, dict) and "define" in data and "op" not in data


def name_of(document: Document) -> str:
    return str(document.data["define"]).partition("(")[0].strip()


class Shelf:
    """A shelf holds the definitions of one folder, or given ones. A file is parsed when a name in it is asked for."""

    def __init__(self, folder: Path | None = None, documents: Iterable[Document] = ()) -> None:
        self.folder = folder
        self._documents = list(documents)
        self._files: dict[str, list[Path]] = {spellings(name_of(document))[0]: [] for document in self._documents}
        self._problems: dict[Path, list[Problem]] = {}
        for path in files_under(folder) if folder else ():
            for name in _names_in(path):
                self._files.setdefault(spellings(name)[0], []).append(path)

    def names(self) -> Iterable[str]:
        return self._files

    def get(self, name: str) -> Document | None:
        """Returns the definition of this name, if any. Raises InvalidFiles if it is unreadable, or if there are two."""
        if name not in self._files:
            return None
        for path in self._files[name]:
            if path not in self._problems:
                documents = read_documents(path, self._problems.setdefault(path, []))
                if self.folder == bundled("goldens"):  # This shelf is kept, whatever the current folder becomes.
                    documents = [replace(document, file=str(path)) for document in documents]
                self._documents += [document for document in documents if is_definition(document.data)]
            if self._problems[path]:
                raise InvalidFiles(self._problems[path])
        found = [document for document in self._documents if spellings(name_of(document))[0] == name]
        if len(found) > 1:
            said = f"{name} is already defined at {found[0].file}:{found[0].line}; keep one"
            raise InvalidFiles([Problem(found[1].file, found[1].line, said)])
        return found[0] if found else None


def _names_in(path: Path) -> list[str]:
    try:
        with path.open("rb") as stream:
            return _DEFINE.findall(decode(stream.read(MAX_BYTES), errors="replace"))
    except OSError:
        return []


class DefinitionFinder:
    """A finder looks on its shelves in order, and then asks `behind`, whose definitions do not see these shelves."""

    def __init__(self, shelves: Sequence[Shelf], modules: frozenset[str], behind: "DefinitionFinder | None") -> None:
        self.shelves, self.modules, self.behind = shelves, modules, behind
        self._read: dict[int, DefinedOperator] = {}
        self._open: list[Document] = []

    def names(self) -> Iterable[str]:
        own = [name for shelf in self.shelves for name in shelf.names()]
        return dict.fromkeys([*own, *(self.behind.names() if self.behind else ())])

    def find(self, names: Sequence[str]) -> Definition | None:
        found = self.operator(names)
        return found.definition if found else None

    def operator(self, names: Sequence[str]) -> DefinedOperator | None:
        for document in (shelf.get(name) for shelf in self.shelves for name in names):
            if document:
                return self.read(document)
        return self.behind.operator(names) if self.behind else None

    def read(self, document: Document) -> DefinedOperator:
        """Reads a definition once, or raises InvalidFiles with its mistakes."""
        if id(document) not in self._read:
            if any(opened is document for opened in self._open) or len(self._open) > _MOST_NESTED:
                said = f"{name_of(document)} calls itself, in a cycle or past the limit of {_MOST_NESTED} definitions"
                raise InvalidFiles([Problem(document.file, document.line, said)])
            self._open.append(document)
            try:
                scope = Scope(Place.GOLDEN, frozenset({"dtype", "got", RANK}), self.modules, _Inside(self, document))
                scope = replace(scope, ranked_inputs=frozenset())
                self._read[id(document)] = _DefinitionReader(replace(document, problems=[]), scope).operator()
            finally:
                self._open.pop()
        return self._read[id(document)]


@dataclass(frozen=True, eq=False)
class _Inside:
    """This finds definitions as seen from inside one, where its own name means the function that it defines."""

    finder: DefinitionFinder
    document: Document

    def find(self, names: Sequence[str]) -> Definition | None:
        return None if spellings(name_of(self.document))[0] in names else self.finder.find(names)

    def names(self) -> Iterable[str]:
        return self.finder.names()


@functools.cache
def bundled_definitions() -> DefinitionFinder:
    return DefinitionFinder([Shelf(bundled("goldens"))], frozenset(), None)


def definitions_near(
    folder: Path, catalogue: Catalogue, choices: LoadOptions, own: Sequence[Sequence[Document]] = ()
) -> DefinitionFinder:
    """Returns a finder that looks in a case's `own`, --goldens, the nearest `goldens/` and then the bundled set."""
    known, key = catalogue.definitions, (folder, choices.goldens, choices.modules)
    if key not in known:
        for given in choices.goldens:
            if not Path(given).is_dir():
                raise BadInput(f"--goldens {given}: no such folder")
        folders = [path.resolve() for path in (*map(Path, choices.goldens), *nearest_folder(folder, "goldens"))]
        folders = [path for path in dict.fromkeys(folders) if path != bundled("goldens")]
        known |= {path: Shelf(path) for path in folders if path not in known}
        known[key] = DefinitionFinder([known[path] for path in folders], choices.modules, bundled_definitions())
    finder: DefinitionFinder = known[key]
    if not any(own):
        return finder
    shelves = [*(Shelf(documents=documents) for documents in own), *finder.shelves]
    return DefinitionFinder(shelves, choices.modules, finder.behind)


def _cause(error: BaseException) -> str:
    return f": {getattr(error, 'msg', error)}" if str(error) else ""


class _DefinitionReader:
    """This reads the document of one definition."""

    def __init__(self, document: Document, scope: Scope) -> None:
        self.document, self.data, self.scope = document, document.data, scope
        self.fields = Fields(document)

    def operator(self) -> DefinedOperator:
        data, fields, document = self.data, self.fields, self.document
        modelled = None if validate("definition", document, (), data) else self.signature()
        signature = modelled and self.whole_signature(modelled)
        if modelled is None or signature is None:
            raise InvalidFiles(document.problems)
        given = self.scope.plus(modelled.parameters)
        covers = fields.each(data, "covers", replace(given, variables=given.variables - {"got"}, stored_dtypes=True))
        steps = fields.steps(("golden",), data["golden"], given, modelled.parameters)
        scope = given.plus(dict(steps))
        mutates = fields.members(("mutates",), data.get("mutates", []), modelled.parameters, "a parameter")
        named = [name for pair in data.get("sentinels", {}).items() for name in pair if isinstance(name, str)]
        fields.members(("sentinels",), named, modelled.parameters, "a parameter")
        outputs = dict(self.outputs(scope))
        each_output = self.output(("each_output",), data.get("each_output", {}), scope)
        if each_output and outputs:
            fields.add_error(("each_output",), "`each_output` is for results that `outputs` does not name; keep one")
        values = self.values(steps, {name: parts for name, parts in outputs.items() if name not in mutates})
        asserts, follows = fields.each(data, "assert", scope), read_follows(fields, data, scope)
        for name, text in data["mutates"].items() if isinstance(data.get("mutates"), dict) else ():
            steps += ((name, fields.expression(("mutates", name), text, scope)),)
        stated = {*dict(steps), *(name for _, step in steps if step.loop for name in step.loop.carried)}
        for name in set(mutates) - stated:
            fields.add_error(("mutates",), f"no step says what '{name}' holds afterwards; add one of that name")
        if document.problems:
            raise InvalidFiles(document.problems)

        if values:
            listing = ", ".join(value.code for value in values.values())
            result = composed("", f"({listing})", list(values.values()))
            steps = (*steps, ("_outputs", replace(result, line=document.line_of(("outputs",)))))
        elif steps[-1][0] in mutates:
            steps = (*steps, ("_outputs", Expression("", "None")))
        # An output that is known only through its `actual` has no value that a longer op could use.
        unknown = [name for name in values if "actual" in outputs[name] and name not in dict(steps)]
        got = frozenset(unknown).union(*(step.got for _, step in steps))
        needs = tuple(fields.called)
        digest = hashlib.sha256(
            repr((data, document.file, document.line, [needed.symbol for needed in needs])).encode()
        )
        symbol = f"defined.{name_of(document)}.{digest.hexdigest()[:12]}"
        definition = Definition(
            name_of(document), symbol, document.file, document.line, signature, steps, covers, mutates, got, needs, data
        )
        only_default = tuple(name for name in signature.parameters if name not in modelled.parameters)
        return DefinedOperator(
            replace(definition, only_default=only_default), document, outputs, values, asserts, follows, each_output
        )

    def signature(self) -> inspect.Signature | None:
        name, bracket, rest = str(self.data["define"]).partition("(")
        try:
            assert all(part.isidentifier() for part in name.strip().split("."))
            return inspect.Signature(list(self.parameters("define", bracket + rest.strip())))
        except _BAD_PARAMETERS as error:
            said = "`define` takes a name and its parameters, as in my_kernels.scale(x, by=2), with no '**'"
            self.fields.add_error(("define",), said + _cause(error))
            return None

    def whole_signature(self, modelled: inspect.Signature) -> inspect.Signature | None:
        """Returns the signature with the parameters of `only_default`, which follow the others of their kind."""
        try:
            more = list(self.parameters("only_default", f"({self.data.get('only_default', '')})"))
            assert all(parameter.default is not parameter.empty for parameter in more)
            return inspect.Signature(
                sorted([*modelled.parameters.values(), *more], key=lambda parameter: parameter.kind)
            )
        except _BAD_PARAMETERS as error:
            said = "`only_default` takes further parameters, each with its default, as in bias=None, *, mode=0"
            self.fields.add_error(("only_default",), said + _cause(error))
            return None

    def parameters(self, key: str, bracketed: str) -> Iterator[inspect.Parameter]:
        (function,) = ast.parse(f"def f{bracketed}: pass").body
        assert isinstance(function, ast.FunctionDef) and not function.args.kwarg
        written, kinds = function.args, inspect.Parameter
        positional = [*written.posonlyargs, *written.args]
        defaults: list[ast.expr | None] = [None] * (len(positional) - len(written.defaults))
        rows: list[tuple[ast.arg, Any, ast.expr | None]] = [
            (argument, kinds.POSITIONAL_OR_KEYWORD, default)
            for argument, default in zip(positional, [*defaults, *written.defaults], strict=True)
        ]
        rows += [(written.vararg, kinds.VAR_POSITIONAL, None)] if written.vararg else []
        rows += [
            (argument, kinds.KEYWORD_ONLY, default)
            for argument, default in zip(written.kwonlyargs, written.kw_defaults, strict=True)
        ]
        for declared, kind, default in rows:
            self.fields.name((key,), declared.arg, ())
            value = default and self.fields.expression((key,), ast.unparse(default), Scope(Place.DATA, frozenset()))
            yield inspect.Parameter(declared.arg, kind, default=value or kinds.empty)

    def outputs(self, scope: Scope) -> Iterator[tuple[str, dict[str, Expression]]]:
        for name, table in output_tables(self.data).items():
            self.fields.name(("outputs", name), name, ())
            yield name, self.output(("outputs", name), table, scope)

    def output(self, keys: tuple[str, ...], table: dict[str, Any], scope: Scope) -> dict[str, Expression]:
        fields, settings = self.fields, replace(scope, variables=scope.variables - {"got"}, stored_dtypes=True)
        parts = {
            **{key: fields.optional(keys, table, key, scope) for key in ("expect", "actual", "valid")},
            **{key: fields.optional(keys, table, key, settings) for key in ("ignore", "reduction")},
            **{key: fields.dtype(keys, table, key, settings) for key in ("dtype", "judge_as")},
        }
        return {key: part for key, part in parts.items() if part}

    def values(self, steps: Steps, results: dict[str, dict[str, Expression]]) -> dict[str, Expression]:
        """Each result is the step of its name, else its `expect`, else its share of the last step."""
        last, values = steps[-1][0], {}
        carried = [name for _, step in steps if step.loop for name in step.loop.carried]
        for position, (name, parts) in enumerate(results.items()):
            if name in dict(steps) or name in carried:
                values[name] = Expression(name, name, (name,))
            elif "expect" in parts:
                values[name] = parts["expect"]
            elif "ignore" in parts and parts["ignore"].code == "True":
                values[name] = Expression("None", "None")
            elif last in results or last in self.data.get("mutates", ()):
                known = [step for step, _ in steps if step != RESULT]
                self.fields.add_error(("outputs", name), f"no step gives '{name}'{suggest(name, known)}")
            else:
                values[name] = Expression(name, last if len(results) == 1 else f"{last}[{position}]", (last,))
        return values
