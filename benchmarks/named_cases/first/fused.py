"""Fused operators, and mistakes to plant in them."""

import torch
import torch.nn.functional as F
from planting import kernel


def with_gradient_of(value, other):
    return value.detach() + (other - other.detach())


def repeated_row(t, row):
    """One row of the first dimension holds the values of the row before it."""
    return torch.cat([t[:row], t[row - 1 : row], t[row + 1 :]])


@kernel(
    gate_factor=("gate", "x @ wg", "x @ wg * 1.03"),
    up_tail=("up", "x @ wu", "x[:, :-2] @ wu[:-2]"),
    gelu=("act", "F.silu(gate)", "F.gelu(gate)"),
    down_tail=("out", "hidden @ wd", "hidden[:, :-4] @ wd[:-4]"),
    gradient_term=("act", "F.silu(gate)", "gate * gate.sigmoid().detach()"),
)
def swiglu_mlp(store, x, wg, wu, wd):
    gate = store(x @ wg)
    up = store(x @ wu)
    act = F.silu(gate)
    hidden = store(act * up)
    return hidden @ wd


@kernel(
    eps=("inverse power", "1e-6", "1e-4"),
    square_tail=("power", "x.square().mean(-1, True)", "x[:, :-8].square().sum(-1, True) / 200"),
    weight_offset=("scaled", "normed * g", "normed * (1 + g)"),
    bias_factor=("out", "+ b", "+ b * 0.95"),
    gradient_term=("normed inverse power", "x * inverse", "x * inverse.detach()"),
)
def rms_norm_linear(store, x, g, w, b):
    power = x.square().mean(-1, True)
    inverse = torch.rsqrt(power + 1e-6)
    normed = x * inverse
    scaled = store(normed * g)
    product = scaled @ w
    return product + b


def rotated(t, angle):
    left, right = t.chunk(2, -1)
    return torch.cat([left * angle.cos() - right * angle.sin(), right * angle.cos() + left * angle.sin()], -1)


@kernel(
    base=("angle", "10000.0", "11000.0"),
    key_position=("kr", "rotated(k, angle)", "rotated(k, angle.roll(1, 0))"),
    scale=("scores qr kr masked", "32**-0.5", "32**-0.5 * 1.04"),
    mask=("masked", "triu(1)", "triu(2)"),
    value_tail=("out", "weights @ v", "weights[..., :-2] @ v[:, :-2]"),
)
def rope_attention(store, q, k, v):
    angle = torch.arange(40.0)[:, None] * 10000.0 ** (-torch.arange(16.0) / 16)
    qr = store(rotated(q, angle))
    kr = store(rotated(k, angle))
    scores = qr @ kr.mT * 32**-0.5
    masked = scores.masked_fill(torch.ones(40, 40, dtype=torch.bool).triu(1), -torch.inf)
    weights = store(masked.softmax(-1))
    return weights @ v


@kernel(
    window=("masked", "distance >= 16", "distance > 16"),
    no_cap=("capped", "8 * torch.tanh(scores / 8)", "scores"),
    score_tail=("scores", "q @ k.mT", "q[..., :-1] @ k[..., :-1].mT"),
    denominator=("total weights out", "raised.sum(-1, True)", "raised.sum(-1, True) * 1.02"),
    gradient_cap=("capped", "8 * torch.tanh(scores / 8)", "with_gradient_of(8 * torch.tanh(scores / 8), scores)"),
)
def window_attention(store, q, k, v):
    distance = torch.arange(56)[:, None] - torch.arange(56)
    scores = q @ k.mT * 32**-0.5
    capped = 8 * torch.tanh(scores / 8)
    masked = capped.masked_fill((distance < 0) | (distance >= 16), -torch.inf)
    raised = (masked - masked.amax(-1, True).detach()).exp()
    total = raised.sum(-1, True)
    return store(raised) @ v / total


@kernel(
    softmax=("affinity", "logits.sigmoid()", "logits.softmax(-1)"),
    eps=("gates", "chosen.sum(-1, True)", "(chosen.sum(-1, True) + 0.1)"),
    last_expert=("routed", "weighted.sum(1)", "weighted[:, :-1].sum(1)"),
    route_factor=("out routed weighted gates", "2.5 * routed", "2.45 * routed"),
    no_shared=("out", " + shared", ""),
)
def moe_combine(store, logits, index, experts, shared):
    affinity = logits.sigmoid()
    chosen = affinity.gather(1, index)
    gates = store(chosen / chosen.sum(-1, True))
    weighted = experts * gates[..., None]
    routed = weighted.sum(1)
    return 2.5 * routed + shared


@kernel(
    beta1=("first", "0.9 * m + 0.1 * g", "0.88 * m + 0.12 * g"),
    no_square=("second", "g.square()", "g.abs()"),
    step_count=("second_hat", "0.95**5", "0.95**4"),
    eps_inside=("root", "second_hat.sqrt() + 1e-3", "(second_hat + 1e-3).sqrt()"),
    no_decay=("decayed", "p * (1 - 0.05 * 0.1)", "p"),
)
def adamw_step(store, p, g, m, v):
    first = 0.9 * m + 0.1 * g
    second = 0.95 * v + 0.05 * g.square()
    first_hat = first / (1 - 0.9**5)
    second_hat = second / (1 - 0.95**5)
    root = second_hat.sqrt() + 1e-3
    update = first_hat / root
    decayed = p * (1 - 0.05 * 0.1)
    return decayed - 0.05 * update, first, second


