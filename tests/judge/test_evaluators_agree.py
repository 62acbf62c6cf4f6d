"""Neither the listing, nor the size of a chunk, nor a faster back end changes a verdict or a count."""

import subprocess
import sys
import tracemalloc
import warnings
from dataclasses import replace
from math import inf, nan
from unittest import mock

import numpy as np
import pytest
import torch
from judged import PUBLISHED, held, judged, ones_but

import runner
from runner.dtypes import DTYPES
from runner.judge.judge import judge
from runner.load.standards import Catalogue
from runner.measure import numba_backend, planner, torch_backend
from runner.measure.comparison import Comparison
from runner.measure.evidence import Baseline, Evidence
from runner.measure.numba_source import BLOCK
from runner.tensors.coerce import as_array
from runner.tensors.formats import ulp
from runner.tensors.resident import resident

# Between them these use each operation, and each kind of reduction with and without a mask.
EVERY_OPERATION = [
    "max(ratio(error, ulp))",
    "min(sign(actual) * sqrt(abs(actual)) + floor(golden) - ceil(golden) + round(golden), where=golden > 0.5)",
    "mean(log(abs(golden) + 1) + log2(ulp) + log10(ulp) + exp(-error) + abs(golden) ** 0.3)",
    "sum(golden // 0.25 + golden % 0.25 + (error > 0), where=not signbit(actual))",
    "rms(maximum(baseline_error, error) - minimum(actual, golden) / 3)",
    "count((actual < rounded) ^ (actual >= baseline) or actual == 1 and golden <= 1, where=actual != 0)",
    "sum(steps + where(error > ulp, round_to(golden, e5m2), round_to(error, dtype)) + sensitivity)",
]
PROBE = {
    "params": {name: {} for name in DTYPES},
    "checks": {f"check{index}": f"{formula} <= 1" for index, formula in enumerate(EVERY_OPERATION)},
}


