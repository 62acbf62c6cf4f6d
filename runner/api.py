"""This is the Python interface, with which a program judges tensors or runs cases."""

import contextlib
import os
import unittest
import warnings
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from runner.devices.names import parse_devices
from runner.dtypes import BOOL, DType, dtype_named
from runner.engine.task import GOLDEN_DEVICES, EngineOptions
from runner.errors import BadInput
from runner.imports import find_import
from runner.judge.arrays import Arrays, judge_arrays
from runner.load.chips import candidate_chips
from runner.load.options import LoadOptions
from runner.load.standard_cache import current_choices
from runner.load.standards import DEFAULT_WITHOUT_NOISE, Catalogue
from runner.load.suite import load
from runner.plans.expand import variants_of
from runner.plans.plan import find_plan
from runner.recorder.options import DEFAULT_CAP_MIB
from runner.recorder.session import capture, recording, verifying
from runner.report.verified import Verification, report
from runner.results.left_out import mostly_left_out, was_fair
from runner.results.types import BAD, CaseRecord, CaseWarning, key_of
from runner.results.verdict import MismatchLimits, Verdict
from runner.results.warning_codes import WarningCode, allowed_codes, case_warning
from runner.schedule.earlier import supersede
from runner.schedule.executor import DEFAULT_TIMEOUT, ExecutorSettings
from runner.schedule.rerun import rerun_flags
from runner.schedule.run import Run, RunRequest, executing
from runner.shapes import Shape
from runner.spec.select import select
from runner.spec.validators import whole
from runner.storage import refuse_foreign
from runner.tensors.array import Array
from runner.tensors.coerce import as_array
from runner.tensors.reinterpret import Layout, as_dtype, carries

__all__ = ["Verdict", "Verification", "assert_close", "assert_op", "capture", "check_op", "compare", "run", "verify"]

Paths = str | os.PathLike[str] | Iterable[str | os.PathLike[str]]


def compare(
    actual: Any,
    golden: Any,
    standard: Any = DEFAULT_WITHOUT_NOISE,
    baseline: Any = None,
    reduction: int = 1,
    *,
    valid: Any = None,
    dtype: Any = None,
    golden_dtype: Any = None,
    judge_as: Any = None,
    standards: Sequence[Path | str] | Path | str = (),
    allow: Iterable[str] | str = (),
    max_mismatches: int = 5,
    show_matches: bool = False,
) -> Verdict:
    """Judge a torch tensor on any device, or a NumPy array, against a golden of the same shape.

    standard: a name, a path, a mapping with overrides, or a list that must all hold, as in a case.
    baseline: another implementation's result, for the standards that need a second opinion.
    reduction: how many terms each element sums.
    valid: a boolean mask of the elements that are defined, broadcast to the golden's shape.
    dtype, golden_dtype: the format whose codes the tensor carries, such as "hifloat8" in uint8.
    judge_as: the dtype whose tolerances apply, where that is not the result's own.
    standards: folders in which to look for names first.
    allow: the codes with which a pass that checked nothing is to get a warning, instead of being an error.

    Bad arguments raise a ValueError. A wrong result does not: the verdict's `passed` is false, and `str()` says why.
    """
    if whole(reduction, "reduction") < 1:
        raise BadInput("reduction is the number of terms that each element sums, so it must be 1 or more")
    folders = [standards] if isinstance(standards, str | os.PathLike) else standards
    expected = _array("golden", golden, golden_dtype)
    result = _array("actual", actual, dtype, expected.shape)
    second = None if baseline is None else _array("baseline", baseline)
    if second and dtype:
        second = _carried(second, result.dtype, expected.shape)
    given = Arrays(
        result,
        expected,
        second,
        int(reduction),
        None if valid is None else _mask(valid, expected.shape),
        None if judge_as is None else dtype_named(judge_as),
    )
    twice: list[CaseWarning] = [
        case_warning(WarningCode.SAME_FILE, f"the result and the {role} are one tensor")
        for role, other, array in (("golden", golden, expected), ("baseline", baseline, second))
        if result.size and _is_same(actual, other, result, array)
    ]
    chosen = current_choices(folders).standards(DEFAULT_WITHOUT_NOISE if standard is None else standard)
    listing = MismatchLimits(whole(max_mismatches, "max_mismatches"), show_matches)
    return Verdict.of(judge_arrays(given, chosen, listing, "baseline=", twice, _codes(allow)))


