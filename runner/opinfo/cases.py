"""Writes one entry of OpInfo as a file of ordinary cases, and a file of their inputs.

Each sample is tried on the CPU as its case spells it. That shows which dtypes it runs in, the dtypes of its results,
which inputs it overwrites, and whether it has gradients.
"""

import contextlib
import copy
import random
import re
import zlib
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from runner.dtypes import DTYPES, DType, find_dtype
from runner.errors import describe
from runner.expr.allowlist import Place, is_random
from runner.expr.parse import Scope, parse
from runner.load import aten
from runner.load.yaml_io import write_document
from runner.opinfo.rules import Rule, Treatment, treatment_of
from runner.opinfo.samples import chosen, with_distinct_values
from runner.opinfo.spelling import FLOAT, Spelling, Unusable
from runner.reference.outputs import flatten
from runner.storage import write_atomically, write_text
from runner.tensors.coerce import as_array
from runner.tensors.torch_bridge import torch, torch_dtype
from runner.tensors.torch_functions import HOST, working_in
from runner.tensors.torch_private import was_written
from runner.text import one_line

_FLOATS = [DTYPES[name] for name in aten.DTYPES[:3]]  # These dtypes share the values of one sample.
# These limit the samples that have their gradients judged, and the samples of whole numbers.
_MOST_BACKWARD, _MOST_WHOLE = 4, 2
_MOST_ELEMENTS = 1 << 16
Document = dict[str, Any]


class _Trial(NamedTuple):
    """Says how a sample ran in one dtype."""

    dtypes: list[DType | None]  # These are the dtypes of its results.
    changed: list[str]
    has_gradients: bool


def write_cases(info: Any, rules: Sequence[Rule], folder: Path, seed: int = 0) -> None:
    """Writes an operator's files. The file of cases is written last, as it shows that the operator is done."""
    operator = _Operator(info, treatment_of(info.full_name, rules), seed)
    documents = list(operator.documents())
    if operator.tensors:
        with write_atomically(folder / f"{operator.name}.pt") as stream:
            torch.save(operator.tensors, stream)
    write_text(folder / f"{operator.name}.yaml", "---\n".join(map(write_document, documents)))


class _Operator:
    """Turns the samples of one entry of OpInfo into documents, and collects their tensors."""

    def __init__(self, info: Any, treatment: Treatment, seed: int) -> None:
        self.info, self.name, self.treatment, self.seed = info, info.full_name, treatment, seed
        self.tensors: dict[str, torch.Tensor] = {}
        self._unusable = "OpInfo has no sample of it for the CPU in the dtypes of this suite"

    def documents(self) -> Iterator[Document]:
        supported = [DTYPES[name] for name in self.treatment.dtypes if self.info.supports_dtype(_torch(name), "cpu")]
        floats = [dtype for dtype in supported if dtype in _FLOATS] or [
            dtype for dtype in supported if dtype.is_complex
        ]
        whole = [dtype for dtype in supported if not dtype.inexact][:1]
        is_empty = True
        for dtypes in () if self.treatment.left_out else filter(None, (floats, whole)):
            most = _MOST_WHOLE if dtypes is whole and floats else aten.MOST_SAMPLES
            with_gradients = 0
            for number, (forward, backward) in enumerate(self._samples(dtypes, most)):
                is_empty = False
                yield self._heading(number, "forward") | forward
                if backward and (with_gradients := with_gradients + 1) <= _MOST_BACKWARD:
                    yield self._heading(number, "backward") | forward | backward
        if is_empty:
            reason = self.treatment.left_out or self._unusable
            yield self._heading(0, "forward") | {"dtype": ["fp32"], "op": "zeros(1)", "skip": reason}

    def _heading(self, number: int, direction: str) -> Document:
        matrix = {"sample": [number], "direction": [direction]}
        heading = {"name": self.name, "sample_of": self.name, "tags": [direction], "matrix": matrix}
        xfails = [fault.xfail() for fault in self.treatment.faults_in(direction)]
        return heading | ({"xfail": xfails} if xfails else {})

    def _samples(self, dtypes: list[DType], most: int) -> list[tuple[Document, Document | None]]:
        seed = zlib.crc32(f"{self.name} {self.seed}".encode())
        for generator in (torch.manual_seed, random.seed, np.random.seed):
            generator(seed)
        wants_gradients = self.info.supports_autograd and dtypes[0].inexact
        samples: list[Any] = []
        # A maker of samples may need more than a CPU. The samples that came before will do.
        with contextlib.suppress(Exception):
            samples.extend(self.info.sample_inputs_func(self.info, "cpu", torch_dtype(dtypes[0]), wants_gradients))

        def convert(index: int, sample: Any) -> tuple[Document, Document | None] | None:
            try:
                return self._case(index, sample, dtypes)
            except Exception as error:
                said = str(error) if isinstance(error, Unusable) else describe(error)
                self._unusable = f"no sample of it can be a case: {one_line(said, 200)}"
                return None

        return chosen(samples, most, convert)

    def _case(self, index: int, sample: Any, dtypes: list[DType]) -> tuple[Document, Document | None]:
        """Returns the keys of the sample's forward case, and those that its backward case changes."""
        treatment, own = self.treatment, dtypes[0]
        spelling = Spelling(self.info, sample.transform(_copy))
        op, golden = (spelling.text.replace(FLOAT, name) for name in ("dtype" if own in _FLOATS else "fp32", "fp64"))
        if any(re.search(pattern, op) for pattern in treatment.without):
            raise Unusable("a rule leaves it out")
        inputs = spelling.inputs
        if golden != op or "golden" in treatment.keys:
            parse(golden, Scope(Place.GOLDEN, frozenset(inputs)))  # A golden's place refuses more than an op's does.
        if treatment.distinct:
            inputs["x0"] = with_distinct_values(inputs["x0"])
            finite = inputs["x0"][inputs["x0"].isfinite()].detach()
            dtypes = [dtype for dtype in dtypes if len(finite.to(torch_dtype(dtype)).unique()) == len(finite)]
        wide = _try(golden, inputs, own, DTYPES["fp64"] if own in _FLOATS else own, torch.float64)
        trials = {own: _try(op, inputs, own, own)}
        for dtype in dtypes[1:]:
            with contextlib.suppress(Exception):
                trials[dtype] = _try(op, inputs, own, dtype)
        outputs = _outputs(trials)
        if outputs is None:
            trials = {own: trials[own]}
            outputs = _outputs(trials) or {}

        keys = dict(treatment.keys)
        case: Document = {
            "description": f"OpInfo's sample {index}",
            "dtype": [dtype.name for dtype in trials],
            "op": op,
        }
        case["inputs"] = {name: self._input(f"{own}.{index}.{name}", tensor, own) for name, tensor in inputs.items()}
        if golden != op or "golden" in keys:
            case["golden"] = {"plain": golden, **keys.pop("golden")} if "golden" in keys else golden
        stated = keys.pop("outputs", {})
        outputs = {name: table | stated.get(name, {}) for name, table in outputs.items()}
        case["outputs"] = outputs if any(outputs.values()) else {}
        case |= {"mutates": wide.changed, **keys}
        case = {key: value for key, value in case.items() if value}
        smooth = [dtype.name for dtype, trial in trials.items() if trial.has_gradients and wide.has_gradients]
        wrt = [name for name, tensor in inputs.items() if tensor.requires_grad]
        return case, {"dtype": smooth, "grad": wrt} if smooth and treatment.backward else None

    def _input(self, key: str, tensor: torch.Tensor, own: DType) -> Document:
        self.tensors[key] = tensor.detach().resolve_conj().resolve_neg()
        dtype = find_dtype(tensor.dtype)
        table: Document = {"file": f"{self.name}.pt:{key}"} | ({} if dtype is own else {"dtype": str(dtype)})
        if tensor.is_floating_point() and 0 < 3 * len(self.treatment.special) <= tensor.numel():
            table["special"] = list(self.treatment.special)
        return table


