"""Fused operators, and mistakes to plant in them."""

import torch
import torch.nn.functional as F
from planting import kernel


def wide(t):
    return t.float()


def repeated(t, at, dim=0):
    """One slice of a dimension holds the values of the slice before it."""
    index = torch.arange(t.shape[dim])
    index[at] = at - 1
    return t.index_select(dim, index)


def base_two_softmax(t):
    raised = (t - t.amax(-1, True)).exp2()
    return raised / raised.sum(-1, True)


def narrow_matmul(a, b, block):
    """The running total is kept in bfloat16 between blocks."""
    total = 0
    for left, right in zip(a.split(block, -1), b.split(block, -2), strict=True):
        total = (total + left @ right).bfloat16().float()
    return total


def narrow_sum(t, block):
    """The running total is kept in bfloat16 between blocks."""
    total = 0
    for part in t.split(block, -1):
        total = (total + part.sum(-1)).bfloat16().float()
    return total


@kernel(
    stale_page=("v", "values[table]", "values[repeated(table, 2, 1)]"),
    length_inclusive=("masked", ">=", ">"),
    model_width_scale=("scores grouped k masked", "32**-0.5", "256**-0.5"),
    base_two=("weights masked scores", "masked.softmax(-1)", "base_two_softmax(masked)"),
    narrow_accumulator=("out", "weights @ v", "narrow_matmul(weights, v, 2)"),
)
def paged_gqa_decode(store, q, keys, values, table, lengths):
    k = keys[table].flatten(1, 2).transpose(1, 2)
    v = values[table].flatten(1, 2).transpose(1, 2)
    grouped = q.view(4, 2, 4, 32)
    scores = grouped @ k.mT * 32**-0.5
    masked = scores.masked_fill(torch.arange(48) >= lengths[:, None, None, None], -torch.inf)
    weights = store(masked.softmax(-1))
    return (weights @ v).flatten(1, 2)


@kernel(
    slope_from_zero=("slopes", "(wide(torch.arange(4)) + 1)", "wide(torch.arange(4))"),
    padded_head_scale=("scores", "24**-0.5", "32**-0.5"),
    sink_not_shifted=("sunk", "(sink[:, None, None] - peak)", "sink[:, None, None]"),
    sum_tail=("total", "raised.sum", "raised[..., :32].sum"),
    future_token=("masked", "distance < 0", "distance < -1"),
)
def alibi_sink_attention(store, q, k, v, sink):
    slopes = 2 ** (-2 * (wide(torch.arange(4)) + 1))
    distance = torch.arange(36)[:, None] - torch.arange(36)
    scores = q @ k.mT * 24**-0.5
    biased = scores - slopes[:, None, None] * distance
    masked = biased.masked_fill(distance < 0, -torch.inf)
    peak = masked.amax(-1, True)
    raised = (masked - peak).exp()
    sunk = (sink[:, None, None] - peak).exp()
    total = raised.sum(-1, True) + sunk
    weights = store(raised / total)
    return weights @ v


@kernel(
    state_zeroed=("joined", "[past, x]", "[past * 0, x]"),
    taps_reversed=("conv", "w, groups", "w.flip(-1), groups"),
    bias_twice=("biased", "b[:, None]", "2 * b[:, None]"),
    hard_sigmoid=("gate", "z.sigmoid()", "F.hardsigmoid(z)"),
    gradient_term=("act", "F.silu(biased)", "biased * biased.sigmoid().detach()"),
)
def causal_conv_gate(store, x, past, w, b, z):
    joined = torch.cat([past, x], -1)
    conv = F.conv1d(joined, w, groups=24)
    biased = conv + b[:, None]
    act = store(F.silu(biased))
    gate = z.sigmoid()
    return act * gate


@kernel(
    mean_bgr=("centred", "mean[", "mean.flip(0)["),
    first_channel_std=("pixels", "std[:, None, None]", "std[0]"),
    channels_last=("patches", "0, 2, 4, 1, 3, 5", "0, 2, 4, 3, 5, 1"),
    narrow_accumulator=("projected", "patches @ w", "narrow_matmul(patches, w, 4)"),
    class_token_offset=("out", "position[1:]", "position[:-1]"),
)
def patch_embed(store, image, mean, std, w, b, position):
    centred = image - mean[:, None, None]
    pixels = store(centred / std[:, None, None])
    patches = pixels.view(2, 3, 6, 4, 6, 4).permute(0, 2, 4, 1, 3, 5).reshape(2, 36, 48)
    projected = patches @ w
    biased = projected + b
    return biased + position[1:]


