"""Fused operators, and model-labelled mistakes to plant in them."""

import torch
import torch.nn.functional as F
from planting import kernel


def with_gradient_of(value, other):
    return value.detach() + (other - other.detach())


def restarted_cumsum(t, block):
    """The running sum along the last axis starts again in each block."""
    return torch.cat([part.cumsum(-1) for part in t.split(block, -1)], -1)


@kernel(
    head_count=("head_weights dots rectified weighted summed out", "8**-0.5", "8**-1"),
    feature_tail=("dots", "q @ k.T", "q[..., :32] @ k[:, :32].T"),
    no_relu=("rectified", "dots.relu()", "dots"),
    first_head=("weighted head_weights", "head_weights.T[..., None]", "head_weights.T[:1, :, None]"),
    scale_block=("out", "summed * key_scale", "summed * key_scale[torch.arange(52) % 32]"),
)
def lightning_indexer(store, q, k, key_scale, x, w):
    head_weights = store(x @ w * 8**-0.5)
    dots = q @ k.T * 40**-0.5
    rectified = dots.relu()
    weighted = rectified * head_weights.T[..., None]
    summed = weighted.sum(0)
    return summed * key_scale


@kernel(
    base_two=("log_forget running decay", "F.logsigmoid(f)", "f.sigmoid().log2()"),
    lost_carry=("running", "log_forget.cumsum(-1)", "restarted_cumsum(log_forget, 32)"),
    gradient_key_side=("decay", "running[:, None, :]", "running[:, None, :].detach()"),
    mask=("masked", "triu(1)", "triu(2)"),
    value_head=("out", "weights @ v", "weights @ v[[0, 1, 1]]"),
)
def forgetting_attention(store, q, k, v, f):
    log_forget = F.logsigmoid(f)
    running = log_forget.cumsum(-1)
    decay = running[:, :, None] - running[:, None, :]
    scores = q @ k.mT * 32**-0.5
    masked = (scores + decay).masked_fill(torch.ones(44, 44, dtype=torch.bool).triu(1), -torch.inf)
    weights = store(masked.softmax(-1))
    return weights @ v


@kernel(
    dispatch_axis=("dispatch", "logits.softmax(0)", "logits.softmax(1)"),
    token_tail=("slots", "dispatch.T @ x", "dispatch[:48].T @ x[:48]"),
    first_bias=("hidden", "b[:, None]", "b[:1, None]"),
    silu=("act", "F.gelu(hidden)", "F.silu(hidden)"),
    padded_slots=("combine", "logits.softmax(1)", "F.pad(logits, (0, 4)).softmax(1)[:, :12]"),
)
def soft_moe(store, x, phi, w, b):
    logits = x @ phi
    dispatch = store(logits.softmax(0))
    slots = store(dispatch.T @ x)
    hidden = slots.view(4, 3, 48) @ w + b[:, None]
    act = store(F.gelu(hidden))
    combine = store(logits.softmax(1))
    return combine @ act.view(12, 40)


@kernel(
    softplus=("density", "raw.relu()", "F.softplus(raw)"),
    first_ray=("spacing", "edges[:, 1:] - edges[:, :-1]", "edges[:1, 1:] - edges[:1, :-1]"),
    inclusive=("transmittance", "F.pad(thickness[:, :-1].cumsum(-1), (1, 0))", "thickness.cumsum(-1)"),
    sample_tail=("blended", "(weights[..., None] * rgb).sum(1)", "(weights[..., None] * rgb)[:, :32].sum(1)"),
    no_background=("out", " + (1 - weights.sum(-1, True))", ""),
)
def volume_rendering(store, raw, edges, colour):
    density = raw.relu()
    spacing = edges[:, 1:] - edges[:, :-1]
    thickness = density * spacing
    alpha = 1 - torch.exp(-thickness)
    transmittance = torch.exp(-F.pad(thickness[:, :-1].cumsum(-1), (1, 0)))
    weights = alpha * transmittance
    rgb = store(colour.sigmoid())
    blended = (weights[..., None] * rgb).sum(1)
    return blended + (1 - weights.sum(-1, True))


def box_corners(centre, size):
    return torch.cat([centre - size / 2, centre + size / 2], -1)


