"""This module turns files, folders and globs into the cases of a run."""

import glob
import os
import re
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from runner.bundled import bundled
from runner.errors import BadInput, InvalidFiles, Problem, suggest
from runner.load import aten
from runner.load.definitions import is_definition
from runner.load.expand import count_combinations, expand
from runner.load.folders import SUFFIXES, files_under, has_suffix
from runner.load.maps import check_maps
from runner.load.options import LoadOptions
from runner.load.standards import Catalogue, is_standard
from runner.load.template import read_template
from runner.load.yaml_io import Document, read_documents, shown
from runner.spec.case import Case, SkipOrXfail, Template
from runner.spec.native import calls_aclnn, is_program, provided_names

MAX_CASES = 1_000_000

# Given a file's first document, this checks a file of a kind that it knows, and names the kind.
OtherKinds = Callable[[Document, Catalogue], str | None]


@dataclass(frozen=True)
class Suite:
    """A suite is all that was found under the paths of a command."""

    cases: list[Case]
    checked: Counter[str]  # This counts the files among the paths that hold no case, by their kind.
    definitions: tuple[Document, ...]  # These lie among the paths. Each is read only when a case calls it.


def find_files(paths: Iterable[str | Path], suffixes: tuple[str, ...] = SUFFIXES) -> list[Path]:
    files: dict[str, Path] = {}
    texts = list(map(str, paths))
    made = aten.case_files(texts)
    for given in texts:
        if given in made:
            files |= {str(path): path for path in made[given]}
            continue
        if given.startswith("@") and not os.path.exists(given):
            given = str(bundled("cases") / given[1:])
        matches = [given] if os.path.exists(given) else sorted(glob.glob(_in_any_case(given), recursive=True))
        if not matches:
            folder = Path(given).parent
            hint = suggest(Path(given).name, os.listdir(folder)) if os.path.isdir(folder) else ""
            raise BadInput(f"{given}: no such file or folder{hint if 'mean' in hint else ''}")
        for match in map(Path, matches):
            if match.is_dir():
                found = files_under(match, suffixes)
            else:
                found = [match] if str(match) == str(Path(given)) or has_suffix(match, suffixes) else []
            files |= {os.path.realpath(path): path for path in found if os.path.realpath(path) not in files}
    return list(files.values())


def _in_any_case(pattern: str) -> str:
    """Returns the glob with a suffix that matches in any letter case."""
    suffix = re.search(r"\.\w+$", pattern)
    if not (suffix and glob.has_magic(pattern)):
        return pattern
    return pattern[: suffix.start()] + "".join(f"[{letter.lower()}{letter.upper()}]" for letter in suffix[0])


def load(
    paths: Iterable[str | Path], catalogue: Catalogue, choices: LoadOptions, other_kinds: OtherKinds | None = None
) -> Suite:
    """Loads the cases under the paths, or raises InvalidFiles with every mistake.

    A standard's file among the paths is checked, and gives no case.
    """
    documents: list[Document] = []
    checked: Counter[str] = Counter()
    for path in find_files(paths):
        before = len(catalogue.problems)
        found = read_documents(path, catalogue.problems)
        if len(found) == 1 and other_kinds and (kind := other_kinds(found[0], catalogue)):
            checked[kind] += 1
        elif found and is_standard(found[0].data):
            checked["standard"] += 1
            catalogue.load(path)
        elif found:
            documents += found
        elif len(catalogue.problems) == before:
            catalogue.problems.append(Problem(shown(path), 1, "the file holds no case; a case needs at least `op`"))
    definitions = tuple(document for document in documents if is_definition(document.data))
    cases = cases_of(documents, catalogue, choices)
    check_maps({case.template for case in cases}, choices)
    return Suite(cases, checked, definitions)


def _in_mode(template: Template, mode: str) -> Template:
    """Returns the template as it is under --mode. Its cases keep their ids and their data."""
    if mode == "compile" and (provided_names(template) or calls_aclnn(template.op) or is_program(template.op)):
        return replace(template, skips=(SkipOrXfail("torch.compile cannot take a native op"), *template.skips))
    written = [mode] if isinstance(template.data.get("mode"), list) else mode
    return replace(template, modes=(mode,), data={**template.data, "mode": written})


def cases_of(documents: Sequence[Document], catalogue: Catalogue, choices: LoadOptions) -> list[Case]:
    problems = catalogue.problems
    templates: list[Template] = []
    total = 0
    beside: dict[Path, list[Document]] = {}
    for document in documents:
        if is_definition(document.data):
            beside.setdefault(document.path, []).append(document)
    for document in (document for document in documents if not is_definition(document.data)):
        if template := read_template(document, catalogue, choices, beside.get(document.path, ())):
            template = _in_mode(template, choices.mode) if choices.mode else template
            total += count_combinations(template)
            if total > MAX_CASES:
                said = f"this makes {total:,} cases in the run; the limit is {MAX_CASES:,}. Shorten an axis"
                document.add_error(("matrix" if "matrix" in template.data else "seeds",), said)
                raise InvalidFiles(problems)
            templates.append(template)
    cases = [case for template in templates for case in expand(template, choices.seed, problems)]
    seen: dict[tuple[str, str], Case] = {}
    repeating: set[Template] = set()
    for case in cases:
        first, template = seen.setdefault(case.key, case), case.template
        if first is not case and template not in repeating:
            repeating.add(template)
            fix = "remove the repeated value" if first.template is template else "give each template its own `name`"
            problems.append(
                Problem(template.file, template.line, f"the id {case.id} is used twice in this file; {fix}")
            )
    if problems:
        raise InvalidFiles(problems)
    return cases
