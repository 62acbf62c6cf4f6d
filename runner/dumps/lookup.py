"""Finds dumps, and rebuilds the case stored in one."""

import os
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from pathlib import Path

from runner.dumps.format import SUFFIX, Dump
from runner.errors import BadInput, InvalidFiles
from runner.load.options import LoadOptions
from runner.load.standards import DEFAULT_WITHOUT_NOISE, Catalogue
from runner.load.suite import cases_of, find_files
from runner.load.yaml_io import parse_documents
from runner.spec.case import Case


def open_dumps(paths: Iterable[str | Path]) -> list[Dump]:
    """Opens the dumps under these paths. Raises BadInput with the name of every damaged dump."""
    paths = list(paths)
    dumps, damage = [], []
    for path in find_files(paths, (SUFFIX,)):
        try:
            dumps.append(Dump(path))
            dumps[-1].verify()
        except BadInput as error:
            damage.append(str(error))
    if damage or not dumps:
        raise BadInput("\n".join(damage) or f"{', '.join(map(str, paths))}: no dump is here; --dump DIR writes them")
    return dumps


def baseline_finder(path: Path) -> Callable[[Case], Path | None]:
    """Returns a function that finds a case's dump by its file and id.

    The file's name alone will do, as another machine may keep its cases elsewhere.
    """
    dumps = {dump.key: dump.path for dump in open_dumps([path])}
    by_name: dict[tuple[str, str], list[Path]] = {}
    for (file, case_id), found in dumps.items():
        by_name.setdefault((Path(file).name, case_id), []).append(found)

    def find(case: Case) -> Path:
        alike = by_name.get((Path(case.template.file).name, case.id), [])
        return dumps.get(case.key) or (alike[0] if len(alike) == 1 else path / "missing")

    return find


def load_options_for(dump: Dump, given: LoadOptions) -> LoadOptions:
    """Returns the options of the run that made the dump, where the command line does not say otherwise."""
    about = dump.manifest
    return replace(
        given,
        modules=given.modules | {module["root"] for module in about["imports"]},
        standard=given.standard or tuple(about["standard"]),
        required=(*given.required, *about["require_standard"]),
        seed=about["seed"],
        goldens=(*given.goldens, *filter(os.path.isdir, about.get("goldens", ()))),
        # A dump with no noise lacks this key.
        default=given.default or about.get("default_standard", DEFAULT_WITHOUT_NOISE),
    )


def stored_case(dump: Dump, folders: Sequence[str], given: LoadOptions, notes: list[str]) -> Case:
    """Returns the case as it was written then, under today's standards, or the stored ones if those are not here."""
    try:
        return _case(dump, dump.manifest["case"], Catalogue(folders), load_options_for(dump, given))
    except InvalidFiles as missing:
        Catalogue(folders).choose([*given.standard, *given.required])
        notes.append(f"{dump.path}: its stored standards apply, because {missing.problems[0].message}")
        choices = replace(load_options_for(dump, given), standard=given.standard, required=given.required)
        return _case(dump, dump.manifest["case_with_standards"], Catalogue(folders), choices)


def _case(dump: Dump, text: str, catalogue: Catalogue, choices: LoadOptions) -> Case:
    file, case_id = dump.key
    documents = parse_documents(text, Path(os.path.abspath(file)), f"{dump.path} (its case)", catalogue.problems)
    cases = cases_of([replace(document, detached=True) for document in documents], catalogue, choices)
    if len(cases) != 1:
        raise BadInput(f"{dump.path}: this dump is damaged: it holds {len(cases)} cases")
    template = replace(cases[0].template, file=file, line=dump.record["line"], skips=())
    graphs = None if cases[0].template.sequence else template.compile.graphs
    inputs = tuple(replace(spec, file=None) for spec in template.inputs)  # The dump holds their data.
    grad = template.grad and replace(template.grad, upstream=replace(template.grad.upstream, file=None))
    template = replace(template, inputs=inputs, grad=grad, compile=replace(template.compile, graphs=graphs))
    return replace(cases[0], template=template, id=case_id, data_id=dump.manifest["data_id"])
