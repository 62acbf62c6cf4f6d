import torch

from .common import wide


def turned(x, cos, sin, rotary_mode="half"):
    """In the dtype of its arguments."""
    size = x.shape[-1]
    turn = torch.zeros(size, size, dtype=x.dtype)
    for i in range(size // 2):
        first, second = (i, i + size // 2) if rotary_mode == "half" else (2 * i, 2 * i + 1)
        turn[second, first], turn[first, second] = -1, 1
    return x * cos + x @ turn * sin


def npu_rotary_mul(x, cos, sin, rotary_mode="half"):
    return turned(wide(x), wide(cos), wide(sin), rotary_mode).to(x.dtype)


def turned_in_place(x, cos, sin):
    """Only bf16 is widened, and its ties are then rounded away from zero."""
    if x.dtype != torch.bfloat16:
        return x.copy_(turned(x, cos, sin))
    bits = turned(x.float(), cos.float(), sin.float()).view(torch.int32)
    return x.copy_((bits + 0x8000 >> 16 << 16).view(torch.float32))


def npu_apply_rotary_pos_emb(query, key, cos, sin, layout):
    return turned_in_place(query, cos, sin), turned_in_place(key, cos, sin)


def npu_interleave_rope(x, cos, sin):
    return npu_rotary_mul(x.unflatten(-1, (-1, 2)).mT.flatten(-2), cos, sin)


def turn_heads(x, cos, sin, head_size, is_neox):
    """As complex numbers."""
    heads, pairs = wide(x).unflatten(1, (-1, head_size)).clone(), cos.shape[1]
    real, imaginary = (slice(pairs), slice(pairs, 2 * pairs)) if is_neox else (slice(i, 2 * pairs, 2) for i in (0, 1))
    product = torch.complex(heads[..., real], heads[..., imaginary]) * torch.complex(wide(cos), wide(sin))[:, None]
    heads[..., real], heads[..., imaginary] = product.real, product.imag
    return heads.flatten(1).to(x.dtype)


def npu_mrope(positions, query, key, cos_sin_cache, head_size, *, mrope_section, rotary_mode, cache_mode):
    tables = []
    for table in cos_sin_cache.chunk(2, 1):
        rows = table[positions]
        if positions.dim() == 1:
            tables.append(rows)
        elif cache_mode == "default":
            tables.append(torch.cat([part[i] for i, part in enumerate(rows.split(mrope_section, 2))], 1))
        else:
            for i in (1, 2):
                rows[0, :, i : 3 * mrope_section[i] : 3] = rows[i, :, i : 3 * mrope_section[i] : 3]
            tables.append(rows[0])
    return [turn_heads(t, *tables, head_size, rotary_mode == "half") for t in (query, key)]


def _npu_rotary_embedding(positions, query, key, head_size, cos_sin_cache, is_neox_style):
    for t in (query, key):
        t.copy_(turn_heads(t, *cos_sin_cache[positions].chunk(2, 1), head_size, is_neox_style))
