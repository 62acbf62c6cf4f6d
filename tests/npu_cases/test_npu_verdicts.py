"""The bundled NPU cases pass sound kernels, and fail the same kernels with one fault planted."""

import functools
import inspect
import sys
import textwrap
import types

import pytest
from npu_faults import FAULTS
from npu_suite import FILES, cases_by_operator, one_of_each_template, one_thread, run  # noqa: F401

# The search for the step at fault takes many seconds here, and has no part in the verdict.
SLOW_TO_DIAGNOSE = ("step-not-in-the-rope", "padding-cached", "backward-1%-off", "window-ignored", "wrong-diagonal")


def operator_of(fault):
    return fault[0] if fault[0] in FILES else f"npu_{fault[0]}"


def case_of(fault):
    cases = cases_by_operator()[operator_of(fault)]
    matching = [case for case in cases if all(word in case.id for word in fault[1].split(" and "))]
    return next((case for case in matching if "[dtype=bf16" in case.id), matching[0])  # where a fault hides best


@functools.cache
def sources():
    """The text of each function of the port."""
    modules = [module for name, module in sys.modules.items() if name.startswith("port.")]
    members = [one for module in modules for one in vars(module).values() if inspect.getmodule(one) is module]
    methods = [getattr(one, name) for one in members if inspect.isclass(one) for name in ("forward", "backward")]
    return {one: textwrap.dedent(inspect.getsource(one)) for one in members + methods if inspect.isfunction(one)}


def plant(monkeypatch, sound, faulty):
    (function,) = [one for one, text in sources().items() for _ in range(text.count(sound))]
    compiled = compile(sources()[function].replace(sound, faulty), "fault", "exec")
    (code,) = [constant for constant in compiled.co_consts if isinstance(constant, types.CodeType)]
    monkeypatch.setattr(function, "__code__", code)


def test_each_of_at_least_sixty_operators_has_a_fault():
    assert len(FILES) >= 60
    assert set(map(operator_of, FAULTS.values())) == set(FILES)


@pytest.mark.parametrize("operator", FILES)
def test_a_sound_kernel_passes(operator):
    """The cases in which faults are planted, and one of each other template."""
    cases = list(dict.fromkeys(case_of(fault) for fault in FAULTS.values() if operator_of(fault) == operator))
    cases += [
        case for case in one_of_each_template(operator) if all(case.template is not one.template for one in cases)
    ]
    for record in map(run, cases):
        assert (record["status"], record["message"]) == ("pass", ""), record["id"]
        # A float32 statistic of values that were stored in bf16 is rightly said to have a wide allowance.
        assert [one for one in record["warnings"] if one["code"] != "wide-allowance"] == [], record["id"]


@pytest.mark.parametrize("name", FAULTS)
def test_a_planted_fault_fails(name, monkeypatch):
    case, (_, _, sound, faulty, blamed) = case_of(FAULTS[name]), FAULTS[name]
    plant(monkeypatch, sound, faulty)
    if name in SLOW_TO_DIAGNOSE:
        monkeypatch.setattr("runner.engine.evidence.blame", lambda *_: None)
    record = run(case)
    failed = [output["name"] for output in record["outputs"] if not output["passed"]]
    assert record["status"] == "fail", (record["id"], record["message"])
    assert blamed in failed or (blamed == "assert" and "assertion" in record["message"]), record["message"]
