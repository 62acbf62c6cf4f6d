import math

import torch

from .common import wide


def npu_top_k_top_p(logits, p, k):
    out = torch.full_like(logits, -math.inf)
    for b, row in enumerate(logits.tolist()):
        rising = sorted(range(len(row)), key=row.__getitem__)
        least = -math.inf if k is None else row[rising[-int(k[b])]]
        kept = torch.tensor([i for i in rising if row[i] >= least])
        if p is not None:
            tail = torch.softmax(wide(logits[b, kept]), 0).cumsum(0) <= 1 - p[b]
            kept = kept[min(int(tail.sum()), len(kept) - 1) :]
        out[b, kept] = logits[b, kept]
    return out


def npu_top_k_top_p_sample(logits, top_k, top_p, q, *, is_need_logits):
    tokens, kept_logits = [], torch.full(logits.shape, -math.inf)
    for b, row in enumerate(logits.tolist()):
        ranked = sorted(range(len(row)), key=lambda i, row=row: -row[i])[: top_k[b]]
        shares = torch.softmax(wide(logits[b, ranked]), 0)
        count = len(ranked) if top_p[b] >= 1 else 1 + int((shares.cumsum(0)[:-1] < top_p[b]).sum())
        kept_logits[b, ranked[:count]] = wide(logits[b, ranked[:count]])
        tokens.append(ranked[0 if q is None else int((shares[:count] / (q[b, :count] + 1e-8)).argmax())])
    return torch.tensor(tokens), kept_logits
