"""This module adds up the records of one template. Each is read only once, since a run may have a million."""

import math
from collections import Counter
from dataclasses import dataclass, field

from runner.certify.types import Item
from runner.results.types import CaseRecord
from runner.results.warning_codes import WarningCode, refusal
from runner.text import one_line

# With this warning, as with one that `allow` let through, a pass does not show that the operator meets the standard.
_NO_EVIDENCE = WarningCode.BASELINE_UNUSABLE


@dataclass
class TemplateTally:
    """A tally adds up the records of one template.

    `mix` names the groups of variants that count as cases, and the other groups are special scenarios.
    """

    mix: frozenset[str]
    call: str = ""
    records: int = 0
    ran: int = 0
    passed: int = 0
    weak: int = 0  # This counts the passes in the mix on whose data a plainly wrong kernel would have passed too.
    elements: int = 0
    fewest_repeats: float = math.inf
    dtypes: dict[str, set[int]] = field(default_factory=dict)  # Each dtype has a hash of each distinct case that ran.
    ranks: set[int] = field(default_factory=set)
    groups: Counter[str] = field(default_factory=Counter)  # This counts the variants that ran.
    # Each of these groups ran in that dtype, or needs no run.
    covered: set[tuple[str, str]] = field(default_factory=set)
    out_of_range: int = 0
    not_run: dict[str, list[Item]] = field(default_factory=dict)  # The key is a scenario, or "" for all else.
    wrong: list[Item] = field(default_factory=list)
    rechecked: list[Item] = field(default_factory=list)
    unguarded: list[Item] = field(default_factory=list)
    no_evidence: list[Item] = field(default_factory=list)
    warnings: Counter[str] = field(default_factory=Counter)

    def add(self, record: CaseRecord) -> None:
        self.records += 1
        self.call = self.call or record.get("call") or ""
        group, dtype = record.get("group") or "", str(record.get("dtype"))
        distinct = self.dtypes.setdefault(dtype, set()) if group else set()
        if record["status"] == "skip":
            self._add_skip(record, group, dtype)
            return
        self.ran += 1
        self.groups[group] += 1
        self.covered.add((group, dtype))
        if record["status"] == "pass":
            self._add_pass(record)
        else:
            self.wrong.append(_item(record, f"{record['status']}: {record.get('excused') or record.get('message')}"))
        if group in self.mix:
            inputs = record.get("inputs") or {}
            attributes = {name: value for name, value in (record.get("values") or {}).items() if name != "seed"}
            axes = [axis for axis in _axes(record.get("base") or "") if not axis.startswith("seed=")]
            distinct.add(hash(repr((group, inputs, attributes, axes))))
            self.ranks.add(max((len(tensor.get("shape") or ()) for tensor in inputs.values()), default=0))
            self.elements += sum(math.prod(output.get("shape") or ()) for output in record.get("outputs") or ())

    def _add_skip(self, record: CaseRecord, group: str, dtype: str) -> None:
        why = record.get("left_out")
        if why == "nothing":
            self.covered.add((group, dtype))
        elif why in ("range", "ties") and group in self.mix:  # Such a draw is no valid case, so it leaves no gap.
            self.out_of_range += 1
        else:
            shapes = " ".join(
                str(tensor["shape"]) for tensor in (record.get("inputs") or {}).values() if "shape" in tensor
            )
            item = _item(record, f"not run{f' at {shapes}' * bool(shapes)}: {record.get('message')}")
            self.not_run.setdefault("" if group in self.mix else group, []).append(item)

    def _add_pass(self, record: CaseRecord) -> None:
        self.passed += 1
        if record.get("group"):
            self.fewest_repeats = min(self.fewest_repeats, record.get("repeat") or 1)
        if recheck := record.get("recheck"):
            self.rechecked.append(_item(record, recheck.get("message", "")))
        state = (record.get("guards") or {}).get("unwritten", "skipped: not recorded")
        if state != "ok" and any(math.prod(output.get("shape") or ()) for output in record.get("outputs") or ()):
            self.unguarded.append(_item(record, state))
        self.weak += bool(record.get("weak_data") and record.get("group") in self.mix)
        warnings = record.get("warnings") or []
        self.warnings.update({warning["code"] for warning in warnings})
        if doubts := [
            warning["message"] for warning in warnings if warning["code"] == _NO_EVIDENCE or refusal([warning])
        ]:
            self.no_evidence.append(_item(record, doubts[0]))


def _axes(case_id: str) -> list[str]:
    return case_id.partition("[")[2].removesuffix("]").split(",")


def _item(record: CaseRecord, note: str) -> Item:
    return {"id": record["id"], "note": one_line(note, 400)}
