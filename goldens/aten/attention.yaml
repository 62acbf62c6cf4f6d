# yaml-language-server: $schema=../../schemas/definition.schema.json
# What scaled_dot_product_attention becomes at the dispatcher, and so in a capture. As formulas, these show the steps
# that a kernel may store in 16 bits, which the fused operator as its own golden would hide.
define: attention_scores(query, key, is_causal, attn_mask, scale)
golden:
  keys: key.repeat_interleave(query.shape[1] // key.shape[1], 1)
  scaled: query @ keys.mT * (rsqrt(query.shape[-1]) if scale is None else scale)
  biased: scaled if attn_mask is None else scaled + attn_mask
  scores: biased.masked_fill(ones(query.shape[2], key.shape[2]).triu(1) > 0, -inf) if is_causal else biased
---
define: attention_forward(query, key, value, is_causal, attn_mask, scale)
description: Gives the output, each row's logsumexp, and which rows see any key. A row that sees none gives zeros
golden:
  scores: attention_scores(query, key, is_causal, attn_mask, scale)
  hidden: (scores == -inf).all(-1, True)
  shown: scores.masked_fill(hidden, 0)
  output: softmax(shown, -1).masked_fill(hidden, 0) @ value.repeat_interleave(query.shape[1] // value.shape[1], 1)
  log_sum: logsumexp(shown, -1).masked_fill(hidden[..., 0], 0)
  results: (output, log_sum, ~hidden[..., 0])
---
define: attention_backward(grad_out, query, key, value, out, log_sum, is_causal, attn_mask, scale)
description: Gives the gradients of the query, the key, the value and the mask
golden:
  group: query.shape[1] // key.shape[1]
  row_sums: log_sum.flatten(2)[..., :query.shape[2], None]  # Kernels pad the rows, or add an axis.
  weights: exp(attention_scores(query, key, is_causal, attn_mask, scale) - row_sums.masked_fill(row_sums == -inf, 0))
  grad_weights: grad_out @ value.repeat_interleave(group, 1).mT
  grad_scores: weights * (grad_weights - (grad_out * out).sum(-1, True))
  grad_product: grad_scores * (rsqrt(query.shape[-1]) if scale is None else scale)
  grad_query: grad_product @ key.repeat_interleave(group, 1)
  grad_key: (grad_product.mT @ query).unflatten(1, [-1, group]).sum(2)
  grad_value: (weights.mT @ grad_out).unflatten(1, [-1, group]).sum(2)
  results: (grad_query, grad_key, grad_value, grad_scores)
---
define: >-
  torch.ops.aten._scaled_dot_product_flash_attention_for_cpu(query, key, value, dropout_p=0.0, is_causal=False, *,
  attn_mask=None, scale=None)
covers: [dropout_p == 0]
golden:
  results: attention_forward(query, key, value, is_causal, attn_mask, scale)
  output: results[0]
  log_sum: results[1]
outputs:
  output:
  log_sum: {dtype: fp64 if dtype == fp64 else fp32}
---
define: >-
  torch.ops.aten._scaled_dot_product_flash_attention_for_cpu_backward(grad_out, query, key, value, out, logsumexp,
  dropout_p, is_causal, *, attn_mask=None, scale=None)
covers: [dropout_p == 0]
golden: attention_backward(grad_out, query, key, value, out, logsumexp, is_causal, attn_mask, scale)[:3]
outputs: [grad_query, grad_key, grad_value]
---
define: >-
  torch.ops.aten._scaled_dot_product_flash_attention(query, key, value, dropout_p=0.0, is_causal=False,
  return_debug_mask=False, *, scale=None)
source: PyTorch's meta function. The kernel aligns a causal mask to the last key, so PyTorch gives it only square ones
covers: [dropout_p == 0, "not is_causal or query.shape[2] == key.shape[2]"]
golden:
  results: attention_forward(query, key, value, is_causal, None, scale)
  output: results[0]
  log_sum: results[1]
outputs: {output: {}, log_sum: {dtype: fp32}, cum_seq_q: ignore, cum_seq_k: ignore, max_q: ignore, max_k: ignore,
          rng_state: ignore, unused: ignore, debug_mask: ignore}
---
define: >-
  torch.ops.aten._scaled_dot_product_flash_attention_backward(grad_out, query, key, value, out, logsumexp, cum_seq_q,
  cum_seq_k, max_q, max_k, dropout_p, is_causal, philox_seed, philox_offset, *, scale=None)
source: PyTorch's meta function
covers: [dropout_p == 0, "not is_causal or query.shape[2] == key.shape[2]"]
golden: attention_backward(grad_out, query, key, value, out, logsumexp, is_causal, None, scale)[:3]
outputs: [grad_query, grad_key, grad_value]
---
define: >-
  torch.ops.aten._scaled_dot_product_cudnn_attention(query, key, value, attn_bias, compute_log_sumexp, dropout_p=0.0,
  is_causal=False, return_debug_mask=False, *, scale=None)
source: PyTorch's meta function
covers: [dropout_p == 0]
golden:
  results: attention_forward(query, key, value, is_causal, attn_bias, scale)
  output: results[0]
  log_sum: results[1]
outputs:
  output:
  log_sum: {dtype: fp32, ignore: not compute_log_sumexp, actual: got.log_sum.flatten(2), valid: "results[2]"}
  cum_seq_q: ignore
  cum_seq_k: ignore
  max_q: ignore
  max_k: ignore
  philox_seed: ignore
  philox_offset: ignore
  debug_mask: ignore
---
define: >-
  torch.ops.aten._scaled_dot_product_cudnn_attention_backward(grad_out, query, key, value, out, logsumexp, philox_seed,
  philox_offset, attn_bias, cum_seq_q, cum_seq_k, max_q, max_k, dropout_p, is_causal, *, scale=None)
source: PyTorch's meta function
covers: [dropout_p == 0]
golden: attention_backward(grad_out, query, key, value, out, logsumexp, is_causal, attn_bias, scale)[:3]
outputs: [grad_query, grad_key, grad_value]
---
define: >-
  torch.ops.aten._scaled_dot_product_efficient_attention(query, key, value, attn_bias, compute_log_sumexp,
  dropout_p=0.0, is_causal=False, *, scale=None)
source: PyTorch's meta function, which pads the rows of the logsumexp to a multiple of 32
covers: [dropout_p == 0]
golden:
  results: attention_forward(query, key, value, is_causal, attn_bias, scale)
  output: results[0]
  log_sum: results[1]
outputs:
  output:
  log_sum: {dtype: fp32, ignore: not compute_log_sumexp, actual: "got.log_sum[..., :query.shape[2]]", valid: "results[2]"}
  philox_seed: ignore
  philox_offset: ignore
---
define: >-
  torch.ops.aten._scaled_dot_product_efficient_attention_backward(grad_out_, query, key, value, attn_bias, out,
  logsumexp, philox_seed, philox_offset, dropout_p, grad_input_mask, is_causal=False, *, scale=None)
source: PyTorch's meta function
covers: [dropout_p == 0]
golden: attention_backward(grad_out_, query, key, value, out, logsumexp, is_causal, attn_bias, scale)
outputs: {grad_query: {}, grad_key: {}, grad_value: {}, grad_bias: {ignore: "not grad_input_mask[3]"}}
