"""Fused operators, and model-labelled mistakes to plant in them, written without sight of the diagnosis."""

import torch
import torch.nn.functional as F
from planting import kernel


def with_gradient_of(value, other):
    return value.detach() + (other - other.detach())


def bf16_sum(terms):
    """A sum whose accumulator is bfloat16."""
    total = 0
    for term in terms:
        total = (total + term).bfloat16().float()
    return total


def swapped_halves(t):
    left, right = t.chunk(2, -1)
    return torch.cat([-right, left], -1)


def swapped_pairs(t):
    return torch.stack([-t[..., 1::2], t[..., ::2]], -1).flatten(-2)


# Qwen3-VL's per-head norm, with Qwen2-VL's rotary sections for time, height and width.
@kernel(
    padded_width=("power normed scaled out", "/ 48", "/ 64"),
    section_boundary=("position", "[8, 8, 8]", "[9, 7, 8]"),
    frequency_exponent=("frequency", "/ 24", "/ 48"),
    bf16_angle=("angle", "position * frequency", "(position * frequency).bfloat16().float()"),
    interleaved_pairs=("partner", "swapped_halves(scaled)", "swapped_pairs(scaled)"),
)
def multimodal_rope(store, x, g, ids):
    power = x.square().sum(-1, True) / 48
    normed = x * torch.rsqrt(power + 1e-6)
    scaled = store(normed * g)
    position = ids.repeat_interleave(torch.tensor([8, 8, 8]), 1).float()
    frequency = 10000.0 ** (-torch.arange(24.0) / 24)
    angle = position * frequency
    partner = swapped_halves(scaled)
    return scaled * angle.cos().repeat(1, 2) + partner * angle.sin().repeat(1, 2)


# The parallel form of xLSTM's matrix memory.
@kernel(
    chunk_carry=("elapsed", "forget.cumsum(-1)", "forget.unflatten(-1, (2, 16)).cumsum(-1).flatten(-2)"),
    input_gate_axis=("logits", "i[:, None, :]", "i[:, :, None]"),
    missing_scale=("scores mixed decay", "q @ k.mT * 24**-0.5", "q @ k.mT"),
    missing_abs=("divisor", "total.abs()", "total"),
    unstabilised_floor=("lowest divisor", "torch.exp(-peak)", "torch.ones_like(peak)"),
)
def mlstm_parallel(store, q, k, v, i, f):
    forget = F.logsigmoid(f)
    elapsed = forget.cumsum(-1)
    logits = elapsed[:, :, None] - elapsed[:, None, :] + i[:, None, :]
    masked = logits.masked_fill(torch.ones(32, 32, dtype=torch.bool).triu(1), -torch.inf)
    peak = masked.amax(-1, True)
    decay = torch.exp(masked - peak)
    scores = q @ k.mT * 24**-0.5
    mixed = scores * decay
    total = mixed.sum(-1, True)
    lowest = torch.exp(-peak)
    divisor = torch.maximum(total.abs(), lowest)
    numerator = store(mixed) @ v
    return numerator / divisor


# RWKV's token shift and channel mixing, continued from a cached token.
@kernel(
    previous_sequence=("previous", "[cache, x[:, :-1]]", "[x[:, -1:].roll(1, 0), x[:, :-1]]"),
    wrong_mix=("xr", "delta * mr", "delta * mk"),
    gradient_factor=("act key value", "F.relu(key).square()", "F.relu(key) * F.relu(key).detach()"),
    hidden_tail=("value act key", "act @ wv", "act[..., :128] @ wv[:128]"),
    transposed_weight=("receptance", "xr @ wr", "xr @ wr.mT"),
)
def rwkv_channel_mix(store, x, cache, mk, mr, wk, wv, wr):
    previous = torch.cat([cache, x[:, :-1]], 1)
    delta = previous - x
    xk = store(x + delta * mk)
    xr = store(x + delta * mr)
    key = store(xk @ wk)
    act = store(F.relu(key).square())
    value = act @ wv
    receptance = xr @ wr
    gate = receptance.sigmoid()
    return gate * value


