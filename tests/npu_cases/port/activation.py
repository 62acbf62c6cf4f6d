import math

import torch

from .common import held, swish, wide


def npu_swiglu(x, dim=-1):
    gate, linear = wide(x).split(x.shape[dim] // 2, dim)
    return (swish(gate) * linear).to(x.dtype)


def npu_gelu(x, *, approximate="none"):
    t = wide(x)
    if approximate == "tanh":
        return (t * torch.sigmoid(math.sqrt(8 / math.pi) * (t + 0.044715 * t**3))).to(x.dtype)
    return (t * (1 + torch.erf(t / math.sqrt(2))) / 2).to(x.dtype)


class Softmax(torch.autograd.Function):
    """With a backward pass that starts from the rounded result."""

    @staticmethod
    def forward(ctx, scores, like):
        weights = (scores - scores.max(-1, keepdim=True).values).exp()
        ctx.saved = held(weights / weights.sum(-1, keepdim=True), like)
        return ctx.saved.clone()

    @staticmethod
    def backward(ctx, upstream):
        return ctx.saved * upstream - ctx.saved * (ctx.saved * upstream).sum(-1, keepdim=True), None


def npu_scaled_masked_softmax(x, mask, scale):
    return Softmax.apply(torch.where(mask, -10000, wide(x) * scale), x).to(x.dtype)


def npu_fast_gelu(x):
    return (swish(wide(x) * 1.702) / 1.702).to(x.dtype)


def npu_gelu_mul(x, *, approximate):
    half = x.shape[-1] // 2
    return npu_gelu(x[..., :half], approximate=approximate) * x[..., half:]


def npu_clipped_swiglu(x, *, group_index, interleaved):
    gate, linear = (
        wide(x).unflatten(-1, (-1, 2)).unbind(-1) if interleaved else wide(x).unflatten(-1, (2, -1)).unbind(-2)
    )
    out = swish(gate.clamp(-math.inf, 7) * 1.702) / 1.702 * (linear.clamp(-7, 7) + 1)
    if group_index is not None:
        out[sum(group_index.tolist()) :] = math.nan
    return out.to(x.dtype)
