"""Kernels that round on a CPU as accelerators' do. `fault` plants one defect."""

import torch


def _toward_zero(values, exponent):
    """Cut to whole multiples of 2**exponent."""
    step = torch.exp2(exponent.double())
    return (values / step).trunc() * step


def _exponent(values):
    return torch.frexp(values).exponent.masked_fill(values == 0, -300) - 1


def matrix_unit(a, b, dtype, fault=None):
    """An H100's: a block of products and the running sum are aligned to the largest, cut, added and cut again."""
    width, aligned_bits, sum_bits = (32, 13, 13) if a.element_size() == 1 else (16, 25, 23)
    total = torch.zeros(a.shape[0], b.shape[1], dtype=torch.float64)
    blocks = list(zip(a.double().mT.split(width), b.double().split(width), strict=True))
    for left, right in blocks[: -1 if fault == "last block" else None]:
        left, right = left[:, :, None], right[:, None]
        place = torch.maximum((_exponent(left) + _exponent(right)).amax(0), _exponent(total)) - aligned_bits
        total = _toward_zero(left * right, place).sum(0) + _toward_zero(total, place)
        total = (
            total.to(a.dtype).double() if fault == "narrow sum" else _toward_zero(total, _exponent(total) - sum_bits)
        )
    return total.to(dtype)


class _Flash(torch.autograd.Function):
    """The weights and the scores' gradients are narrowed, since a matrix unit takes them."""

    @staticmethod
    def forward(ctx, q, k, v, causal, fault):
        ctx.scale = (q.shape[-1] - 2 * (fault == "scale")) ** -0.5
        scores = q.float() @ k.float().mT * ctx.scale
        if causal:
            scores = scores.masked_fill(torch.ones_like(scores, dtype=torch.bool).triu(1), -torch.inf)
        if fault == "last key":
            scores[..., -1] = -torch.inf
        weights = (scores - scores.amax(-1, True)).exp()
        out = (weights.to(q.dtype).float() @ v.float() / weights.sum(-1, True)).to(q.dtype)
        ctx.save_for_backward(q, k, v, out, scores.softmax(-1))
        return out

    @staticmethod
    def backward(ctx, upstream):
        dtype = upstream.dtype
        q, k, v, out, weights, upstream = (t.float() for t in (*ctx.saved_tensors, upstream))
        of_scores = (weights * (upstream @ v.mT - (upstream * out).sum(-1, True))).to(dtype).float()
        gradients = of_scores @ k * ctx.scale, of_scores.mT @ q * ctx.scale, weights.to(dtype).float().mT @ upstream
        return *(gradient.to(dtype) for gradient in gradients), None, None


def flash_attention(q, k, v, causal=False, fault=None):
    return _Flash.apply(q, k, v, causal, fault)


def quantise_rows(x, fault=None):
    x = torch.nn.functional.rms_norm(x.float(), x.shape[-1:], eps=1e-6)
    scale = x.abs().amax(-1, True) * (1 / 127)
    steps = x * scale.reciprocal()
    return (steps.trunc() if fault == "truncates" else steps.round()).to(torch.int8), scale


def truncated(values, dtype):
    rounded = values.to(dtype)
    return (rounded.view(torch.int16) - (rounded.abs() > values.abs()).to(torch.int16)).view(dtype)


def delta_rule(q, k, v, beta, fault=None):
    state, outputs = torch.zeros(k.shape[1], v.shape[1]), []
    for t, (query, key, value, rate) in enumerate(zip(q.float(), k.float(), v.float(), beta.float(), strict=True)):
        if fault != "skips a step" or t != len(q) // 2:
            state = state + torch.outer(key, rate * (value - key @ state))
        outputs.append(query @ state)
    return torch.stack(outputs).to(q.dtype)


def numpy_product(a, b):
    return torch.from_numpy(a.numpy() @ b.numpy())


# Winograd's method at the points 0, 1, -1, 2, -2 and infinity (Lavin and Gray, 2016).
_OF_TILE = torch.tensor(
    [
        [4.0, 0, -5, 0, 1, 0],
        [0, -4, -4, 1, 1, 0],
        [0, 4, -4, -1, 1, 0],
        [0, -2, -1, 2, 1, 0],
        [0, 2, -1, -2, 1, 0],
        [0, 4, 0, -5, 0, 1],
    ]
)


def _powers(count):
    return torch.cat([torch.tensor([0.0, 1, -1, 2, -2])[:, None] ** torch.arange(count), torch.eye(count)[-1:]])


def _by_tiles(pattern, x, filters):
    """Correlates the 6 x 6 tiles of `x` with square filters, and adds over the axes that `pattern` leaves out."""
    taps = filters.shape[-1]
    forth, back = torch.tensor([1 / 4, -1 / 6, -1 / 6, 1 / 24, 1 / 24, 1])[:, None] * _powers(taps), _powers(7 - taps)
    tiles = torch.nn.functional.pad(x, [1, 1, 1, 1]).unfold(2, 6, 4).unfold(3, 6, 4)
    return back.T @ torch.einsum(pattern, _OF_TILE @ tiles @ _OF_TILE.T, forth @ filters @ forth.T) @ back


def _tiled_convolution(x, w):
    return _by_tiles("ncijab,kcab->nkijab", x, w).transpose(3, 4).reshape(len(x), len(w), *x.shape[2:])


class Winograd(torch.autograd.Function):
    """A 3 x 3 convolution with a padding of 1, of images whose sides are multiples of 4."""

    @staticmethod
    def forward(context, x, w):
        context.save_for_backward(x, w)
        return _tiled_convolution(x, w)

    @staticmethod
    def backward(context, upstream):
        x, w = context.saved_tensors
        of_w = _by_tiles("ncijab,nkijab->kcab", x, upstream.unfold(2, 4, 4).unfold(3, 4, 4))
        return _tiled_convolution(upstream, w.flip(2, 3).transpose(0, 1)), of_w
