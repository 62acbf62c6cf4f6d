"""The intent is what a run under a plan sets out to do.

The run's header keeps it, so that the results alone decide a certificate.
"""

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any

from runner.bundled import bundled
from runner.load.standards import Catalogue
from runner.plans.plan import Plan, read_plan
from runner.spec.case import Case, Template

_COUNTS = ("cases", "per_dtype", "repeat")  # A team may raise these.
_FREE = ("description", "source", "spare")  # A team may change these at will.


def intent_of(plan: Plan, suite: Sequence[Case]) -> dict[str, Any] | None:
    """Returns the run's intent, or None if the plan ends in no certificate.

    A plan that takes a bundled level's name is held to that level.
    """
    if not plan.data.get("certificate"):
        return None
    counts = Counter(case.template for case in suite)
    varied = {case.template for case in suite if case.variant}
    level = _bundled_level(plan.data["certificate"]["level"])
    return {
        "name": plan.name,
        "digest": plan.digest,
        "bundled": plan.bundled,
        "requires": _requirements(level or plan),
        "departures": list(_departures(plan, level, varied)) if level else [],
        "templates": [
            {
                "file": template.file,
                "line": template.line,
                "name": template.name,
                "cases": count,
                "role": _role(template, template in varied),
            }
            for template, count in counts.items()
        ],
    }


def _requirements(plan: Plan) -> dict[str, Any]:
    mix = plan.entries("mix")
    total = sum(entry["share"] for entry in mix.values())
    return {
        **plan.data["certificate"],
        **{key: plan.data.get(key, 0) for key in _COUNTS},
        "mix": {group: entry["share"] / total for group, entry in mix.items()},
        "scenarios": list(plan.entries("scenarios")),
    }


def _bundled_level(level: str) -> Plan | None:
    for path in sorted((bundled("standards") / "plans").resolve().glob("*.yaml")):
        plan = read_plan(path, Catalogue())
        if plan.data.get("certificate", {}).get("level", "").casefold() == level.strip().casefold():
            return plan
    return None


def _departures(plan: Plan, level: Plan, varied: set[Template]) -> Iterator[str]:
    for key in dict.fromkeys([*level.data, *plan.data]):
        own, wanted = plan.data.get(key), level.data.get(key)
        if key in _COUNTS and (own or 0) < (wanted or 0):
            yield f"the plan is scaled down: its `{key}` is {own or 0:,}, and that of {level.name} is {wanted:,}"
        elif key not in (*_COUNTS, *_FREE) and own != wanted:
            yield f"the plan's `{key}` differs from that of {level.name}"
    name = level.data["standard"]
    standard = Catalogue().load(bundled("standards") / f"{name}.yaml")
    for template in varied:
        if standard and standard.digest not in [required.digest for required in template.standards.required]:
            yield f"the standard {name} that applied is not the bundled one"
            break


def _role(template: Template, is_varied: bool) -> str:
    if is_varied:
        return "subject"
    if template.raises is not None:
        return "refusal"
    return "real" if any(spec.file for spec in template.inputs) else "other"
