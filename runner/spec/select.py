"""Decides which of a suite's cases are to run. A sequence is one unit, which nothing splits."""

import itertools
from collections.abc import Callable, Iterable, Iterator, Sequence

from runner.errors import BadInput
from runner.spec.case import Case

Unit = list[Case]


def units(cases: Iterable[Case]) -> Iterator[Unit]:
    for template, group in itertools.groupby(cases, lambda case: case.template):
        members = list(group)
        yield from [members] if template.sequence else ([case] for case in members)


def where_any(cases: Iterable[Case], wanted: Callable[[Case], bool]) -> list[Case]:
    return [case for unit in units(cases) if any(map(wanted, unit)) for case in unit]


def select(cases: Sequence[Case], keywords: Sequence[str], tags: Sequence[str], ids: Sequence[str]) -> list[Case]:
    """Returns the cases that match every keyword, one of the tags and one of the ids, as far as any is given."""
    known = {case.id for case in cases} if keywords else set()
    tests = [keyword.__eq__ if keyword in known and "[" in keyword else matcher(keyword) for keyword in keywords]

    def wanted(case: Case) -> bool:
        tagged = not tags or any(tag in case.template.tags for tag in tags)
        return tagged and (not ids or case.id in ids) and all(test(case.id) for test in tests)

    return where_any(cases, wanted) if keywords or tags or ids else list(cases)


def shard(cases: Iterable[Case], index: int, count: int) -> list[Case]:
    """Returns part `index` of `count`, counted from 1. Units are dealt out in turn, whatever the order of the paths."""
    ordered = sorted(units(cases), key=lambda unit: unit[0].template.file)
    return [case for unit in ordered[index - 1 :: count] for case in unit]


def matcher(keyword: str) -> Callable[[str], bool]:
    """Returns a test like pytest's -k.

    It takes parts of an id in any letter case, joined by `and`, `or`, `not` and brackets.
    """
    words = keyword.lower().replace("(", " ( ").replace(")", " ) ").split()
    if not {"and", "or", "not"} & set(words):
        return lambda text: keyword.lower() in text.lower()
    marks = ("and", "or", "not", "(", ")")
    source = " ".join(word if word in marks else f"({word!r} in text)" for word in words)
    try:
        pairs = itertools.pairwise(words)
        if any((first in marks[:4]) == (second in ("and", "or", ")")) for first, second in pairs):
            raise SyntaxError
        code = compile(source, "-k", "eval")
    except (SyntaxError, RecursionError, MemoryError):
        raise BadInput(f"-k {keyword!r}: join parts of an id with and, or, not and brackets") from None
    return lambda text: eval(code, {"__builtins__": {}, "text": text.lower()})
