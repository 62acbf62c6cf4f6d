"""Judges a model's calls in a process of its own, with the engine of any other run.

It is apart from the model's, so that no golden runs a kernel that the model has replaced, and so that judging changes
none of the model's settings.
"""

import contextlib
import functools
import json
import os
import pickle
import resource
import sys
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from runner import machine
from runner.devices.base import CPU, Device
from runner.dtypes import DTYPES
from runner.engine.engine import Engine
from runner.engine.seen import Seen
from runner.engine.task import EngineOptions, Task
from runner.errors import BadInput, CaseStopped, InvalidFiles
from runner.imports import find_import
from runner.judge.doubts import OF_WEAK_DATA
from runner.load.chips import candidate_chips
from runner.load.options import LoadOptions
from runner.load.standards import Catalogue
from runner.load.suite import cases_of
from runner.load.yaml_io import Document, plain
from runner.recorder.options import VerifyOptions, options_from
from runner.recorder.sampling import Found, rows_of
from runner.reference.expected import expected_without_op
from runner.reference.inputs import Inputs
from runner.reference.outputs import OutputRef
from runner.results.types import ArithmeticKind, CaseRecord
from runner.results.warning_codes import UNCHECKED, WarningCode
from runner.spec.case import Case
from runner.storage import to_json
from runner.tensors.array import Array
from runner.tensors.host_tensor import HostTensor, InputValues

_OF_THE_DATA = OF_WEAK_DATA | {WarningCode.NO_CHANGE, WarningCode.BASELINE_POOR}


class _Elsewhere(Device):
    """Stands for the model's device, of which only the description is needed."""

    def __init__(self, described: dict[str, Any]) -> None:
        super().__init__()
        self._described = described

    def environment(self) -> dict[str, Any]:
        return CPU.environment() | self._described

    def switch(self, wanted: Mapping[str, bool]) -> dict[str, Any]:
        return dict(wanted)

    def lacks(self, functions: Iterable[str]) -> None:
        return None