def _torch(name: str) -> torch.dtype:
    return torch_dtype(DTYPES[name])


def _copy(value: Any) -> Any:
    """Copies a tensor, since a wrapper is run in order to be spelt, and may overwrite what other samples share."""
    if not isinstance(value, torch.Tensor):
        return value
    if value.layout != torch.strided:
        raise Unusable("a case cannot hold a sparse tensor")
    if value.numel() > _MOST_ELEMENTS:
        raise Unusable("it is too large")
    return copy.deepcopy(value.detach()).requires_grad_(value.requires_grad)


def _try(
    text: str, inputs: dict[str, torch.Tensor], own: DType, dtype: DType, working: torch.dtype = torch.float32
) -> _Trial:
    """Runs the call with the inputs of the sample's `own` dtype in another."""
    expression = parse(text, Scope(Place.OP, frozenset({"dtype", *inputs})))
    if is_random(expression.code):
        raise Unusable("it is random")
    target = torch_dtype(dtype)
    leaves = {
        name: tensor.detach().to(target if tensor.dtype is torch_dtype(own) else tensor.dtype, copy=True)
        for name, tensor in inputs.items()
    }
    wrt = [leaf.requires_grad_() for name, leaf in leaves.items() if inputs[name].requires_grad]
    given = {name: leaf.clone() for name, leaf in leaves.items()}
    state = torch.get_rng_state()
    with working_in(working):
        results = flatten(HOST.evaluate(expression, given | {"dtype": target}))
    if not torch.equal(state, torch.get_rng_state()):
        raise Unusable("it is random")
    if not results:
        raise Unusable("it has no result")
    changed = [
        name
        for name, tensor in given.items()
        if was_written(tensor) or not torch.allclose(tensor, leaves[name], 0, 0, equal_nan=True)
    ]
    smooth, has_gradients = [result for result in results if getattr(result, "requires_grad", False)], False
    if smooth and wrt:
        with contextlib.suppress(RuntimeError):
            torch.autograd.grad(smooth, wrt, list(map(torch.ones_like, smooth)), allow_unused=True)
            has_gradients = True
    found = [
        None if result is None else dtype if type(result) is float else as_array(result).dtype for result in results
    ]
    return _Trial(found, changed, has_gradients)


def _outputs(trials: dict[DType, _Trial]) -> dict[str, Document] | None:
    """Returns the case's `outputs`, or None unless each result has either one dtype throughout, or the case's."""
    outputs: dict[str, Document] = {}
    columns = list(zip(*(trial.dtypes for trial in trials.values()), strict=True))
    for position, column in enumerate(columns):
        name = f"out{position}" if len(columns) > 1 else "out"
        if len(set(column)) == 1:
            outputs[name] = {"dtype": column[0].name} if column[0] else {"ignore": True}
        elif column == tuple(trials):
            outputs[name] = {}
        else:
            return None
    return outputs
