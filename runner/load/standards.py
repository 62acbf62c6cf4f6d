"""This module finds standards by name or path, and resolves `extends` and overrides."""

import math
import os
import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from runner.bundled import bundled
from runner.dtypes import SPELLINGS, find_dtype
from runner.errors import BadInput, InvalidFiles, Problem, suggest
from runner.expr.allowlist import Place, Refused
from runner.expr.evaluate import evaluate_plain, is_plain
from runner.expr.formula import COUNTS, SOURCES, Formulas
from runner.expr.parse import Scope, parse
from runner.load.folders import has_suffix, yaml_in
from runner.load.options import LoadOptions
from runner.load.schema import validate
from runner.load.yaml_io import Document, Keys, parse_documents, read_documents
from runner.results.types import ArithmeticKind
from runner.spec.sentences import check_sentence
from runner.spec.standard import OPTIONS, Parameters, Standard, StandardSet

DEFAULT = "derived"
# This applies where there is no formula, or where a case asks to be measured against a baseline.
DEFAULT_WITHOUT_NOISE = "calibrated"
_RESERVED = (*SOURCES, *COUNTS, "k")


def is_standard(data: object) -> bool:
    return isinstance(data, dict) and "op" not in data and ("checks" in data or "extends" in data)


def is_path(reference: str) -> bool:
    return has_suffix(reference) or "/" in reference


def nearest_folder(near: Path, name: str) -> list[Path]:
    """Returns a list with the first folder of this name in `near` or above it, if there is one."""
    above = Path(os.path.abspath(near))
    return [folder / name for folder in (above, *above.parents) if (folder / name).is_dir()][:1]


def _requiring_project(near: Path) -> Path | None:
    """Returns the folder of the nearest pyproject.toml with settings for runner, if those require a standard."""
    for path in (folder / "pyproject.toml" for folder in (near, *near.parents)):
        if os.access(path, os.R_OK) and b"tool.runner" in (text := path.read_bytes()):
            return path.parent if re.search(rb"^[ \t\"']*require[-_]standard", text, re.MULTILINE) else None
    return None


