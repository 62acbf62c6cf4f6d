"""The rates that docs/audit.md promises."""

from collections import Counter

import numpy as np
import pytest

from runner.audit.corpus.arithmetic import FAULTS, SOUND, STEPS
from runner.audit.corpus.cases import TUNING, corpus_cases
from runner.audit.detectability import SoundRange
from runner.audit.faults import GENERIC
from runner.audit.standards import score
from runner.dtypes import FP16, FP64
from runner.load.standards import Catalogue
from runner.tensors.array import Array, of_values
from runner.tensors.formats import round_to


@pytest.fixture(scope="module")
def runs():
    """Of the tuning half. The other half is held out from the tests too."""
    standards = {name: Catalogue().choose(name) for name in ("derived", "derived-strict", "calibrated")}
    cases = [case for case in corpus_cases(0) if case.template.path.stem == TUNING]
    return [run for case in cases for run in score(case, standards, 0)]


def statuses(runs, standard, role, but=""):
    return Counter(run.statuses[standard] for run in runs if run.role == role and run.kernel != but)


def test_no_sound_kernel_fails(runs):
    assert statuses(runs, "derived", "sound", but=STEPS).keys() == {"pass"}
    failed = {run.operator for run in runs if run.kernel == STEPS and run.statuses["derived"] != "pass"}
    assert failed <= {"gelu"}  # which loses its whole tail if 1 + erf(x) is held in 16 bits
    assert statuses(runs, "calibrated", "sound", but=STEPS).keys() == {"pass"}
    assert statuses(runs, "derived-strict", "sound")["fail"] > 0


def test_nearly_every_fault_fails(runs):
    missed = {name: statuses(runs, name, "faulty")["pass"] for name in ("derived", "derived-strict", "calibrated")}
    assert missed["derived-strict"] <= missed["calibrated"] <= 0.02 * statuses(runs, "derived", "faulty").total()
    assert missed["derived"] <= 0.065 * statuses(runs, "derived", "faulty").total()
    in_fp32 = statuses([run for run in runs if run.dtype == "fp32"], "derived", "faulty")
    assert in_fp32["pass"] <= 0.025 * in_fp32.total()  # in 16 bits it allows what stored steps could explain


def test_diagnoses_are_mostly_given_and_seldom_wrong(runs):
    failed = [run for run in runs if run.named is not None]
    with_a_kind = [run for run in failed if run.kind]
    assert sum(run.kind in run.named for run in with_a_kind) >= 0.8 * len(with_a_kind) > 100
    assert sum(run.misnamed for run in failed) <= 0.02 * len(failed)


def test_every_kernel_and_fault_takes_part(runs):
    assert len({run.operator for run in runs}) >= 10
    assert {run.kernel for run in runs if run.role == "sound"} == {"pytorch", "plain", *SOUND}
    assert {run.kernel for run in runs if run.role == "faulty"} == {*FAULTS, *(fault.name for fault in GENERIC)}


def test_the_corpus_exposes_other_standards():
    standards = {name: Catalogue().choose(name) for name in ("cann-mixed", "small-value")}
    cases = [case for case in corpus_cases(0) if case.template.name in ("softmax", "multiply_add")]
    runs = [run for case in cases for run in score(case, standards, 0)]
    assert any(run.role == "sound" and run.statuses["small-value"] == "fail" for run in runs)
    zeros = [run for run in runs if run.kernel == "zeros" and run.operator == "softmax"]
    assert any(run.statuses["cann-mixed"] == "pass" for run in zeros)


def test_a_fault_is_left_out_only_where_sound_results_look_alike():
    golden = np.random.default_rng(0).uniform(1, 2, 200)
    rounded = round_to(golden, FP16)
    sound = SoundRange(Array(golden, FP64), [of_values(golden, FP16)])
    first = np.arange(200) == 0
    assert sound.role_of(of_values(rounded, FP16)) == "identical"
    assert sound.role_of(of_values(rounded + first * FP16.eps, FP16)) == "within"
    assert sound.role_of(of_values(rounded + first * 3 * FP16.eps, FP16)) == "faulty"
    assert sound.role_of(of_values(round_to(golden, FP16, "zero"), FP16)) == "faulty"
    assert sound.role_of(of_values(np.where(first, np.nan, rounded), FP16)) == "faulty"
