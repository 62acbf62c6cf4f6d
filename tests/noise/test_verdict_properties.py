"""A verdict depends on the kernel alone: not on the data's units, the order of its rows or the golden's spelling."""

import pytest
import torch
from accelerator_kernels import matrix_unit, truncated

import runner

KERNELS = {
    "wide": (lambda a, b: (a.float() @ b.float()).to(a.dtype), True),
    "matrix unit": (lambda a, b: matrix_unit(a, b, torch.float32), True),
    "short": (lambda a, b: (a[:, 1:].float() @ b[1:].float()).to(a.dtype), False),
    "truncating": (lambda a, b: truncated(a.float() @ b.float(), a.dtype), False),
    "a little large": (lambda a, b: (a.float() @ b.float()) * 1.0001, False),
}
SPELLINGS = [
    lambda a, b: torch.einsum("mk,kn->mn", a, b),
    lambda a, b: torch.nn.functional.linear(a, b.mT),
    lambda a, b: (b.mT @ a.mT).mT,
]


def usage(verdict):
    return verdict.status, verdict.arithmetic, [pytest.approx(check.value, rel=1e-6) for check in verdict.checks[:2]]


@pytest.mark.parametrize("seed", range(2))
@pytest.mark.parametrize("name", KERNELS)
def test_nothing_but_the_kernel_decides(name, seed):
    (kernel, is_sound), random = KERNELS[name], torch.Generator().manual_seed(seed)
    depth, mean = int(torch.randint(64, 300, (), generator=random)), seed % 2
    a, b = ((torch.randn(shape, generator=random) + mean).bfloat16() for shape in ((24, depth), (depth, 16)))
    plain = runner.check_op(kernel, torch.matmul, a, b)
    assert plain.passed == is_sound
    for power in (-20, 30):
        assert usage(runner.check_op(kernel, torch.matmul, a * 2.0**power, b)) == usage(plain)
    reordered = runner.check_op(kernel, torch.matmul, a[torch.randperm(24, generator=random)], b)
    assert (reordered.status, reordered.arithmetic) == (plain.status, plain.arithmetic)
    for golden in SPELLINGS:
        assert runner.check_op(kernel, golden, a, b).status == plain.status
    # Spelt out, the products are a step of their own, which only the strict standard does not let be stored.
    spelt_out = runner.check_op(kernel, lambda a, b: (a[:, :, None] * b).sum(1), a, b, standard="derived-strict")
    assert spelt_out.status == plain.status


@pytest.mark.parametrize("length", [128, 512])
def test_a_scan_in_chunks_passes_however_long_its_golden_is(length):
    def in_chunks(log_gates, x):
        states = [torch.zeros_like(x[:1])]
        for gates, part in zip(log_gates.split(32), x.split(32), strict=True):
            decay = gates.cumsum(0)
            weights = (decay[:, None] - decay).exp() * torch.ones(32, 32).tril()[..., None]
            states.append((weights * part).sum(1) + decay.exp() * states[-1][-1])
        return torch.cat(states[1:])

    def step_by_step(log_gates, x):
        states = [x[0]]
        for gate, value in zip(log_gates[1:], x[1:], strict=True):
            states.append(gate.exp() * states[-1] + value)
        return torch.stack(states)

    log_gates, x = -2 * torch.rand(length, 8), torch.randn(length, 8)
    runner.assert_op(in_chunks, step_by_step, log_gates, x)
    assert runner.check_op(lambda *args: in_chunks(*args) * 1.0001, step_by_step, log_gates, x).status == "fail"


def test_an_element_of_zero_in_a_long_self_correcting_scan_is_as_noisy_as_the_others():
    def delta_rule(k, v):
        state, rows = k.new_zeros(16, 16), []
        for key, value in zip(k[:, None], v[:, None], strict=True):
            rows.append(key @ state)
            state = state + key.T * (value - rows[-1]) / 2
        return torch.cat(rows)

    k, v = torch.nn.functional.normalize(torch.randn(256, 16)).bfloat16(), torch.randn(256, 16).bfloat16()
    result = delta_rule(k.float(), v.float())
    result[0] += 1e-4  # A kernel that subtracts two stored sums is left with this much in place of 0.
    runner.assert_op(lambda k, v: result.bfloat16(), delta_rule, k, v)
