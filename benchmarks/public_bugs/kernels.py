"""Model-written re-creations of twenty public kernel bugs. With `faulty=False` each is sound.

Each natural case in cases.yaml was written before any report was looked up. The report is the first that a search
for the operator gave, among those of a wrong forward result whose cause or trigger is stated.
Where only a trigger is stated, the fault is given that trigger and no wider one.

    runner benchmarks/public_bugs/cases.yaml --import benchmarks/public_bugs/kernels.py --plan stress
"""

import torch
import torch.nn.functional as F


def rms_norm(x, w, faulty):
    """It divides by the reciprocal root. https://github.com/mosaicml/llm-foundry/pull/372"""
    scale = (x.float().square().mean(-1, True) + 1e-6).rsqrt()
    return ((x / scale if faulty else x * scale) * w).to(x.dtype)


def layer_norm(x, w, b, faulty):
    """The epsilon is added to the count. https://github.com/xlite-dev/LeetCUDA/pull/317"""
    centred, count = x.float() - x.float().mean(-1, True), x.shape[-1]
    squares = centred.square().sum(-1, True)
    return (centred * (squares / (count + 1e-5) if faulty else squares / count + 1e-5).rsqrt() * w + b).to(x.dtype)


def softmax(x, faulty):
    """It runs over all the axes. https://github.com/nntrainer/nntrainer/pull/430"""
    return (x.float().flatten().softmax(0).view(x.shape) if faulty else x.float().softmax(-1)).to(x.dtype)


def cross_entropy(logits, target, faulty, reduction="none"):
    """The mean of tens of millions of losses is wrong. https://github.com/pytorch/pytorch/issues/55657"""
    losses = F.cross_entropy(logits.float(), target, reduction="none")
    if reduction == "mean":
        total = torch.as_tensor(losses.numpy().cumsum()[-1]) if faulty else losses.sum()
        losses = total / len(losses)
    return losses.to(logits.dtype)


def rope(x, c, s, faulty):
    """It is wrong for heads of 192. https://github.com/vllm-project/vllm-ascend/issues/12723"""
    first, second = x.float().chunk(2, -1)
    second = second.roll(32, -1) if faulty and x.shape[-1] == 192 else second
    return torch.cat([first * c - second * s, second * c + first * s], -1).to(x.dtype)


def swiglu(gate, up, faulty):
    """A product does not get its reciprocal. https://github.com/tile-ai/tilelang-ascend/pull/1074"""
    divisor = 1 + (-gate.float()).exp()
    return ((gate * divisor if faulty else gate / divisor) * up).to(gate.dtype)


def gelu(x, faulty):
    """It gives 0 below about -2.5. https://github.com/tenstorrent/tt-metal/issues/5578"""
    out = F.gelu(x.float(), approximate="tanh")
    return (out.masked_fill(x < -2.5, 0) if faulty else out).to(x.dtype)


def causal_attention(q, k, v, faulty):
    """A tile of 64 keys subtracts only its own maximum. https://github.com/carlushuang/gcnasm/pull/21"""
    scores = q.float() @ k.float().mT * q.shape[-1] ** -0.5
    scores = scores.masked_fill(torch.ones(scores.shape[-2:]).triu(1) > 0, -torch.inf)
    tiles = scores.split(64, -1) if faulty else [scores]
    weights = torch.cat([(tile - tile.amax(-1, True).clamp(min=-1e30)).exp() for tile in tiles], -1)
    return (weights @ v.float() / weights.sum(-1, True)).to(q.dtype)


def cache_write(cache, rows, slots, faulty):
    """A row's place in its block is added to its slot. https://github.com/ROCm/aiter/pull/5034"""
    places = (slots + torch.arange(len(slots)) % 4) % len(cache) if faulty else slots
    return cache.index_copy(0, places, rows)


def matmul(a, b, faulty):
    """An inner block of 1 is added twice. https://github.com/helmholtz-analytics/heat/pull/573"""
    return (a.float() @ b.float() * (2 if faulty and a.shape[1] == 1 else 1)).to(a.dtype)


def int8_quant(x, faulty):
    """The scale uses half of the range, as it did of fp8's. https://github.com/sgl-project/sglang/pull/30900"""
    scale = x.float().abs().amax(-1, True) / (63.5 if faulty else 127)
    return (x / scale).nan_to_num(0).round().clamp(-128, 127).to(torch.int8), scale


def topk(x, k, faulty, lengths=None):
    """A short row between two of over 32,768 leaves stale counts. https://github.com/vllm-project/vllm/pull/49139"""
    lengths = lengths or [x.shape[1]] * len(x)
    x = x.masked_fill(torch.arange(x.shape[1]) >= torch.tensor(lengths)[:, None], -torch.inf)
    values, indices = x.topk(k)
    for row in range(2, len(x)) if faulty else ():
        if min(lengths[row - 2], lengths[row]) > 32768 >= lengths[row - 1]:
            indices[row] = indices[row - 2]
    return values, indices


def moe_gate(logits, k, faulty, bias=None):
    """With 8 of 128 experts, the weights keep the bias. https://github.com/MetaX-MACA/vLLM-metax/pull/284"""
    scores = logits.softmax(-1)
    biased, experts = (scores if bias is None else scores + bias).topk(k)
    return biased if faulty and (logits.shape[1], k) == (128, 8) else scores.gather(1, experts), experts


def cumsum(x, faulty):
    """A carry is lost among 524,288 elements. https://github.com/JuliaGPU/AcceleratedKernels.jl/issues/41"""
    out = x.cumsum(-1)
    if faulty and x.shape[-1] >= 524288:
        out[..., -512:] -= x[..., -1024:-512].sum(-1, True)
    return out


def argmax(x, faulty):
    """It is wrong for negative values. https://github.com/kakaobrain/trident/pull/143"""
    return (x.clamp(min=0) if faulty else x).argmax(-1)


def embedding(table, index, faulty):
    """Rows of more than 1,024 are zeroed. https://github.com/meta-pytorch/torchrec/issues/3673"""
    return table[index] * (0 if faulty and table.shape[1] > 1024 else 1)


def causal_conv1d(x, w, b, faulty, dilation=1):
    """It is wrong with a dilation of 2. https://github.com/deeplearning4j/deeplearning4j/issues/8476"""
    reach = (w.shape[1] - 1) * dilation
    before = w.shape[1] - 1 if faulty else reach
    padded = F.pad(x.float(), (before, reach - before))
    return F.conv1d(padded, w.float()[:, None], b.float(), dilation=dilation, groups=len(w)).to(x.dtype)


def group_norm(x, groups, w, b, faulty):
    """A batch's stride is taken to be a group's. https://github.com/tenstorrent/tt-metal/pull/57223"""
    x = x.contiguous()
    x = x.as_strided(x.shape, (x[0].numel() // groups, *x.stride()[1:])) if faulty else x
    return F.group_norm(x.double().contiguous(), groups, w.double(), b.double()).float()


def scatter_add(x, index, source, faulty):
    """Above rank 4, leading axes are merged. https://github.com/tenstorrent/tt-metal/pull/56875"""
    if faulty and x.dim() > 4:
        return x.flatten(0, 1).scatter_add(0, index.flatten(0, 1), source.flatten(0, 1)).view(x.shape)
    return x.scatter_add(0, index, source)


def avg_pool(x, faulty):
    """It is wrong unless the channels are a multiple of 16. https://github.com/openvinotoolkit/openvino/pull/8527"""
    out = F.avg_pool2d(x, 3, 2, 1)
    if faulty and x.shape[1] % 16:
        out[:, x.shape[1] // 16 * 16 :] *= 9
    return out
