"""Fused operators, and mistakes to plant in them."""

import torch
import torch.nn.functional as F
from planting import kernel


def repeated(t, at, dim=0):
    """One slice of a dimension holds the values of the slice before it."""
    index = torch.arange(t.shape[dim])
    index[at] = at - 1
    return t.index_select(dim, index)


def narrow_matmul(a, b, block):
    """The running total is kept in bfloat16 between blocks."""
    total = 0
    for left, right in zip(a.split(block, -1), b.split(block, -2), strict=True):
        total = (total + left @ right).bfloat16().float()
    return total


@kernel(
    scale_twice=("scores", "32**-0.5", "32**-0.5 * 32**-0.5"),
    key_tail=("total", "raised.sum", "raised[..., :16].sum"),
    log_two=("lse", ".log()", ".log2()"),
    stale_partial=("weighted partial", "partial *", "repeated(partial, 4, 1) *"),
    last_split=("out", "weighted.sum", "weighted[:, :-1].sum"),
)
def split_kv_decode(store, q, k, v):
    scores = (k @ q[:, None, :, None])[..., 0] * 32**-0.5
    peak = scores.amax(-1)
    raised = (scores - peak[..., None]).exp()
    total = raised.sum(-1)
    partial = (raised[:, :, None] @ v)[:, :, 0] / total[..., None]
    lse = peak + total.log()
    share = lse.softmax(-1)
    weighted = partial * share[..., None]
    return weighted.sum(1)


@kernel(
    latent_scale=("scores", "32**-0.5", "48**-0.5"),
    rope_position=("positional", "k_rope.mT", "k_rope.roll(1, 1).mT"),
    padding_unmasked=("weights", "scores.softmax(-1)", "F.pad(scores, (0, 12)).softmax(-1)[..., :52]"),
    narrow_accumulator=("content", "absorbed @ latent.mT", "narrow_matmul(absorbed, latent.mT, 2)"),
    last_head_weight=("out", "context, wv", "context, repeated(wv, 7)"),
)
def absorbed_latent_attention(store, q, q_rope, latent, k_rope, wk, wv):
    absorbed = store(torch.einsum("bhd,hdc->bhc", q, wk))
    content = absorbed @ latent.mT
    positional = q_rope @ k_rope.mT
    scores = (content + positional) * 32**-0.5
    weights = store(scores.softmax(-1))
    context = store(weights @ latent)
    return torch.einsum("bhc,hcd->bhd", context, wv)


@kernel(
    input_tail=("from_input", "x @ wx", "x[:, :48] @ wx[:48]"),
    wrong_bias=("from_state", "+ bh", "+ bx"),
    gate_offset=("update", "from_state[:, 40:80]", "from_state[:, :40]"),
    pade_tanh=("candidate", "mixed.tanh()", "(mixed * (27 + mixed**2) / (27 + 9 * mixed**2)).clamp(-1, 1)"),
    gradient_carry=("out", "update * h", "update * h.detach()"),
)
def gru_cell(store, x, h, wx, wh, bx, bh):
    from_input = store(x @ wx + bx)
    from_state = store(h @ wh + bh)
    reset = (from_input[:, :40] + from_state[:, :40]).sigmoid()
    update = (from_input[:, 40:80] + from_state[:, 40:80]).sigmoid()
    mixed = from_input[:, 80:] + reset * from_state[:, 80:]
    candidate = mixed.tanh()
    return (1 - update) * candidate + update * h


@kernel(
    last_sample=("centre", "x.mean((0, 2, 3))", "x[:-1].sum((0, 2, 3)) / 144"),
    eps_outside=("inverse", "torch.rsqrt(variance + 1e-5)", "1 / (variance.sqrt() + 1e-5)"),
    padding_not_counted=("pooled", "3, 2, 1", "3, 2, 1, count_include_pad=False"),
    no_bessel=("unbiased", "variance * 144 / 143", "variance"),
    momentum_swapped=("tracked", "0.9 * running + 0.1", "0.1 * running + 0.9"),
)
def batch_norm_pool(store, x, w, b, running):
    centre = x.mean((0, 2, 3))
    centred = x - centre[:, None, None]
    variance = centred.square().mean((0, 2, 3))
    inverse = torch.rsqrt(variance + 1e-5)
    affine = centred * (inverse * w)[:, None, None] + b[:, None, None]
    act = store(affine.clamp(0, 6))
    pooled = F.avg_pool2d(act, 3, 2, 1)
    unbiased = variance * 144 / 143
    tracked = 0.9 * running + 0.1 * unbiased
    return (pooled, tracked)


@kernel(
    edge_clamp=(
        "top",
        "torch.lerp(table[row, column], table[row, column + 1], fraction[..., 1:])",
        "torch.lerp(table[row, column], table[row, (column + 1).clamp(max=10)], fraction[..., 1:])",
    ),
    wrong_corner=("bottom", "table[row + 1, column + 1]", "table[row, column + 1]"),
    wrong_fraction=("sampled", "fraction[..., :1]", "fraction[..., 1:]"),
    softmax_per_level=("attention", "logits.softmax(-1)", "logits.view(30, 2, 3).softmax(-1).view(30, 6)"),
    last_point=("gathered", ".sum(1)", "[:, :-1].sum(1)"),
)
def deformable_sampling(store, table, cell, fraction, logits, w):
    row = cell[..., 0]
    column = cell[..., 1]
    top = torch.lerp(table[row, column], table[row, column + 1], fraction[..., 1:])
    bottom = torch.lerp(table[row + 1, column], table[row + 1, column + 1], fraction[..., 1:])
    sampled = top + (bottom - top) * fraction[..., :1]
    attention = logits.softmax(-1)
    gathered = store((sampled * attention[..., None]).sum(1))
    return gathered @ w


