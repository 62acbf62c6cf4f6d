"""This module turns formulas over elements into a straight list of steps.

It also holds the reference way to run one, which is NumPy on a chunk at a time.
"""

import functools
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from runner.dtypes import DTYPES, DType
from runner.expr.formula import ALWAYS, Node
from runner.measure.chunk import Chunk
from runner.tensors import formats
from runner.tensors.formats import Numbers


def _ratio(top: Any, bottom: Any) -> Any:
    quotient = np.divide(top, bottom)
    return np.where(top == 0, 0.0, quotient) if np.count_nonzero(quotient != quotient) else quotient


FUNCTIONS: dict[str, Callable[..., Any]] = {
    "add": np.add, "sub": np.subtract, "mul": np.multiply, "div": np.divide, "pow": np.power, "neg": np.negative,
    "lt": np.less, "le": np.less_equal, "gt": np.greater, "ge": np.greater_equal, "eq": np.equal, "ne": np.not_equal,
    "and": np.logical_and, "or": np.logical_or, "xor": np.logical_xor, "not": np.logical_not, "round": np.rint,
    **{name: getattr(np, name) for name in ("abs", "sqrt", "exp", "log", "log2", "log10", "floor", "ceil")},
    **{name: getattr(np, name) for name in ("sign", "signbit", "maximum", "minimum", "where")},
    "ratio": _ratio,
    "number": lambda truth: truth + 0.0,
    "floordiv": lambda top, bottom: np.floor(np.divide(top, bottom)),
    "mod": lambda top, bottom: top - np.floor(np.divide(top, bottom)) * bottom,
}  # fmt: skip
_FOLDS: dict[str, np.ufunc] = {"max": np.maximum, "min": np.minimum}
_BY_FORMAT: dict[str, Callable[..., Any]] = {
    "round_to": formats.round_precision,
    "ulp_of": formats.ulp,
    "rank": formats.rank,
}


def format_of(node: Node, output: DType, judged: DType) -> DType:
    """Returns the format in which a round_to, ulp_of or rank works."""
    return output if node.value == "output" else DTYPES.get(node.value, judged)


def function_of(node: Node, output: DType, judged: DType) -> Callable[..., Any]:
    if node.op in _BY_FORMAT:
        return functools.partial(_BY_FORMAT[node.op], dtype=format_of(node, output, judged))
    return FUNCTIONS[node.op]


@dataclass(frozen=True, eq=False)
class Program:
    """A program is a list of steps. Its values are numbered in order: the scalars, the sources, then each step's."""

    scalars: tuple[Node, ...]
    sources: tuple[str, ...]
    steps: tuple[tuple[Node, Callable[..., Any], tuple[int, ...]], ...]
    results: tuple[int | None, ...]  # None stands for a mask that is always true.

    def run(self, chunk: Chunk, scalars: Sequence[Any]) -> list[Any]:
        values = [*scalars, *map(chunk.source, self.sources)]
        computed = chunk.computed
        for node, function, arguments in self.steps:
            if node not in computed:
                computed[node] = function(*[values[index] for index in arguments])
            values.append(computed[node])
        return [
            None if index is None else np.full(chunk.n, values[index]) if index < len(scalars) else values[index]
            for index in self.results
        ]


@functools.lru_cache(maxsize=1024)
def program_for(wanted: tuple[Node, ...], output: DType, judged: DType) -> Program:
    order: dict[Node, None] = {}

    def visit(node: Node) -> None:
        if node not in order:
            for argument in () if node.scalar else node.args:
                visit(argument)
            order[node] = None

    for node in wanted:
        visit(node)
    scalars = [node for node in order if node.scalar]
    sources = [node for node in order if node.op == "source"]
    computed = [node for node in order if not node.scalar and node.op != "source"]
    number = {node: index for index, node in enumerate([*scalars, *sources, *computed])}
    steps = [(node, function_of(node, output, judged), tuple(number[arg] for arg in node.args)) for node in computed]
    results = [None if node is ALWAYS and i % 2 else number[node] for i, node in enumerate(wanted)]
    return Program(tuple(scalars), tuple(node.value for node in sources), tuple(steps), tuple(results))


def partial(kind: str, values: Numbers, where: Numbers | None) -> tuple[Any, int]:
    """Returns one chunk's share of a reduction, and the number of elements in it."""
    if kind == "count":
        return np.count_nonzero(values if where is None else values & where), 1
    values = values if where is None else values[where]
    if values.dtype.kind == "c":
        raise TypeError(f"{kind}() of complex numbers; take abs() first")
    if kind == "quantile":
        return values, values.size
    if not values.size:
        return {"max": -np.inf, "min": np.inf}.get(kind, 0.0), 0
    if kind == "rms":
        total = np.add.reduce(values * values)
        if not 1e-290 < total < 1e290 and values.any():  # The squares left float64's range.
            total = np.square(values.astype(np.longdouble)).sum()
        return total, values.size
    return _FOLDS.get(kind, np.add).reduce(values), values.size


def fold(kind: str, shares: Any) -> Any:
    values = np.array(shares, np.longdouble)
    return (
        values.max(initial=-np.inf) if kind == "max" else values.min(initial=np.inf) if kind == "min" else values.sum()
    )


def combine(kind: str, partials: Sequence[tuple[Any, int]]) -> float:
    """Combines the chunks' shares of a reduction. A reduction over no elements is 0."""
    if len(partials) == 1:
        total, count = partials[0]
    else:
        total, count = fold(kind, [value for value, _ in partials]), sum(size for _, size in partials)
    if not count:
        return 0.0
    return float(np.sqrt(total / count) if kind == "rms" else total / count if kind == "mean" else total)


def quantile(partials: Sequence[tuple[Any, int]], share: float) -> float:
    """Interpolates between the two nearest values, as NumPy does, except that an infinite one spreads no NaN."""
    if not 0 <= share <= 1:
        raise ValueError(f"quantile() takes a share from 0 to 1, not {share:g}")
    values = np.concatenate([np.zeros(0), *(values for values, _ in partials)])
    if not values.size or np.isnan(values).any():
        return math.nan if values.size else 0.0
    place = share * (values.size - 1)
    nearest = [math.floor(place), math.ceil(place)]
    values.partition(nearest)
    low, high = map(float, values[nearest])
    return low if low == high else low * (nearest[1] - place) + high * (place - nearest[0])