def assert_close(
    actual: Any,
    golden: Any,
    standard: Any = DEFAULT_WITHOUT_NOISE,
    baseline: Any = None,
    reduction: int = 1,
    *,
    msg: str | None = None,
    **options: Any,
) -> None:
    """Judge as `compare` does, but raise an AssertionError for anything short of a pass.

    The error gives `msg`, and then explains the verdict.
    """
    __tracebackhide__ = True
    verdict = compare(actual, golden, standard, baseline, reduction, **options)
    if not verdict.passed:
        raise AssertionError(f"{msg}\n{verdict}" if msg else str(verdict))


def check_op(
    kernel: Callable[..., Any],
    reference: Callable[..., Any],
    /,
    *args: Any,
    standard: Any = None,
    case: Mapping[str, Any] | None = None,
    **kwargs: Any,
) -> Verdict:
    """Judge `kernel` against `reference`, both called with the arguments, as a case would judge them.

    `standard` is as in `compare`, but its default is `derived`. `case` holds any other keys of a case,
    and `plan` and `chip`.
    The verdict has the evidence of the worst output, and its message names all that is wrong.
    """
    return _check_op(kernel, reference, args, kwargs, standard, case)[0]


def assert_op(
    kernel: Callable[..., Any],
    reference: Callable[..., Any],
    /,
    *args: Any,
    standard: Any = None,
    case: Mapping[str, Any] | None = None,
    **kwargs: Any,
) -> None:
    """Judge as `check_op` does, but raise an AssertionError that explains anything short of a pass or an `xfail`."""
    __tracebackhide__ = True
    verdict, error = _check_op(kernel, reference, args, kwargs, standard, case)
    if verdict.status == "skip" and not verdict.standard:  # The case's own `skip` or `requires` skipped it.
        raise unittest.SkipTest(verdict.message)
    if verdict.status not in ("pass", "xfail"):
        raise AssertionError(str(verdict)) from error
    for warning in verdict.warnings:
        warnings.warn(f"{warning['message']} [{warning['code']}]", stacklevel=2)


def _check_op(
    kernel: Callable[..., Any],
    reference: Callable[..., Any],
    args: Sequence[Any],
    kwargs: Mapping[str, Any],
    standard: Any,
    case: Mapping[str, Any] | None,
) -> tuple[Verdict, BaseException | None]:
    """Returns the verdict, and what either function raised if the verdict is an error."""
    from runner.engine.functions import FunctionCase

    keys = dict(case or {})
    plan = find_plan(os.fspath(keys.pop("plan")), Catalogue()) if "plan" in keys else None
    if plan and "certificate" in plan.data:
        raise BadInput(f"the plan {plan.name} draws its own shapes for a certificate, so it needs a case's file")
    chips = candidate_chips(os.fspath(keys.pop("chip"))) if "chip" in keys else ()
    standard = plan.data.get("standard") if plan and standard is None else standard
    call = FunctionCase(kernel, reference, args, kwargs, keys, standard)
    records = call.run((lambda plain: variants_of([plain], plan, 0)) if plan else None, chips)
    wrong = [record for record in records if record["status"] in BAD]
    verdict = Verdict.of((wrong or records)[0])
    if len(wrong) > 1:
        verdict = replace(
            verdict, message=f"{verdict.message} ({len(wrong)} of the plan's {len(records)} cases went wrong)"
        )
    if not wrong and (said := mostly_left_out(Counter(map(was_fair, records[1:])))):
        return replace(verdict, status="error", message=said), None
    return verdict, call.kernel.error if verdict.status == "error" else None


def run(
    paths: Paths,
    *,
    device: str | None = None,
    golden_device: str = "auto",
    chip: str | os.PathLike[str] | None = None,
    standard: Any = None,
    require_standard: Any = None,
    default_standard: str | None = None,
    standards: Paths = (),
    goldens: Paths = (),
    allow: Iterable[str] | str = (),
    mapped: Mapping[str, str] | None = None,
    imports: Paths = (),
    keyword: str | None = None,
    tags: Sequence[str] = (),
    seed: int = 0,
    mode: str | None = None,
    jobs: int | None = None,
    timeout: float = DEFAULT_TIMEOUT,
    in_process: bool = False,
    results: str | os.PathLike[str] | None = None,
    dump: str | os.PathLike[str] | None = None,
    time: bool = False,
) -> list[CaseRecord]:
    """Run files, folders or globs, and give a record for each case, in the files' order.

    The other arguments mean what the flags of `runner run` do.
    """
    if golden_device not in GOLDEN_DEVICES:
        raise BadInput(f"golden_device must be one of {', '.join(GOLDEN_DEVICES)}, not {golden_device!r}")
    if mode not in (None, "eager", "compile"):
        raise BadInput(f"mode must be eager or compile, not {mode!r}")
    modules, folders = tuple(map(find_import, _texts(imports))), _texts(standards)
    chosen, required = (() if selection is None else (selection,) for selection in (standard, require_standard))
    choices = LoadOptions(
        frozenset(module.root for module in modules),
        chosen,
        required,
        seed,
        tuple(_texts(goldens)),
        tuple((mapped or {}).items()),
        allow=_codes(allow),
        default=default_standard,
        chip=None if chip is None else os.fspath(chip),
        mode=mode,
    )
    settings = ExecutorSettings(parse_devices(device), jobs, None, timeout, in_process)
    with executing(settings) as executor:
        suite = load(_texts(paths), Catalogue(folders), choices).cases
        cases = select(suite, [keyword] if keyword else [], _texts(tags), [])
        options = EngineOptions(
            choices,
            modules,
            time=time,
            golden_device=golden_device,
            dump=Path(dump) if dump else None,
            chips=candidate_chips(choices.chip, folders),
        )
        flags = rerun_flags(settings, options, folders, seed)
        request = RunRequest(suite, cases, options, flags, results=Path(results) if results else None)
        records = {key_of(record): record for record in Run(executor, request)}
    return [records[case.key] for case in cases]


