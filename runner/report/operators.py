"""This module tells which operators of a back end are right, wrong or missing, from the cases that sample them."""

from collections import Counter, defaultdict

from runner.results.types import CaseRecord, Phase
from runner.text import counted, one_line

# An operator has the first of these that any of its samples has.
VERDICTS = ("wrong", "missing", "right", "not judged")
_COLUMNS = ("right", "wrong", "missing", "not judged")
_ALL = ("all", "")


def _verdict(record: CaseRecord) -> str:
    """Returns what one sample shows. An operator that raises on it is wrong, and so is one whose fault is known."""
    if record.get("missing"):
        return "missing"
    if record["status"] in ("error", "crash", "timeout"):
        return "wrong" if record.get("phase") == Phase.OP else "not judged"
    return {"pass": "right", "xpass": "right", "skip": "not judged"}.get(record["status"], "wrong")


class Operators:
    """This gathers a verdict for each operator. It is true once it has been given a sample."""

    def __init__(self) -> None:
        # The keys are a dtype and a direction, and then an operator's name.
        self._verdicts: dict[tuple[str, str], dict[str, str]] = defaultdict(dict)
        self._unexcused: set[str] = set()
        self._taken_over: set[str] = set()

    def __bool__(self) -> bool:
        return bool(self._verdicts)

    def add(self, record: CaseRecord) -> None:
        if not (name := one_line(record.get("sample_of") or "")):
            return
        verdict = _verdict(record)
        direction = "backward" if "backward" in (record.get("tags") or ()) else "forward"
        for row in (_ALL, (one_line(record.get("dtype") or "-"), direction)):
            known = self._verdicts[row]
            known[name] = min(verdict, known.get(name, verdict), key=VERDICTS.index)
        if verdict == "wrong" and record["status"] != "xfail":
            self._unexcused.add(name)
        if record.get("taken_over"):
            self._taken_over.add(name)

    def named(self, verdict: str) -> list[str]:
        return sorted(name for name, own in self._verdicts[_ALL].items() if own == verdict)

    def lists(self) -> list[tuple[str, list[str]]]:
        """Returns the operators that need work, under their headings."""
        wrong = self.named("wrong")
        lists = {
            "Wrong": [name for name in wrong if name in self._unexcused],
            "Wrong, with a known fault": [name for name in wrong if name not in self._unexcused],
            "Missing": self.named("missing"),
        }
        return [(heading, names) for heading, names in lists.items() if names]

    def table(self) -> list[list[str]]:
        """Returns the headings, a row for each dtype and direction, and one for them all."""
        rows = sorted(self._verdicts, key=lambda row: (row == _ALL, row[0], row[1] == "backward"))
        counts = {" ".join(row).strip(): Counter(self._verdicts[row].values()) for row in rows}
        return [["operators", *_COLUMNS]] + [
            [title, *(f"{count[verdict]:,}" for verdict in _COLUMNS)] for title, count in counts.items()
        ]

    @property
    def sentence(self) -> str:
        count = Counter(self._verdicts[_ALL].values())
        parts = [f"{count[verdict]:,} {verdict}" for verdict in _COLUMNS if count[verdict] or verdict != "not judged"]
        theirs = f"; {len(self._taken_over):,} ran an imported library's code" if self._taken_over else ""
        return f"{counted(count.total(), 'operator')}: {', '.join(parts)}{theirs}"
