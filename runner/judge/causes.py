"""More evidence can show the step at fault in a failure, or something that would explain the failure away."""

import contextlib
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace

import numpy as np

from runner.measure.comparison import Comparison
from runner.measure.evidence import ALL_AT_ONCE, Blame, NotJudged
from runner.results.types import ArithmeticKind, Diagnosis
from runner.results.verdict import Verdict
from runner.spec.standard import Standard
from runner.tensors.formats import ulp
from runner.text import counted

Passes = Callable[[Comparison, Sequence[Standard]], bool]

_SWITCHES = {  # Each supposition has the words for it, and the switch that allows it.
    "tf32": ("TF32", "tf32"),
    "reduced_accumulation": ("a sum whose parts are kept in 16 bits", "reduced_accumulation"),
    "unpromoted": ("an unpromoted fp8 sum, which is never moved into float32,", "reduced_accumulation"),
}
_SCATTERING = frozenset({"tf32", "reduced_accumulation"})  # These cannot give an error of one plain shape.
_DEVIATIONS = 7  # This many deviations of rounding come on top of a known limit.


def with_causes(verdict: Verdict, comparison: Comparison, standards: Sequence[Standard], passes: Passes) -> Verdict:
    """Adds these causes to a failed verdict's diagnoses. A step comes first, and the message points to it."""
    evidence = comparison.evidence
    if count := evidence.unwritten():
        text = f"the op left {counted(count, 'element')} unwritten: the memory still holds what the runner put there"
        return replace(verdict, diagnosis=(*verdict.diagnosis, {"kind": "unwritten", "text": text}))
    traced = [kind for kind in evidence.arithmetics if evidence.known.get(f"noise {kind}")]
    blame = evidence.blame(traced[-1]) if traced and verdict.checks[0].name != "nonfinite" else None
    causes = [*verdict.diagnosis, *_further_causes(comparison, standards, verdict, blame, passes)]
    if blame is None or all(cause["kind"] != "step" for cause in causes):
        return replace(verdict, diagnosis=tuple(causes))
    causes = [cause for cause in causes if cause["kind"] != "tail" or blame.fits_a_tail]
    causes.sort(key=lambda cause: cause["kind"] != "step")
    message = f"{verdict.message}; look at {blame.place}" if blame.place else verdict.message
    return replace(verdict, message=message, diagnosis=tuple(causes))


def _further_causes(
    comparison: Comparison, standards: Sequence[Standard], verdict: Verdict, blame: Blame | None, passes: Passes
) -> Iterator[Diagnosis]:
    evidence = comparison.evidence
    excuses: list[Diagnosis] = []
    if all(standard.arithmetic for standard in standards) and (arithmetic := _widest(comparison, standards)):
        ruled_out = _SCATTERING if blame and blame.is_whole else frozenset()
        with contextlib.suppress(NotJudged):
            excuses += _suppositions(comparison, standards, arithmetic, passes, ruled_out)
            yield from _known_limits(comparison, arithmetic)
    if blame and (blame.is_whole or not excuses):
        yield {"kind": "step", "step": blame.step, "text": blame.text}
    yield from excuses
    if not (blame or excuses) and verdict.mismatches and (ties := evidence.ties()):
        rest = replace(comparison, evidence=evidence.so_far()).without(ties)
        if not (rest.valid and rest.valid.read_codes(0, ties.size).any()) or passes(rest, standards):
            said = "a tie explains this: the result is wrong only where the golden had to choose among equal values"
            advice = "if any such choice will do, compare the chosen values in place of their indices"
            yield {"kind": "tie", "text": f"{said}; {advice}"}


def _widest(comparison: Comparison, standards: Sequence[Standard]) -> ArithmeticKind | None:
    """Returns the last arithmetic that the standards allow."""
    evidence = comparison.evidence
    may_store = evidence.names_steps or all(ArithmeticKind.STEPS in standard.arithmetic for standard in standards)
    return next((kind for kind in reversed(evidence.arithmetics) if may_store or kind == ArithmeticKind.WIDE), None)


def _suppositions(
    comparison: Comparison,
    standards: Sequence[Standard],
    arithmetic: ArithmeticKind,
    passes: Passes,
    ruled_out: frozenset[str],
) -> Iterator[Diagnosis]:
    """Gives the first switch, or fact of another chip, under which the result would pass."""
    for name in (name for name in comparison.evidence.suppositions() if name not in ruled_out):
        explains = passes(replace(comparison, evidence=comparison.evidence.supposing(arithmetic, name)), standards)
        if name == ALL_AT_ONCE and not explains:
            return
        if name in _SWITCHES and explains:
            words, switch = _SWITCHES[name]
            advice = f"if the kernel is meant to work so, give the case `switches: {{{switch}: true}}`"
            yield {"kind": "switch", "text": f"{words} explains this; {advice}"}
            return
        if name != ALL_AT_ONCE and explains:
            yield {"kind": "chip", "text": name}
            return


def _known_limits(comparison: Comparison, arithmetic: ArithmeticKind) -> Iterator[Diagnosis]:
    if not (limits := comparison.evidence.known_limits()):
        return
    golden = comparison.golden.values()
    judged = np.abs(golden) <= comparison.dtype.largest
    if comparison.valid:
        judged &= comparison.valid.read_codes(0, judged.size).reshape(judged.shape)
    rounding = _DEVIATIONS * comparison.evidence.noise(arithmetic).values() + ulp(golden, comparison.judge_as)
    beyond, sizes = (np.abs(comparison.actual.values() - golden) - rounding)[judged], np.abs(golden[judged])
    for text, relative, absolute in limits if sizes.size else ():
        if (beyond <= absolute + relative * np.maximum(sizes, np.sqrt(np.mean(sizes**2)))).all():
            yield {"kind": "known-limit", "text": text}
