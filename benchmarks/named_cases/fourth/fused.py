"""Fused operators, and model-labelled mistakes to plant in them. Written without sight of the diagnosis."""

import math

import torch
import torch.nn.functional as F
from planting import kernel


def half_accumulated(a, b, tile):
    """A matrix product whose accumulator is rounded to float16 after each tile of the inner dimension."""
    total = 0
    for left, right in zip(a.split(tile, -1), b.split(tile, -2), strict=True):
        total = (total + left @ right).half().float()
    return total


@kernel(
    zero_padding=("padded", '"reflect"', '"constant"'),
    symmetric_window=("window windowed", "periodic=True", "periodic=False"),
    magnitude=("power", "real.square() + imaginary.square()", "torch.hypot(real, imaginary)"),
    nyquist_dropped=("mel", "power @ bank", "power[..., :32] @ bank[:32]"),
    batch_maximum=("floor", "level.amax((1, 2), True)", "level.amax()"),
)
def log_mel_spectrogram(store, audio, bank):
    padded = F.pad(audio, (32, 32), "reflect")
    frames = padded.unfold(-1, 64, 16)
    window = torch.hann_window(64, periodic=True)
    windowed = frames * window
    angle = (torch.arange(64)[:, None] * torch.arange(33) % 64) * (2 * math.pi / 64)
    real = windowed @ angle.cos()
    imaginary = windowed @ angle.sin()
    power = real.square() + imaginary.square()
    mel = power @ bank
    level = mel.clamp(min=1e-10).log10()
    floor = level.amax((1, 2), True) - 4
    clipped = torch.maximum(level, floor)
    return (clipped + 4) / 4


@kernel(
    norm_axes=("norm", "v.square().sum((1, 2), True)", "v.square().sum(1, True)"),
    square_inside_sine=("ripple", "phase.sin().square()", "phase.square().sin()"),
    wrong_parameter=("amplitude", "beta.exp()", "alpha.exp()"),
    halo_lost=(
        "conv",
        "F.conv1d(act, weight, padding=6, dilation=2)",
        "torch.cat([F.conv1d(tile, weight, padding=6, dilation=2) for tile in act.split(32, -1)], -1)",
    ),
    norm_gradient=("weight norm", "g * v / norm", "g * v / norm.detach()"),
)
def snake_residual_unit(store, x, alpha, beta, v, g, b):
    phase = x * alpha.exp()
    ripple = phase.sin().square()
    amplitude = beta.exp()
    act = store(x + ripple / (amplitude + 1e-9))
    norm = v.square().sum((1, 2), True).sqrt()
    weight = store(g * v / norm)
    conv = F.conv1d(act, weight, padding=6, dilation=2)
    return x + conv + b


@kernel(
    head_mapping=("keys", "kn.repeat_interleave(2, 1)", "kn.repeat(1, 2, 1)"),
    step_bias_outside=("interval", "F.softplus(a + dt_bias)", "F.softplus(a) + dt_bias"),
    recall_before_decay=("recalled", "keys[..., None, :] @ decayed", "keys[..., None, :] @ state"),
    strength_on_value_only=("delta", "strength * (v - recalled)", "strength * v - recalled"),
    stale_state=("out", "queries[..., None, :] @ updated", "queries[..., None, :] @ decayed"),
)
def gated_delta_step(store, q, k, v, a, b, dt_bias, log_rate, state):
    qn = q * torch.rsqrt(q.square().sum(-1, True) + 1e-6) * 16**-0.5
    kn = k * torch.rsqrt(k.square().sum(-1, True) + 1e-6)
    queries = qn.repeat_interleave(2, 1)
    keys = kn.repeat_interleave(2, 1)
    interval = F.softplus(a + dt_bias)
    decay = torch.exp(-log_rate.exp() * interval)
    decayed = state * decay[..., None, None]
    recalled = (keys[..., None, :] @ decayed)[..., 0, :]
    strength = b.sigmoid()[..., None]
    delta = strength * (v - recalled)
    updated = decayed + keys[..., None] * delta[..., None, :]
    out = (queries[..., None, :] @ updated)[..., 0, :]
    return out, updated