@kernel(
    swapped_sides=("target_corners", "targets[:, 2:])", "targets[:, 2:].flip(-1))"),
    no_clamp=("overlap", ".clamp(min=0)", ""),
    counted_twice=("union", " - intersection\n", "\n"),
    hull_corner=("hull", "torch.minimum(low, target_low)", "torch.maximum(low, target_low)"),
    denominator=("penalty", "/ hull_area", "/ union"),
)
def generalised_iou_loss(store, boxes, targets):
    corners = box_corners(boxes[:, :2], boxes[:, 2:])[:, None]
    target_corners = box_corners(targets[:, :2], targets[:, 2:])
    low, high = corners.chunk(2, -1)
    target_low, target_high = target_corners.chunk(2, -1)
    overlap = (torch.minimum(high, target_high) - torch.maximum(low, target_low)).clamp(min=0)
    intersection = overlap[..., 0] * overlap[..., 1]
    union = (boxes[:, 2] * boxes[:, 3])[:, None] + targets[:, 2] * targets[:, 3] - intersection
    hull = torch.maximum(high, target_high) - torch.minimum(low, target_low)
    hull_area = hull[..., 0] * hull[..., 1]
    penalty = (hull_area - union) / hull_area
    return 1 - intersection / union + penalty


@kernel(
    look_ahead=("padded", "(8, 0)", "(7, 1)"),
    flipped_taps=("conv", "padded, w,", "padded, w.flip(-1),"),
    first_speaker=("conditioned", "speaker[..., None]", "speaker[:1, :, None]"),
    gate_half=("gate", "conditioned[:, 20:]", "conditioned[:, :20]"),
    unscaled_residual=("out", "(projected + x) * 0.5**0.5", "projected * 0.5**0.5 + x"),
)
def wavenet_gated_layer(store, x, w, speaker, wo, bo):
    padded = F.pad(x, (8, 0))
    conv = store(F.conv1d(padded, w, dilation=4))
    conditioned = conv + speaker[..., None]
    content = conditioned[:, :20].tanh()
    gate = conditioned[:, 20:].sigmoid()
    gated = store(content * gate)
    projected = wo @ gated + bo[:, None]
    return (projected + x) * 0.5**0.5


@kernel(
    zero_start=("state states", "energy[0], []", "0, []"),
    smoothing=("state states", "0.96 * state + 0.04", "0.975 * state + 0.025"),
    no_clamp=("exponent", "alpha.clamp(max=1)", "alpha"),
    offset_outside=("compressed", "(levelled + delta).sqrt()", "levelled.sqrt() + delta"),
    no_root=("out", "compressed - delta.sqrt()", "compressed - delta"),
)
def channel_energy_normalisation(store, energy, alpha, delta):
    state, states = energy[0], []
    for t in range(28):
        state = 0.96 * state + 0.04 * energy[t]
        states.append(state)
    smooth = store(torch.stack(states))
    exponent = alpha.clamp(max=1)
    gain = (smooth + 1e-6) ** -exponent
    levelled = energy * gain
    compressed = (levelled + delta).sqrt()
    return compressed - delta.sqrt()


@kernel(
    velocity_sign=("predicted", "- velocity", "+ velocity"),
    no_lower_clamp=("denoised", "clamp(-1.5, 1.5)", "clamp(max=1.5)"),
    inverted_ratio=("ratio slope", "(before / now).log() / stride", "stride / (before / now).log()"),
    no_half=("corrected slope ratio", "0.5 * slope", "slope"),
    first_sample=("kept", "x * after / now", "x * after[:1] / now[:1]"),
)
def multistep_dpm_solver(store, x, velocity, earlier, sigmas):
    before, now, after = sigmas
    predicted = x / (now.square() + 1) - velocity * now * torch.rsqrt(now.square() + 1)
    denoised = store(predicted.clamp(-1.5, 1.5))
    stride = (now / after).log()
    ratio = (before / now).log() / stride
    slope = (denoised - earlier) / ratio
    corrected = denoised + 0.5 * slope
    kept = x * after / now
    return kept - torch.expm1(-stride) * corrected


@kernel(
    variance_for_deviation=("noisy", "sigma * noise", "sigma.square() * noise"),
    unsquared_constant=("skip", "skip = 0.25", "skip = 0.5"),
    absolute=("squared", "(denoised - clean).square()", "(denoised - clean).abs()"),
    pixel_tail=("error", "squared.mean(-1, True)", "squared[..., :96].sum(-1, True) / 100"),
    no_regulariser=("out", " + log_variance", ""),
)
def preconditioned_denoising_loss(store, clean, noise, network, sigma, log_variance):
    noisy = store(clean + sigma * noise)
    skip = 0.25 / (sigma.square() + 0.25)
    output_scale = 0.5 * sigma * torch.rsqrt(sigma.square() + 0.25)
    denoised = skip * noisy + output_scale * network
    squared = (denoised - clean).square()
    error = squared.mean(-1, True)
    weight = (sigma.square() + 0.25) / (0.5 * sigma).square()
    return weight * error * torch.exp(-log_variance) + log_variance


