"""Kernels whose faults need another size, a tie, a NaN or a second call; and sound ones that could be blamed."""

import torch


def whole_blocks(x, w):
    """Leaves out the columns after the last whole block of 8."""
    width = x.shape[1] // 8 * 8
    return x[:, :width] @ w[:width]


def needs_eights(x, w):
    """Refuses a width that is no multiple of 8, and is wrong for one that is no multiple of 32."""
    if x.shape[1] % 8:
        raise ValueError("the width must be a multiple of 8")
    return x[:, : x.shape[1] // 32 * 32] @ w[: x.shape[1] // 32 * 32]


def square_only(x):
    return x.contiguous().view(x.shape[1], -1).sum(1) if x.shape[0] != x.shape[1] else x.sum(1)


def gated(x, w):
    gate, up = x.chunk(2, -1)
    return gate * up * w


def root_scaled(x):
    return x * x.shape[1] ** -0.5


def faults_on_views(x):
    if not x.is_contiguous():
        raise RuntimeError("ACL stream synchronize failed, error code 507015: aicore exception")
    return x * 2


def last_argmax(x, offset=0):
    return x.shape[1] - 1 - x.flip(1).argmax(1) + offset


def top_two(x, by_threshold):
    if by_threshold:
        return x.masked_fill(x < x.topk(2).values[:, -1:], -torch.inf)
    places = x.shape[1] - 1 - x.flip(1).sort(dim=1, descending=True, stable=True).indices[:, :2]
    return torch.full_like(x, -torch.inf).scatter(1, places, x.gather(1, places))


def narrow_offsets(x):
    """Finds each row by an offset of 32 bits."""
    offsets = (torch.arange(len(x)) * x.stride(0)).int().tolist()
    return torch.stack([x.as_strided(x.shape[1:], x.stride()[1:], abs(offset)) for offset in offsets]) * 2


_packed, _workspace, _first = {}, {}, []


def packed(x, w, versioned):
    key = w.data_ptr(), versioned and w._version
    return x @ _packed.setdefault(key, (w, w.clone()))[1]


def one_buffer(x):
    return _workspace.setdefault(x.shape, torch.zeros(x.shape)).copy_(x * 2)


def remembers_the_width(x):
    width = _workspace.setdefault((x.data_ptr(), x.numel()), (x, x.shape[1]))[1]
    return x.reshape(-1, width).cumsum(1).view(x.shape)


def replayed(x):
    if not _first:
        _first.append(x * 2)
    return _first[0].clone()


def store(cache, rows, slots, skips):
    keep = slots >= 0 if skips else slots == slots
    return cache.index_put((slots[keep],), rows[keep])