class Catalogue:
    """A catalogue holds the standards as they are on disk now.

    Each file is read once, and its mistakes go to `problems`.
    """

    def __init__(self, folders: Sequence[Path | str] = ()) -> None:
        self.folders = [Path(folder).absolute() for folder in folders]
        self.problems: list[Problem] = []
        self._loaded: dict[Path, Standard | None] = {}
        self._names: dict[Path, dict[str, list[Path]]] = {}
        # What has been learnt of `goldens/` folders lasts as long as the catalogue.
        self.definitions: dict[Any, Any] = {}
        self._open: list[Path] = []
        self._places: list[Path] = []  # A required name is looked up from these folders, in order.
        for folder in folders:
            if not Path(folder).is_dir():
                raise BadInput(f"--standards {folder}: no such folder")

    def names(self, near: Path) -> dict[str, list[Path]]:
        """Returns each name that can be seen from a folder, with its files in order of precedence."""
        if near not in self._names:
            found = self._names[near] = {}
            for folder in (*self.folders, *nearest_folder(near, "standards"), bundled("standards")):
                for path in yaml_in(folder):
                    found.setdefault(path.stem, []).append(path.resolve())
        return self._names[near]

    def resolve(self, options: LoadOptions, own: StandardSet | None = None, near: Path | None = None) -> StandardSet:
        """Returns the standards that apply, from a case's `own` and the command line. Every command asks here."""
        if own is None:
            own = StandardSet(() if options.standard else self.choose(DEFAULT_WITHOUT_NOISE, near))
        chosen = self.choose(options.standard, near) or own.chosen
        required = [standard for selection in options.required for standard in self._required(selection, near)]
        return StandardSet(chosen, (*own.required, *required))

    def _required(self, selection: Any, near: Path | None) -> tuple[Standard, ...]:
        """Resolves a required standard.

        The folder of a case is looked at last, so that a case cannot bring a looser standard of the same name.
        """
        if isinstance(selection, list | tuple):
            return tuple(standard for item in selection for standard in self._required(item, near))
        home, before = Path.cwd(), self._places
        self._places = [_requiring_project(home) or home, home, near or home]
        try:
            return self.choose(selection, None, "--require-standard")
        finally:
            self._places = before

    def choose(self, selection: Any, near: Path | None = None, origin: str = "--standard") -> tuple[Standard, ...]:
        """Resolves a selection that comes from a flag or from Python. Any mistake in it is raised."""
        here = Path.cwd() / origin
        if isinstance(selection, list | tuple):
            return tuple(standard for item in selection for standard in self.choose(item, near, origin))
        before = len(self.problems)
        selection = os.fspath(selection) if isinstance(selection, os.PathLike) else selection
        if isinstance(selection, str) and selection.startswith(("{", "[")):
            parsed = parse_documents(selection, here, origin, self.problems)
            selection = parsed[0].data if parsed else None
        if near and not (isinstance(selection, str) and is_path(selection)):
            here = near / origin
        document = Document(here, origin, 1, selection, self.problems)
        standards = self.select(document, (), selection) if len(self.problems) == before else ()
        if not standards or len(self.problems) > before:
            raise InvalidFiles(self.problems or [Problem(origin, 1, "name at least one standard")])
        return standards

    def select(self, document: Document, keys: Keys, selection: Any) -> tuple[Standard, ...]:
        """Returns the standards that a `standard:` key asks for, less any with mistakes."""
        found: list[Standard | None]
        if isinstance(selection, tuple):  # It has been resolved already.
            return selection
        if isinstance(selection, list):
            found = [
                standard for i, item in enumerate(selection) for standard in self.select(document, (*keys, i), item)
            ]
        elif is_standard(selection):
            found = [self._define(document, keys, selection, "inline")]
        elif isinstance(selection, dict):
            found = [self._overridden(document, (*keys, name), name, selection[name]) for name in selection]
        else:
            found = [self._find(document, keys, str(selection))]
        return tuple(standard for standard in found if standard)

    def load(self, path: Path) -> Standard | None:
        path = path.resolve()
        if path not in self._loaded:
            before = len(self.problems)
            documents = read_documents(path, self.problems)
            if len(documents) != 1 and len(self.problems) == before:
                self.problems.append(Problem(os.path.relpath(path), 1, "a standard's file holds exactly one document"))
            self._open.append(path)
            standard = self._define(documents[0], (), documents[0].data, path.stem) if documents else None
            self._open.pop()
            self._loaded[path] = standard if len(self.problems) == before else None
        return self._loaded[path]

    def _find(self, document: Document, keys: Keys, reference: str) -> Standard | None:
        folder = document.path.parent
        if is_path(reference):
            candidates = [path.resolve() for path in [folder / reference] if os.path.isfile(path)]
            missing = f"there is no standard's file at '{reference}', which is relative to {os.path.relpath(folder)}/"
        else:
            candidates = self._files_named(reference, folder)
            if self._open and not candidates:  # A standard may extend its neighbour.
                candidates = [path for path in yaml_in(folder) if path.stem == reference]
            missing = "" if candidates else f"unknown standard '{reference}'{suggest(reference, self.names(folder))}"
        if self._open and self._open[-1] in candidates:  # A team's file may extend the standard that it hides.
            candidates = [path for path in candidates if path not in self._open] or candidates
        if not candidates:
            document.add_error(keys, missing)
        elif candidates[0] in self._open or len(self._open) > 32:
            document.add_error(keys, f"'{reference}' extends itself, in a cycle or past the limit of 32 files")
        else:
            return self.load(candidates[0])
        return None

    def _files_named(self, name: str, folder: Path) -> list[Path]:
        """Returns the files of the standards with this name, in order of precedence."""
        if self._open or not self._places:
            return self.names(folder).get(name, [])
        *trusted, last = self._places
        files = [path for place in trusted for path in self.names(place).get(name, [])]
        files.sort(key=lambda path: path.parent == bundled("standards").resolve())
        return files or self.names(last).get(name, [])

    def _overridden(self, document: Document, keys: Keys, reference: str, overrides: object) -> Standard | None:
        base = self._find(document, keys, reference)
        if base is None or overrides is None:
            return base
        if not isinstance(overrides, dict):
            document.add_error(keys, f"overrides are a mapping, such as {{{reference}: {{NAME: 2}}}}")
            return None
        options = {key: value for key, value in overrides.items() if key in OPTIONS}
        if validate("standard", document, keys, {"extends": reference, **options}):
            return None
        numbers = {key: value for key, value in overrides.items() if key not in OPTIONS}
        params = _merge(base, document, keys, numbers, base.parameter_names)
        return _complete(replace(base, params=params, **options), document, keys)

    def _define(self, document: Document, keys: Keys, data: Any, name: str) -> Standard | None:
        before = len(document.problems)
        broken = {mistake[0] if mistake else "" for mistake in validate("standard", document, keys, data)}
        if broken & {"", "extends", "params", "let", "checks", "sentences"}:
            return None
        base = self._find(document, (*keys, "extends"), data["extends"]) if "extends" in data else Standard(name)
        if base is None:
            return None
        checks = base.checks | data.get("checks", {})
        inherited = {key: text for key, text in base.sentences.items() if checks[key] == base.checks[key]}
        sentences = inherited | data.get("sentences", {})
        options: dict[str, Any] = {
            option: str(data[option]) for option in (*OPTIONS, "wide_allowance") if option in data
        }
        if "arithmetic" in data and "arithmetic" not in broken:
            options["arithmetic"] = tuple(kind for kind in ArithmeticKind if kind in data["arithmetic"])
        if "fallback" in data and "fallback" not in broken:
            options["fallback"] = next(iter(self.select(document, (*keys, "fallback"), data["fallback"] or [])), None)
        standard = replace(
            base,
            name=name,
            description=str(data.get("description") or base.description),
            params=_merge(base, document, (*keys, "params"), data.get("params", {}), None),
            lets=base.lets | {key: str(text) for key, text in data.get("let", {}).items()},
            checks={key: str(text) for key, text in checks.items() if text is not None},
            sentences={key: " ".join(text.split()).removesuffix(".") for key, text in sentences.items() if text},
            **options,
        )
        if not _formulas_hold(standard, document, keys):
            return None
        _check_sentences(standard, document, (*keys, "sentences"), data.get("sentences", {}))
        for unread in sorted(standard.parameter_names - standard.reads - base.parameter_names) if base.checks else ():
            hint = suggest(unread, base.parameter_names)
            document.add_error(
                _place_of(unread, (*keys, "params"), data["params"]), f"no formula reads '{unread}'{hint}"
            )
        for key, text in data.get("checks", {}).items():
            if text is None and key not in base.checks:
                document.add_error(
                    (*keys, "checks", key), f"there is no check '{key}' to remove{suggest(key, base.checks)}"
                )
        return _complete(standard, document, (*keys, "params")) if len(document.problems) == before else None