# Adafactor's fifth step, with factored second moments and a clipped update.
@kernel(
    step_count=("beta", "5.0**-0.8", "4.0**-0.8"),
    last_block=("columnmean", "squared.mean(0, True)", "squared[:32].sum(0, True) / 36"),
    stale_moment=("columnfactor newcolumns", "newcolumns.rsqrt()", "columns.rsqrt()"),
    local_reduction=("size", "update.square().mean()", "update.square().mean(1, True)"),
    decay_without_rate=("decayed", "1 - 0.05 * 0.1", "1 - 0.1"),
)
def adafactor_step(store, p, g, rows, columns):
    beta = 1 - 5.0**-0.8
    squared = g.square()
    rowmean = squared.mean(1, True)
    columnmean = squared.mean(0, True)
    newrows = beta * rows + (1 - beta) * rowmean
    newcolumns = beta * columns + (1 - beta) * columnmean
    rowfactor = (newrows / newrows.mean()).rsqrt()
    columnfactor = newcolumns.rsqrt()
    update = g * rowfactor * columnfactor
    size = update.square().mean().sqrt()
    clipped = update / size.clamp(min=1.0)
    decayed = p * (1 - 0.05 * 0.1)
    return decayed - 0.05 * clipped


# Direct preference optimisation with label smoothing, from the logits of chosen and rejected answers.
@kernel(
    vocabulary_padding=("normaliser", "logits.logsumexp(-1)", "F.pad(logits, (0, 4)).logsumexp(-1)"),
    unshifted_labels=("picked", "tokens[..., 1:, None]", "tokens[..., :-1, None]"),
    inclusive_length=("live kept", "< lengths", "<= lengths"),
    bf16_accumulator=("sequence", "kept.sum(-1)", "bf16_sum(kept.unbind(-1))"),
    smoothing_sign=("out", "F.logsigmoid(-margin)", "F.logsigmoid(margin)"),
)
def dpo_loss(store, logits, reference, tokens, lengths):
    normaliser = logits.logsumexp(-1)
    picked = logits.gather(-1, tokens[..., 1:, None])[..., 0]
    logprob = picked - normaliser
    live = torch.arange(8) < lengths[..., None]
    kept = logprob * live
    sequence = kept.sum(-1)
    reward = sequence - reference
    margin = 0.1 * (reward[0] - reward[1])
    return -0.9 * F.logsigmoid(margin) - 0.1 * F.logsigmoid(-margin)


# StyleGAN2's modulated convolution, with noise and the fused activation.
@kernel(
    demodulation_gradient=("energy inverse demodulated", "features * inverse", "features * inverse.detach()"),
    flipped_filter=("features", "F.conv2d(styled, w,", "F.conv2d(styled, w.flip(2, 3),"),
    noise_batch_stride=("noisy", "0.1 * noise", "0.1 * noise[:1]"),
    default_slope=("act", "F.leaky_relu(biased, 0.2)", "F.leaky_relu(biased)"),
    unmodulated_energy=("energy", "style.square() @", "torch.ones_like(style) @"),
)
def modulated_conv(store, x, style, w, noise, b):
    styled = store(x * style[:, :, None, None])
    features = store(F.conv2d(styled, w, padding=1))
    energy = style.square() @ w.square().sum((2, 3)).mT
    inverse = torch.rsqrt(energy + 1e-8)[:, :, None, None]
    demodulated = features * inverse
    noisy = demodulated + 0.1 * noise
    biased = noisy + b[:, None, None]
    act = F.leaky_relu(biased, 0.2)
    return act * 2**0.5


# Conformer's attention with relative positions, over padded utterances.
@kernel(
    wrong_bias=("qp", "q + pb", "q + cb"),
    shift_offset=(
        "index shifted relative",
        "(22 - steps[:, None] + steps)",
        "(21 - steps[:, None] + steps).clamp(min=0)",
    ),
    scale_one_term=("scores shifted relative qp", "(content + shifted) * 16**-0.5", "content * 16**-0.5 + shifted"),
    first_length=("masked", "lengths[:, None, None, None]", "lengths[:1, None, None, None]"),
    head_layout=("out context", "context.transpose(1, 2)", "context"),
)
def conformer_relative_attention(store, q, k, v, table, cb, pb, lengths):
    steps = torch.arange(23)
    qc = store(q + cb)
    qp = store(q + pb)
    content = qc @ k.mT
    relative = qp @ table.mT
    index = (22 - steps[:, None] + steps).expand(2, 2, 23, 23)
    shifted = relative.gather(-1, index)
    scores = (content + shifted) * 16**-0.5
    masked = scores.masked_fill(steps >= lengths[:, None, None, None], -torch.inf)
    weights = store(masked.softmax(-1))
    context = weights @ v
    return context.transpose(1, 2).reshape(2, 23, 32)


