import torch

from .common import by_way_of_fp16, held, in_steps, swish, to_integer, wide


def normalise(x, gamma, epsilon):
    squares = (x * x).flatten(-gamma.dim()).sum(-1)
    rstd = (1 / (squares / gamma.numel() + epsilon).sqrt()).reshape(squares.shape + (1,) * gamma.dim())
    return x * rstd, rstd


def npu_rms_norm(x, gamma, epsilon=1e-6):
    normed, rstd = normalise(wide(x), gamma, epsilon)
    normed = normed + (held(normed, x) - normed).detach()
    return (normed * wide(gamma)).to(x.dtype), rstd.detach()


def npu_add_rms_norm(x1, x2, gamma, epsilon=1e-6):
    return *npu_rms_norm(x1 + x2, gamma, epsilon), x1 + x2


def add_and_normalise(x1, x2, gamma, beta, epsilon):
    return normalise(wide(x1 + x2), gamma, epsilon)[0] * wide(gamma) + (0 if beta is None else wide(beta))


def npu_add_rms_norm_quant(x1, x2, gamma, scales, zero, beta=None, *, epsilon=1e-6):
    y = to_integer(add_and_normalise(x1, x2, gamma, beta, epsilon) / wide(scales) + (0 if zero is None else zero))
    return y, torch.empty_like(y), x1 + x2


def npu_add_rms_norm_dynamic_quant(x1, x2, gamma, *, smooth_scale1, smooth_scale2, beta, epsilon, output_mask):
    normed = add_and_normalise(x1, x2, gamma, beta, epsilon)
    (y1, scale1), (y2, scale2) = (
        in_steps(normed if smooth is None else normed * smooth) if wanted else (torch.empty(0), torch.empty(0))
        for smooth, wanted in zip((smooth_scale1, smooth_scale2), output_mask, strict=True)
    )
    return y1, y2, x1 + x2, scale1, scale2


def npu_gemma_rms_norm(x, gamma, epsilon=1e-6):
    normed, rstd = normalise(wide(x), gamma, epsilon)
    return (normed + normed * wide(gamma)).to(x.dtype), rstd


def npu_add_rms_norm_cast(x1, x2, gamma, epsilon=1e-6):
    y, rstd, total = npu_add_rms_norm(x1, x2, gamma, epsilon)
    return wide(y), y, rstd, total


def npu_rms_norm_quant(x, gamma, beta, scale, offset, epsilon):
    return by_way_of_fp16((normalise(wide(x), gamma, epsilon)[0] * gamma + beta) * (1 / wide(scale)) + offset)


def standardise(t, gamma, beta, epsilon):
    dims = tuple(range(t.dim() - gamma.dim(), t.dim()))
    variance, mean = torch.var_mean(t, dims, correction=0, keepdim=True)
    return (t - mean) / (variance + epsilon).sqrt() * gamma + beta, mean, (variance + epsilon) ** -0.5


def npu_add_layer_norm(x1, x2, gamma, beta, epsilon, additional_output):
    y, mean, rstd = standardise(wide(x1) + wide(x2), gamma, beta, epsilon)
    return y.to((x1 + x2).dtype), mean, rstd, x1 + x2


def npu_deep_norm(x, gx, beta, gamma, alpha, epsilon=1e-6):
    y, mean, rstd = standardise(torch.add(wide(gx), wide(x), alpha=alpha), gamma, beta, epsilon)
    return mean, rstd, y.to(x.dtype)


def npu_group_norm_silu(x, weight, bias, group, eps=1e-5):
    parts = []
    for channels, gamma, beta in zip(
        wide(x).flatten(2).chunk(group, 1), weight.chunk(group), bias.chunk(group), strict=True
    ):
        mean = channels.mean((1, 2), True)
        rstd = 1 / (channels.square().mean((1, 2), True) - mean * mean + eps).sqrt()  # in one pass
        factor = rstd * gamma[:, None]
        parts.append((channels * factor + (beta[:, None] - factor * mean), mean, rstd))
    y, mean, rstd = (torch.cat(part, 1) for part in zip(*parts, strict=True))
    return swish(y).view(x.shape).to(x.dtype), mean[..., 0].to(x.dtype), rstd[..., 0].to(x.dtype)
