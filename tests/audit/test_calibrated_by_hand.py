"""`calibrated`, written again from docs/calibrated.md, one element at a time and with no short cut."""

import math
from collections import Counter
from typing import NamedTuple

import numpy as np
import pytest

from runner.dtypes import BF16, FP16, FP32, FP64
from runner.judge.judge import judge
from runner.load.standards import Catalogue
from runner.measure.comparison import Comparison
from runner.measure.evidence import Baseline, Evidence
from runner.tensors.array import Array, of_values

U = 2.0**-24
CALIBRATED = Catalogue().choose("calibrated")


class Element(NamedTuple):
    actual: float
    golden: float
    baseline: float
    size: float
    sensitivity: float
    ulp: float
    rounded: float
    error: float


def mean(values):
    values = list(values)
    return math.fsum(values) / len(values) if values else 0.0


def rms(values):
    return math.sqrt(mean(value * value for value in values))


def sign(value):
    return (value > 0) - (value < 0)


def elements_of(subject):
    dtype, baseline, sensitivity = subject.dtype, subject.baseline(), subject.evidence.sensitivity()
    for i, (actual, golden) in enumerate(zip(subject.actual.values().tolist(), subject.golden.values().tolist())):  # noqa: B905
        ulp = 2.0 ** (math.frexp(max(abs(golden), dtype.tiny))[1] - 1 - dtype.mantissa)
        rounded = round(golden / ulp) * ulp
        slope = float(sensitivity.codes[i]) if sensitivity else abs(golden)
        second = float(baseline.values.read(i, i + 1)[0]) if baseline else rounded
        yield Element(actual, golden, second, max(slope, abs(golden)), slope, ulp, rounded, abs(actual - golden))


def typical_size(sizes):
    top, middle = max(sizes), 2 ** mean(math.log2(size) for size in sizes if size)
    higher = 2 ** mean(math.log2(size) for size in sizes if size >= middle / 2)
    ceiling = 16 * 2 ** mean(math.log2(size) for size in sizes if size >= higher / 2)
    if sum(0 < size <= top / 1024 for size in sizes) >= 2 and not any(top / 1024 < size < top / 8 for size in sizes):
        ceiling = min(ceiling, top / 1024)
    return rms(size for size in sizes if size <= ceiling)


def baseline_noise(elements, typical, eps, probed, dtype):
    narrow = eps > 256 * U
    cap = eps if narrow else 512 * U if probed else 4096 * U
    variances, peaks = [], []
    for one in elements:
        scale, error, least = max(one.size, typical), abs(one.baseline - one.golden), abs(one.rounded - one.golden)
        if error <= one.ulp + 32 * cap * scale:
            variances.append((error**2 - least**2) / scale**2)
            peaks.append((error - least) / scale)
    shown = max(math.sqrt(max(mean(variances), 0)), max(peaks, default=0) / 4)
    if shown > 4 * cap or len(peaks) < 0.9 * len(elements):
        return 0
    by_chance = min(cap / 8 / len(elements), 64 * shown + dtype.eps)
    return min(cap, shown + by_chance if narrow else shown if probed else 4 * shown)


