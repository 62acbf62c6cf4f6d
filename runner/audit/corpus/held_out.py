"""These are the kernels of held_out.yaml, which take no part in tuning. Each is named after its template."""

from runner.audit.corpus.arithmetic import SimulatedArithmetic, Tensor
from runner.tensors.torch_bridge import torch


def rotary(m: SimulatedArithmetic, x: Tensor, angle: Tensor) -> Tensor:
    first, second = x.chunk(2, -1)
    cos, sin = m.call(torch.cos, angle), m.call(torch.sin, angle)
    if m.has("other formula"):
        turned = torch.complex(first, second) * torch.polar(torch.ones_like(angle), angle)
        return torch.cat([turned.real, turned.imag], -1)
    if m.has("wrong formula"):  # The angles are stored with 8 bits of precision.
        cos, sin = (function(angle.bfloat16().float()) for function in (torch.cos, torch.sin))
    return torch.cat([first * cos - second * sin, first * sin + second * cos], -1)


def adam_step(m: SimulatedArithmetic, gradient: Tensor, first: Tensor, second: Tensor) -> Tensor:
    first = torch.lerp(first, gradient, 0.1) if m.has("other formula") else 0.9 * first + 0.1 * gradient
    second = m.constant(0.999) * second + 0.001 * gradient * gradient
    if m.has("wrong formula"):  # The eps is put under the root.
        return first / (second + 1e-8).sqrt()
    return first / (m.call(torch.sqrt, second) + m.eps(1e-8))


def batch_norm(m: SimulatedArithmetic, x: Tensor, gamma: Tensor) -> Tensor:
    centred = x.T - m.mean(x.T)
    spread = m.sum(centred**2) / (len(x) - m.has("wrong formula")) + m.eps(1e-5)
    return (
        m.held(centred / spread.sqrt() if m.has("other formula") else centred * m.call(torch.rsqrt, spread)).T * gamma
    )


def kl_divergence(m: SimulatedArithmetic, p: Tensor, q: Tensor) -> Tensor:
    if m.has("other formula"):
        return m.sum(p * (p / q).log())[..., 0]
    return m.sum(p * (m.call(torch.log, p) - m.call(torch.log, q)))[..., 0]


def lstm_cell(m: SimulatedArithmetic, x: Tensor, weight: Tensor, cell: Tensor) -> Tensor:
    enter, forget, fresh, leave = m.matmul(x, weight).chunk(4, -1)
    cell = m.call(torch.sigmoid, forget) * cell + m.call(torch.sigmoid, enter) * m.call(torch.tanh, fresh)
    squashed = 2 * torch.sigmoid(2 * cell) - 1 if m.has("other formula") else m.call(torch.tanh, cell)
    return m.held(m.call(torch.sigmoid, leave)) * squashed


def average_pool(m: SimulatedArithmetic, x: Tensor) -> Tensor:
    windows = x.unfold(-1, 49, 7)
    return (m.sum(windows / 49) if m.has("other formula") else m.sum(windows) * m.constant(1 / 49))[..., 0]


def log_sigmoid_gradient(m: SimulatedArithmetic, x: Tensor, upstream: Tensor) -> Tensor:
    if m.has("other formula"):
        return upstream * (1 - torch.sigmoid(x))
    if m.has("wrong formula"):  # The sigmoid is taken to be saturated too early.
        return upstream * torch.where(x > 6, 0, torch.sigmoid(-x))
    return upstream * m.held(1 / (1 + m.call(torch.exp, x)))
