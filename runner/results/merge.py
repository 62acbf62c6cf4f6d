"""This module reads several results files as one run, and says whatever keeps them from being a whole one."""

import functools
from collections import Counter, deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any, TypeVar

from runner.results.environment import settings
from runner.results.jsonl import Results
from runner.results.types import BAD, CaseRecord, Environment, RunHeader, key_of
from runner.text import at_most, counted

T = TypeVar("T")

# The shards of one run have these in common. Chips and threads may differ from one machine to the next.
_SHARED = ("seed", "torch_version", "torch_npu_version", "cann_version")


class Merged:
    """A merged run has each case once.

    Of a repeated case it has the first record that did not pass. The header's `gaps` say what is amiss.
    """

    def __init__(self, paths: Sequence[Path]) -> None:
        self._parts = [Results(path) for path in paths]
        # Each case has its part, its place in that part, and whether it is bad.
        self._chosen: dict[tuple[str, str], tuple[int, int, bool]] = {}
        self._gaps: list[str] = []
        self._repeats: Counter[tuple[int, int]] = Counter()
        self._missing = 0
        self._unread = (record for index, part in enumerate(self._parts) for record in self._read(index, part))
        headers = [part.header for part in self._parts]
        self.opening: RunHeader = {  # This is as much of the header as the first lines give.
            **headers[0],
            "environment": _united([header["environment"] for header in headers]),
            "standards": {
                key: standard for header in headers for key, standard in (header.get("standards") or {}).items()
            },
            "shard": None,
            "suite": headers[0].get("suite") if len({header.get("suite") for header in headers}) == 1 else None,
        }

    def read_into(self, reader: Callable[[Iterable[CaseRecord]], T]) -> T:
        """Returns what `reader` makes of the records.

        Calling this before `header` is asked for spares a second reading.

        `reader` is called again if the first reading shows that a case is repeated.
        """
        if not self._chosen:
            made = reader(self._unread)
            if not self._repeats:
                return made
        return reader(self)

    @functools.cached_property
    def header(self) -> RunHeader:
        """This is the whole run's header. It takes a reading of all the records to know what is amiss."""
        deque(self._unread, maxlen=0)
        self._gaps += [self._repetition(*pair, count) for pair, count in self._repeats.items()]
        planned = len(self._chosen) + self._missing
        if shards := [part for part in self._parts if part.header.get("shard")]:
            planned = max(planned, self._check_shards(shards))
        gaps = [gap for part in self._parts for gap in part.header.get("gaps") or ()] + self._gaps
        return {**self.opening, "planned": planned, "total": planned, "gaps": list(dict.fromkeys(gaps))}

    def __iter__(self) -> Iterator[CaseRecord]:
        deque(self._unread, maxlen=0)
        for index, part in enumerate(self._parts):
            for place, record in enumerate(part):
                if self._chosen.get(key_of(record), ())[:2] == (index, place):
                    yield record

    def _read(self, index: int, part: Results) -> Iterator[CaseRecord]:
        """Gives all the part's records, and notes its cases and the number that it lacks."""
        keys = set()
        for place, record in enumerate(part):
            key, bad = key_of(record), record["status"] in BAD
            keys.add(key)
            if earlier := self._chosen.get(key):
                self._repeats[earlier[0], index] += 1
            if not earlier or (bad and not earlier[2]):
                self._chosen[key] = index, place, bad
            yield record
        planned = part.header.get("planned")
        if planned is not None and len(keys) != planned and not part.header.get("gaps"):
            state = "is unfinished" if len(keys) < planned else "has cases of another run"
            self._gaps.append(f"{part.path} {state}: it holds {counted(len(keys), 'case')} of {planned:,} planned")
        self._missing += max(int(planned or 0) - len(keys), 0)

    def _repetition(self, first: int, second: int, count: int) -> str:
        paths = self._parts[first].path, self._parts[second].path
        if first == second:
            return f"{paths[0]} repeats {counted(count, 'case')}"
        return f"{paths[1]} repeats {counted(count, 'case')} of {paths[0]}; to compare two runs, use --against"

    def _check_shards(self, shards: list[Results]) -> int:
        """Notes the gaps among the shards, and returns the number of cases in the run that most of them are of."""
        usual = Counter(tuple(_identity(part.header).items()) for part in shards).most_common(1)[0][0]
        found: dict[int, Results] = {}
        for part in self._parts:
            own = _identity(part.header) if part.header.get("shard") else None
            if own is None:
                self._gaps.append(f"{part.path} is of another run: it is no shard")
            elif other := [f"its {name} is {own[name]}, not {value}" for name, value in usual if own[name] != value]:
                self._gaps.append(f"{part.path} is of another run: {'; '.join(other)}")
            elif (first := found.setdefault(_shard(part.header)[0], part)) is not part:
                self._gaps.append(f"shard {_shard(part.header)[0]} is given twice: {first.path} and {part.path}")
        header = next(iter(found.values())).header
        count = _shard(header)[1]
        if absent := [f"{number}/{count}" for number in range(1, count + 1) if number not in found]:
            self._gaps.append(f"missing {'shards' if absent[1:] else 'shard'} {', '.join(at_most(absent, 12))}")
        return int(header.get("total") or 0)


def _shard(header: RunHeader) -> list[int]:
    return header.get("shard") or [1, 1]


def _identity(header: RunHeader) -> dict[str, Any]:
    known = settings(header)
    return {
        "number of shards": _shard(header)[1],
        "number of cases": header.get("total"),
        "digest of the cases, imports and standards": header.get("suite"),
        "kind of device": known.get("device", "").partition(":")[0],
        **{name: known.get(name) for name in _SHARED},
    }


def _united(tables: list[Environment]) -> Environment:
    """Merges the parts' environments. Where they differ, it lists all of their values."""
    united: Environment = {}
    for name in {name: None for table in tables for name in table}:
        values = [table[name] for table in tables if name in table]
        if all(isinstance(value, dict) for value in values):
            united[name] = _united(values)
        else:
            distinct = dict.fromkeys(map(str, values))
            united[name] = values[0] if len(distinct) == 1 else " | ".join(distinct)
    return united
