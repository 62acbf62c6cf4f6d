"""Each bundled standard again, an element at a time in plain Python. It shares no code or table with the package.

A standard here takes finite values, and gives the outcome of each check by name.
"""

import math
from dataclasses import dataclass

# Mantissa bits and the least exponent.
FORMATS = {
    "fp64": (52, -1022),
    "fp32": (23, -126),
    "fp16": (10, -14),
    "bf16": (7, -126),
    "hifloat32": (10, -126),
    "e4m3": (3, -6),
    "e5m2": (2, -14),
}


def ulp(value, dtype):
    bits, least = FORMATS[dtype]
    return math.ldexp(1, max(math.frexp(value)[1] - 1 if value else least, least) - bits)


def nearest(value, dtype):
    gap = ulp(value, dtype)
    steps = abs(value) / gap
    return math.copysign((math.floor(steps + 0.5) if dtype == "hifloat32" else round(steps)) * gap, value)


@dataclass
class Element:
    a: float
    g: float
    b: float
    r: float  # the rounded golden

    def __post_init__(self):
        self.d, self.db = abs(self.a - self.g), abs(self.b - self.g)


def top(values):
    return max(values, default=0.0)


def mean(values):
    values = list(values)
    return math.fsum(values) / len(values) if values else 0.0


def rms(values):
    return math.sqrt(mean(value * value for value in values))


def eps(dtype):
    return ulp(1.0, dtype)


def powers(**exponents):
    return {dtype: 2.0**exponent for dtype, exponent in exponents.items()}


T = powers(fp16=-10, bf16=-7, fp32=-13, fp64=-13, hifloat32=-11, e4m3=-3, e5m2=-2)
S = powers(fp16=-11, bf16=-8, fp32=-14, fp64=-14, hifloat32=-12, e4m3=-4, e5m2=-3)
E = powers(fp16=-16, bf16=-16, fp32=-30, fp64=-30, hifloat32=-28, e4m3=-6, e5m2=-5)
Z = powers(fp16=-5, bf16=-3, fp32=-8, fp64=-8, hifloat32=-8, e4m3=-1, e5m2=0)
TRITON = {"fp32": (1e-6, 1e-6, 1e-9, 10000), "fp16": (1e-3, 1e-3, 1e-5, 1000), "bf16": (4e-3, 1e-3, 1e-5, 1000)}
TENSILE = {"fp16": 0.01, "bf16": 0.1, "e4m3": 0.125, "e5m2": 0.25, "fp32": 1e-4, "fp64": 1e-12}
TORCH = {"fp16": (1e-3, 1e-5), "bf16": (0.016, 1e-5), "fp32": (1.3e-6, 1e-5), "fp64": (1e-7, 1e-7)}
MSPROBE = {  # S, rtol, atol, the ratios' floor, and the guard of the denominator
    "fp16": (2**-10, 2**-10, 2**-16, 2**-11, 2**-52),
    "bf16": (2**-10, 2**-8, 2**-16, 2**-8, 2**-8),
    "fp32": (2**-20, 2**-20, 2**-30, 2**-14, 2**-52),
    "fp64": (2**-20, 2**-20, 2**-30, 2**-14, 2**-52),
}


def small_value(xs, dtype, k):
    rtol, small, atol, one_in = TRITON[dtype]
    bad = [x for x in xs if (x.d > atol if abs(x.g) < small else x.d / abs(x.g) > rtol)]
    return {
        "mismatches": not bad or len(bad) * one_in < len(xs),
        "outliers": all(x.d <= 100 * max(top(abs(y.g) for y in xs), small) for x in bad),
    }


def small_value_benchmark(xs, dtype, k):
    _, limit, atol, _ = TRITON[dtype]
    normal, small = [x for x in xs if abs(x.g) > limit], [x for x in xs if abs(x.g) <= limit]
    ours, theirs = [x.d / abs(x.g) for x in normal], [x.db / abs(x.g) for x in normal]
    floor = top(ulp(x.g, dtype) for x in normal) / math.sqrt(len(normal) or 1)
    return {
        "max_relative": top(ours) <= 10 * max(top(theirs), eps(dtype)),
        "sum_relative": sum(ours) <= 2 * max(sum(theirs), eps(dtype)),
        "rmse": rms(x.d for x in normal) <= 2 * max(rms(x.db for x in normal), floor),
        "small_values": sum(x.d > atol for x in small) <= 2 * sum(x.db > atol for x in small),
    }


