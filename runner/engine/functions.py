"""A kernel and a reference that are Python functions, as a case with no file."""

import functools
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from torch.utils._pytree import tree_flatten, tree_unflatten

from runner.devices.base import CPU
from runner.devices.torch_state import default_settings
from runner.engine.comparisons import Comparisons
from runner.errors import CaseStopped
from runner.expr.parse import Expression
from runner.load.options import LoadOptions
from runner.load.standards import Catalogue
from runner.load.suite import cases_of
from runner.load.yaml_io import parse_documents
from runner.measure.comparison import OutputComparison
from runner.reference.expected import ExpectedOutputs
from runner.reference.inputs import Inputs
from runner.reference.outputs import flatten
from runner.spec.case import RESULT, Case, Input, Output
from runner.spec.standard import Standard, StandardSet
from runner.tensors.array import Array
from runner.tensors.coerce import as_array
from runner.tensors.host_tensor import HostTensor, InputValues
from runner.tensors.torch_bridge import torch


def compare_functions(
    kernel: Callable[..., Any],
    reference: Callable[..., Any],
    args: Sequence[Any],
    kwargs: Mapping[str, Any],
    standards: tuple[Standard, ...],
) -> list[OutputComparison]:
    """Calls both, and sets each result beside the reference's. Raises CaseStopped, and whatever the kernel raises.

    Judge the comparisons under `default_settings`, as they may call the reference again.
    """
    leaves, structure = tree_flatten((tuple(args), dict(kwargs)))
    places = [place for place, leaf in enumerate(leaves) if isinstance(leaf, torch.Tensor | np.ndarray)]
    data: InputValues = {f"x{place}": _copied(leaves[place]) for place in places}

    def on_copies(*copies: Any) -> Any:
        changed = dict(zip(places, copies, strict=True))
        given, named = tree_unflatten([changed.get(place, leaf) for place, leaf in enumerate(leaves)], structure)
        return [result for result in flatten(reference(*given, **named)) if result is not None]

    results = [as_array(result) for result in flatten(kernel(*args, **kwargs)) if result is not None]
    if not results:
        raise CaseStopped("nothing was judged: the kernel gave no result; return what it overwrites")
    got = {"out" if len(results) == 1 else f"out{position}": result for position, result in enumerate(results)}
    with default_settings():
        expectations = ExpectedOutputs(
            Inputs(_case(reference, on_copies, data, got, standards), 0, data), got, len(got)
        )
    if len(expectations.golden.results) != len(got):
        said = f"the kernel gave {len(got)} result(s), but the reference gives {len(expectations.golden.results)}"
        raise CaseStopped(said, "fail")
    if expectations.problems:
        raise expectations.problems[0]
    comparisons = Comparisons(expectations, CPU)
    return [comparisons.of_result(one, got) for one in expectations.outputs]


def _copied(value: Any) -> HostTensor:
    """Taken before the kernel runs, which may overwrite it."""
    array = as_array(value)
    return HostTensor(
        Array(np.array(array.dense()), array.dtype), form="numpy" if isinstance(value, np.ndarray) else "tensor"
    )


@functools.cache
def _blank_case() -> Case:
    catalogue = Catalogue()
    documents = parse_documents("{op: 0, golden: 0}", Path("function"), "function", catalogue.problems)
    return cases_of(documents, catalogue, LoadOptions())[0]


def _case(
    reference: Any,
    on_copies: Callable[..., Any],
    data: InputValues,
    got: Mapping[str, Array],
    standards: tuple[Standard, ...],
) -> Case:
    """Its golden is the one call of the reference, and each output's dtype is the one that the kernel gave."""
    blank, code = _blank_case(), getattr(reference, "__code__", None)
    line = code.co_firstlineno if code else 1
    call = Expression("reference(...)", f"reference({', '.join(data)})", ("reference", *data), line=line)
    template = replace(
        blank.template,
        file=code.co_filename if code else getattr(reference, "__name__", "reference"),
        line=line,
        inputs=tuple(map(Input, data)),
        op=((RESULT, Expression("kernel(...)", "kernel", ("kernel", *data))),),
        golden=((RESULT, call),),
        results=tuple(Output(name, dtype=Expression("", repr(array.dtype.name))) for name, array in got.items()),
        standards=StandardSet(standards),
    )
    return replace(blank, template=template, values={**blank.values, "reference": on_copies})