@kernel(
    full_head_scale=("scores masked", "16**-0.5", "32**-0.5"),
    causal_top_left=("masked", "torch.arange(20)[:, None] + 16", "torch.arange(20)[:, None]"),
    initial_mix_missing=("mix", "(lq[1] @ lk[1]).exp() + 0.36", "(lq[1] @ lk[1]).exp()"),
    half_accumulator=("context", "difference @ v", "half_accumulated(difference, v, 8)"),
    padded_width=("power", "context.square().mean(-1, True)", "context.square().sum(-1, True) / 32"),
)
def differential_attention(store, q, k, v, lq, lk, g):
    scores = q @ k.mT * 16**-0.5
    masked = scores.masked_fill(torch.arange(20)[:, None] + 16 < torch.arange(36), -math.inf)
    weights = masked.softmax(-1)
    mix = (lq[0] @ lk[0]).exp() - (lq[1] @ lk[1]).exp() + 0.36
    difference = store(weights[:, 0] - mix * weights[:, 1])
    context = difference @ v
    power = context.square().mean(-1, True)
    normed = context * torch.rsqrt(power + 1e-5)
    return normed * g * 0.64


@kernel(
    nesterov_stale=("direction", "gradient.lerp(velocity, 0.95)", "gradient.lerp(momentum, 0.95)"),
    partial_norm=("norm", "direction.square().sum()", "direction[:16].square().sum()"),
    mirror_missing=("gram1", "unit @ unit.mT", "(unit @ unit.mT).tril()"),
    elementwise_square=("poly2", "gram2 @ gram2", "gram2 * gram2"),
    decay_after_update=("out second", "shrunk - 0.02 * second", "shrunk - 0.02 * second * (1 - 0.02 * 0.1)"),
)
def muon_step(store, p, gradient, momentum):
    velocity = momentum.lerp(gradient, 0.05)
    direction = gradient.lerp(velocity, 0.95)
    norm = direction.square().sum().sqrt()
    unit = store(direction / (norm + 1e-7))
    gram1 = store(unit @ unit.mT)
    poly1 = store(-4.775 * gram1 + 2.0315 * (gram1 @ gram1))
    first = store(3.4445 * unit + poly1 @ unit)
    gram2 = store(first @ first.mT)
    poly2 = store(-4.775 * gram2 + 2.0315 * (gram2 @ gram2))
    second = store(3.4445 * first + poly2 @ first)
    shrunk = p * (1 - 0.02 * 0.1)
    return shrunk - 0.02 * second, velocity


@kernel(
    inner_tail=("cosine", "image_unit @ text_unit.mT", "image_unit[:, :64] @ text_unit[:, :64].mT"),
    bias_before_scale=("logits", "cosine * log_scale.exp() + bias", "(cosine + bias) * log_scale.exp()"),
    rank_offset_missing=("sign", "torch.arange(24)[:, None] + 24", "torch.arange(24)[:, None]"),
    global_batch_divisor=("out pair", "pair / 24", "pair / 48"),
    projection_gradient=("text_unit", "text / text.norm(2, -1, True)", "text / text.norm(2, -1, True).detach()"),
)
def siglip_pair_loss(store, image, text, log_scale, bias):
    image_unit = store(image / image.norm(2, -1, True))
    text_unit = store(text / text.norm(2, -1, True))
    cosine = image_unit @ text_unit.mT
    logits = cosine * log_scale.exp() + bias
    sign = 2.0 * (torch.arange(24)[:, None] + 24 == torch.arange(48)) - 1
    signed = sign * logits
    pair = -F.logsigmoid(signed)
    return pair / 24


