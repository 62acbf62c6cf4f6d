"""The `torch` standard against torch.testing.assert_close itself."""

from math import inf, nan

import pytest
from slow_standards import TORCH

import runner
from runner.dtypes import find_dtype
from runner.tensors.torch_bridge import torch

BITS = {torch.float16: torch.int16, torch.bfloat16: torch.int16, torch.float32: torch.int32, torch.float64: torch.int64}


def torch_accepts(actual, golden, **options):
    try:
        torch.testing.assert_close(actual, golden, equal_nan=True, **options)
    except AssertionError:
        return False
    return True


def assert_same_elements_are_close(actual, golden, standard, rtol, atol):
    close = torch.isclose(actual, golden, rtol, atol, equal_nan=True)
    assert 0.1 < close.double().mean() < 0.9
    assert runner.compare(actual[close], golden[close], standard, allow="wide-allowance").passed
    assert runner.compare(actual[~close], golden[~close], standard).mismatches == (~close).sum()
    return close


@pytest.mark.parametrize("dtype", BITS)
@pytest.mark.parametrize("override", [{}, {"rtol": 0.3, "atol": 0.007}, {"rtol": 0, "atol": 0.1}])
def test_the_values_on_both_sides_of_the_limit(dtype, override):
    generator = torch.Generator().manual_seed(0)
    golden = torch.randn(4000, generator=generator, dtype=torch.float64)
    golden = (golden * 2.0 ** torch.randint(-26, 13, (4000,), generator=generator)).to(dtype)
    rtol, atol = override.values() or TORCH[find_dtype(dtype).name]
    limit = atol + rtol * golden.double().abs()
    edges = torch.cat([golden.double() + limit, golden.double() - limit]).to(dtype)
    actual = torch.cat([(edges.view(BITS[dtype]) + step).view(dtype) for step in (-2, -1, 0, 1, 2)])
    golden = golden.repeat(10)
    close = assert_same_elements_are_close(actual, golden, {"torch": override}, rtol, atol)
    assert torch_accepts(actual[close], golden[close], **override)
    assert not any(
        torch_accepts(a, g, **override) for a, g in zip(actual[~close][::97], golden[~close][::97], strict=True)
    )


@pytest.mark.parametrize(("dtype", "part"), [(torch.complex64, "fp32"), (torch.complex128, "fp64")])
def test_complex_numbers_are_compared_by_modulus(dtype, part):
    golden, noise = torch.randn(2, 5000, generator=torch.Generator().manual_seed(0), dtype=dtype)
    rtol, atol = TORCH[part]
    assert_same_elements_are_close(golden + noise * (atol + rtol * golden.abs()), golden, "torch", rtol, atol)


@pytest.mark.parametrize("dtype", [*BITS, torch.float8_e5m2])
def test_every_pair_of_special_values(dtype):
    largest = torch.finfo(dtype).max
    values = torch.tensor([0.0, -0.0, 1, 1.25, nan, inf, -inf, largest, -largest], dtype=torch.float64).to(dtype)
    for actual in values.split(1):
        for golden in values.split(1):
            assert runner.compare(actual.clone(), golden, "torch").passed == torch_accepts(actual, golden), (
                actual,
                golden,
            )


def test_every_pair_of_special_complex_values():
    values = torch.tensor([complex(real, imag) for real in (1, nan, inf) for imag in (1, 2, nan, -inf)])
    for actual in values:
        for golden in values:
            assert runner.compare(actual.clone(), golden, "torch").passed == torch_accepts(actual, golden), (
                actual,
                golden,
            )
