# yaml-language-server: $schema=../../schemas/definition.schema.json
# What scaled_dot_product_attention becomes at the dispatcher on a CPU, and so in a capture. As formulas, these show the
# steps that a kernel may store in 16 bits, which the fused operator as its own golden would hide.
define: attention_scores(query, key, is_causal, attn_mask, scale)
golden:
  keys: key.repeat_interleave(query.shape[1] // key.shape[1], 1)
  scaled: query @ keys.mT * (rsqrt(query.shape[-1]) if scale is None else scale)
  biased: scaled if attn_mask is None else scaled + attn_mask
  scores: biased.masked_fill(ones(query.shape[2], key.shape[2]).triu(1) > 0, -inf) if is_causal else biased
---
define: >-
  torch.ops.aten._scaled_dot_product_flash_attention_for_cpu(query, key, value, dropout_p=0.0, is_causal=False, *,
  attn_mask=None, scale=None)
covers: [dropout_p == 0]
golden:
  scores: attention_scores(query, key, is_causal, attn_mask, scale)
  hidden: (scores == -inf).all(-1, True)  # such a row gives zeros
  shown: scores.masked_fill(hidden, 0)
  output: softmax(shown, -1).masked_fill(hidden, 0) @ value.repeat_interleave(query.shape[1] // value.shape[1], 1)
  log_sum: logsumexp(shown, -1).masked_fill(hidden[..., 0], 0)
outputs:
  output:
  log_sum: {dtype: fp64 if dtype == fp64 else fp32}
---
define: >-
  torch.ops.aten._scaled_dot_product_flash_attention_for_cpu_backward(grad_out, query, key, value, out, logsumexp,
  dropout_p, is_causal, *, attn_mask=None, scale=None)
covers: [dropout_p == 0]
golden:
  group: query.shape[1] // key.shape[1]
  weights: exp(attention_scores(query, key, is_causal, attn_mask, scale) - logsumexp[..., None])
  grad_weights: grad_out @ value.repeat_interleave(group, 1).mT
  grad_scores: weights * (grad_weights - (grad_out * out).sum(-1, True))
  grad_product: grad_scores * (rsqrt(query.shape[-1]) if scale is None else scale)
  grad_query: grad_product @ key.repeat_interleave(group, 1)
  grad_key: (grad_product.mT @ query).unflatten(1, [-1, group]).sum(2)
  grad_value: (weights.mT @ grad_out).unflatten(1, [-1, group]).sum(2)
outputs:
  grad_query:
  grad_key:
  grad_value:
