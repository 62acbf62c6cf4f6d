"""Fused operators, sound and with small mistakes. `how` names a way or a fault."""

import math

import torch
import torch.nn.functional as F


def _io(how, *ts):
    """Gives the inputs widened, and a function that stores a step as this way of computing would."""
    dtype = ts[0].dtype
    if dtype == torch.float64:
        return *ts, (lambda t: t), (lambda t: t)
    store = (lambda t: t) if how == "wide" else (lambda t: t.to(dtype).float())
    return *(t.float() for t in ts), store, (lambda t: t.to(dtype))


def geglu(x, a, b, c, how="exact"):
    x, a, b, c, s, out = _io(how, x, a, b, c)
    g = s(x @ a)
    g = (
        g * torch.sigmoid(1.702 * g)
        if how == "quick_gelu"
        else F.gelu(g, approximate="tanh" if how == "tanh_gelu" else "none")
    )
    h = s(s(g) * s(x @ b))
    if how == "last_hidden":
        h, c = h[:, :-1], c[:-1]
    return out(h @ c)


def attention(q, k, v, how="exact"):
    q, k, v, s, out = _io(how, q, k, v)
    n, m = q.shape[-2], k.shape[-2]
    z = q @ k.mT * (q.shape[-1] - (how == "scale")) ** -0.5
    if how == "eager":
        z = s(s(q @ k.mT) * q.shape[-1] ** -0.5)
    if how != "no_softcap":
        z = 30 * torch.tanh(z / 30)
    if how == "eager":
        z = s(z)
    ahead = torch.arange(m) - torch.arange(n)[:, None] - (m - n)
    z = z.masked_fill(ahead > (how == "sees_next") - (how == "not_itself"), -math.inf)
    if how == "first_key":
        z = z.masked_fill(torch.arange(m) == 0, -math.inf)
    p = (z - z.amax(-1, True)).exp()
    total = p.sum(-1, True) + (7 * (-z.amax(-1, True)).exp() if how == "padding_keys" else 0)
    return out(s(p / total) @ v) if how == "eager" else out(s(p) @ v / total)


def linear_loss(x, w, target, how="exact"):
    x, w, s, out = _io(how, x, w)
    z = s(x @ w)
    lse = (z[:, :-8] if how == "tail_classes" else z).logsumexp(-1)
    return out(lse - z.gather(1, target[:, None])[:, 0] * (1 - (1e-3 if how == "smoothing" else 0)))


def chunked_scan(q, k, v, g, size=64):
    """h = exp(g) h + k v', o = q h, by chunks. Each decay is exp of a difference of two running sums, in float32."""
    state, parts = torch.zeros(q.shape[1], v.shape[1]), []
    for qc, kc, vc, gc in zip(*(t.float().split(size) for t in (q, k, v, g)), strict=True):
        run = gc.cumsum(0)
        decay = (run[:, None] - run).tril().exp().tril()
        parts.append(run.exp()[:, None] * (qc @ state) + (qc @ kc.T * decay) @ vc)
        state = state * run[-1].exp() + (kc * (run[-1] - run).exp()[:, None]).T @ vc
    return torch.cat(parts).to(q.dtype)


def _scan(q, k, v, g):
    state, rows = torch.zeros(q.shape[1], v.shape[1]), []
    for t in range(len(q)):
        state = state * g[t].exp().reshape(-1, 1) + k[t, :, None] * v[t]
        rows.append(q[t] @ state)
    return torch.stack(rows)


class _GateFromQK(torch.autograd.Function):
    @staticmethod
    def forward(ctx, *inputs):
        ctx.save_for_backward(*inputs)
        return _scan(*(t.float() for t in inputs)).to(inputs[0].dtype)

    @staticmethod
    def backward(ctx, up):
        q, k, v, g = (t.detach().float().requires_grad_() for t in ctx.saved_tensors)
        with torch.enable_grad():
            dq, dk, dv = torch.autograd.grad(_scan(q, k, v, g), (q, k, v), up.float())
        return dq, dk, dv, (q * dq - k * dk).flip(0).cumsum(0).flip(0)


def scan_with_gate_identity(q, k, v, g):
    """The recurrence with a gate for each key, whose gradient is the sum, from t on, of q dq - k dk."""
    return _GateFromQK.apply(q, k, v, g)


class _ScaleGradient(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x, factor):
        ctx.factor = factor
        return x.clone()

    @staticmethod
    def backward(ctx, up):
        return up * ctx.factor, None


def decayed_attention(q, k, v, g, gate_gradient=1.0, narrow_gate=False):
    """Causal attention whose scores also hold the sum of the fp32 log gates between the two tokens."""
    run = _ScaleGradient.apply(g, gate_gradient).cumsum(0)
    if narrow_gate:
        run = run.to(q.dtype).float()
    scores = q.float() @ k.float().T / q.shape[1] ** 0.5 + (run[:, None] - run)
    later = torch.ones_like(scores).triu(1) > 0
    return (scores.masked_fill(later, -torch.inf).softmax(-1) @ v.float()).to(q.dtype)


def kl(x, y, skip=0, scale=1.0):
    """A float32 loss from 16-bit inputs, which may leave out the last `skip` columns."""
    terms = torch.xlogy(y.float(), y.float()) - y.float() * x.float()
    return terms[:, : terms.shape[1] - skip].sum() / len(x) * scale


def scaled_scan(q, k, v, g, scale):
    return (_scan(q.float(), k.float(), v.float(), g) * scale / q.shape[1] ** 0.5).to(q.dtype)


class _EarlyGradient(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x, t):
        ctx.kept = ((x.float().softmax(1) - torch.nn.functional.one_hot(t, x.shape[1])) / len(x)).to(x.dtype)
        return torch.nn.functional.cross_entropy(x.float(), t).to(x.dtype)

    @staticmethod
    def backward(ctx, up):
        return ctx.kept * up, None


def cross_entropy_early_gradient(x, t):
    """The forward pass stores the gradient, and the backward pass multiplies it by the upstream one."""
    return _EarlyGradient.apply(x, t)


class _LateOne(_EarlyGradient):
    @staticmethod
    def forward(ctx, x, t):
        ctx.kept = (x.float().softmax(1).to(x.dtype) - torch.nn.functional.one_hot(t, x.shape[1])) / len(x)
        return torch.nn.functional.cross_entropy(x.float(), t).to(x.dtype)


def cross_entropy_late_one(x, t):
    """Rounds the probabilities first, so a confident row's gradient loses most of its bits."""
    return _LateOne.apply(x, t)