def failed_checks(subject):
    elements, baseline, tiny = list(elements_of(subject)), subject.baseline(), subject.dtype.tiny
    n, distinct, probed = len(elements), len({one.golden for one in elements}), subject.evidence.fan_in() is not None
    if probed:
        terms, drift = max(subject.k, subject.evidence.fan_in()), subject.evidence.drift() or 0
    else:
        terms = subject.k if subject.k > 1 else 4096
        drift = terms / 8 if distinct == 1 and n > 1 else 4 * math.sqrt(terms) / n
    typical = typical_size([one.size for one in elements])
    shown = baseline_noise(elements, typical, baseline.eps if baseline else 0, probed, subject.dtype)
    relative = math.hypot(4 * U, U * max(math.sqrt(terms) / 4, drift / 2), shown)
    rows = n / terms if n >= 0.9 * terms else math.inf

    def noise(one):
        return relative * max(one.size, typical)

    def usual(one):
        return 2 * (1 + max(distinct / terms, 1) ** -0.5) * noise(one)

    def limit(one):
        return 3 * one.ulp + 64 * relative * one.size

    def lean(members, signed):
        return max(abs(mean(map(signed, members))), abs(mean(signed(one) * sign(one.golden) for one in members)))

    beyond = [one for one in elements if one.error > one.ulp / 2 + usual(one)]
    strays = len(beyond) * distinct / n
    ulps = 2.75 if strays >= max(8, distinct / 5) else 1.5
    if any(one.error > ulps * one.ulp + 8 * noise(one) for one in elements):
        yield "largest"
    if rms(one.error / (0.55 * one.ulp + usual(one)) for one in elements) > 1 + 2 / math.sqrt(distinct):
        yield "rms"
    bias = lean(elements, lambda one: (one.actual - one.rounded) / (one.ulp + 5 * usual(one)))
    if bias > 0.2 + max(1.5 / math.sqrt(distinct), 0.3 / math.sqrt(rows)):
        yield "bias"
    misrounded = sum(one.actual != one.rounded for one in elements if one.size >= typical or usual(one) < one.ulp)
    voters = beyond if rows >= 12 else [one for one in elements if one.error > usual(one) and one.actual]
    if (
        strays >= 16
        and len(beyond) >= misrounded / 10
        and lean(voters, lambda one: sign(one.actual - one.golden)) > 0.95
    ):
        yield "one_sided"

    suspects = [abs(one.golden) for one in elements if one.error > 3 * one.ulp + 256 * U * abs(one.golden)]
    gross = [limit(one) for one in elements if one.error > limit(one)]
    if probed and gross:
        least_suspect, least_gross = min(suspects), min(gross)
        below_suspects = sum(0 < abs(one.golden) < least_suspect for one in elements)
        below_gross = sum(bool(one.size and one.actual) and limit(one) < least_gross for one in elements)
        if below_suspects >= 100 * len(suspects) and below_gross >= 100 * len(gross):
            yield "isolated"

    zeroed = [one for one in elements if one.actual == 0 and abs(one.golden) >= 2 * one.ulp]
    lost = [one for one in zeroed if abs(one.golden) > 8 * relative * one.sensitivity]
    if all(abs(one.golden) < tiny for one in lost) and not any(0 < abs(one.actual) < tiny for one in elements):
        kept_just_above = any(tiny <= abs(one.actual) < 16 * tiny for one in elements)
        for one in lost:
            nearly_normal = abs(one.golden) >= tiny / 2
            if (one.baseline and (nearly_normal or tiny < U * U)) if baseline else nearly_normal and kept_just_above:
                yield "flushed"
                break


def random_subject(random, dtype):
    n = int(random.choice([1, 3, 40, 400]))
    golden = [
        random.normal(size=n),
        random.normal(3, 0.1, n),
        np.full(n, random.normal()),
        random.normal(size=n) * dtype.tiny ** random.uniform(0, 1.05, n),
        np.where(random.random(n) < 0.9, -3e4, random.normal(size=n)),
    ][random.integers(5)]
    level = random.choice([dtype.eps, 32 * U]) * 2 ** random.uniform(-4, 3)
    actual = [
        golden * (1 + level * random.normal(size=n)),
        golden * (1 + level),
        golden + level * random.normal(size=n),
        golden * np.where(np.arange(n) == 0, 1 + 30 * level, 1),
        golden * (np.abs(golden) >= dtype.tiny),
    ][random.integers(5)]
    known = {}
    if random.random() < 0.7:
        known["sensitivity"] = Array(np.abs(golden) * random.uniform(0, 3, n), FP64)
        known |= {"fan_in": float(random.choice([1, 20, 4000])), "drift": float(random.choice([0, 0, 300]))}
    if random.random() < 0.6:
        eps = random.choice([FP32.eps, dtype.eps])
        noisy = golden * (1 + eps * 2 ** random.uniform(-3, 4 if eps > FP32.eps else 13) * random.normal(size=n))
        known["baseline"] = Baseline(of_values(noisy.clip(-6e4, 6e4), dtype), float(eps))
    return Comparison(
        of_values(actual, dtype),
        Array(golden, FP64),
        dtype,
        dtype,
        int(random.choice([1, 1, 256])),
        evidence=Evidence(known),
    )


@pytest.mark.parametrize("dtype", [FP16, BF16, FP32], ids=str)
def test_the_formulas_fail_the_same_checks_as_the_slow_version(dtype):
    random, seen = np.random.default_rng(dtype.mantissa), Counter()
    for trial in range(500):
        subject = random_subject(random, dtype)
        failed = [check.name for check in judge(subject, CALIBRATED, None).checks if not check.passed]
        assert failed == list(failed_checks(subject)), trial
        seen.update(failed or ["none"])
    assert seen["none"] > 100
    assert {"largest", "rms", "bias", "one_sided", "flushed"} <= set(seen)
    assert "isolated" in seen or dtype is FP16
