from fractions import Fraction
from math import inf, nan

import en_dtypes
import ml_dtypes
import numpy as np
import pytest
from numpy.testing import assert_array_equal

from runner.dtypes import DTYPES, dtype_named
from runner.errors import BadInput
from runner.tensors import formats
from runner.tensors.coerce import as_array

REFERENCES = [
    ("fp16", np.float16),
    ("bf16", ml_dtypes.bfloat16),
    *((name, getattr(ml_dtypes, name)) for name in DTYPES if name.startswith("float8")),
    ("e8m0", ml_dtypes.float8_e8m0fnu),
    ("e8m0", en_dtypes.float8_e8m0),
    ("hifloat8", en_dtypes.hifloat8),
    ("fp4_e2m1", ml_dtypes.float4_e2m1fn),
    ("fp4_e2m1", en_dtypes.float4_e2m1),
    ("fp4_e1m2", en_dtypes.float4_e1m2),
    ("int4", ml_dtypes.int4),
    ("uint4", ml_dtypes.uint4),
]
SMALL_FLOATS = [dtype for dtype in DTYPES.values() if dtype.kind == "float" and dtype.bits <= 16]
INTEGERS = [dtype for dtype in DTYPES.values() if dtype.kind == "integer"]

pytestmark = pytest.mark.filterwarnings("ignore:invalid value encountered in cast")


def all_codes(dtype):
    return np.arange(2**dtype.bits).astype(f"u{dtype.itemsize}")


def finite_values(dtype):
    return np.unique(formats.table(dtype)[np.isfinite(formats.table(dtype))])


def assert_same(ours, theirs):
    assert_array_equal(ours, theirs)
    assert_array_equal(np.signbit(ours)[ours == 0], np.signbit(theirs)[ours == 0])


@pytest.mark.parametrize(("name", "reference"), REFERENCES)
def test_every_code_has_the_references_value_and_encodes_back(name, reference):
    dtype = DTYPES[name]
    codes = all_codes(dtype)
    expected = codes.view(reference).astype(np.float32).astype(np.float64)
    assert_same(formats.decode(codes.view(dtype.carrier), dtype), expected)
    assert as_array(codes.view(reference)).dtype is dtype
    assert_same(as_array(codes.view(reference)).values(), expected)
    again, number = formats.encode(expected, dtype).view(codes.dtype), ~np.isnan(expected)
    assert_array_equal(again[number], codes[number])
    assert np.isnan(expected[again[~number]]).all()


@pytest.mark.parametrize(("name", "reference"), [pair for pair in REFERENCES if DTYPES[pair[0]].inexact])
def test_rounding_agrees_with_the_reference_at_and_beside_every_tie(name, reference):
    dtype = DTYPES[name]
    values = finite_values(dtype)
    ties = ((values[1:] + values[:-1]) / 2).astype(np.float32)
    points = np.concatenate([np.nextafter(ties, np.float32(-inf)), ties, np.nextafter(ties, np.float32(inf))])
    mode = "floor" if reference is en_dtypes.float8_e8m0 else None  # it keeps the exponent and drops the rest
    expected = points.astype(reference).astype(np.float32)
    assert_array_equal(formats.round_to(points.astype(float), dtype, mode), expected)


@pytest.mark.parametrize("dtype", SMALL_FLOATS, ids=str)
def test_rounding_from_float64_happens_once(dtype):
    """Through float32, a value a hair beside a tie would become the tie."""
    values = finite_values(dtype)
    ties = (values[1:] + values[:-1]) / 2
    for side, expected in ((-inf, values[:-1]), (inf, values[1:])):
        beside = np.nextafter(ties, side)
        assert_array_equal(formats.round_to(beside, dtype), expected)
        assert_array_equal(formats.decode(formats.encode(beside, dtype), dtype), expected)


def test_fp32_rounds_as_the_processor_does():
    random = np.random.default_rng(0)
    values = random.normal(size=20000) * 2.0 ** random.integers(-160, 135, 20000)
    with np.errstate(over="ignore"):
        assert_same(formats.round_to(values, DTYPES["fp32"]), values.astype(np.float32))


def test_hifloat32_rounds_off_thirteen_bits_with_ties_away_from_zero():
    bits = np.random.default_rng(0).integers(0, 0x7F7FF000, 20000).astype(np.uint32)
    bits[::2] = bits[::2] & 0xFFFFE000 | 0x1000
    bits[::3] |= 0x80000000
    expected = ((bits + 0x1000) & 0xFFFFE000).view(np.float32)
    assert_same(formats.round_to(bits.view(np.float32).astype(float), DTYPES["hifloat32"]), expected)


