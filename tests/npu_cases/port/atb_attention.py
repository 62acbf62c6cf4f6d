"""The attention of the ATB library, whose masks are added to the scores."""

import torch

from .attention import attend
from .common import from_pages, spans, wide


def mask_rows(mask):
    return torch.cat(list(mask[0]), 1) if mask.dim() == 4 else mask


def attend_with_mask(q, k, v, scale, added):
    return attend(q, k, v, scale, bias=(wide(added) / scale).expand(q.shape[1], -1, -1))[0]


def attend_to_itself(q, k, v, scale, added):
    """In fp16, the scores, their scale and the last division are in fp16 too."""
    if q.dtype != torch.float16:
        return attend_with_mask(q, k, v, scale, added)
    k, v = (t.repeat_interleave(q.shape[1] // t.shape[1], 1).transpose(0, 1).float() for t in (k, v))
    scores = (q.transpose(0, 1).float() @ k.mT).half() * torch.tensor(scale).half() + added.half()
    shares = (scores - scores.amax(2, True)).float().exp()
    return ((shares.half().float() @ v).half() / shares.sum(2, True).half()).transpose(0, 1)


def _npu_flash_attention(q, k, v, mask, seq_len, scale_value, num_heads, num_kv_heads, out):
    for span in spans(seq_len, True):
        corner = mask_rows(mask)[: len(q[span]), : len(q[span])]
        corner = torch.where(corner > 0, -1e30, wide(corner))  # the ones of a bf16 mask
        out[span] = attend_to_itself(q[span], k[span], v[span], scale_value, corner)


def _npu_flash_attention_v3(q, k, v, mask, seq_len, scale_value, num_heads, num_kv_heads, *, mask_type, out):
    _npu_flash_attention(q, k, v, mask, seq_len, scale_value, num_heads, num_kv_heads, out)


def _npu_flash_attention_unpad(q, k, v, seq_len, scale_value, num_heads, num_kv_heads, out):
    for tokens in spans(seq_len, are_counts=True):
        out[tokens] = attend_to_itself(q[tokens], k[tokens], v[tokens], scale_value, torch.zeros(2 * [len(q[tokens])]))


def _npu_flash_attention_unpad_v2(*arguments, kernel_type, out):
    _npu_flash_attention_unpad(*arguments, out)


def context_of(cache, pages, length, size):
    if cache.shape[3] != size:  # in strips of 16
        cache = torch.cat(cache.unbind(1), 2).unflatten(2, (-1, size))
    return from_pages(cache, pages, length)


def _npu_paged_attention(q, k, v, num_kv_heads, num_heads, scale_value, block_table, context_lens, out, workspace=None):
    if workspace is not None:
        workspace.add_(1)
    for b, length in enumerate(context_lens.tolist()):
        ks, vs = (context_of(t, block_table[b], length, q.shape[2]) for t in (k, v))
        out[b] = attend(q[b : b + 1], ks, vs, scale_value)[0][0]


def _npu_paged_attention_splitfuse(q, k, v, table, context_lens, mask, seq_len, kv_heads, heads, scale_value, out):
    for pages, length, new in zip(table, context_lens.tolist(), spans(seq_len, True), strict=True):
        ks, vs = (context_of(t, pages, length, q.shape[2]) for t in (k, v))
        out[new] = attend_with_mask(q[new], ks, vs, scale_value, mask_rows(mask)[new, :length])


def _npu_paged_attention_splitfuse_v2(q, k, v, table, context_lens, mask, seq_len, *arguments, mask_type, out):
    rows = torch.cat([mask[length - count : length] for length, count in zip(context_lens, seq_len, strict=True)])
    _npu_paged_attention_splitfuse(q, k, v, table, context_lens, rows, seq_len, *arguments, out)