def _place_of(name: str, keys: Keys, table: dict[str, Any]) -> Keys:
    entries = [key for key, entry in table.items() if isinstance(entry, dict) and name in entry]
    return (*keys, *entries[:1], name)


def _formulas_hold(standard: Standard, document: Document, keys: Keys) -> bool:
    before = len(document.problems)
    for name in standard.parameter_names & {*_RESERVED, *standard.lets} | standard.lets.keys() & _RESERVED:
        document.add_error((*keys, "let", name), f"'{name}' already has a meaning in formulas; choose another name")
    if not standard.checks:
        document.add_error((*keys, "checks"), "no check is left, so this standard would pass anything")
    formulas = Formulas(standard.parameter_names, standard.lets)
    said: set[str] = set()  # A mistake in a let comes back in each formula that uses it, but is reported once.
    for section, texts in (("let", standard.lets), ("checks", standard.checks)):
        for name, text in texts.items():
            try:
                formulas.named(name) if section == "let" else formulas.check(text)
            except Refused as error:
                if str(error) not in said:
                    document.add_error((*keys, section, name), f"{name}: {error}")
                said.update([str(error)] if section == "let" else [])
    return len(document.problems) == before


def _check_sentences(standard: Standard, document: Document, keys: Keys, written: dict[str, str | None]) -> None:
    for name, sentence in written.items():
        if name not in standard.checks and sentence:
            document.add_error((*keys, name), f"there is no check '{name}' to describe{suggest(name, standard.checks)}")
        try:
            check_sentence(standard.sentences.get(name, ""), standard)
        except Refused as error:
            document.add_error((*keys, name), f"the sentence for {name}: {error}")


