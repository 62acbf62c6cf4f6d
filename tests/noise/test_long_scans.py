"""A long scan may pass on the noise that any scan has, which spares its trace and changes no verdict."""

import pytest
import torch

import runner
from runner.noise import tracer
from runner.reference.noise import Noises


def scan(gates, x, held=lambda state: state):
    states = [x[0]]
    for gate, value in zip(gates[1:], x[1:], strict=True):
        states.append(held(gate.sigmoid() * states[-1] + value))
    return torch.stack(states)


def reference(gates, x):
    states = [x[0]]
    for step in range(1, len(x)):
        states.append(x[step] + states[-1] * gates[step].sigmoid())
    return torch.stack(states)


def with_one_element_off(gates, x):
    result = scan(gates, x)
    result[70, 3] += 2e-4
    return result


KERNELS = {
    "sound": (scan, "pass"),
    "state in 16 bits": (lambda gates, x: scan(gates, x, lambda state: state.half().float()), "fail"),
    "a little large": (lambda gates, x: scan(gates, x) * 1.00001, "fail"),
    "one element off": (with_one_element_off, "fail"),
    "gates a step late": (lambda gates, x: scan(gates.roll(1, 0), x), "fail"),
}


@pytest.fixture
def inputs():
    return torch.randn(2, 100, 16, generator=torch.Generator().manual_seed(0)).unbind()


@pytest.fixture
def traced(monkeypatch):
    """Lists the calls whose variances are worked out."""
    calls, variances = [], tracer.Tracer._variances
    monkeypatch.setattr(tracer.Tracer, "_variances", lambda *args: calls.append(args[2].name) or variances(*args))
    return calls


@pytest.mark.parametrize("name", KERNELS)
def test_the_verdict_is_that_of_the_full_trace(name, inputs, monkeypatch):
    kernel, status = KERNELS[name]
    quick = runner.check_op(kernel, reference, *inputs)
    monkeypatch.setattr(Noises, "least_noise", lambda *args: None)
    full = runner.check_op(kernel, reference, *inputs)
    assert (quick.status, quick.arithmetic, quick.message) == (status, full.arithmetic, full.message)


def test_a_sound_scan_is_traced_only_at_its_start(inputs, traced):
    assert runner.check_op(scan, reference, *inputs).arithmetic == "wide"
    assert 0 < traced.count("sigmoid") < 30


def test_a_result_that_no_addition_leads_to_gets_none_of_a_scans_noise(inputs):
    def both(gates, x):
        return reference(gates, x), x.flip(0)

    verdict = runner.check_op(lambda gates, x: (scan(gates, x), x.flip(0) * (1 + 2**-23)), both, *inputs)
    assert (verdict.status, verdict.message[:5]) == ("fail", "out1:")


def test_values_that_leave_torch_late_in_a_scan_have_no_noise(inputs):
    verdict = runner.check_op(scan, lambda gates, x: torch.from_numpy(reference(gates, x).numpy()) + x * 0, *inputs)
    assert "values leave torch by numpy()" in verdict.no_noise