@kernel(
    bin_layout=("bins", "logits.unflatten(-1, (4, 16))", "logits.unflatten(-1, (16, 4)).mT"),
    last_bin=("distance", "shares @ torch.arange(16.0)", "shares[..., :15] @ torch.arange(15.0)"),
    cell_corner=("anchor", "-1) + 0.5", "-1) + 0.0"),
    grid_width=("anchor", "[cell % 12, cell // 12]", "[cell % 10, cell // 10]"),
    inclusive_size=("size", "high - low", "high - low + 1"),
)
def distribution_box_decode(store, logits):
    bins = logits.unflatten(-1, (4, 16))
    shares = bins.softmax(-1)
    distance = shares @ torch.arange(16.0)
    cell = torch.arange(120)
    anchor = torch.stack([cell % 12, cell // 12], -1) + 0.5
    low = anchor - distance[..., :2]
    high = anchor + distance[..., 2:]
    centre = (low + high) / 2
    size = high - low
    return torch.cat([centre, size], -1) * 8


@kernel(
    guidance_convention=("guided", "plain + 5 * (prompted - plain)", "prompted + 5 * (prompted - plain)"),
    biased_deviation=(
        "spread ratio target rescaled",
        "guided.std((1, 2, 3), keepdim=True)",
        "guided.std((1, 2, 3), False, True)",
    ),
    blend_swapped=("velocity", "guided.lerp(rescaled, 0.7)", "rescaled.lerp(guided, 0.7)"),
    first_timestep=("now", "schedule[t]", "schedule[t[:1]]"),
    negative_index=("before", "schedule[(t - 5).clamp(min=0)]", "schedule[t - 5]"),
)
def guided_ddim_step(store, x, prompted, plain, schedule, t):
    guided = plain + 5 * (prompted - plain)
    target = prompted.std((1, 2, 3), keepdim=True)
    spread = guided.std((1, 2, 3), keepdim=True)
    ratio = target / spread
    rescaled = guided * ratio
    velocity = store(guided.lerp(rescaled, 0.7))
    now = schedule[t].view(-1, 1, 1, 1)
    before = schedule[(t - 5).clamp(min=0)].view(-1, 1, 1, 1)
    clean = now.sqrt() * x - (1 - now).sqrt() * velocity
    noise = now.sqrt() * velocity + (1 - now).sqrt() * x
    return before.sqrt() * clean + (1 - before).sqrt() * noise


@kernel(
    nibble_order=("codes", "4 * torch.arange(8)", "4 * torch.tensor([0, 4, 1, 5, 2, 6, 3, 7])"),
    zero_point_offset=("points centred codes", "zero_points[group]", "zero_points[group] + 1"),
    activation_order_ignored=("steps", "scales[group]", "scales[torch.arange(128) // 32]"),
    half_accumulator=("product", "x @ weight", "half_accumulated(x, weight, 16)"),
    bias_in_each_split=("out", "product + b", "product + 2 * b"),
)
def grouped_int4_linear(store, x, packed, zero_points, scales, group, b):
    codes = ((packed[..., None] >> (4 * torch.arange(8))) & 15).flatten(-2).float()
    points = zero_points[group]
    centred = codes - points
    steps = scales[group]
    weight = store(centred * steps)
    product = x @ weight
    return product + b


@kernel(
    tanh_missing=("hidden", "torch.tanh(x @ w1 + b1)", "x @ w1 + b1"),
    length_inclusive=("masked", ">= lengths", "> lengths"),
    mask_by_zero=("masked", "-math.inf", "0.0"),
    variance_unweighted=("variance", "(weights * squared).sum(1)", "squared.mean(1)"),
    softmax_gradient=(
        "weights",
        "masked.softmax(1)",
        "masked.exp() / masked.exp().sum(1, True).detach()",
    ),
)
def attentive_statistics_pool(store, x, w1, b1, w2, lengths):
    hidden = store(torch.tanh(x @ w1 + b1))
    scores = hidden @ w2
    masked = scores.masked_fill(torch.arange(50)[:, None] >= lengths[:, None, None], -math.inf)
    weights = masked.softmax(1)
    mean = (weights * x).sum(1)
    squared = (x - mean[:, None]).square()
    variance = (weights * squared).sum(1)
    deviation = variance.clamp(min=1e-12).sqrt()
    return torch.cat([mean, deviation], -1)