def data(dtype, size, seed, spread, special):
    """A result, a golden and a baseline. The result is off by about `spread` ulps."""
    random = np.random.default_rng(seed)

    def part():
        scale = 2.0 ** random.integers(-14, 3, size) if dtype.inexact else 40
        golden = (random.normal(size=size) * scale).clip(dtype.lowest, dtype.largest)
        sides = [golden + random.normal(0, off, size) * ulp(golden, dtype) for off in (spread, 0, 0.4)]
        return np.clip(sides, float(dtype.lowest), float(dtype.largest))

    sides = part() + 1j * part() if dtype.is_complex else part()
    if special and dtype.real.has_nan:
        sides[:, size // 2], sides[:, size // 2 + 1] = nan, inf
        if spread:
            sides[0, -3] = nan
    return sides.round() if dtype.kind == "bool" else sides


def assert_alike(ours, theirs):
    assert (ours.status, ours.n, ours.mismatches) == (theirs.status, theirs.n, theirs.mismatches)
    assert [(check.name, check.passed) for check in ours.checks] == [(one.name, one.passed) for one in theirs.checks]
    for check, other in zip(ours.checks, theirs.checks, strict=True):
        assert (check.value, check.limit) == pytest.approx((other.value, other.limit), rel=1e-9, abs=1e-13, nan_ok=True)


@pytest.mark.parametrize("dtype", DTYPES.values(), ids=str)
def test_no_listing_option_and_no_chunk_size_changes_a_verdict_or_a_count(dtype, monkeypatch):
    random, statuses = np.random.default_rng(list(DTYPES).index(dtype.name)), set()
    names = ["calibrated", "exact", "isclose", "torch", *random.choice(PUBLISHED, 4).tolist()]
    for seed, name in enumerate(names * 2):
        sides = data(dtype, 41, seed, spread=0 if seed < len(names) else 3, special=seed % 3 == 0)
        valid = random.random(41) < 0.7 if seed % 2 else None
        monkeypatch.setattr(planner, "CHUNK", 64)
        plain = judged(name, dtype, *sides, valid=valid, max_mismatches=100)
        statuses.add(plain.status)
        assert len(plain.worst) == plain.mismatches
        for chunk, limit, matches in [(64, 0, False), (40, 1, True), (7, 100, True), (3, 2, False)]:
            monkeypatch.setattr(planner, "CHUNK", chunk)
            verdict = judged(name, dtype, *sides, valid=valid, max_mismatches=limit, show_matches=matches)
            assert_alike(verdict, plain)
            assert repr(verdict.worst) == repr(plain.worst[:limit])
            assert verdict.histogram == plain.histogram
    assert statuses >= {"pass", "fail"}


@pytest.mark.parametrize("name", ["fp64", "fp32", "fp16", "bf16", "float8_e4m3fn", "int8", "int64", "complex64"])
def test_the_torch_back_end_gives_the_reference_s_figures(name, monkeypatch):
    monkeypatch.setattr(torch_backend, "BLOCK", 64)
    monkeypatch.setattr(torch_backend, "_AT_ONCE", 256)
    dtype, random, statuses = DTYPES[name], np.random.default_rng(len(name)), set()
    for seed, chosen in enumerate([PROBE, "calibrated", "exact", *random.choice(PUBLISHED, 9).tolist()]):
        if chosen is PROBE and dtype.is_complex:
            continue
        actual, golden, baseline = data(dtype, 701, seed, spread=3 * (seed % 2), special=seed % 3 == 0)
        on_host = Comparison(
            held(actual, name),
            as_array(golden),
            dtype,
            dtype,
            valid=as_array(random.random(701) < 0.7) if seed % 4 == 3 else None,
            evidence=Evidence({"baseline": Baseline(held(baseline, name), dtype.eps if dtype.inexact else 0)}),
        )
        standards = Catalogue().choose(chosen)
        verdict = judge(replace(on_host, golden=resident(torch.from_numpy(golden))), standards)
        assert_alike(verdict, judge(on_host, standards))
        statuses.add(verdict.status)
    assert "fail" in statuses


def test_the_listing_has_the_worst_first_and_only_good_elements_as_matches():
    actual = np.ones((2, 3))
    actual[0, 0], actual[1, 0], actual[1, 2] = 2, nan, 9
    verdict = judged("torch", "fp16", actual, np.ones((2, 3)), show_matches=True)
    assert [element["index"] for element in verdict.worst] == [[1, 0], [1, 2], [0, 0]]
    assert [element["index"] for element in verdict.matches] == [[0, 1], [0, 2], [1, 1]]


@pytest.mark.parametrize("wrong", [2, nan])
def test_a_tolerated_bad_element_is_not_listed_as_a_match(wrong):
    verdict = judged("isclose", "fp16", ones_but(1000, 1, wrong), np.ones(1000), max_mismatches=2, show_matches=True)
    assert (verdict.passed, verdict.mismatches) == (True, 0)
    assert [element["index"] for element in verdict.matches] == [[1], [2]]


def test_the_errors_are_counted_along_each_axis():
    actual = np.ones((2, 4, 96))
    actual[:, 2, 48:] = 2
    assert judged("torch", "fp16", actual, np.ones((2, 4, 96))).axes == ([13, 13], [0, 0, 50, 0], [0] * 24 + [25] * 24)


def test_large_integers_are_listed_exactly():
    (element,) = judged("exact", "int64", [2**62 + 1], [2**62]).worst
    assert (element["actual"], element["golden"], element["error"]) == (2**62 + 1, 2**62, 1)


def test_memory_does_not_grow_with_the_tensor():
    actual, golden = (np.broadcast_to(np.array(value, "f2"), 1 << 21) for value in (2, 1))
    tracemalloc.start()
    verdict = runner.compare(actual, golden, "exact")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert verdict.mismatches == 1 << 21
    assert peak < 48 << 20


@pytest.fixture
def fresh_kernels(monkeypatch, tmp_path):
    pytest.importorskip("numba")
    monkeypatch.setenv("RUNNER_CACHE", str(tmp_path / "kernels"))
    monkeypatch.setattr(numba_backend, "MIN_ELEMENTS", 1)
    monkeypatch.setattr("runner.measure.machine_code._PATIENCE", 0)
    numba_backend._kernel.cache_clear()
    yield tmp_path / "kernels"
    numba_backend._kernel.cache_clear()


@pytest.fixture
def both_ways(fresh_kernels, monkeypatch):
    """Judges with and without the fused pass."""
    run, covered = numba_backend.run, []

    def watched(*arguments):
        done = run(*arguments)
        covered.append(done.count if done else 0)
        return done

    monkeypatch.setattr(numba_backend, "run", watched)

    def both_ways(*arguments, **options):
        verdicts = []
        for least in (inf, 1):
            monkeypatch.setattr(numba_backend, "MIN_ELEMENTS", least)
            covered.clear()
            verdicts.append(judged(*arguments, **options, max_mismatches=0))
        assert max(covered) >= BLOCK
        assert_alike(*verdicts)
        return verdicts[0]

    return both_ways


@pytest.mark.parametrize("name", ["fp16", "hifloat32", "float8_e4m3fnuz", "int4"])
def test_the_fused_pass_computes_every_operation_as_the_reference_does(name, both_ways):
    for special in (False, True):
        assert len(both_ways(PROBE, name, *data(DTYPES[name], 3 * BLOCK + 5, 0, 2, special)).checks) >= 7


@pytest.mark.parametrize(
    ("name", "dtype"),
    [("calibrated", "fp16"), ("torch", "bf16"), ("torch", "fp64"), ("cann-l1", "fp32"), ("one-step", "uint16")],
)
def test_the_fused_pass_gives_the_references_verdicts(name, dtype, both_ways):
    size = 3 * BLOCK + 5
    valid = np.arange(size) > BLOCK + 9
    verdicts = [
        both_ways(name, dtype, *data(DTYPES[dtype], size, seed, spread, seed == 1), valid=valid if seed == 2 else None)
        for seed in range(3)
        for spread in (0, 1e10 if dtype == "fp64" else 9)
    ]
    assert {verdict.status for verdict in verdicts} == {"pass", "fail"}


def test_the_fused_pass_misses_no_single_element(both_ways):
    size = 2 * BLOCK + 5
    for place in (0, BLOCK - 1, BLOCK, size - 1):
        for wrong in (1.01, nan, -inf):
            actual = np.ones(size)
            actual[place] = wrong
            assert both_ways("tensile", "fp32", actual, np.ones(size)).mismatches == 1


def compilations(chosen):
    """Judges a wrong result as a new process would, and gives how many kernels were compiled for it."""
    numba_backend._kernel.cache_clear()
    with mock.patch.object(subprocess, "Popen", wraps=subprocess.Popen) as started, warnings.catch_warnings():
        warnings.simplefilter("error")
        assert runner.compare(held([1, 2], "fp32"), np.array([1, 2.5]), chosen).mismatches == 1
    return started.call_count


def test_a_kernel_is_compiled_once_kept_on_disk_and_replaced_if_damaged(fresh_kernels):
    assert [compilations("torch"), compilations({"torch": {"atol": 0.1}})] == [1, 0]
    (stored,) = fresh_kernels.iterdir()
    stored.write_bytes(stored.read_bytes()[:100])
    assert [compilations("torch") for _ in range(2)] == [1, 0]


def test_a_cache_that_cannot_be_written_is_done_without(fresh_kernels):
    fresh_kernels.write_text("a file in the folder's place")
    assert compilations("torch") == 1


def test_the_first_passes_do_not_wait_for_the_compiler(fresh_kernels, monkeypatch):
    monkeypatch.setattr("runner.measure.machine_code._PATIENCE", 2)
    monkeypatch.setattr(subprocess.Popen, "poll", lambda process: None)
    kernel = numba_backend._kernel("def kernel(addresses, first, last, size):\n    addresses[first] = size")
    assert [kernel.function(), kernel.function()] == [None, None]
    places = np.zeros(2, np.int64)
    kernel.function()(places.ctypes.data, 1, 0, 7)
    assert places.tolist() == [0, 7]


def test_only_one_compiler_runs_beside_the_work(fresh_kernels, monkeypatch):
    monkeypatch.setattr("runner.measure.machine_code._PATIENCE", 2)
    monkeypatch.setattr("runner.measure.machine_code.Kernel._latest", None)
    with mock.patch.object(subprocess, "Popen", **{"return_value.poll.return_value": None}) as started:
        assert [numba_backend._kernel(source).function() for source in "abc"] == [None] * 3
    assert started.call_count == 1


JUDGES = """
import sys, numpy, runner
from runner.measure import machine_code, numba_backend
numba_backend.MIN_ELEMENTS, machine_code._PATIENCE = 1, 0
golden = numpy.arange(1.0, 100)
for dtype in sys.argv[1:]:
    assert runner.compare(golden.astype(dtype), golden, "torch")
    assert not runner.compare(golden.astype(dtype) * 2, golden, "torch")
assert "numba" not in sys.modules
"""


def test_processes_share_the_cache_at_once_and_one_loads_the_kernels_of_several(fresh_kernels):
    def start(*dtypes):
        return subprocess.Popen([sys.executable, "-W", "error::UserWarning", "-c", JUDGES, *dtypes])

    assert [process.wait() for process in [start("f2"), start("f4"), start("f4")]] == [0, 0, 0]
    assert start("f2", "f4").wait() == 0
    assert len(list(fresh_kernels.iterdir())) == 2


def test_a_kernel_that_cannot_be_built_leaves_the_work_to_the_reference(fresh_kernels, monkeypatch):
    monkeypatch.setattr(numba_backend, "kernel_source", lambda *arguments: "def kernel(): pass")
    with pytest.warns(UserWarning, match="without a fused pass, which could not be built: .*rror"):
        assert judged("exact", "fp32", [1, 2], [1, 3]).mismatches == 1


def test_a_broken_llvm_leaves_the_work_to_the_reference(fresh_kernels, monkeypatch):
    monkeypatch.setitem(sys.modules, "runner.measure.machine_code", None)
    with pytest.warns(UserWarning, match="without a fused pass"):
        assert judged("exact", "fp32", [1, 2], [1, 3]).mismatches == 1