def ratios(xs, dtype, mare, mere, rmse):
    """The baseline counts as having one element an ulp off, at least."""
    ours, theirs = [x.d / (abs(x.g) + 1e-7) for x in xs], [x.db / (abs(x.g) + 1e-7) for x in xs]
    n = len(xs) or 1
    floor = top(ulp(x.g, dtype) for x in xs) / math.sqrt(n)
    return {
        "mare": top(ours) <= mare * max(top(theirs), eps(dtype)),
        "mere": mean(ours) <= mere * max(mean(theirs), eps(dtype) / n),
        "rmse": rms(x.d for x in xs) <= rmse * max(rms(x.db for x in xs), floor),
    }


def benchmark(xs, dtype, k):
    return ratios(xs, dtype, 5, 1.5, 1.5)


def cann_level(*limits):
    def standard(xs, dtype, k):
        small = [x for x in xs if abs(x.g) < S[dtype]]
        ours, theirs = sum(x.d > E[dtype] for x in small), sum(x.db > E[dtype] for x in small)
        normal = [x for x in xs if abs(x.g) >= S[dtype]]
        return ratios(normal, dtype, *limits) | {"small_values": ours / max(theirs, 1) <= 2}

    return standard


def catlass(xs, dtype, k):
    r = {"fp16": 2**-8, "bf16": 2**-7, "fp32": 2**-13}[dtype] * (1 if k < 2048 else 2)
    floor, largest = 2**-8 if dtype == "bf16" else 1, top(abs(x.g) for x in xs)
    return {
        "relative": all(x.d <= r * max(floor, abs(x.g)) for x in xs),
        "signal": all(x.d <= (max(largest / 4, ulp(largest, dtype)) if largest else floor) for x in xs),
    }


def cann_mixed(rtol, atol, cap):
    def standard(xs, dtype, k):
        column = "fp32" if dtype == "fp64" else dtype
        good = sum(x.d <= atol[column] + rtol[column] * abs(x.g) for x in xs)
        return {
            "matched": 100 * good >= 99 * len(xs),
            "cap": all(x.d <= max(cap[column], 32 * ulp(x.r, dtype)) for x in xs),
        }

    return standard


def cann_relative(xs, dtype, k):
    relative = [x.d / max(abs(x.g) + 1e-7, 2.0 ** FORMATS[dtype][1]) for x in xs]
    return {"mare": top(relative) < 10 * T[dtype], "mere": mean(relative) < T[dtype]}


def cann_bench(xs, dtype, k):
    t, s = T[dtype], S[dtype]

    def relative(region, side):
        return [abs(getattr(x, side) - x.r) / (abs(x.r) + 1e-7) for x in region]

    def plainly(region):
        return mean(relative(region, "a")) < t and top(relative(region, "a")) < 10 * t

    small, cancelled, normal = [], [], []
    for x in xs:
        (small if abs(x.r) < s else cancelled if max(abs(x.r), abs(x.a)) < Z[dtype] else normal).append(x)
    ours, theirs = relative(normal, "a"), relative(normal, "b")
    off = {side: sum(abs(getattr(x, side) - x.r) > E[dtype] for x in small) for side in "ab"}
    far = {side: sum(value > 10 * t for value in relative(cancelled, side)) for side in "ab"}
    checks = {
        "normal": plainly(normal)
        or (top(ours) <= 5 * max(top(theirs), s) and mean(ours) <= 1.5 * max(mean(theirs), s)),
        "small_values": off["a"] <= 2 * max(off["b"], 1),
        "cancellation": far["a"] <= 2 * max(far["b"], 1),
    }
    return dict.fromkeys(checks, True) if plainly(xs) else checks