# Manifold-constrained hyper-connections: four residual streams, mixed after two Sinkhorn rounds.
@kernel(
    split_overwrite=("projected", "flat @ w", "flat[:, 128:] @ w[128:]"),
    eps_outside=("inverse", "torch.rsqrt(power + 1e-5)", "1 / (power.sqrt() + 1e-5)"),
    missing_two=("post written", "2 * logits", "logits"),
    wrong_axis=("mixing", "third.sum(1, True)", "third.sum(2, True)"),
    transposed_mixing=("carried mixing", "mixing @ x", "mixing.mT @ x"),
)
def hyper_connection_mix(store, x, y, w, b):
    flat = x.flatten(1)
    power = flat.square().mean(-1, True)
    inverse = torch.rsqrt(power + 1e-5)
    projected = flat @ w
    logits = projected * inverse + b
    post = 2 * logits[:, :4].sigmoid()
    first = logits[:, 4:].reshape(14, 4, 4).softmax(2)
    second = first / first.sum(1, True)
    third = second / second.sum(2, True)
    mixing = third / third.sum(1, True)
    carried = mixing @ x
    written = post[:, :, None] * y[:, None, :]
    return carried + written


def overlap_add(frames):
    return F.fold(frames.mT, (1, 240), (1, 64), stride=(1, 16))[:, 0, 0]


# Vocos's head: magnitudes and phases to a waveform, with the inverse transform as two matrix products.
@kernel(
    nyquist_doubled=("weight even real magnitude", "(bins == 0) | (bins == 32)", "bins == 0"),
    bf16_table=("even", "angle.cos()", "angle.cos().bfloat16().float()"),
    symmetric_window=("window", "torch.hann_window(64)", "torch.hann_window(64, periodic=False)"),
    last_frame=(
        "summed windowed frames magnitude",
        "overlap_add(windowed)",
        "overlap_add(F.pad(windowed[:, :-1], (0, 0, 0, 1)))",
    ),
    constant_envelope=("envelope", "overlap_add(window.square().expand(1, 12, 64))", "torch.full((1, 240), 1.5)"),
)
def istft_head(store, level, phase):
    bins = torch.arange(33)
    magnitude = level.exp().clamp(max=100.0)
    real = magnitude * phase.cos()
    imaginary = magnitude * phase.sin()
    weight = torch.where((bins == 0) | (bins == 32), 1.0, 2.0) / 64
    angle = (bins[:, None] * torch.arange(64) % 64) * (torch.pi / 32)
    even = (real * weight) @ angle.cos()
    odd = (imaginary * weight) @ angle.sin()
    frames = store(even - odd)
    window = torch.hann_window(64)
    windowed = frames * window
    summed = overlap_add(windowed)
    envelope = overlap_add(window.square().expand(1, 12, 64))
    return summed[:, 24:-24] / envelope[:, 24:-24]


def blurred(t, window, mode="constant"):
    return F.conv2d(F.pad(t, (3, 3, 3, 3), mode), window[None, None])


def blurred_in_tiles(t, window):
    """Each tile of 16 columns sees zeros in place of its neighbour."""
    return torch.cat([blurred(tile, window) for tile in t.split(16, -1)], -1)


# The structural similarity map of Gaussian splatting's loss, with zero padding.
@kernel(
    unsquared_sigma=("bell", "2 * 1.5**2", "2 * 1.5"),
    clamped_border=("my", "blurred(y, window)", 'blurred(y, window, "replicate")'),
    missing_halo=("xy", "blurred(x * y, window)", "blurred_in_tiles(x * y, window)"),
    variance_gradient=("vx", "xx - mx.square()", "with_gradient_of(xx - mx.square(), xx)"),
    wrong_constant=(
        "structure",
        "(2 * covariance + 9e-4) / (vx + vy + 9e-4)",
        "(2 * covariance + 1e-4) / (vx + vy + 1e-4)",
    ),
)
def ssim_map(store, x, y):
    bell = torch.exp(-(torch.arange(7.0) - 3).square() / (2 * 1.5**2))
    window = bell[:, None] * bell / bell.sum().square()
    mx = blurred(x, window)
    my = blurred(y, window)
    xx = blurred(x * x, window)
    yy = blurred(y * y, window)
    xy = blurred(x * y, window)
    vx = xx - mx.square()
    vy = yy - my.square()
    covariance = xy - mx * my
    luminance = (2 * mx * my + 1e-4) / (mx.square() + my.square() + 1e-4)
    structure = (2 * covariance + 9e-4) / (vx + vy + 9e-4)
    return luminance * structure
