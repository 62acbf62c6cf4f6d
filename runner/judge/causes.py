"""What only more evidence can tell about a failure: the step at fault, or something that would explain it away."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace

from runner.dtypes import BOOL
from runner.measure.comparison import Comparison
from runner.measure.evidence import Evidence
from runner.results.types import Diagnosis
from runner.results.verdict import Verdict
from runner.spec.standard import Standard
from runner.tensors.array import Array

Passes = Callable[[Comparison, Sequence[Standard]], bool]


def further_causes(
    comparison: Comparison, standards: Sequence[Standard], verdict: Verdict, passes: Passes
) -> Iterator[Diagnosis]:
    evidence = comparison.evidence
    if count := evidence.unwritten():
        text = f"{count} wrong element(s) hold what their memory was filled with, so they were never written"
        yield {"kind": "unwritten", "text": text}
        return
    traced = [kind for kind in evidence.arithmetics if evidence.known.get(f"noise {kind}")]
    blame = evidence.blame(traced[-1]) if traced and verdict.checks[0].name != "nonfinite" else None
    if blame:
        yield {"kind": "step", "step": blame.step, "text": blame.text}
    if evidence.known.get("noise wide") and all(one.arithmetic for one in standards):
        for switch in evidence.switches():
            if passes(replace(comparison, evidence=Evidence.of_noise(evidence.noise(switch))), standards):
                advice = f"if the kernel is meant to use it, give the case `switches: {{{switch}: true}}`"
                yield {"kind": "switch", "text": f"{switch.upper()} explains this; {advice}"}
    if not blame and verdict.mismatches and (ties := evidence.ties()):
        rest = ~ties.codes
        if comparison.valid:
            rest &= comparison.valid.read_codes(0, rest.size).reshape(rest.shape)
        if not rest.any() or passes(
            replace(comparison, valid=Array(rest, BOOL), evidence=evidence.so_far()), standards
        ):
            advice = "if any of the tied choices will do, judge the values that are chosen, and not their places"
            yield {"kind": "tie", "text": f"a tie explains this, as only elements that one decides are wrong; {advice}"}
