"""This module sets each requirement of a plan beside what was really run."""

import math
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from runner.certify.tally import TemplateTally
from runner.certify.types import Item, Requirement
from runner.text import counted

_NAMES = (
    *("verdicts", "not-run", "cases", "cases-per-dtype", "mix", "ranks", "output-elements", "repeats"),
    *("filled-memory", "telling-data", "independence", "invalid-arguments", "real-inputs"),
)


def requirement_names(requires: Mapping[str, Any]) -> list[str]:
    """Returns the names by which waivers may refer to the requirements."""
    return [*_NAMES, *requires["scenarios"]]


def requirements(
    requires: Mapping[str, Any], own: TemplateTally, companions: Sequence[tuple[str, TemplateTally]]
) -> Iterator[Requirement]:
    """Yields a row for each requirement of one template.

    `companions` are the templates that the plan did not vary and that go with this one, each with its role.
    """
    everything = [own, *(tally for _, tally in companions)]
    wrong = [item for tally in everything for item in tally.wrong]
    ran = f"{sum(tally.passed for tally in everything):,} of {sum(tally.ran for tally in everything):,} passed"
    ran += f", {len(own.rechecked):,} of them on the re-check" if own.rechecked else ""
    yield _row("verdicts", "every case passes", ran, not wrong, wrong)
    skipped = [item for tally in everything for item in tally.not_run.get("", ())]
    yield _row("not-run", "none, outside the scenarios", f"{len(skipped):,} skipped or too large", not skipped, skipped)
    yield from _counts(requires, own)
    yield from _conditions(requires, own)
    for group in requires["scenarios"]:
        yield _scenario(group, own)

    def passes(role: str) -> int:
        return sum(tally.passed for its_role, tally in companions if its_role == role)

    def strangers(role: str) -> str:
        return f"; {count:,} more called another operator" if (count := passes(f"other {role}")) else ""

    if requires.get("invalid_arguments"):
        refused = f"{counted(passes('refusal'), 'case')} with `raises` passed{strangers('refusal')}"
        yield _row("invalid-arguments", "they are refused", refused, passes("refusal") > 0)
    if wanted := math.ceil(requires.get("real_inputs", 0) * requires["cases"]):
        real = f"{counted(passes('real'), 'case')} on stored inputs passed{strangers('real')}"
        yield _row("real-inputs", f"{wanted:,} from real models", real, passes("real") >= wanted)


def _counts(requires: Mapping[str, Any], tally: TemplateTally) -> Iterator[Requirement]:
    """Yields the requirements on how much was run.

    Another seed gives the same case: only other shapes, dtypes, attributes or distributions count.
    """
    cases, per_dtype = requires["cases"], requires["per_dtype"]
    by_dtype = {dtype: len(distinct) for dtype, distinct in tally.dtypes.items()}
    distinct, ran = sum(by_dtype.values()), sum(tally.groups[group] for group in tally.mix)
    run = f"{distinct:,} distinct, of {ran:,} run"
    run += f"; {tally.out_of_range:,} more left the operator's range" if tally.out_of_range else ""
    yield _row("cases", f"{cases:,} distinct", run, distinct >= cases)
    if per_dtype:
        run = ", ".join(f"{dtype} {count:,}" for dtype, count in by_dtype.items()) or "none"
        yield _row("cases-per-dtype", f"{per_dtype:,} distinct", run, min(by_dtype.values(), default=0) >= per_dtype)
    if shares := requires["mix"]:
        slack = len(by_dtype)  # Each dtype's share is rounded to whole cases.
        met = all(tally.groups[group] >= max(share * cases - slack, 1) for group, share in shares.items())
        wanted = ", ".join(f"{group} {round(share * cases):,}" for group, share in shares.items())
        yield _row("mix", wanted, ", ".join(f"{group} {tally.groups[group]:,}" for group in shares), met)
    if requires.get("ranks"):
        low, high = requires["ranks"]
        run = ", ".join(map(str, sorted(tally.ranks))) or "none"
        yield _row("ranks", f"{low} to {high}", run, tally.ranks.issuperset(range(low, high + 1)))
    if elements := requires.get("output_elements"):
        yield _row("output-elements", f"{elements:,} in all", f"{tally.elements:,}", tally.elements >= elements)


def _conditions(requires: Mapping[str, Any], tally: TemplateTally) -> Iterator[Requirement]:
    def share(lacking: list[Item]) -> str:
        return f"in {tally.passed - len(lacking):,} of {counted(tally.passed, 'passing case')}"

    if requires["repeat"] > 1:
        calls = int(tally.fewest_repeats) if tally.passed else 0
        wanted = f"{requires['repeat']:,} identical calls of each"
        yield _row("repeats", wanted, f"{calls:,}", calls >= requires["repeat"])
    wanted = "results' memory is filled first"
    yield _row("filled-memory", wanted, share(tally.unguarded), not tally.unguarded, tally.unguarded)
    cases = sum(tally.groups[group] for group in tally.mix)
    weak = f"{tally.weak:,} of {cases:,} had data on which a wrong kernel would pass"
    yield _row("telling-data", "in most cases", weak, 2 * tally.weak <= cases)
    wanted = "on the device, against other code"
    yield _row("independence", wanted, share(tally.no_evidence), not tally.no_evidence, tally.no_evidence)


def _scenario(group: str, tally: TemplateTally) -> Requirement:
    skipped = tally.not_run.get(group, [])
    lacking = [dtype for dtype in tally.dtypes if (group, dtype) not in tally.covered]
    run = f"{tally.groups[group]:,} run" + (f", {len(skipped):,} not run" if skipped else "")
    if lacking and not skipped:
        run += f"; the template gives none for {', '.join(lacking)}"
    return _row(group, "this scenario, for each dtype", run, bool(tally.dtypes) and not (lacking or skipped), skipped)


def _row(name: str, required: str, run: str, met: bool, cases: Sequence[Item] = ()) -> Requirement:
    return {"name": name, "required": required, "run": run, "status": "met" if met else "unmet", "cases": list(cases)}