@kernel(
    feature_tail=("down", "x @ v", "x[:, :96] @ v[:96]"),
    transposed=("mixed", "squashed @ c", "squashed @ c.T"),
    gradient_tanh=("act", "mixed.tanh()", "with_gradient_of(mixed.tanh(), mixed)"),
    wrong_input=("crossed", "x0 * biased", "x * biased"),
    gradient_residual=("out", "crossed + x", "crossed + x.detach()"),
)
def low_rank_cross_layer(store, x0, x, v, c, u, b):
    down = x @ v
    squashed = store(down.tanh())
    mixed = squashed @ c
    act = store(mixed.tanh())
    up = act @ u
    biased = up + b
    crossed = x0 * biased
    return crossed + x


@kernel(
    table_offset=("rows", "40 * torch.arange(5)", "39 * torch.arange(5)"),
    bag_end=("live", "< lengths", "<= lengths"),
    padded_length=("pooled", "/ lengths", "/ 6"),
    last_feature=("bottom", "dense @ w", "dense[:, :12] @ w[:12]"),
    width_tail=("dots", "features @ features.mT", "features[..., :16] @ features[..., :16].mT"),
)
def embedding_bag_interaction(store, table, index, lengths, dense, w):
    rows = table[index + 40 * torch.arange(5)[:, None]]
    live = rows * (torch.arange(6) < lengths)[..., None]
    pooled = store(live.sum(2) / lengths)
    bottom = dense @ w
    act = store(bottom.relu())
    features = torch.cat([act[:, None], pooled], 1)
    dots = features @ features.mT
    return torch.cat([dots[:, i, :i] for i in range(1, 6)], -1)


@kernel(
    clip_per_tensor=("clipped", "g.square().sum()", "g.square().sum(-1, True)"),
    unclipped_square=("second", "clipped.square()", "g.square()"),
    no_correction=("adaptive", "(second / (1 - 0.99**20))", "second"),
    decay_sign=("update", "adaptive + 0.1 * p", "adaptive - 0.1 * p"),
    norm_before_decay=("update_norm", "update.square()", "adaptive.square()"),
)
def lamb_step(store, p, g, m, v):
    clipped = g / g.square().sum().sqrt().clamp(min=1)
    first = 0.9 * m + 0.1 * clipped
    second = 0.99 * v + 0.01 * clipped.square()
    adaptive = first / (1 - 0.9**20) / ((second / (1 - 0.99**20)).sqrt() + 1e-6)
    update = store(adaptive + 0.1 * p)
    weight_norm = p.square().sum(-1, True).sqrt()
    update_norm = update.square().sum(-1, True).sqrt()
    return p - 0.05 * weight_norm / update_norm * update, first, second


@kernel(
    class_offset=("target", "torch.arange(20)", "torch.arange(1, 21)"),
    relu=("entropy", "F.softplus(logits)", "logits.relu()"),
    gradient_focus=("focus miss probability terms", "miss.square()", "miss.square().detach()"),
    swapped_alpha=("balance", "0.25 * target + 0.75", "0.75 * target + 0.25"),
    class_tail=("out", "terms.sum(-1)", "terms[:, :16].sum(-1)"),
)
def sigmoid_focal_loss(store, logits, labels):
    target = (labels[:, None] == torch.arange(20)).float()
    probability = logits.sigmoid()
    entropy = F.softplus(logits) - logits * target
    miss = probability * (1 - target) + (1 - probability) * target
    focus = miss.square()
    balance = 0.25 * target + 0.75 * (1 - target)
    terms = balance * focus * entropy
    return terms.sum(-1)


@kernel(
    norm_tail=("features", "x.square().sum(-1, True)", "x[:, :64].square().sum(-1, True)"),
    norm_axis=("centres", "w.square().sum(-1, True)", "w.square().sum(0, True)"),
    no_root=("sine", "(1 - own.square()).sqrt()", "1 - own.square()"),
    margin_sign=("margined sine", "- sine", "+ sine"),
    scale=("logits", "30 * torch.where", "32 * torch.where"),
)
def angular_margin_loss(store, x, w, labels):
    features = store(x * torch.rsqrt(x.square().sum(-1, True)))
    centres = store(w * torch.rsqrt(w.square().sum(-1, True)))
    cosine = features @ centres.T
    own = cosine.gather(1, labels)
    sine = (1 - own.square()).sqrt()
    margined = own * 0.8776 - sine * 0.4794
    logits = 30 * torch.where(labels == torch.arange(150), margined, cosine)
    lse = logits.logsumexp(-1)
    return lse - logits.gather(1, labels)[:, 0]
