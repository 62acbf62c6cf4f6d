# yaml-language-server: $schema=../../schemas/case.schema.json
# A fused kernel holds the probabilities in the case's dtype for its second product, which `baseline` allows for.
name: lengths
op: scaled_dot_product_attention(q, k, v, is_causal=causal)
dtype: [fp16, bf16, fp32]
matrix:
  size:
    - {L: 1, S: 515, D: 128, causal: false}
    - {L: 33, S: 65, D: 40, causal: false}
    - {L: 129, S: 129, D: 64, causal: true}
inputs:
  q: [2, 2, L, D]
  k: [2, 2, S, D]
  v: [2, 2, S, D]
golden:
  scores: q @ k.mT * D ** -0.5
  p: softmax(scores.masked_fill(ones(L, S).triu(1) > 0, -inf) if causal else scores, -1)
  out: p @ v
---
name: padding-mask
op: scaled_dot_product_attention(q, k, v, attn_mask=live)
dtype: [fp16, bf16, fp32]
matrix:
  lens: [[1, 16, 17], [192, 67]]
let: {B: len(lens), S: max(lens), D: 32}
inputs:
  q: [B, 2, 9, D]
  k: [B, 2, S, D]
  v: [B, 2, S, D]
  live: {dtype: bool, values: "arange(S) < tensor(lens).view(B, 1, 1, 1)"}
golden:
  p: softmax((q @ k.mT * D ** -0.5).masked_fill(~live, -inf), -1)
  out: p @ v
xfail:
  reason: PyTorch adds -inf to a masked score, so NaN in a masked key reaches the result
  when: device == 'cpu' and variant == 'unread'
---
name: grouped-heads
description: Heads and positions are swapped in memory, as they are after a projection
op: scaled_dot_product_attention(q.transpose(1, 2), k.transpose(1, 2), v.transpose(1, 2), scale=0.2, enable_gqa=True)
dtype: [fp16, bf16, fp32]
matrix:
  shared: [1, 2]
let: {heads: 6, S: 70, D: 32}
inputs:
  q: [1, 19, heads, D]
  k: [1, S, shared, D]
  v: [1, S, shared, D]
golden:
  keys: k.transpose(1, 2).repeat_interleave(heads // shared, 1)
  values: v.transpose(1, 2).repeat_interleave(heads // shared, 1)
  p: softmax(q.transpose(1, 2) @ keys.mT * 0.2, -1)
  out: p @ values
---
name: large-scores
description: Scores near 100 overflow exp; scores near -100 lose to any padding that is scored as 0
op: scaled_dot_product_attention(q, k, v)
dtype: [fp16, bf16, fp32]
matrix:
  side: [1, -1]
let: {S: 67, D: 64}
inputs:
  q: {shape: [1, 2, 17, D], normal: [3.5 * side, 0.3]}
  k: {shape: [1, 2, S, D], normal: [3.5, 0.3]}
  v: [1, 2, S, D]
golden:
  p: softmax(q @ k.mT * D ** -0.5, -1)
  out: p @ v
---
name: gradients
description: The backward pass also holds the gradient of the scores in the case's dtype
op: scaled_dot_product_attention(q, k, v)
dtype: [fp16, bf16, fp32]
let: {L: 35, S: 67, D: 32}
inputs:
  q: [1, 2, L, D]
  k: [1, 2, S, D]
  v: [1, 2, S, D]
golden:
  scores: q @ k.mT * D ** -0.5
  p: softmax(scores, -1)
  out: p @ v
grad: [q, k, v]
xfail:
  reason: PyTorch's CPU kernel keeps the gradients of k and v in 16 bits as it adds up blocks of 32 queries
  when: device == 'cpu' and dtype == fp16 and variant in ['q-subnormal', 'upstream-subnormal', 'subnormal']