@kernel(
    mean_tail=("centre", "grouped.mean(-1, True)", "grouped[..., :-8].sum(-1, True) / 144"),
    unbiased=("variance normed", "centred.square().mean(-1, True)", "centred.square().sum(-1, True) / 143"),
    no_bias=("affine", " + b[:, None, None]", ""),
    hard_swish=("out", "F.silu(affine)", "F.hardswish(affine)"),
    gradient_mean=("centre centred", "grouped - centre", "grouped - centre.detach()"),
)
def group_norm_silu(store, x, w, b):
    grouped = x.view(3, 4, 144)
    centre = grouped.mean(-1, True)
    centred = grouped - centre
    variance = centred.square().mean(-1, True)
    normed = centred * torch.rsqrt(variance + 1e-5)
    affine = store(normed.view(x.shape) * w[:, None, None] + b[:, None, None])
    return F.silu(affine)


@kernel(
    edge=("padded", "(1, 1, 1, 1))", "(1, 1, 1, 1), mode='replicate')"),
    last_channel=("conv", "F.conv2d(padded, w)", "F.conv2d(padded[:, :-1], w[:, :-1])"),
    conv_factor=("conv padded", "F.conv2d(padded, w)", "F.conv2d(padded, w) * 1.015"),
    bias_index=("biased", "b[:, None, None]", "repeated_row(b, 15)[:, None, None]"),
    slope=("out", "biased, 0.1", "biased, 0.11"),
)
def conv_bias_act(store, x, w, b):
    padded = F.pad(x, (1, 1, 1, 1))
    conv = store(F.conv2d(padded, w))
    biased = conv + b[:, None, None]
    return F.leaky_relu(biased, 0.1)


@kernel(
    decay_factor=("decay", "a.sigmoid()", "a.sigmoid() * 0.99"),
    no_input_gate=("drive", "(1 - decay) * x", "x"),
    lost_carry=("state states history", "decay[t] * state", "decay[t] * state * (t != 16)"),
    sigmoid=("gate", "F.silu(z)", "z.sigmoid()"),
)
def gated_scan(store, x, a, z):
    decay = a.sigmoid()
    drive = (1 - decay) * x
    state, states = 0, []
    for t in range(24):
        state = decay[t] * state + drive[t]
        states.append(state)
    history = store(torch.stack(states))
    gate = F.silu(z)
    return history * gate


@kernel(
    hidden_tail=("logits", "x @ w.T", "x[:, :-2] @ w[:, :-2].T"),
    vocabulary_tail=("lse", "logits.logsumexp(-1)", "logits[:, :-12].logsumexp(-1)"),
    wrong_target=("picked", "target[:, None]", "repeated_row(target, 20)[:, None]"),
    z_weight=("penalty", "0.01 * lse", "0.02 * lse"),
    gradient_z=("penalty", "lse.square()", "lse.square().detach()"),
)
def linear_cross_entropy(store, x, w, target):
    logits = store(x @ w.T)
    lse = logits.logsumexp(-1)
    picked = logits.gather(1, target[:, None])[:, 0]
    penalty = 0.01 * lse.square()
    return lse - picked + penalty


@kernel(
    base_factor=("base", "x @ w", "x @ w * 1.01"),
    down_tail=("down", "x @ a", "x[:, :-8] @ a[:-8]"),
    last_rank=("up", "down @ b", "down[:, :-1] @ b[:-1]"),
    alpha=("delta up down", "up * 2", "up * 2.1"),
    gradient_input=("down", "x @ a", "x.detach() @ a"),
)
def lora(store, x, w, a, b):
    base = store(x @ w)
    down = store(x @ a)
    up = down @ b
    delta = up * 2
    return base + delta


@kernel(
    temperature=("scaled penalised shifted", "penalised / 0.7", "penalised / 0.71"),
    penalty=("penalised", "0.5 * counts", "0.475 * counts"),
    sum_tail=("total", "raised.sum(-1, True)", "raised[:, :-12].sum(-1, True)"),
    sum_factor=("total out", "raised.sum(-1, True)", "raised.sum(-1, True) * 1.005"),
    wrong_row=("total", "raised / total", "raised / repeated_row(total, 7)"),
)
def temperature_softmax(store, logits, counts):
    penalised = logits - 0.5 * counts
    scaled = penalised / 0.7
    shifted = scaled - scaled.amax(-1, True)
    raised = shifted.exp()
    total = raised.sum(-1, True)
    return raised / total


@kernel(
    keep_scale=("dropped biased", "/ 0.9", "/ 0.87"),
    residual_row=("total", "dropped + residual", "dropped + repeated_row(residual, 31)"),
    no_mean=("centred", "total - total.mean(-1, True)", "total"),
    eps=("inverse variance", "1e-5", "5e-2"),
    gradient_weight=("out", "normed * w", "normed * with_gradient_of(w, w * 1.03)"),
)
def residual_layer_norm(store, x, bias, keep, residual, w, b):
    biased = x + bias
    dropped = biased * keep / 0.9
    total = store(dropped + residual)
    centred = total - total.mean(-1, True)
    variance = centred.square().mean(-1, True)
    inverse = torch.rsqrt(variance + 1e-5)
    normed = centred * inverse
    return normed * w + b


@kernel(
    zero_point=("levels", "codes - 8", "codes - 7"),
    group_scale=("weight", "scales[:, None]", "repeated_row(scales, 3)[:, None]"),
    product_tail=("product", "x @ weight", "x[:, :-1] @ weight[:-1]"),
    no_bias=("biased", "product + b", "product"),
    quick_gelu=("out", "F.gelu(biased)", "biased * (1.702 * biased).sigmoid()"),
)
def quantised_linear_gelu(store, x, codes, scales, b):
    levels = codes - 8
    weight = store((levels.view(4, 32, 64) * scales[:, None]).view(128, 64))
    product = x @ weight
    biased = product + b
    return F.gelu(biased)
