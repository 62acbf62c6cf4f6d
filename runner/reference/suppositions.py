"""Lists what a case does not allow but would explain its failure: a switch, or a fact of another chip."""

import math
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from typing import Any

from runner.dtypes import FP32
from runner.load.chips import bundled_chips, generic_chip
from runner.measure.evidence import ALL_AT_ONCE
from runner.noise.arithmetic import Arithmetic
from runner.noise.hardware import of_matrix_unit, shrink_of_one_sign
from runner.spec.chip import Chip, MatrixUnit, Operands, Part

Change = Callable[[Arithmetic], Arithmetic]

_SUMS_OF_PRODUCTS = frozenset({"mm", "bmm", "mv", "dot", "convolution", "sum"})
_PARTS: dict[Part, str] = {"matrix_unit": "matrix unit", "functions": "functions", "arithmetic": "arithmetic"}
_USUAL_COUNT = 1024  # Matrix units are ranked on a sum of this many terms.


def suppositions(arithmetic: Arithmetic, calls: frozenset[str]) -> dict[str, Change]:
    """Returns each supposition by the name of its switch, or by the sentence that tells of it.

    `calls` are the golden's.
    """
    multiplies = not calls.isdisjoint(_SUMS_OF_PRODUCTS)
    found = dict(_switches(arithmetic) if multiplies else ())
    owners: dict[str, list[str]] = {}
    changes: dict[str, Change] = {}
    for chip in sorted(bundled_chips().values(), key=lambda chip: _loss(replace(arithmetic, chip=chip))):
        for fact, keys in _facts(arithmetic, chip, multiplies):
            owners.setdefault(fact, []).append(chip.name)
            changes[fact] = _with_facts(keys)
    for fact, names in owners.items():
        advice = f"if that is the device, give `--chip {names[0]}`, or measure it with `runner probe`"
        said = f"{fact}, as on {' and '.join(names)}, explains this; the chip of this run is {arithmetic.chip.name}"
        found[f"{said}, so {advice}"] = changes[fact]
    return {ALL_AT_ONCE: _in_turn(list(found.values()))} | found if len(found) > 1 else found


def _switches(arithmetic: Arithmetic) -> Iterator[tuple[str, Change]]:
    if FP32 in arithmetic.formats and not arithmetic.tf32:
        yield "tf32", lambda allowed: replace(allowed, tf32=True)
    if _loss(replace(arithmetic, reduced=True)) > _loss(arithmetic):
        yield (
            "unpromoted" if "fp8" in arithmetic.operands else "reduced_accumulation",
            lambda allowed: replace(allowed, reduced=True),
        )


def _facts(arithmetic: Arithmetic, chip: Chip, multiplies: bool) -> Iterator[tuple[str, dict[str, Any]]]:
    """Yields the facts of another chip that would allow this case more, each in words and as fields of a chip."""
    other = replace(arithmetic, chip=chip)
    if multiplies and _loss(other) > 1.5 * _loss(arithmetic):
        kind = max(arithmetic.operands, key=lambda kind: -(chip.units[kind].term_bits or math.inf))
        entry = next(entry for entry in chip.definition["matrix_unit"] if kind in entry["operands"])
        # Otherwise the entry is only inherited.
        if chip is generic_chip() or entry not in generic_chip().definition["matrix_unit"]:
            yield _of_a_unit(kind, chip.units[kind]), {"units": chip.units}
    for part, words in _PARTS.items():
        if other.flushed_below(part) > arithmetic.flushed_below(part) and (multiplies or part != "matrix_unit"):
            yield (
                f"a flush of subnormal numbers in the {words}",
                {"flushes": {flush for flush in chip.flushes if flush[0] == part}},
            )
    if other.cast_through and not arithmetic.cast_through:
        yield f"a cast to integers by way of {other.cast_through}", {"casts": chip.casts}


def _of_a_unit(kind: Operands, unit: MatrixUnit) -> str:
    never = ", in an unpromoted sum that is never moved into fp32" if kind == "fp8" and not unit.chain else ""
    return f"a matrix unit that cuts {kind} products to {unit.term_bits} bits{never}"


def _loss(arithmetic: Arithmetic) -> float:
    """Returns the relative variance that the matrix unit gives a long sum of equal terms."""
    weights = of_matrix_unit(arithmetic, _USUAL_COUNT, 1)
    return float(weights.of_result + shrink_of_one_sign(arithmetic, _USUAL_COUNT) ** 2 + arithmetic.unit**2 * 64)


def _with_facts(fields: dict[str, Any]) -> Change:
    def change(arithmetic: Arithmetic) -> Arithmetic:
        joined = {key: getattr(arithmetic.chip, key) | value for key, value in fields.items()}
        return replace(arithmetic, chip=replace(arithmetic.chip, **joined))

    return change


def _in_turn(changes: Iterable[Change]) -> Change:
    def change(arithmetic: Arithmetic) -> Arithmetic:
        for step in changes:
            arithmetic = step(arithmetic)
        return arithmetic

    return change