def _complete(standard: Standard, document: Document, keys: Keys) -> Standard | None:
    """Returns the standard if each dtype that it lists has all the numbers that its formulas read."""
    needed = (standard.reads & standard.parameter_names) - standard.params.get("all", {}).keys()
    gaps = {name: needed - entry.keys() for name, entry in standard.params.items() if name != "all"}
    for name, missing in gaps.items():
        if missing:
            document.add_error((*keys, name), f"the entry for {name} lacks {', '.join(sorted(missing))}; add it")
    return None if any(gaps.values()) else standard


def _merge(
    base: Standard, document: Document, keys: Keys, table: dict[str, Any], known: frozenset[str] | None
) -> Parameters:
    params = {name: dict(entry) for name, entry in base.params.items()}
    general: dict[str, float] = {}
    specific: Parameters = {}
    for key, entry in table.items():
        dtype = find_dtype(key)
        if not isinstance(entry, dict | None):
            general |= _numbers(document, keys, {key: entry}, known)
        elif key == "all":
            general |= _numbers(document, (*keys, key), entry or {}, known)
            params.setdefault("all", {})
        elif dtype is None:
            document.add_error(
                (*keys, key), f"unknown dtype '{key}'{suggest(key, [*SPELLINGS, 'all', *(known or ())])}"
            )
        elif dtype.name in specific:
            document.add_error((*keys, key), f"'{key}' is {dtype}, which already has an entry here; keep one")
        else:
            specific[dtype.name] = _numbers(document, (*keys, key), entry or {}, known)
    if general:
        for entry in params.values():
            entry.update({name: value for name, value in general.items() if name in entry})
        params.setdefault("all", {}).update(general)
    for name, entry in specific.items():
        inherited = params.get(name, params.get(SPELLINGS[name].real.name, {}) if base.checks else {})
        params[name] = inherited | entry
    return params


def _numbers(document: Document, keys: Keys, entry: dict[str, Any], known: frozenset[str] | None) -> dict[str, float]:
    numbers = {}
    for name, written in entry.items():
        if find_dtype(name):
            document.add_error((*keys, name), f"the entry for {name} must be a mapping, such as {{rtol: 1e-3}}")
        elif known is not None and name not in known:
            document.add_error((*keys, name), f"this standard has no parameter '{name}'{suggest(name, known)}")
        else:
            numbers[name] = math.nan
            try:
                numbers[name] = _constant(written)
            except (ValueError, TypeError, ArithmeticError, LookupError) as error:
                document.add_error((*keys, name), f"{name} must be a number or a constant such as 2**-10: {error}")
    return numbers


def _constant(written: object) -> float:
    if isinstance(written, str):
        expression = parse(written, Scope(Place.DATA, frozenset()))
        written = evaluate_plain(expression, {}) if is_plain(expression, {}) else None
    if not isinstance(written, int | float) or math.isnan(written):
        raise ValueError(f"it gives {written!r}")
    return float(written)
