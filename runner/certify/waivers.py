"""This module reads and applies waivers, which are a team's reasons for accepting particular gaps."""

from collections.abc import Collection, Sequence
from pathlib import Path

from runner.certify.types import Requirement, Waiver
from runner.errors import InvalidFiles, Problem, suggest
from runner.load.schema import validate
from runner.load.yaml_io import plain, read_documents


def read_waivers(path: Path, requirements: Collection[str] = (), templates: Collection[str] = ()) -> list[Waiver]:
    """Reads a file of waivers, or raises InvalidFiles with every mistake in it.

    With no run in view, any requirement and any template may be named.
    """
    problems: list[Problem] = []
    waivers: list[Waiver] = []
    for document in read_documents(path, problems):
        if validate("waivers", document, (), document.data):
            continue
        for name, given in plain(document.data).items():
            if requirements and name not in requirements:
                document.add_error((name,), f"there is no requirement '{name}'{suggest(name, requirements)}")
            for index, entry in enumerate(given if isinstance(given, list) else [given]):
                keys = (name, index) if isinstance(given, list) else (name,)
                table = entry if isinstance(entry, dict) else {"reason": entry}
                reason, template, ids = table["reason"].strip(), table.get("template"), table.get("ids", [])
                if not reason:
                    document.add_error(keys, "a waiver needs a reason")
                if templates and template is not None and template not in templates:
                    document.add_error(keys, f"this run has no template '{template}'{suggest(template, templates)}")
                if name == "verdicts" and not ids:
                    document.add_error(keys, "failures are waived one by one; give their `ids` and a `reason`")
                waivers.append({"requirement": name, "reason": reason, "template": template, "ids": ids, "used": False})
    if problems:
        raise InvalidFiles(problems)
    return waivers


def apply_waivers(requirement: Requirement, template: str, waivers: Sequence[Waiver]) -> None:
    """Marks the requirement as waived if the waivers cover its whole gap, and marks each that covers any as used."""
    if requirement["status"] == "met":
        return
    short = {item["id"] for item in requirement["cases"]}
    covered: set[str] = set()
    for waiver in waivers:
        if waiver["requirement"] != requirement["name"] or waiver["template"] not in (None, template):
            continue
        named = short.intersection(waiver["ids"])
        covered |= named
        waiver["used"] |= bool(named) or not waiver["ids"]
        if not waiver["ids"] or (short and covered == short):
            requirement["status"] = "waived"
