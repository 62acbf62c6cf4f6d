"""These are the kernels of tuning.yaml, on which `calibrated` and the diagnoses were tuned.

Each is named after its template.
"""

import math

from runner.audit.corpus.arithmetic import SimulatedArithmetic, Tensor, running
from runner.tensors.torch_bridge import torch


def matmul(m: SimulatedArithmetic, a: Tensor, b: Tensor) -> Tensor:
    return m.matmul(a, b)


def row_sum(m: SimulatedArithmetic, x: Tensor) -> Tensor:
    return m.sum(x)[..., 0]


def cumsum(m: SimulatedArithmetic, x: Tensor) -> Tensor:
    if m.has("sequential"):
        return running(x)
    if m.has("wrong formula"):  # This is an exclusive scan.
        return x.cumsum(-1) - x
    narrow = m.has("narrow accumulator")
    if not (m.has("blocked") or narrow):
        return x.cumsum(-1)
    blocks = [torch.zeros_like(x[..., :1])]
    for block in x.chunk(16, -1):
        carry = blocks[-1][..., -1:]
        blocks.append(running(block) + (m.narrow(carry) if narrow else carry))
    return torch.cat(blocks[1:], -1)


def variance(m: SimulatedArithmetic, x: Tensor) -> Tensor:
    if m.has("wrong formula"):  # A single pass cancels where the mean is large.
        return (m.mean(x * x) - m.mean(x) ** 2)[..., 0]
    return m.mean((x - m.mean(x)) ** 2)[..., 0]


def softmax(m: SimulatedArithmetic, x: Tensor) -> Tensor:
    shifted = x - x.amax(-1, True)
    if m.has("other formula"):
        return torch.exp(shifted - m.sum(shifted.exp()).log())
    weights = m.call(torch.exp2, shifted * m.constant(math.log2(math.e)))
    return weights / m.sum(weights)


def softmax_gradient(m: SimulatedArithmetic, x: Tensor, upstream: Tensor) -> Tensor:
    y = x.softmax(-1)
    if m.has("other formula"):  # The gradient is computed from the stored result.
        y = y.to(m.dtype).float()
    return y * (upstream - m.sum(upstream * y))


def cross_entropy(m: SimulatedArithmetic, x: Tensor, target: Tensor) -> Tensor:
    top = x.amax(-1, True)
    picked, total = x.gather(-1, target[:, None]), m.call(torch.log, m.sum(m.call(torch.exp, x - top)))
    return (total + top - picked if m.has("other formula") else total - (picked - top))[:, 0]


def layer_norm(m: SimulatedArithmetic, x: Tensor, gamma: Tensor, beta: Tensor) -> Tensor:
    centre = m.mean(x)
    spread = m.sum((x - centre) ** 2) / (x.shape[-1] - m.has("wrong formula"))
    scale = m.call(torch.rsqrt, spread + m.eps(1e-5)) * gamma
    return x * scale + (beta - centre * scale) if m.has("other formula") else (x - centre) * scale + beta


def layer_norm_gradient(m: SimulatedArithmetic, x: Tensor, upstream: Tensor) -> Tensor:
    centred = x - m.mean(x)
    scale = m.call(torch.rsqrt, m.mean(centred**2) + m.eps(1e-5))
    y = centred * scale
    return scale * (upstream - (0 if m.has("wrong formula") else m.mean(upstream)) - y * m.mean(upstream * y))


def rms_norm(m: SimulatedArithmetic, x: Tensor, gamma: Tensor) -> Tensor:
    square = m.mean(x * x) + m.eps(1e-6)
    return m.held(x / square.sqrt() if m.has("other formula") else x * m.call(torch.rsqrt, square)) * gamma


def attention(m: SimulatedArithmetic, q: Tensor, k: Tensor, v: Tensor) -> Tensor:
    scores = m.matmul(q, k.mT) * m.constant(q.shape[-1] ** -0.5)
    weights = m.call(torch.exp, scores - scores.amax(-1, True))
    if m.has("other formula"):
        return m.matmul(weights, v) / m.sum(weights)
    return m.matmul(weights / m.sum(weights), v)


def gelu(m: SimulatedArithmetic, x: Tensor) -> Tensor:
    if m.has("wrong formula"):
        return torch.nn.functional.gelu(x, approximate="tanh")
    if m.has("other formula"):
        return x / 2 * torch.erfc(-x / math.sqrt(2))
    return x / 2 * (1 + m.call(torch.erf, x * m.constant(math.sqrt(0.5))))


def silu(m: SimulatedArithmetic, x: Tensor) -> Tensor:
    if m.has("other formula"):
        return x / 2 * (1 + torch.tanh(x / 2))
    if m.has("wrong formula"):  # The argument is clamped against overflow, but too tightly.
        return x * torch.sigmoid(x.clamp(-8, 8))
    return x * m.held(1 / (1 + m.call(torch.exp, -x)))


def exp(m: SimulatedArithmetic, x: Tensor) -> Tensor:
    if m.has("other formula"):
        return torch.exp(x / 2) ** 2
    return m.call(torch.exp2, x * m.constant(math.log2(math.e)))


def multiply_add(m: SimulatedArithmetic, a: Tensor, b: Tensor, c: Tensor) -> Tensor:
    if m.has("other formula"):  # The two operations are fused.
        return (a.double() * b + c).float()
    return (m.narrow(a * b) if m.has("narrow accumulator") else a * b) + c


def quantise(m: SimulatedArithmetic, x: Tensor) -> Tensor:
    steps = x * (1 / 0.0123) if m.has("other formula") else x / m.constant(0.0123)
    return (torch.trunc(steps + 0.5) if m.has("wrong formula") else steps.round()) * 0.0123
