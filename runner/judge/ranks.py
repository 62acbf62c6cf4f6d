"""This module makes one record for a case with ranks, from what each rank has found."""

from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from typing import Any, NamedTuple, cast

from runner.judge.case import conclude
from runner.results.types import CaseDetails, CaseRecord, CaseWarning, Environment, Finding, OutputRecord
from runner.spec.case import Case
from runner.spec.ranks import on_rank, ranks_in_words


class RankShare(NamedTuple):
    """A share is what one rank has found."""

    findings: Sequence[Finding]
    details: CaseDetails

    @property
    def statuses(self) -> set[str]:
        outputs = self.details.get("outputs", ())
        return {finding.status for finding in self.findings} | {output["status"] for output in outputs}


def findings_of(shares: Mapping[int, RankShare]) -> list[Finding]:
    """Returns each finding once, with the ranks that made it. A reason to skip is one of the whole case."""
    ranks: dict[Finding, list[int]] = defaultdict(list)
    for rank, share in sorted(shares.items()):
        for finding in dict.fromkeys(share.findings):
            ranks[finding].append(rank)
    return [
        Finding(status, message if status in ("pass", "skip") else f"{ranks_in_words(found)}: {message}")
        for (status, message), found in ranks.items()
    ]


def conclude_ranks(
    case: Case, environment: Environment, shares: Mapping[int, RankShare], deny: Collection[str]
) -> CaseRecord:
    """Makes the case's record from the `shares`, which are by rank.

    They lack the ranks that had to be stopped, and the lowest one describes the inputs.
    """
    details: dict[str, Any] = {}
    outputs: list[OutputRecord] = []
    warnings: dict[tuple[str, str], tuple[CaseWarning, list[int]]] = {}
    guards: dict[str, str] = {}
    for rank, (_, own) in sorted(shares.items()):
        details = dict(own) | details
        outputs += [
            {**output, "name": on_rank(output["name"], rank), "rank": rank} for output in own.get("outputs", ())
        ]
        for warning in own.get("warnings", ()):
            warnings.setdefault((warning["code"], warning["message"]), (warning, []))[1].append(rank)
        for guard, state in own.get("guards", {}).items():
            guards[guard] = state if state == "broken" or guards.get(guard, "ok") == "ok" else guards[guard]
    details["outputs"] = outputs
    details["warnings"] = [
        {**warning, "message": f"{ranks_in_words(sorted(set(ranks)))}: {warning['message']}"}
        for warning, ranks in warnings.values()
    ]
    if guards:
        details["guards"] = guards
    if "within_rounding" in details:
        details["within_rounding"] = all(share.details.get("within_rounding", True) for share in shares.values())
    return conclude(case, environment, findings_of(shares), cast(CaseDetails, details), deny=deny)