class Judge:
    """Each public method answers one kind of request. A tensor comes as its codes and the name of its dtype."""

    def begin(self, options: dict[str, Any], device: dict[str, Any]) -> dict[str, Any]:
        """Starts the engine, and returns the environment and the chip for the run's header."""
        given = options_from(options)
        assert isinstance(given, VerifyOptions)
        os.chdir(given.start)
        self._options, self._catalogue = given, Catalogue(given.standards)
        self._case = functools.lru_cache(maxsize=1024)(self._load)
        chips, deny = candidate_chips(given.chip, given.standards), frozenset(given.deny) - _OF_THE_DATA
        choices = EngineOptions(golden_device="cpu", deny=deny, chips=chips)
        self._engine = Engine(choices, _Elsewhere(device), lambda phase: None)
        chip = self._engine.chip
        facts = {"name": chip.name, "digest": chip.digest, **chip.definition}
        return {"environment": self._engine.environment, "chip": facts}

    def judge(self, document: str, tensors: dict[str, Any], others: list[Any]) -> dict[str, Any]:
        """Returns the record, and what else the run keeps. `unjudged` says why a pass or an error settles nothing.

        `tensors` are named as in judging.py, and `others` has the results that are no tensors.
        """
        try:
            case = self._case(document)
        except BadInput as error:
            problems = error.problems if isinstance(error, InvalidFiles) else ()
            said = [problem.message if problem.file == "the call" else str(problem) for problem in problems]
            return {"unjudged": "; ".join(said) or str(error), "is_error": True}
        template = case.template
        given = _of_role("result", tensors)
        results = [given.get(str(at), other) for at, other in enumerate(others)]
        seen = Seen(results, _of_role("new", tensors), _upstreams(case, tensors), _of_role("grad", tensors))
        record = self._engine.run(Task(case, given=_inputs(tensors), seen=seen))
        return {
            "unjudged": self._why_unjudged(record),
            "is_error": record["status"] in ("error", "skip"),
            "record": record
            | {"warnings": [warning for warning in record["warnings"] if warning["code"] not in _OF_THE_DATA]},
            "standards": dict(template.standards_by_digest),
            "definitions": plain(template.data.get("definitions", [])),
        }

    def probe(self, document: str, tensors: dict[str, Any], size: int, axes: dict[str, int]) -> Found | None:
        """Runs the golden on all of `size` rows, and on each half of them. See `Probe` in sampling.py."""

        def goldens(rows: range) -> dict[str, Any]:
            part = {
                name: (rows_of(codes, axes[name], size, rows) if name in axes else codes, dtype)
                for name, (codes, dtype) in tensors.items()
            }
            inputs = Inputs(case := self._case(document), 0, given=_inputs(part))
            inputs.stored = {f"upstream of {name}": host for name, host in _upstreams(case, part).items()}
            return {_role_of(output.ref): output.golden.values() for output in expected_without_op(inputs, {}).outputs}

        found: Found = {}
        with contextlib.suppress(CaseStopped, BadInput):
            whole = goldens(range(size))
            for half in (range(0, size, 2), range(1, size, 2)):
                for name, part in goldens(half).items():
                    values = whole[name]
                    shrunk = [at for at, (a, b) in enumerate(zip(part.shape, values.shape, strict=False)) if a != b]
                    if shrunk and values.shape[shrunk[0]] % size == 0:
                        values = rows_of(values, shrunk[0], size, half)
                        found.setdefault(name, shrunk[0])
                    if not _agree(part, values):
                        found[name] = None
            return found
        return None

    def _load(self, text: str) -> Case:
        options, (data, module) = self._options, json.loads(text)
        imports = [find_import(given) for given in options.imports]
        choices = LoadOptions(
            frozenset([module, *(given.root for given in imports)]),
            options.standard,
            options.required,
            goldens=options.goldens,
            allow=tuple(UNCHECKED),
            default=options.default_standard,
        )
        self._catalogue.problems.clear()
        source = Document(Path(options.start, "call"), "the call", 0, data, self._catalogue.problems)
        (case,) = cases_of([source], self._catalogue, choices)
        called = {name for step in case.template.expected_values for name in step.symbols if name.startswith("module.")}
        if called & {name for _, step in case.template.op for name in step.symbols}:
            raise BadInput("its definition calls the very function under test")
        for root in {name.split(".")[1] for name in called}:
            if not (own := [given for given in imports if given.root == root]):
                raise BadInput(f"its definition calls {root}, so pass --import {root}")
            for given in own:
                given.load()
        return case

    def _why_unjudged(self, record: CaseRecord) -> str:
        """Says why a record settles nothing, or returns an empty text if it does settle the call.

        The model chose its data, so a plain golden is no mistake. But an allowance may be too wide to tell.
        """
        if record["status"] != "pass":
            return "" if record["status"] == "fail" else record["message"]
        rounded = {output["name"] for output in record["outputs"] if output.get("arithmetic") == ArithmeticKind.ROUNDED}
        weak = (
            f"{warning['message']} [{warning['code']}]"
            for warning in record["warnings"]
            if warning["code"] in (WarningCode.VACUOUS, WarningCode.WIDE_ALLOWANCE)
            and warning["code"] not in self._options.allow
            if not warning.get("advisory") and warning["message"].partition(":")[0] not in rounded
        )
        return next(weak, "")


def _of_role(role: str, tensors: dict[str, Any]) -> dict[str, Array]:
    return {
        name.partition(" ")[2]: Array(np.asarray(codes, order="C"), DTYPES[dtype])
        for name, (codes, dtype) in tensors.items()
        if name.startswith(f"{role} ")
    }


def _role_of(ref: OutputRef) -> str:
    return f"{'grad' if ref.is_gradient else 'new'} {ref.source}" if ref.source else f"result {ref.position}"


def _inputs(tensors: dict[str, Any]) -> InputValues:
    return {name: HostTensor(array) for name, array in _of_role("input", tensors).items()}


def _upstreams(case: Case, tensors: dict[str, Any]) -> dict[str, HostTensor]:
    return {
        case.template.results[int(at)].name: HostTensor(array) for at, array in _of_role("upstream", tensors).items()
    }


def _agree(first: np.ndarray, second: np.ndarray) -> bool:
    if first.shape != second.shape:
        return False
    scale = np.abs(second[np.isfinite(second)] * 1.0).max(initial=0)
    return bool(np.allclose(first, second, 1e-9, 1e-13 * scale, equal_nan=True))


def serve() -> None:
    """Answers requests on standard input until the model's process has gone."""
    replies, judge = os.fdopen(os.dup(1), "wb"), Judge()
    os.dup2(2, 1)  # Whatever an imported golden prints goes to standard error.
    with contextlib.suppress(ValueError):  # A golden that is too large then raises, and the model is not killed for it.
        resource.setrlimit(resource.RLIMIT_DATA, (machine.memory() // 2,) * 2)
    with contextlib.suppress(EOFError, BrokenPipeError, pickle.UnpicklingError):
        while True:
            method, arguments = pickle.load(sys.stdin.buffer)
            replies.write(to_json(getattr(judge, method)(*arguments)).encode() + b"\n")
            replies.flush()
    os._exit(0)
