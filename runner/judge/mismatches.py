"""This second pass finds which elements are wrong and where they lie. It is made only after a failure or on request."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from runner.expr.formula import ALWAYS, BUILTINS, COMPARISONS, Node, apply, node
from runner.measure.chunk import Chunk, parts_of
from runner.measure.planner import Measurement
from runner.results.types import Element, HeatMap
from runner.results.verdict import ULP_BINS, MismatchLimits
from runner.tensors.formats import Numbers

_SAMPLE = 1 << 16
_GRID = 24, 48  # The heat map has at most this many rows and columns.
_ULPS = apply("div", BUILTINS["error"], BUILTINS["ulp"])
_ROW = np.dtype(
    [("place", "i8"), ("score", "f8"), ("actual", "G"), ("golden", "G"), ("baseline", "c16"), ("ulps", "f8")]
)


class MismatchSample:
    """A sample keeps at most _SAMPLE rows.

    It thins them by a hash of their place, so that the choice does not depend on the chunks.
    """

    def __init__(self, expected: int = 0) -> None:
        self.level = max(0, math.ceil(math.log2(max(expected, 1) / _SAMPLE)))
        self._pieces: list[Numbers] = [np.zeros(0, _ROW)]
        self._count = 0

    def wants(self, places: Numbers) -> Numbers:
        mixed = places.astype(np.uint64) * np.uint64(0x9E3779B97F4A7C15)
        return np.asarray((mixed >> np.uint64(32)) < np.uint64(2 ** (32 - self.level)))

    def add(self, rows: Numbers) -> None:
        self._pieces.append(rows)
        self._count += len(rows)
        while self._count > _SAMPLE:
            self.level += 1
            rows = self.rows()
            self._pieces = [rows[self.wants(rows["place"])]]
            self._count = len(self._pieces[0])

    def rows(self) -> Numbers:
        return np.concatenate(self._pieces)


@dataclass(frozen=True)
class Mismatches:
    """This counts the elements at fault, lists the worst, and holds samples from which to diagnose them."""

    mismatches: int
    # If this is true, a check found each of them wrong. If not, it judged the result as a whole, and these stand out.
    is_exact: bool
    # This counts the finite results among the elements that are wrongly paired with a NaN or an Inf.
    finite_results: int
    finite_goldens: int  # This counts the finite goldens among those elements.
    worst: tuple[Element, ...]
    matches: tuple[Element, ...]
    histogram: tuple[int, ...]
    heat_map: HeatMap
    axes: tuple[list[int], ...]
    wrong: Numbers  # This is a sample of the mismatches, whose places are the tensor's flat indices.
    finite: Numbers  # This is a sample of all the elements that the formulas saw.


def _mismatch_mask(measurement: Measurement, failed: bool) -> tuple[Node, Node, bool]:
    """Says which elements are at fault, how badly, and whether that is exact, as it is for a count or a maximum.

    After a pass they are the bad elements that a check tolerated, which must not be listed as good.
    """
    exact: list[tuple[Node, Node]] = []
    loose: list[tuple[Node, Node]] = []
    for name in measurement.checks:
        test, negated = measurement.deciding(measurement.standard.graph[name])
        if (failed and measurement.checks[name].passed) or negated or test.op not in COMPARISONS:
            continue
        statistic, limit = test.args
        upper = test.op in ("lt", "le", "eq")
        if statistic.op == "count":
            members, where = statistic.args
            exact.append((apply("and", members if upper else apply("not", members), where), _ULPS))
        elif statistic.op in ("max", "mean", "rms") and upper and failed:
            values, where = statistic.args
            size = apply("abs", values) if statistic.op == "rms" else values
            beyond = apply("and", apply("not", apply(test.op, size, limit)), where)
            (exact if statistic.op == "max" else loose).append((beyond, size))
    found = exact or loose
    if not found:
        if all(check.passed for check in measurement.checks.values()):
            return BUILTINS["false"], _ULPS, True
        return apply("ne", BUILTINS["actual"], BUILTINS["rounded"]), _ULPS, False
    bad = found[0][0]
    for other, _ in found[1:]:
        bad = node("or", (bad, other), "")
    return bad, found[0][1], bool(exact)


def find_mismatches(measurement: Measurement, listing: MismatchLimits, failed: bool = True) -> Mismatches:
    comparison = measurement.comparison
    parts = parts_of(comparison, measurement.standard)
    bad_node, score_node, is_exact = _mismatch_mask(measurement, failed)
    program, scalars = measurement.program((bad_node, ALWAYS, score_node, ALWAYS, _ULPS))
    wrong, finite = MismatchSample(), MismatchSample(comparison.actual.size * parts)
    worst = matches = np.zeros(0, _ROW)
    histogram, mismatches = np.zeros(len(ULP_BINS), np.int64), 0
    finite_sides = np.zeros(2, np.int64)
    for chunk in measurement.chunks():
        bad, _, kept_scores, _, kept_ulps = program.run(chunk, scalars)
        kept = np.arange(chunk.n) if chunk.kept is None else chunk.kept
        scores, ulps = np.zeros((2, len(chunk.all_actual)))
        scores[kept], ulps[kept] = np.nan_to_num(np.abs(kept_scores), nan=np.inf), kept_ulps
        scores[chunk.unmatched] = ulps[chunk.unmatched] = np.inf
        is_bad = np.zeros(len(scores), bool)
        is_bad[kept[bad]] = is_bad[chunk.unmatched] = True
        seen = is_bad.copy()
        seen[kept] = seen[chunk.matched] = True
        histogram += np.bincount(np.searchsorted(ULP_BINS[:-1], ulps[seen]), minlength=len(ULP_BINS))
        bad_places, first = np.flatnonzero(is_bad), chunk.start * parts
        mismatches += len(bad_places)
        finite_sides += [np.isfinite(side[chunk.unmatched]).sum() for side in (chunk.all_actual, chunk.all_golden)]
        rows = _Rows(chunk, scores, ulps)
        wrong.add(rows.at(bad_places[wrong.wants(bad_places + first)]))
        finite.add(rows.at(kept[finite.wants(kept + first) & np.isfinite(ulps[kept])]))
        if listing.limit:
            bar = worst["score"][-1] if len(worst) == listing.limit else -1
            worst = np.concatenate([worst, rows.at(bad_places[scores[bad_places] > bar])])
            worst = worst[np.argsort(-worst["score"], kind="stable")[: listing.limit]]
        if listing.matches and len(matches) < listing.limit:
            matches = np.concatenate([matches, rows.at(np.flatnonzero(seen & ~is_bad)[: listing.limit - len(matches)])])
        if not failed and len(matches) == listing.limit:
            break

    sample = wrong.rows()
    sample["place"] //= parts
    listed = [tuple(_element(row, measurement, parts) for row in rows) for rows in (worst, matches)]
    heat_map = _heat_map(sample["place"], mismatches / parts, comparison.actual.shape)
    axes = _along_axes(sample["place"], mismatches / parts, comparison.actual.shape)
    return Mismatches(
        mismatches=mismatches,
        is_exact=is_exact,
        finite_results=int(finite_sides[0]),
        finite_goldens=int(finite_sides[1]),
        worst=listed[0],
        matches=listed[1],
        histogram=tuple(histogram.tolist()),
        heat_map=heat_map,
        axes=axes,
        wrong=sample,
        finite=finite.rows(),
    )


class _Rows:
    """This gathers a chunk's elements at given places into rows of a sample."""

    def __init__(self, chunk: Chunk, scores: Numbers, ulps: Numbers) -> None:
        baseline = chunk.comparison.known_baseline
        self.first = chunk.start * chunk.parts
        self.columns = {"score": scores, "actual": chunk.all_actual, "golden": chunk.all_golden, "ulps": ulps}
        self.columns["baseline"] = chunk.read(baseline.values) if baseline else chunk.all_golden

    def at(self, places: Numbers) -> Numbers:
        rows = np.empty(len(places), _ROW)
        rows["place"] = places + self.first
        for name, column in self.columns.items():
            rows[name] = column[places]
        return rows


