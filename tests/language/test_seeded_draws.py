import math

import numpy as np
import pytest
import torch

from runner.dtypes import DTYPES, FP32, FP64
from runner.errors import BadInput
from runner.tensors.draws import Draws

MANY = 200_000
CALLS = [
    ("normal", (0, 1)),
    ("uniform", (-1, 1)),
    ("integers", (0, 99)),
    ("bernoulli", (0.5,)),
    ("distinct", (0, 999)),
    ("partition", (500,)),
    ("outliers", (1.0, 0.3, 9)),
]


def draws(*shape, dtype=FP32, seed=0):
    return Draws(seed, shape, dtype)


def distance_from_uniform(shares):
    """Kolmogorov's statistic, which a right sample takes past 1.95 once in a thousand seeds."""
    return np.abs(np.sort(shares) - (np.arange(len(shares)) + 0.5) / len(shares)).max() * math.sqrt(len(shares))


@pytest.mark.parametrize(("name", "arguments"), CALLS)
def test_a_draw_has_the_shape_of_its_input_and_follows_its_seed(name, arguments):
    first, again, other = (getattr(draws(5, 7, seed=seed), name)(*arguments) for seed in (1, 1, 2))
    assert first.shape == (5, 7)
    assert np.array_equal(first, again)
    assert not np.array_equal(first, other)


@pytest.mark.parametrize("shape", [(), (0,), (3, 0)])
@pytest.mark.parametrize(("name", "arguments"), [call for call in CALLS if call[0] != "partition"])
def test_scalars_and_empty_inputs_can_be_drawn(name, arguments, shape):
    assert getattr(draws(*shape), name)(*arguments).shape == shape


@pytest.mark.parametrize("dtype", [FP32, FP64])
def test_normal_has_the_right_shape_tails_and_no_pattern(dtype):
    unit = (draws(MANY, dtype=dtype).normal(3, 2).astype(float) - 3) / 2
    assert distance_from_uniform(torch.special.ndtr(torch.from_numpy(unit)).numpy()) < 1.95
    assert 60 < np.count_nonzero(np.abs(unit) > 3.5) < 130  # 93 are expected
    assert all(abs(np.mean(unit[lag:] * unit[:-lag])) < 0.01 for lag in (1, 2, 1 << 15))


@pytest.mark.parametrize("dtype", [FP32, FP64])
def test_uniform_fills_its_range(dtype):
    values = draws(MANY, dtype=dtype).uniform(-2, 6)
    assert values.min() >= -2 and values.max() <= 6
    assert distance_from_uniform((values.astype(float) + 2) / 8) < 1.95


@pytest.mark.parametrize("dtype", [FP32, FP64])
def test_uniform_can_span_the_whole_format(dtype):
    values = draws(1000, dtype=dtype).uniform(dtype.lowest, dtype.largest)
    assert np.isfinite(values).all() and values.min() < dtype.lowest / 2 and values.max() > dtype.largest / 2


def test_fp64_data_uses_the_bits_that_float32_lacks():
    values = draws(100, dtype=FP64).normal()
    assert (values != values.astype(np.float32)).all()


def test_complex_data_has_two_independent_parts():
    values = draws(MANY, dtype=DTYPES["complex64"]).normal()
    assert np.allclose(np.cov(values.real, values.imag), np.eye(2), atol=0.02)


def test_integers_include_both_ends_evenly():
    found, counts = np.unique(draws(MANY).integers(-2, 2), return_counts=True)
    assert found.tolist() == [-2, -1, 0, 1, 2]
    assert np.allclose(counts / MANY, 0.2, atol=0.005)


@pytest.mark.parametrize("top", [2**63 - 1, 2**64 - 1])
def test_integers_are_exact_at_the_top_of_64_bits(top):
    assert set(draws(99).integers(top - 1, top).tolist()) == {top - 1, top}


@pytest.mark.parametrize("p", [0, 0.25, 1])
def test_bernoulli_has_its_density(p):
    assert draws(MANY).bernoulli(p).mean() == pytest.approx(p, rel=0.02 if p < 1 else 0)


def test_distinct_repeats_nothing_overall_or_along_an_axis():
    assert sorted(draws(3, 4).distinct(5, 16).flat) == list(range(5, 17))
    for along in (0, 1, -1):
        lines = np.moveaxis(draws(6, 6, 6).distinct(0, 5, along), along, -1).reshape(-1, 6)
        assert (np.sort(lines) == np.arange(6)).all()
        assert len(np.unique(lines, axis=0)) > 30


def test_distinct_needs_no_memory_for_the_values_that_it_passes_over():
    assert len(set(draws(50).distinct(0, 2**60).tolist())) == 50


def test_partition_adds_up_and_has_empty_parts():
    parts = draws(500, 4).partition(9)
    assert (parts.sum(-1) == 9).all() and parts.min() == 0
    assert np.allclose(parts.mean(0), 9 / 4, atol=0.4)
    assert draws(1).partition(9).tolist() == [9]


@pytest.mark.parametrize(("size", "share", "count"), [(5000, 0.001, 5), (10, 0.001, 1), (10, 0, 0), (100, 0.29, 29)])
def test_outliers_scale_just_their_share(size, share, count):
    before = np.ones(size)
    assert sorted(draws(size).outliers(before, share, 1000)) == [1] * (size - count) + [1000] * count
    assert (before == 1).all()


def test_special_values_go_to_both_ends_and_in_between():
    first, last, between = draws().places_for(2, 50).tolist()
    assert (first, last) == ([0, 1], [49, 48])
    assert len(set(between)) == 2 and all(2 <= place < 48 for place in between)
    assert draws().places_for(2, 3).tolist() == [[0, 1]]


@pytest.mark.parametrize(
    ("name", "arguments", "word"),
    [
        ("normal", (0, -1), "negative"),
        ("normal", (math.nan, 1), "finite"),
        ("uniform", (2, 1), "swap"),
        ("uniform", (0, 1e39), "beyond"),
        ("integers", (0.5, 2), "whole"),
        ("bernoulli", (1.5,), "probability"),
        ("distinct", (0, 2), "only 3 values for 4"),
        ("distinct", (0, 9, 1), "along=1"),
        ("partition", (-1,), "0 or more"),
        ("outliers", (1.0, 2), "share"),
        ("places_for", (5, 4), "do not fit"),
    ],
)
def test_a_draw_says_what_is_wrong_with_its_arguments(name, arguments, word):
    with pytest.raises(BadInput, match=word):
        getattr(draws(4), name)(*arguments)


def test_every_draw_works_from_a_case_and_may_use_earlier_inputs(run_cases):
    (record,) = run_cases("""
        op: x * 1
        inputs:
          parts: {shape: [4], dtype: int64, values: partition(20)}
          rest: {shape: [3], dtype: int64, values: "partition(parts.max())"}
          order: {shape: [2, 20], dtype: int64, values: "distinct(0, parts.sum() - 1, along=1)"}
          mask: {shape: [50], dtype: bool, values: ~bernoulli(0)}
          x: {shape: [50], values: "outliers(uniform(1, 2), 0.1, 100) + normal(0, 0) + integers(0, 0)"}
        assert:
          - parts.sum() == 20 and rest.sum() == parts.max()
          - (order.sort(1).values == arange(20)).all()
          - mask.all() and (got.out >= 100).sum() == 5
        standard: exact
        """)
    assert record["status"] == "pass", record["message"]
