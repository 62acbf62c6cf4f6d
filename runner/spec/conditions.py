"""Decides `requires`, `skip` and `xfail` for a case in an environment."""

import ast
import operator
import re
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from typing import Any

from runner.expr.allowlist import Refused
from runner.expr.evaluate import evaluate_plain, is_plain
from runner.expr.parse import Expression, Scope, parse, parse_tree
from runner.spec.case import VERSION_NAMES, Case, SkipOrXfail

USUAL_DEVICES = ("npu", "cuda", "cpu")
_MISNOMERS = ("gpu", "nvidia", "rocm", "ascend", "cann", "host", "all", "auto")
EXAMPLE_ENVIRONMENT = {"device": "cpu", "soc": "", "torch_version": "2", "cpu_capability": ""}


class Version(str):
    """Holds a version as text that compares by its numbers, to as many places as the other side gives.

    So '2.13.0+cpu' == '2.13' > '2.9'. An absent version is empty. It equals '', and every comparison of it with a
    number is false.
    """

    def _holds(self, relation: Callable[[Any, Any], bool], other: object) -> bool:
        text = ".".join(map(str, other)) if isinstance(other, tuple | list) else str(other)
        mine, theirs = ([int(part) for part in re.findall(r"\d+", side.partition("+")[0])] for side in (self, text))
        if theirs and not mine:
            return False
        return relation(mine[: len(theirs) or None], theirs)

    def __eq__(self, other: object) -> bool:
        return self._holds(operator.eq, other)

    def __ne__(self, other: object) -> bool:
        return self._holds(operator.ne, other)

    def __lt__(self, other: object) -> bool:
        return self._holds(operator.lt, other)

    def __le__(self, other: object) -> bool:
        return self._holds(operator.le, other)

    def __gt__(self, other: object) -> bool:
        return self._holds(operator.gt, other)

    def __ge__(self, other: object) -> bool:
        return self._holds(operator.ge, other)


def not_a_device(kind: str) -> str | None:
    """Returns why this cannot be a kind of device, or None.

    An imported back end may have any name, so only clear slips are caught.
    """
    transposed = [usual for usual in USUAL_DEVICES if usual != kind and sorted(usual) == sorted(kind)]
    if re.fullmatch(r"[a-z][a-z0-9_]*", kind) and kind not in _MISNOMERS and not transposed:
        return None
    return f"`device` is never '{kind}'; it is one of {', '.join(USUAL_DEVICES)}, or another kind that torch knows"


def is_comparison(text: str, scope: Scope) -> bool:
    """Returns whether the text is a comparison of known names, or several joined, where a sentence was due."""

    def compares(node: ast.expr) -> bool:
        if isinstance(node, ast.BoolOp):
            return any(map(compares, node.values))
        return compares(node.operand) if isinstance(node, ast.UnaryOp) else isinstance(node, ast.Compare)

    try:
        return compares(parse_tree(text)) and bool(parse(text, scope.plus(USUAL_DEVICES)).variables)
    except Refused:
        return False


def misreadings(when: Expression, own: Collection[str]) -> Iterator[str]:
    """Yields a message for each comparison that would quietly mean something else.

    The `own` names hide those of the environment.
    """
    for node in ast.walk(parse_tree(when.text)) if when.text else ():
        if not isinstance(node, ast.Compare):
            continue
        items = [item for side in (node.left, *node.comparators) for item in getattr(side, "elts", [side])]
        names = {item.id for item in items if isinstance(item, ast.Name)}.difference(own)
        for item in items:
            value = item.value if isinstance(item, ast.Constant) else None
            if "device" in names and isinstance(value, str) and (mistake := not_a_device(value)):
                yield mistake
            if names & set(VERSION_NAMES) and isinstance(value, float):
                written = ast.get_source_segment(f"({when.text}\n)", item)
                if written != repr(value):
                    yield f"the number {written} is {value}; write a version as text: '{written}'"


def condition_scope(
    values: Mapping[str, Any], mode: str, environment: Mapping[str, Any], case: Case | None = None
) -> dict[str, Any]:
    return {
        "mode": mode,
        "defined": bool(case and any(step.definitions for _, step in case.template.golden)),
        "variant": case.variant.name if case and case.variant else "",
        "taken_over": bool(environment.get("taken_over")),
        "device": environment["device"].partition(":")[0],
        **{name: environment.get(name) or "" for name in ("soc", "cpu_capability")},
        **{name: Version(environment.get(name) or "") for name in VERSION_NAMES},
        **values,
    }


def applicable(excuses: Iterable[SkipOrXfail], case: Case, environment: Mapping[str, Any]) -> list[SkipOrXfail]:
    def holds(when: Expression) -> Any:
        return evaluate_plain(when, condition_scope(case.values, case.mode, environment, case))

    return [excuse for excuse in excuses if excuse.when is None or holds(excuse.when)]


def reason_to_skip(case: Case, environment: Mapping[str, Any]) -> str | None:
    template, device, soc = case.template, environment["device"].partition(":")[0], environment.get("soc") or ""
    if template.devices and device not in template.devices:
        return f"needs {' or '.join(template.devices)}, and this run is on {device}"
    if template.socs and not any(_is_chip(soc, wanted) for wanted in template.socs):
        return f"needs {' or '.join(template.socs)}, and this chip is {soc}"
    for name, switch in template.switches:
        if name == "inf_nan" and is_plain(switch, case.values):
            wanted = bool(evaluate_plain(switch, case.values))
            if wanted != environment["switches"].get("inf_nan", True):
                return f"needs a device in {'Inf/NaN' if wanted else 'saturation'} mode"
    return next((excuse.reason for excuse in applicable(template.skips, case, environment)), None)


def _is_chip(name: str, wanted: str) -> bool:
    # The first generation has a chip called just Ascend910B; the family of that name is Ascend910B1 and later.
    return name.lower().startswith(wanted.lower()) and not name == wanted == "Ascend910B"