def _element(row: Any, measurement: Measurement, parts: int) -> Element:
    comparison = measurement.comparison

    def number(value: Any) -> Any:
        if comparison.dtype.is_complex and parts == 1:
            return str(complex(value))
        whole = not comparison.dtype.inexact and np.isfinite(value.real) and value.real == np.floor(value.real)
        return int(value.real) if whole else float(value.real)

    place, part = divmod(int(row["place"]), parts)
    element: Element = {"index": [int(i) for i in np.unravel_index(place, comparison.actual.shape)]}
    if parts == 2:
        element["part"] = ("real", "imag")[part]
    element["actual"], element["golden"] = number(row["actual"]), number(row["golden"])
    if comparison.known_baseline:
        element["baseline"] = number(row["baseline"])
    element["error"] = float(abs(row["actual"] - row["golden"])) if row["ulps"] else 0.0
    element["ulps"] = float(row["ulps"])
    return element


def _heat_map(places: Numbers, total: float, shape: tuple[int, ...]) -> HeatMap:
    """Returns the percentage that is wrong, rounded up, in each cell of a grid over the last axis and the others."""
    if not len(places):
        return {}
    columns = shape[-1] if shape else 1
    rows = math.prod(shape) // columns
    height, width = min(rows, _GRID[0]), min(columns, _GRID[1])
    cells = (places // columns * height // rows) * width + places % columns * width // columns
    counts = np.bincount(cells, minlength=height * width).reshape(height, width) * total / len(places)
    sizes = np.outer(_stretches(rows, height), _stretches(columns, width))
    return {"rows": rows, "columns": columns, "percent": _percent(counts / sizes)}


def _along_axes(places: Numbers, total: float, shape: tuple[int, ...]) -> tuple[list[int], ...]:
    """Returns the percentage that is wrong in stretches of each axis, where the grid alone does not show the slice."""
    if len(shape) < 3 or not len(places):
        return ()
    axes = []
    for indices, size in zip(np.unravel_index(places, shape), shape, strict=True):
        bins = min(size, _GRID[1])
        counts = np.bincount(indices * bins // size, minlength=bins) * total / len(places)
        axes.append(_percent(counts / (_stretches(size, bins) * (math.prod(shape) // size))))
    return tuple(axes)


def _stretches(size: int, bins: int) -> Numbers:
    return np.diff(-(-np.arange(bins + 1) * size // bins))


def _percent(shares: Numbers) -> Any:
    return np.minimum(np.ceil(100 * shares - 1e-9 * (shares > 1e-9)), 100).astype(int).tolist()
