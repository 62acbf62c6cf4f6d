"""Kernels with a fault of a kind seen in a public report, which unit-normal contiguous data does not show.

With `faulty=False` each is sound.
"""

import torch


def softcap(x, faulty):
    e = torch.exp(2 * x.float())
    return ((e - 1) / (e + 1) if faulty else torch.tanh(x.float())).to(x.dtype)


def softmax(x, faulty):
    """The padding of the last tile is 0 when the maximum is taken."""
    top = x.float().amax(-1, True)
    e = (x.float() - (top.clamp(min=0) if faulty else top)).exp()
    return (e / e.sum(-1, True)).to(x.dtype)


def rms_norm(x, faulty):
    squares = (x * x).float() if faulty else x.float().square()
    return (x.float() * torch.rsqrt(squares.mean(-1, True) + 1e-6)).to(x.dtype)


def misplaced_epsilon(x, faulty):
    mean = x.float().square().mean(-1, True)
    return (x.float() / (mean.sqrt() + 1e-6 if faulty else (mean + 1e-6).sqrt())).to(x.dtype)


def variance(x, faulty):
    return x.square().mean(-1) - x.mean(-1).square() if faulty else (x - x.mean(-1, True)).square().mean(-1)


def flushing_scale(x, faulty):
    return (x.masked_fill(x.abs() < 2**-14, 0) if faulty else x) * 512


def inner_stride_only(x, faulty):
    dense = x.stride(-1) == 1 if faulty else x.is_contiguous()
    x = x if dense else x.contiguous()
    return torch.as_strided(x, x.shape, (x[0].numel(), x.shape[-1], 1)) * 2


def ignores_offset(x, faulty):
    return (torch.as_strided(x, x.shape, x.stride(), 0) if faulty else x) * 2


def embedding_gradient(rows, index, faulty):
    """A row that is used often overflows an 8-bit count of its uses."""
    counts = torch.bincount(index, minlength=50)
    total = torch.zeros(50, rows.shape[1]).index_add(0, index, rows)
    return total / (counts.to(torch.uint8) if faulty else counts).clamp(min=1)[:, None]


def segment_sums(x, lens, faulty):
    """Nothing is stored for an empty segment."""
    out = torch.empty(len(lens))
    for i, part in enumerate(x.split(lens.tolist())):
        if len(part) or not faulty:
            out[i] = part.sum()
    return out


def masked_mean(x, n, faulty):
    live = torch.arange(len(x)) < n
    return (x * live if faulty else torch.where(live, x, 0)).sum() / n


def normalise(x, faulty):
    norm = x.norm(dim=-1, keepdim=True)
    return x / (norm if faulty else norm.clamp(min=1e-12))


class _Double(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x, faulty):
        ctx.faulty = faulty
        return x * 2

    @staticmethod
    def backward(ctx, gradient):
        read = torch.as_strided(gradient, gradient.shape, (gradient.shape[1], 1)) if ctx.faulty else gradient
        return read * 2, None


def strided_upstream(x, faulty):
    return _Double.apply(x, faulty)


def row_pitch_ignored(x, faulty):
    x = x if faulty and x.stride(-1) == 1 else x.contiguous()
    return torch.as_strided(x, x.shape, (x.shape[-1], 1)) * 2


def channels_last_as_planes(x, faulty):
    x = x if faulty and x.is_contiguous(memory_format=torch.channels_last) else x.contiguous()
    return torch.as_strided(x, (*x.shape[:2], x[0, 0].numel()), (x[0].numel(), x[0, 0].numel(), 1)).amax(-1)


def masked_logsumexp(x, keep, faulty):
    """A first block that is masked whole gives -inf less -inf."""
    top, total = torch.tensor(-torch.inf), torch.tensor(0.0)
    for block in x.masked_fill(~keep, -torch.inf).split(32):
        new = torch.maximum(top, block.max())
        base = new if faulty else new.nan_to_num(neginf=0)
        top, total = new, total * (top - base).exp() + (block - base).exp().sum()
    return top + total.log()


def quantise(x, faulty):
    """Halves are rounded away from zero, not to even."""
    steps = (x.double() * 16).clamp(-127, 127)
    return ((steps + steps.sign() / 2).trunc() if faulty else steps.round()).to(torch.int8)


def distance(a, b, faulty):
    """The expanded square cancels where two points coincide."""
    x, y = a.float(), b.float()
    expanded = x.norm(dim=-1) ** 2 + y.norm(dim=-1) ** 2 - 2 * (x * y).sum(-1)
    return (expanded if faulty else (x - y).square().sum(-1)).sqrt().to(a.dtype)