@kernel(
    hidden_tail=("logits", "x @ w", "x[..., :32] @ w[:32]"),
    token_axis=("probs", "softmax(-1)", "softmax(1)"),
    token_tail=("importance", "probs.mean(1)", "probs[:, :64].sum(1) / 70"),
    first_choice_only=("counts", "index[..., None]", "index[..., :1, None]"),
    no_top_k=("load counts importance product out", "/ 140", "/ 70"),
)
def router_balance_loss(store, x, w, index):
    logits = x @ w
    probs = logits.softmax(-1)
    importance = probs.mean(1)
    counts = wide(index[..., None] == torch.arange(12)).sum((1, 2))
    load = counts / 140
    product = importance * load
    return 12 * product.sum(-1)


@kernel(
    no_activation=("condition", "F.silu(c)", "c"),
    padded_count=("variance normed", "centred.square().mean(-1, True)", "centred.square().sum(-1, True) / 80"),
    default_eps=("normed variance", "1e-6", "1e-5"),
    no_one=("scaled", "(1 + modulation[:, 1])", "modulation[:, 1]"),
    first_sample_gate=("gated", "modulation[:, 2]", "modulation[:1, 2]"),
)
def adaln_zero_block(store, x, c, wm, w):
    condition = store(F.silu(c))
    modulation = store((condition @ wm).view(3, 3, 1, 72))
    centred = x - x.mean(-1, True)
    variance = centred.square().mean(-1, True)
    normed = centred * torch.rsqrt(variance + 1e-6)
    scaled = normed * (1 + modulation[:, 1])
    shifted = store(scaled + modulation[:, 0])
    branch = shifted @ w
    gated = branch * modulation[:, 2]
    return x + gated


@kernel(
    teacher_temperature=("soft_teacher", "teacher / 2", "teacher"),
    vocabulary_tail=("log_q", "soft_student.logsumexp", "soft_student[:, :256].logsumexp"),
    no_entropy=("terms", "(log_p - log_q)", "-log_q"),
    narrow_accumulator=("divergence", "terms.sum(-1)", "narrow_sum(terms, 4)"),
    temperature_once=("out divergence terms p", "4 *", "2 *"),
)
def distillation_kl(store, student, teacher, keep):
    soft_student = student / 2
    soft_teacher = teacher / 2
    log_q = soft_student - soft_student.logsumexp(-1, True)
    log_p = soft_teacher - soft_teacher.logsumexp(-1, True)
    p = log_p.exp()
    terms = p * (log_p - log_q)
    divergence = terms.sum(-1)
    return 4 * divergence * keep


@kernel(
    relu_feature=("fk", "F.elu(k)", "F.relu(k)"),
    base_two=("decay", ".exp()", ".exp2()"),
    no_diagonal=("causal", "tril()", "tril(-1)"),
    key_tail=("numerator", "causal @ v", "causal[..., :40] @ v[:, :40]"),
    wrong_axis=("denominator", "causal.sum(-1, True)", "causal.sum(-2)[..., None]"),
)
def decayed_linear_attention(store, q, k, v, rate):
    fq = store(F.elu(q) + 1)
    fk = store(F.elu(k) + 1)
    lag = torch.arange(44)[:, None] - torch.arange(44)
    decay = (-rate[:, None, None] * lag.clamp(min=0)).exp()
    similarity = fq @ fk.mT
    causal = (similarity * decay).tril()
    numerator = causal @ v
    denominator = causal.sum(-1, True) + 1e-6
    return numerator / denominator


@kernel(
    column_tail=("column_sum", "wide(wq).sum(0)", "wide(wq[:96]).sum(0)"),
    zero_point_sign=("corrected column_sum", "accumulated -", "accumulated +"),
    last_token_scale=("by_token", "token_scale[", "repeated(token_scale, 27)["),
    per_tensor_scale=("by_channel", "by_token * channel_scale", "by_token * channel_scale[0]"),
    square_first=("out", ".relu().square()", ".square().relu()"),
)
def asymmetric_w8a8(store, token_scale, channel_scale, xq, wq, zero, b):
    accumulated = wide(xq) @ wide(wq)
    column_sum = wide(wq).sum(0)
    corrected = accumulated - wide(zero)[:, None] * column_sum
    by_token = corrected * token_scale[:, None]
    by_channel = by_token * channel_scale
    biased = by_channel + b
    return biased.relu().square()


@kernel(
    last_pixel=("pooled", ".mean(-1)", "[..., :48].sum(-1) / 49"),
    no_bias=("reduced", "w1 + b1", "w1"),
    keras_slope=("gate expanded", "F.hardsigmoid(expanded)", "(0.2 * expanded + 0.5).clamp(0, 1)"),
    stale_gate=("scaled gate", "gate[", "repeated(gate, 2)["),
    silu=("hidden", "reduced.relu()", "F.silu(reduced)"),
)
def squeeze_excite(store, x, w1, b1, w2, b2, skip):
    pooled = store(x.flatten(2).mean(-1))
    reduced = pooled @ w1 + b1
    hidden = store(reduced.relu())
    expanded = hidden @ w2 + b2
    gate = F.hardsigmoid(expanded)
    scaled = x * gate[..., None, None]
    return scaled + skip