def isclose(xs, dtype, k):
    rtol, one_in = (1e-3, 1000) if dtype in ("fp16", "bf16") else (1e-4, 10000)
    return {"mismatches": one_in * sum(x.d > 1e-8 + rtol * abs(x.g) for x in xs) <= len(xs)}


def cosine(xs, dtype, k):
    norms = math.hypot(*(x.a for x in xs)) * math.hypot(*(x.g for x in xs))
    alike = norms > 0 and 1 - math.fsum(x.a * x.g for x in xs) / norms <= 0.01
    return {"distance": alike or all(x.a == x.r for x in xs)}


def one_step(xs, dtype, k):
    def neighbours(x):
        low, high = sorted((x.a, x.r))
        return high - low <= ulp(min(abs(low), abs(high)), dtype) and (low == high or low >= 0 or high <= 0)

    bad = sum(not neighbours(x) for x in xs)
    return {"mismatches": 1000 * bad <= len(xs) if dtype in ("e4m3", "e5m2") else not bad}


def tensile(xs, dtype, k):
    return {"difference": all(x.a == x.r or abs(x.a - x.r) < TENSILE[dtype] * (abs(x.a) + abs(x.r) + 1) for x in xs)}


def tensile_rms(xs, dtype, k):
    largest = top(max(abs(x.a), abs(x.r), 2.0**-1022) for x in xs)
    return {"rms": rms(x.a - x.r for x in xs) / largest <= TENSILE[dtype]}


def msprobe_threshold(xs, dtype, k):
    small, rtol, atol, _, guard = MSPROBE[dtype]
    return {
        "relative": all(x.d / (abs(x.g) + guard) <= rtol for x in xs if abs(x.g) > small),
        "small_values": all(x.d <= atol for x in xs if abs(x.g) <= small),
    }


def msprobe_benchmark(xs, dtype, k):
    limit, _, atol, floor, guard = MSPROBE[dtype]
    normal, small = [x for x in xs if abs(x.g) > limit], [x for x in xs if abs(x.g) <= limit]
    ours, theirs = [x.d / (abs(x.g) + guard) for x in normal], [x.db / (abs(x.g) + guard) for x in normal]
    return {
        "mare": top(ours) / max(top(theirs), floor) <= 10,
        "mere": mean(ours) / max(mean(theirs), floor) <= 2,
        "rmse": rms(x.d for x in normal) / max(rms(x.db for x in normal), floor) <= 2,
        "small_values": mean(x.d > atol for x in small) / max(mean(x.db > atol for x in small), floor) <= 2,
    }


def ulps(xs, dtype, k):
    far, one_in = (32, 20) if dtype == "fp32" else (1, 1000)
    ours, theirs = [x.d / ulp(x.g, dtype) for x in xs], [x.db / ulp(x.g, dtype) for x in xs]
    share, other = mean(u > far for u in ours), mean(u > far for u in theirs)
    like_baseline = dtype in MSPROBE and share / max(other, MSPROBE[dtype][3]) < 1
    few = one_in * sum(u > far for u in ours) < len(xs)
    return {"ulps": (dtype == "fp32" and mean(ours) < 64) or few or like_baseline}


def thousandth(xs, dtype, k):
    guard = 2**-8 if dtype == "bf16" else 2**-52
    return {"matched": 1000 * sum(x.d / (abs(x.g) + guard) < 0.001 for x in xs) >= 999 * len(xs)}


def close_as_torch(xs, dtype, rtol, atol):
    """Each step is in the tensor's dtype, but a scalar factor keeps float32's precision."""

    def close(x):
        if dtype not in TORCH:
            return abs(x.a - x.r) <= atol + rtol * abs(x.r)
        relative = nearest((rtol if dtype == "fp64" else nearest(rtol, "fp32")) * abs(x.r), dtype)
        return nearest(abs(x.a - x.r), dtype) <= nearest(nearest(atol, dtype) + relative, dtype)

    return {"close": all(map(close, xs))}


