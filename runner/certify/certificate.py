"""This module makes a run's certificate from its header and records."""

import copy
from collections.abc import Hashable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

from runner.certify.operator import operator_in
from runner.certify.requirements import requirement_names, requirements
from runner.certify.tally import TemplateTally
from runner.certify.types import VERSION, Certificate, Subject, Waiver
from runner.certify.waivers import apply_waivers, read_waivers
from runner.results.types import CaseRecord, RunHeader
from runner.text import counted


def waivers_for(intent: Mapping[str, Any], path: Path | None) -> list[Waiver]:
    """Reads the waivers, if a file is given, and checks them against `intent`, which is a header's `plan`."""
    names = [template["name"] for template in intent["templates"]]
    return read_waivers(path, requirement_names(intent["requires"]), names) if path else []


def certify(header: RunHeader, records: Iterable[CaseRecord], waivers: Sequence[Waiver] = ()) -> Certificate:
    """Makes the certificate of a run, whose header must have a `plan`.

    Records of other files, which `--resume` may have kept, count for nothing.
    """
    intent, waivers = header["plan"], copy.deepcopy(list(waivers))
    requires, templates = intent["requires"], intent["templates"]
    tallies = {
        (template["file"], template["line"]): TemplateTally(frozenset(requires["mix"])) for template in templates
    }
    standards: dict[str, str] = {}
    operators: dict[tuple[str, int], Hashable] = {}
    for record in records:
        place = record["file"], record.get("line")
        if tally := tallies.get(place):
            tally.add(record)
            if place not in operators and record.get("call"):
                operators[place] = operator_in(record)
            for output in record.get("outputs") or ():
                standards |= {standard["digest"]: standard["name"] for standard in output.get("standards") or ()}
    places = [(template["file"], template["line"]) for template in templates]
    counted_templates = [
        (template | {"operator": operators.get(at)}, tallies[at])
        for template, at in zip(templates, places, strict=True)
    ]
    subjects = [
        _subject(requires, template, tally, counted_templates, waivers)
        for template, tally in counted_templates
        if template["role"] == "subject"
    ]
    void = _reasons_for_nothing(header, counted_templates)
    statuses = [row["status"] for subject in subjects for row in subject["requirements"]]
    return {
        "type": "certificate",
        "version": VERSION,
        "level": requires["level"],
        "certified": not void and "unmet" not in statuses,
        "verdict": _verdict(requires["level"], void, statuses),
        "void": void,
        "plan": {key: intent[key] for key in ("name", "digest", "bundled")},
        "standards": [{"name": name, "digest": digest} for digest, name in standards.items()],
        "started": header.get("started") or "",
        "environment": header["environment"],
        "flags": header.get("flags") or [],
        "imports": header.get("imports") or {},
        "suite": header.get("suite") or "",
        "subjects": subjects,
        "waivers": waivers,
        "unchecked": requires.get("unchecked", []),
    }


def _subject(
    requires: Mapping[str, Any],
    template: Mapping[str, Any],
    tally: TemplateTally,
    everything: Sequence[tuple[Mapping[str, Any], TemplateTally]],
    waivers: Sequence[Waiver],
) -> Subject:
    """Sets one varied template against the requirements.

    A template that was not varied goes with the subjects of its file, or with all subjects if that file has none. Its
    passes stand for the subject only if it calls the same operator.
    """
    files_with_subjects = {other["file"] for other, _ in everything if other["role"] == "subject"}
    companions = [
        (other["role"] if other["operator"] == template["operator"] else f"other {other['role']}", theirs)
        for other, theirs in everything
        if other["role"] != "subject" and other["file"] not in files_with_subjects - {template["file"]}
    ]
    rows = list(requirements(requires, tally, companions))
    for row in rows:
        apply_waivers(row, template["name"], waivers)
    return {
        "name": template["name"],
        "file": template["file"],
        "call": tally.call,
        "dtypes": list(tally.dtypes),
        "requirements": rows,
        "rechecked": tally.rechecked,
        "warnings": dict(tally.warnings),
    }


def _reasons_for_nothing(header: RunHeader, templates: Sequence[tuple[Mapping[str, Any], TemplateTally]]) -> list[str]:
    reasons = [*header["plan"]["departures"], *(header.get("gaps") or ())]
    planned, recorded = (
        sum(template["cases"] for template, _ in templates),
        sum(tally.records for _, tally in templates),
    )
    if any(tally.records != template["cases"] for template, tally in templates):
        why = "was filtered" if (header.get("total") or 0) < planned else "was cut short"
        why = f"is only shard {shard[0]}/{shard[1]}" if (shard := header.get("shard")) else why
        reasons.append(f"the run {why}: it has {recorded:,} of the plan's {counted(planned, 'case')}")
    elif idle := [
        template["name"] for template, tally in templates if template["role"] == "subject" and not tally.passed
    ]:
        reasons.append(f"no case of {idle[0]} passed")
    if not any(template["role"] == "subject" for template, _ in templates):
        reasons.append("the plan varied none of these templates")
    return reasons


def _verdict(level: str, void: Sequence[str], statuses: Sequence[str]) -> str:
    if void:
        return f"This run certifies nothing: {void[0]}"
    if unmet := statuses.count("unmet"):
        return f"Not certified at {level}: {counted(unmet, 'requirement')} neither met nor waived"
    waived = statuses.count("waived")
    return f"Certified at {level}" + (f", with {counted(waived, 'requirement')} waived" if waived else "")
