# yaml-language-server: $schema=../../schemas/definition.schema.json
define: torch_npu.npu_top_k_top_p(logits, p=None, k=None)
description: An entry within a relative 2e-5 of the cut at p may fall either way
source: op_plugin_functions.yaml; apply_top_k_top_p_with_sorted.h, apply_top_p_with_sorted.h
golden:
  size: logits.shape[1]
  rising: logits.sort(stable=True)
  least: -inf if k is None else rising.values.gather(1, size - k[:, None].long())
  top: rising.values.masked_fill(rising.values < least, -inf)
  tail: 0 if p is None else 1 - p[:, None]
  margin: softmax(top, -1).cumsum(-1) - tail
  at_stake: top.isfinite() & (arange(size) < size - 1) & (p is not None)
  back: rising.indices.argsort()
  out: top.masked_fill(at_stake & (margin <= 0), -inf).gather(1, back)
  toss_up: (at_stake & (margin.abs() < 2e-5 * tail)).gather(1, back)
outputs:
  out: {valid: ~toss_up, standard: exact}
assert:
  - ((got.out == logits) | got.out.isneginf()).all()
---
define: >-
  torch_npu.npu_top_k_top_p_sample(logits, top_k, top_p, q=None, eps=1e-8, is_need_logits=False, top_k_guess=32,
  min_ps=None, ks_max=1024, input_is_logits=True, post_sample='qSample')
only_default: generator=None
description: >-
  The kept token with the largest probability over its q, where q goes by rank. A row is not judged if a token lies
  within 2e-5 of the cut at p, or if the best two are within a relative 1e-4
source: TopKTopPSampleKernelNpuOpApi.cpp; top_k_top_p_sample_v2.h
covers:
  - min_ps is None and input_is_logits
  - post_sample == 'qSample' or (q is None and post_sample != 'multiNomial')  # which draws a token at random
  - ((top_k >= 1) & (top_k <= min(logits.shape[1], ks_max, 1024))).all()
  - (top_p > 0).all()
golden:
  falling: logits.sort(dim=1, descending=True, stable=True)
  in_k: arange(logits.shape[1]) < top_k[:, None]
  shares: softmax(falling.values.masked_fill(~in_k, -inf), -1)
  margin: where(top_p[:, None] < 1, shares.cumsum(-1) - shares - top_p[:, None], -1)
  kept: in_k & (margin < 0)
  merit: where(kept, shares if q is None else shares / (q.abs() + eps), 0)
  best: pad(merit, [0, 1]).topk(2).values
  clear: ~(in_k & (margin.abs() < 2e-5)).any(1)
  token: falling.indices.gather(1, merit.argmax(1, True))[:, 0]
  kept_logits: falling.values.masked_fill(~kept, -inf).gather(1, falling.indices.argsort())
outputs:
  token: {valid: "clear & (best[:, 1] < best[:, 0] * (1 - 1e-4))"}
  kept_logits: {dtype: fp32, valid: "clear[:, None]", ignore: not is_need_logits, standard: exact}