@pytest.mark.parametrize("dtype", SMALL_FLOATS, ids=str)
def test_directed_modes_pick_the_neighbour_on_their_side(dtype):
    values = finite_values(dtype)
    low, high = values[:-1], values[1:]
    between, ties = low + (high - low) / 4, (low + high) / 2
    for mode, points, expected in [
        ("floor", between, low),
        ("ceil", between, high),
        ("zero", between, np.where(between > 0, low, high)),
        ("away", ties, np.where(ties > 0, high, low)),
    ]:
        assert_array_equal(formats.round_to(points, dtype, mode), expected, err_msg=mode)
        assert_array_equal(formats.round_to(values, dtype, mode), values, err_msg=mode)


@pytest.mark.parametrize(
    ("name", "value", "options", "expected"),
    [
        ("fp16", 65519.99, {}, 65504),
        ("fp16", 65520, {}, inf),
        ("fp16", -1e300, {}, -inf),
        ("fp16", 1e6, {"saturate": True}, 65504),
        ("fp16", 1e6, {"mode": "zero"}, 65504),
        ("fp16", -1e6, {"mode": "ceil"}, -65504),
        ("fp16", 1e6, {"mode": "ceil"}, inf),
        ("fp16", inf, {"mode": "zero"}, inf),
        ("fp16", 1 + 2**-20, {"mode": "odd"}, 1 + 2**-10),
        ("bf16", 1.7e308, {}, inf),
        ("fp64", inf, {}, inf),
        ("e4m3", 464, {}, 448),
        ("e4m3", 465, {}, nan),
        ("e4m3", -inf, {"saturate": True}, -448),
        ("e4m3fnuz", 248, {}, nan),
        ("hifloat8", 40959, {}, 32768),
        ("hifloat8", 40960, {}, inf),
        ("hifloat8", 2**-23, {}, 2**-22),
        ("e8m0", 0, {}, nan),
        ("e8m0", 2**-200, {}, 2**-127),
        ("fp4_e2m1", 100, {}, 6),
        ("fp4_e1m2", -inf, {}, -1.75),
        ("int8", 2.5, {}, 2),
        ("int8", 300, {}, 127),
        ("bool", 0.25, {}, 1),
    ],
)
def test_the_ends_of_the_range(name, value, options, expected):
    assert_array_equal(formats.round_to(np.array([value], float), dtype_named(name), **options), [expected])


@pytest.mark.parametrize("dtype", SMALL_FLOATS, ids=str)
def test_ulp_is_the_gap_to_the_next_value_and_rank_counts_the_values(dtype):
    values = finite_values(dtype)
    assert_array_equal(np.diff(formats.rank(values, dtype)), 1)
    sizes = values[values >= 0]
    assert_array_equal(formats.ulp(sizes[:-1], dtype), np.diff(sizes))


def test_neighbours_in_fp64_are_one_rank_apart():
    values = np.array([0, 5e-324, 1e-310, 1, -3.7, 1e308])
    fp64 = DTYPES["fp64"]
    assert_array_equal(formats.rank(np.nextafter(values, inf), fp64) - formats.rank(values, fp64), 1)


@pytest.mark.parametrize("dtype", INTEGERS, ids=str)
def test_integers_keep_their_extremes_exactly(dtype):
    extremes = [dtype.lowest, dtype.largest - 1, dtype.largest]
    values = formats.decode(formats.encode(np.array(extremes, "i8" if dtype.lowest else "u8"), dtype), dtype)
    assert [Fraction(*value.as_integer_ratio()) for value in values] == extremes
    with pytest.raises(BadInput, match="does not fit"):
        formats.encode(np.array([2.0 * (dtype.largest + 1)]), dtype)


@pytest.mark.parametrize(("name", "value"), [("int8", nan), ("fp4_e2m1", nan), ("fp16", 1j)])
def test_a_value_that_a_format_cannot_hold_is_refused(name, value):
    with pytest.raises(BadInput, match=name):
        formats.encode(np.array([value]), DTYPES[name])


def test_complex32_is_pairs_of_fp16():
    values = np.array([[1 + 2j, complex(inf, -0.1)]])
    codes = formats.encode(values, DTYPES["complex32"])
    assert_array_equal(codes.view(np.float16), np.array([[1, 2, inf, -0.1]], np.float16))
    assert_array_equal(formats.decode(codes, DTYPES["complex32"]), [[1 + 2j, complex(inf, np.float16(-0.1))]])


def test_the_first_nibble_is_the_low_one_and_an_odd_count_is_padded():
    packed = formats.pack_nibbles(formats.encode(np.array([1, -2, 7]), DTYPES["int4"]))
    assert packed.tolist() == [0xE1, 0x07]
    assert formats.unpack_nibbles(packed).tolist() == [1, 14, 7, 0]


def test_an_unknown_mode_gets_a_suggestion():
    with pytest.raises(BadInput, match="did you mean 'even'"):
        formats.round_to(np.ones(1), DTYPES["fp16"], "evne")
