"""The bundled standards against their slow twins, on both sides of each limit."""

import math
import zlib

import numpy as np
import pytest
from judged import PUBLISHED, judged, ones_but
from slow_standards import SLOW, nearest, slowly, ulp

SIZE = 18


def both(name, dtype, actual, golden, baseline, k=1):
    """The outcome of each check, on which the package and the slow twin must agree."""
    expected = slowly(name, dtype, actual, golden, baseline, k)
    verdict = judged(name, dtype, actual, golden, baseline, reduction=k, max_mismatches=0)
    assert {check.name: check.passed for check in verdict.checks} == expected, (dtype, str(verdict))
    assert verdict.passed == all(expected.values())
    return expected


def paths(random, dtype):
    """Each is a function from a distance to data whose error grows with it."""
    sizes = np.sort(2.0 ** np.concatenate([random.uniform(-24, -12, 4), random.uniform(-12, 5, SIZE - 5), [-math.inf]]))
    start = [nearest(value, dtype) + 0.0 for value in sizes * random.choice([-1, 1], SIZE)]
    noise = random.normal(0, random.choice([0, 1, 4]), SIZE)
    for moved in (slice(0, 1), slice(0, 5), slice(5, 14), slice(-1, None), slice(5, None), [random.integers(5, SIZE)]):
        direction = np.zeros(SIZE)
        direction[moved] = (np.maximum(sizes, 2**-20) * random.uniform(0.5, 1, SIZE))[moved]
        direction *= random.choice([-1, 1], SIZE)

        def baseline(golden):
            return [nearest(g + off * ulp(g, dtype) / 2, dtype) for g, off in zip(golden, noise, strict=True)]

        def actual_moves(distance, direction=direction):
            largest = 448 if dtype == "e4m3" else 57344
            actual = (start + distance * direction).clip(-largest, largest).tolist()
            return [nearest(value, dtype) for value in actual], start, baseline(start)

        def golden_moves(distance, direction=direction):
            golden = (start + distance * direction).clip(-128, 128).tolist()
            return start, golden, baseline(golden)

        yield actual_moves
        yield golden_moves


def test_every_published_standard_has_a_slow_twin():
    assert sorted(SLOW) == PUBLISHED


@pytest.mark.parametrize("name", PUBLISHED)
def test_agrees_with_its_slow_twin_on_both_sides_of_each_limit(name):
    random = np.random.default_rng(zlib.crc32(name.encode()))
    for dtype in SLOW[name][1]:
        crossed, checks = set(), set()
        for path in paths(random, dtype):
            k = int(random.choice([1, 7, 2047, 2048]))
            near = both(name, dtype, *path(0), k)
            checks |= near.keys()
            for check in near:
                far = next((e for e in (0, 24) if not slowly(name, dtype, *path(2.0**e), k)[check]), None)
                if far is None or not near[check]:
                    continue
                low, high = -60, far
                for _ in range(18):
                    middle = (low + high) / 2
                    holds = slowly(name, dtype, *path(2.0**middle), k)[check]
                    low, high = (middle, high) if holds else (low, middle)
                sides = [both(name, dtype, *path(2.0**exponent), k)[check] for exponent in (low, high)]
                crossed |= {check} if sides == [True, False] else set()
        assert crossed, dtype
        if dtype == "fp32":
            assert crossed == checks


@pytest.mark.parametrize(
    ("name", "dtype", "size", "most", "wrong"),
    [
        ("small-value", "fp16", 3000, 2, 2),
        ("small-value", "fp16", 3001, 3, 2),
        ("small-value", "bf16", 2000, 1, 2),
        ("small-value", "fp32", 10000, 0, 2),
        ("small-value", "fp32", 10001, 1, 2),
        ("cann-mixed", "fp16", 700, 7, 1.0625),
        ("cann-mixed", "fp16", 699, 6, 1.0625),
        ("cann-mixed-b", "fp32", 100, 1, 1 + 2**-7),
        ("isclose", "fp16", 1000, 1, 2),
        ("isclose", "fp16", 999, 0, 2),
        ("isclose", "fp32", 10000, 1, 2),
        ("one-step", "e4m3", 1000, 1, 2),
        ("one-step", "e5m2", 999, 0, 2),
        ("one-step", "fp16", 1000, 0, 2),
        ("ulp", "fp16", 2000, 1, 2),
        ("ulp", "fp16", 2001, 2, 2),
        ("ulp", "bf16", 1024, 3, 2),
        ("ulp", "fp32", 100, 4, 2),
        ("ulp", "e4m3", 1001, 1, 2),
        ("thousandth", "fp32", 3000, 3, 2),
        ("thousandth", "fp32", 2999, 2, 2),
        ("torch-npu", "fp16", 2000, 2, 2),
        ("torch-npu", "fp32", 10000, 1, 2),
        ("torch-npu", "bf16", 2000, 0, 2),
    ],
)
def test_the_share_of_bad_elements_ends_exactly_where_the_source_says(name, dtype, size, most, wrong):
    ones = [1.0] * size
    for count in (most, most + 1):
        assert all(both(name, dtype, ones_but(size, count, wrong).tolist(), ones, ones).values()) == (count == most)


@pytest.mark.parametrize(
    ("standard", "dtype", "actual", "golden", "passes"),
    [
        ("catlass", "fp16", 1 + 2**-8, 1, True),
        ("catlass", "bf16", 2 + 2**-6, 2, True),
        ("cann-mixed", "fp16", 1 + 2**-8, 1, True),
        ("cann-mixed-b", "fp32", 1 + 2**-12, 1, True),
        ("msprobe-threshold", "fp16", 2**-16, 0, True),
        ("msprobe-threshold", "fp16", 2**-10 + 2**-16, 2**-10, True),  # the region's end is small
        ("tensile", "e5m2", 2, 1, False),
        ("ulp", "fp16", 1 + 2**-10, 1, True),
        ("flash-attention", "fp16", 1 + 2**-10, 1, True),
        ("cann-relative", "e4m3", 2**-9, 0, False),
        ({"small-value": {"rtol": 0.25}}, "fp32", 1.25, 1, True),
        ({"small-value": {"small_value": 1, "small_value_atol": 1}}, "fp32", 1.25, 1, False),  # the end is normal
        ({"small-value-benchmark": {"small_value": 1, "small_value_atol": 1}}, "fp32", 1.25, 1, True),
        ({"cann-l1": {"small_value": 1}}, "fp32", 1.25, 1, False),
        ({"thousandth": {"rtol": 0.25, "guard": 0}}, "fp32", 1.25, 1, False),
        ({"tensile-rms": {"threshold": 0.5}}, "fp32", 2, 1, True),
    ],
)
def test_a_value_exactly_at_a_limit_gets_the_strictness_of_the_source(standard, dtype, actual, golden, passes):
    assert judged(standard, dtype, [actual], [golden]).status == ("pass" if passes else "fail")