@kernel(
    batch_mean=("centred", "reward.mean(-1, True)", "reward.mean()"),
    population_std=("spread advantage", "/ 5", "/ 6"),
    symmetric_clip=("clipped", "1.28", "1.2"),
    quadratic_estimator=(
        "divergence",
        "(reference - new).exp() - (reference - new) - 1",
        "(reference - new).square() / 2",
    ),
    length_inclusive=("masked", "< lengths", "<= lengths"),
)
def clipped_policy_loss(store, new, old, reference, reward, lengths):
    centred = reward - reward.mean(-1, True)
    spread = (centred.square().sum(-1, True) / 5).sqrt()
    advantage = (centred / (spread + 1e-4)).view(24, 1)
    ratio = (new - old).exp()
    clipped = ratio.clamp(0.8, 1.28)
    surrogate = torch.minimum(ratio * advantage, clipped * advantage)
    divergence = (reference - new).exp() - (reference - new) - 1
    token_loss = 0.04 * divergence - surrogate
    masked = token_loss * (torch.arange(45) < lengths[:, None])
    return masked.sum(-1) / lengths


@kernel(
    first_expert_bias=("biased", "b1[expert]", "b1[0]"),
    one_sided_clamp=("up", "clamp(-7, 7)", "clamp(max=7)"),
    no_alpha=("act", "(1.702 * gate)", "gate"),
    no_one=("hidden up", "(up + 1)", "up"),
    boundary_token=("down", "w2[expert]", "w2[(expert + (torch.arange(26) == 16)) % 4]"),
)
def clamped_expert_ffn(store, x, expert, w1, b1, w2, route):
    product = (x[:, None] @ w1[expert])[:, 0]
    biased = product + b1[expert]
    gate = biased[:, ::2].clamp(max=7)
    up = biased[:, 1::2].clamp(-7, 7)
    act = gate * (1.702 * gate).sigmoid()
    hidden = store(act * (up + 1))
    down = (hidden[:, None] @ w2[expert])[:, 0]
    return down * route[:, None]


@kernel(
    tanh_gelu=("act", "F.gelu(expanded)", "F.gelu(expanded, approximate='tanh')"),
    pixel_tail=("energy", "act.square()", "act[:, :40].square()"),
    no_root=("norm", "energy.sqrt()", "energy"),
    across_batch=("average", "mean(-1, True)", "mean((0, 2), True)"),
    gradient_average=("response average", "average +", "average.detach() +"),
)
def global_response_norm(store, x, w, gamma, beta):
    expanded = store(x @ w)
    act = store(F.gelu(expanded))
    energy = act.square().sum(1, True)
    norm = energy.sqrt()
    average = norm.mean(-1, True)
    response = norm / (average + 1e-6)
    scaled = gamma * act * response
    return scaled + beta + act


@kernel(
    norm_tail=("kn", "k.square()", "k[..., :16].square()"),
    first_head_scale=("scaled", "log_scale.exp()[:, None, None]", "log_scale[0].exp()"),
    offset_reversed=("looked_up place", "place[:, None] - place", "place - place[:, None]"),
    soft_mask=("masked", "-torch.inf", "0"),
    narrow_accumulator=("out", "weights @ v", "narrow_matmul(weights, v, 1)"),
)
def cosine_window_attention(store, q, k, v, log_scale, table, region):
    qn = store(q / q.square().sum(-1, True).sqrt())
    kn = store(k / k.square().sum(-1, True).sqrt())
    cosine = qn @ kn.mT
    scaled = cosine * log_scale.exp()[:, None, None]
    place = torch.arange(25) // 5 * 9 + torch.arange(25) % 5
    looked_up = table[:, place[:, None] - place + 40]
    bias = 16 * looked_up.sigmoid()
    masked = (scaled + bias).masked_fill(region[:, None] != region, -torch.inf)
    weights = store(masked.softmax(-1))
    return weights @ v


@kernel(
    early_threshold=("delta", "F.softplus(shifted)", "F.softplus(shifted, threshold=1)"),
    base_two=("decay rate", "(delta[..., None] * rate).exp()", "(delta[..., None] * rate).exp2()"),
    no_step_size=("drive", "(delta * x)", "x"),
    stale_state=("read", "updated *", "state *"),
    skip_twice=("y", "d * x", "2 * d * x"),
)
def selective_state_update(store, state, x, dt, dt_bias, a_log, b, c, d):
    shifted = dt + dt_bias
    delta = F.softplus(shifted)
    rate = -a_log.exp()
    decay = (delta[..., None] * rate).exp()
    drive = (delta * x)[..., None] * b[:, None]
    updated = state * decay + drive
    read = (updated * c[:, None]).sum(-1)
    y = read + d * x
    return (y, updated)