@contextlib.contextmanager
def verify(
    output: str | os.PathLike[str] | None = None,
    *,
    results: str | os.PathLike[str] | None = None,
    chip: str | os.PathLike[str] | None = None,
    standard: Any = None,
    require_standard: Any = None,
    standards: Paths = (),
    goldens: Paths = (),
    imports: Paths = (),
    allow: Iterable[str] | str = (),
    every_call: bool = False,
    max_size: float = DEFAULT_CAP_MIB,
) -> Iterator[Verification]:
    """Judge the calls of the block on their real inputs, and then print the report.

    The arguments mean what the flags of `runner verify` do.

    A wrong call raises nothing: after the block, read `passed`, `failures` and `gaps`.
    """
    chosen, required = (() if selection is None else (selection,) for selection in (standard, require_standard))
    choices = LoadOptions(standard=chosen, required=required, goldens=tuple(_texts(goldens)), allow=_codes(allow))
    choices = replace(choices, chip=None if chip is None else os.fspath(chip))
    path = Path(results).absolute() if results else None
    if path:
        refuse_foreign("results", path)
        supersede(path)
    outcome, ending = Verification(), "the block raised an error"
    with verifying(output, choices, _texts(imports), _texts(standards), (), every_call, max_size) as session:
        try:
            with recording(session.options):
                yield outcome
            ending = ""
        finally:
            vars(outcome).update(vars(report(session.findings(ending), path)))


def _texts(given: Paths) -> list[str]:
    return [os.fspath(item) for item in ([given] if isinstance(given, str | os.PathLike) else given)]


def _codes(allow: Iterable[str] | str) -> tuple[str, ...]:
    return tuple(code for text in ([allow] if isinstance(allow, str) else allow) for code in allowed_codes(text))


def _is_same(first: Any, second: Any, mine: Array, theirs: Array | None) -> bool:
    """Says whether two values are the same elements in memory. `mine` and `theirs` are those values on the host."""
    if theirs is None or mine.dtype is not theirs.dtype:
        return False
    if not getattr(first, "is_cpu", True) and not getattr(second, "is_cpu", True):
        return bool((first.data_ptr(), first.stride()) == (second.data_ptr(), second.stride()))
    return first is second or (mine.codes.ctypes.data, mine.codes.strides) == (
        theirs.codes.ctypes.data,
        theirs.codes.strides,
    )


def _array(name: str, value: Any, dtype: Any = None, shape: Shape | None = None) -> Array:
    try:
        array = as_array(value)
        if dtype is None:
            return array
        array = _carried(array, dtype_named(dtype), shape)
    except BadInput as error:
        raise BadInput(f"{name}: {error}") from None
    if array.dtype is not dtype_named(dtype):
        raise BadInput(f"{name} is {array.dtype}, which does not carry {dtype_named(dtype)}; did you mean judge_as=?")
    return array


def _carried(array: Array, dtype: DType, shape: Shape | None) -> Array:
    """Reads an array as the codes of `dtype`, if it can carry them.

    Only 4-bit codes take the golden's shape, which says whether a row ends in padding.
    """
    return as_dtype(array, dtype, Layout(shape if dtype.bits == 4 else None)) if carries(array, dtype, shape) else array


def _mask(valid: Any, shape: Shape) -> Array:
    mask = _array("valid", valid)
    if mask.dtype is not BOOL:
        raise BadInput(f"valid must be a mask of bool, not {mask.dtype}")
    try:
        return Array(np.broadcast_to(mask.codes, shape), BOOL)
    except ValueError:
        raise BadInput(f"valid has the shape {list(mask.shape)}, which does not fit {list(shape)}") from None
