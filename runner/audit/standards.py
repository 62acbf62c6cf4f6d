"""This module runs the corpus's kernels, and has standards judge each result."""

import functools
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from runner.audit.corpus import held_out, tuning
from runner.audit.corpus.arithmetic import FAULTS, SOUND, STEPS, SimulatedArithmetic
from runner.audit.corpus.cases import HELD_OUT, TUNING
from runner.audit.detectability import SoundRange
from runner.audit.faults import planted
from runner.audit.reference import AuditReference, judged_mask
from runner.audit.types import KernelScore
from runner.devices.base import CPU
from runner.engine.execute import OpCall
from runner.engine.more_draws import DRAWS, is_weak, seed_of_draw
from runner.engine.operator import TorchOperator
from runner.judge.judge import MissingBaseline, judge
from runner.judge.resolution import resolution
from runner.measure.comparison import Comparison
from runner.measure.evidence import Baseline, Evidence
from runner.reference.expected import Expected
from runner.results.types import ArithmeticKind
from runner.results.verdict import MismatchLimits, Verdict
from runner.spec.case import Case
from runner.spec.standard import Standard
from runner.tensors.array import Array, of_values
from runner.tensors.coerce import as_array
from runner.tensors.host_tensor import items_of
from runner.tensors.torch_bridge import torch, torch_dtype
from runner.tensors.torch_functions import widened

_KERNELS = {TUNING: tuning, HELD_OUT: held_out}
_SHOWS_A_KIND = 64  # A pattern in fewer distinct values than this is no evidence.


@dataclass(frozen=True)
class _Result:
    """This is what one kernel gave. If the kernel is faulty, `kind` and `also` are the diagnoses that fit it."""

    kernel: str
    values: Array
    faulty: bool = False
    kind: str = ""
    also: tuple[str, ...] = ()


class _Draw:
    """This holds every kernel's result on one draw of a case's inputs."""

    def __init__(self, case: Case, seed: int) -> None:
        self.reference = reference = AuditReference(case, seed)
        self.expectation = expectation = reference.expected.outputs[-1]  # This is the gradient, where there is one.
        with np.errstate(all="ignore"):
            results = [_own_op(reference, expectation), *_results(reference, expectation, case.template.path.stem)]
        self.results = {result.kernel: result for result in results}

    def comparison(self, kernel: str) -> Comparison:
        return self.reference.comparison(self.expectation, self.results[kernel].values)


def score(
    case: Case, standards: Mapping[str, Sequence[Standard]], seed: int, as_compare: str = ""
) -> list[KernelScore]:
    """Judges every kernel of one case under each standard.

    If `as_compare` is set, the golden's formula is hidden. With `baseline`, PyTorch's result serves as the baseline,
    and with `alone` there is none.
    """
    draws = functools.cache(lambda number: _Draw(case, seed_of_draw(seed, case, number) if number else seed))
    first, part = draws(0), case.template.path.stem
    results, expectation = list(first.results.values()), first.expectation
    with np.errstate(all="ignore"):
        wide = [result.values for result in results if not result.faulty and result.kernel != STEPS]
        sound = SoundRange(expectation.golden, wide)  # The kernel with 16-bit steps would excuse far more faults.
        roles = [sound.role_of(result.values) if result.faulty else "sound" for result in results]
    varied = len(np.unique(of_values(expectation.golden.values(), expectation.dtype).codes)) >= _SHOWS_A_KIND
    runs = []
    for result, role in zip(results, roles, strict=True):
        comparison = first.comparison(result.kernel)
        if as_compare:
            second = Baseline(results[0].values, comparison.dtype.eps) if as_compare == "baseline" else None
            comparison = replace(comparison, k=1, evidence=Evidence({"baseline": second}))
        others = functools.partial(_on_other_draws, draws, result.kernel)
        statuses, named = (
            ({}, None) if role == "identical" else _judged(comparison, others, standards, role == "faulty")
        )
        true_kinds = (result.kind, *result.also, *(["baseline"] if "wrong-baseline" in case.template.tags else []))
        runs.append(
            KernelScore(
                part,
                case.template.name,
                case.id,
                str(case.values["dtype"]),
                result.kernel,
                role,
                statuses,
                result.kind if varied else "",
                true_kinds,
                named,
            )
        )
    return runs


def _on_other_draws(draws: Callable[[int], _Draw], kernel: str) -> list[Comparison]:
    return [draws(number).comparison(kernel) for number in range(1, DRAWS)]


def _as_in_a_run(comparison: Comparison, others: Sequence[Comparison], standards: Sequence[Standard]) -> Verdict:
    """Judges a weak pass again on more draws, each by itself and then all together."""
    for other in others:
        if (verdict := judge(other, standards, None)).status == "fail":
            return verdict
    pooled = comparison.evidence.for_another(comparison.actual)
    pooled.pool("out", ArithmeticKind.STEPS, [other.evidence for other in others])
    return judge(replace(comparison, evidence=pooled), standards, None)


def _judged(
    comparison: Comparison,
    others: Callable[[], list[Comparison]],
    standards: Mapping[str, Sequence[Standard]],
    diagnosed: bool,
) -> tuple[dict[str, str], tuple[str, ...] | None]:
    """Returns the status under each standard, and the diagnoses that a failure under the first one is given."""
    statuses: dict[str, str] = {}
    named = None
    for name, chosen in standards.items():
        listing = MismatchLimits(limit=0) if diagnosed and not statuses else None
        try:
            verdict = judge(comparison, chosen, listing)
        except MissingBaseline:
            verdict = Verdict("error")
        if listing and verdict.status == "fail":
            named = tuple(found["kind"] for found in verdict.diagnosis)
        if verdict.passed and is_weak(
            verdict.arithmetic, resolution(comparison, chosen, verdict.arithmetic), verdict.n
        ):
            verdict = _as_in_a_run(comparison, others(), chosen)
        statuses[name] = verdict.status
    return statuses, named


def _own_op(reference: AuditReference, expectation: Expected) -> _Result:
    inputs = reference.inputs
    call = OpCall(inputs, TorchOperator(inputs, inputs.case.template.op, CPU), CPU, guarded=False)
    call.forward()
    if upstreams := reference.expected.upstreams_by_position:
        gradients = call.backward(upstreams)
        return _Result("pytorch", as_array(gradients[expectation.ref.name]))
    return _Result("pytorch", as_array(call.results[0]))


def _results(reference: AuditReference, expectation: Expected, part: str) -> Iterator[_Result]:
    kernel, dtype = getattr(_KERNELS[part], reference.inputs.case.template.name), expectation.dtype
    data = [*reference.inputs.data.values(), *reference.expected.upstreams.values()]
    arguments = [widened(items_of(item)[0].values, torch.float32) for item in data]
    plain = SimulatedArithmetic(torch_dtype(dtype))
    values = as_array(kernel(plain, *arguments)).values()
    yield _Result("plain", of_values(values, dtype))
    for trait in (*SOUND, *FAULTS):
        if trait in plain.asked:
            other = as_array(kernel(SimulatedArithmetic(plain.dtype, trait), *arguments)).values()
            yield _Result(trait, of_values(other, dtype), trait in FAULTS, *FAULTS.get(trait, ("", ())))
    for fault, result in planted(values, judged_mask(expectation, dtype), dtype, dtype):
        yield _Result(fault.name, result, True, fault.kind, fault.also)