def torch_npu(xs, dtype, k):
    if dtype == "bf16":
        return {"mismatches": all(abs(x.a - x.r) <= 1e-3 + 1e-3 * abs(x.r) for x in xs)}
    one_in, least = (1000, 6e-8) if dtype == "fp16" else (10000, 1e-9)
    sizes = [(abs(x.a - x.r), max(abs(x.a), abs(x.r)) + least) for x in xs]
    return {"mismatches": one_in * sum(d > 1 / one_in and d / size > 1 / one_in for d, size in sizes) <= len(xs)}


def flash_attention(xs, dtype, k):
    theirs = max(top(abs(x.b - x.r) for x in xs), top(ulp(x.g, dtype) for x in xs) / 2)
    return {"largest": top(abs(x.a - x.r) for x in xs) <= 2 * theirs}


def equal(same):
    return lambda xs, dtype, k: {"mismatches": all(map(same, xs))}


ALL, MAIN, FP8 = tuple(FORMATS), ("fp16", "bf16", "fp32"), ("e4m3", "e5m2")
TABLE_B = powers(fp16=-10, bf16=-7, fp32=-13, hifloat32=-10, e4m3=-3, e5m2=-2)

# Each standard, and the dtypes that its source covers.
SLOW = {
    "small-value": (small_value, MAIN),
    "small-value-benchmark": (small_value_benchmark, MAIN),
    "benchmark": (benchmark, MAIN),
    "catlass": (catlass, MAIN),
    "exact": (equal(lambda x: x.a == x.r), ALL),
    "exact-unrounded": (equal(lambda x: x.a == x.g), MAIN),
    "bitwise": (equal(lambda x: x.a.hex() == x.r.hex()), ALL),
    "cann-mixed": (
        cann_mixed(
            powers(fp16=-9, bf16=-6, fp32=-10, hifloat32=-9, e4m3=-2, e5m2=-1),
            powers(fp16=-9, bf16=-6, fp32=-16, hifloat32=-10, e4m3=-4, e5m2=-3),
            {"fp16": 0.1, "bf16": 1, "fp32": 0.01, "hifloat32": 0.1, "e4m3": 1, "e5m2": 0.1},
        ),
        ALL,
    ),
    "cann-mixed-b": (
        cann_mixed(TABLE_B, TABLE_B, {"fp16": 0.1, "bf16": 0.1, "fp32": 0.01, "hifloat32": 0.1, "e4m3": 1, "e5m2": 1}),
        ALL,
    ),
    "cann-relative": (cann_relative, ALL),
    "cann-l0": (cann_level(10, 2, 2), MAIN),
    "cann-l1": (cann_level(5, 1.5, 1.5), (*MAIN, "hifloat32", *FP8)),
    "cann-l2": (cann_level(2, 1.2, 1.2), MAIN),
    "cann-bench": (cann_bench, ALL),
    "isclose": (isclose, (*MAIN, "fp64")),
    "cosine": (cosine, MAIN),
    "one-step": (one_step, ALL),
    "tensile": (tensile, tuple(TENSILE)),
    "tensile-rms": (tensile_rms, tuple(TENSILE)),
    "msprobe-threshold": (msprobe_threshold, tuple(MSPROBE)),
    "msprobe-benchmark": (msprobe_benchmark, tuple(MSPROBE)),
    "ulp": (ulps, (*MAIN, *FP8)),
    "thousandth": (thousandth, MAIN),
    "torch": (lambda xs, dtype, k: close_as_torch(xs, dtype, *TORCH.get(dtype, (0, 0))), (*TORCH, *FP8)),
    "flaggems": (
        lambda xs, dtype, k: close_as_torch(xs, dtype, TORCH.get(dtype, [1e-3])[0], 1e-4 * k),
        (*TORCH, *FP8),
    ),
    "torch-npu": (torch_npu, tuple(TORCH)),
    "flash-attention": (flash_attention, MAIN),
}


def slowly(name, dtype, actual, golden, baseline, k=1):
    xs = [Element(a, g, b, nearest(g, dtype)) for a, g, b in zip(actual, golden, baseline, strict=True)]
    return SLOW[name][0](xs, dtype, k)
