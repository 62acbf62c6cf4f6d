"""Plans, chips and waivers may lie among the paths. This module checks them as what they are, and they give no case."""

from runner.bundled import bundled
from runner.certify.requirements import requirement_names
from runner.certify.waivers import read_waivers
from runner.errors import InvalidFiles
from runner.load.chips import read_chip
from runner.load.schema import keys_of
from runner.load.standards import Catalogue
from runner.load.yaml_io import Document
from runner.plans.plan import read_plan

_OF_OTHER_FILES = frozenset({"op", "program", "inputs", "golden", "define", "checks", "params"})


def check_other_kinds(document: Document, catalogue: Catalogue) -> str | None:
    """Checks a chip, a plan or a file of waivers, and returns which it is. Mistakes go to the catalogue's list."""
    if not isinstance(document.data, dict) or not _OF_OTHER_FILES.isdisjoint(document.data):
        return None
    kinds = (("chip", _is_chip), ("plan", _is_plan), ("waiver file", _is_waivers))
    kind = next((kind for kind, is_one in kinds if is_one(document)), None)
    try:
        if kind == "chip":
            read_chip(document.path.resolve(), catalogue.folders)
        elif kind == "plan":
            plan = read_plan(document.path.resolve(), catalogue)
            if "standard" in document.data:
                catalogue.choose(plan.data["standard"], origin=document.file)
        elif kind:
            read_waivers(document.path)
    except InvalidFiles as mistakes:
        catalogue.problems += mistakes.problems
    return kind


def _is_chip(document: Document) -> bool:
    own = keys_of("chip") - keys_of("standard")
    return document.path.parent.name == "chips" or not own.isdisjoint(document.data)


def _is_plan(document: Document) -> bool:
    data, own = document.data, keys_of("plan") - keys_of("standard")
    if "extends" not in data:  # A waiver may be named `cases` or `mix`, and a case has `standard` and `repeat`.
        own -= {"cases", "mix", *keys_of("case")}
    return document.path.parent.name == "plans" or not own.isdisjoint(data) or isinstance(data.get("cases"), int)


def _is_waivers(document: Document) -> bool:
    if not document.data.keys().isdisjoint(keys_of("standard")):
        return False
    names = requirement_names(read_plan(bundled("standards") / "plans" / "cann-l0.yaml", Catalogue()).data)
    return "waiver" in document.path.stem.lower() or not document.data.keys().isdisjoint(names)
