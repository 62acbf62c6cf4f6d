# yaml-language-server: $schema=../../schemas/definition.schema.json
define: heads_first(x, layout, heads)
description: A tensor of one of torch_npu's layouts as [B, N, S, D]. H is N and D together; TND becomes one batch
golden:
  split: x.unflatten(2, [heads, -1]) if 'H' in layout else x
  out: >-
    split if layout == 'BNSD' else split.transpose(0, 1)[None] if layout == 'TND'
    else split.permute(1, 2, 0, 3) if layout == 'SBH' else split.transpose(1, 2)
---
define: in_layout(x, layout)
description: The reverse of heads_first
golden:
  split: >-
    x if layout == 'BNSD' else x[0].transpose(0, 1) if layout == 'TND'
    else x.permute(2, 0, 1, 3) if layout == 'SBH' else x.transpose(1, 2)
  out: split.flatten(2) if 'H' in layout else split
---
define: keys_of_sequences(x, layout, heads, block_table, lens)
description: Keys or values as [B, N, S, D]. With a table, x is a cache of [pages, slots, H] or [pages, N, slots, D]
golden:
  given: heads_first(x, layout if block_table is None else 'BSH' if x.dim() == 3 else 'BNSD', heads)
  joined: given if block_table is None else given[block_table.clamp(0, len(x) - 1)].transpose(1, 2).flatten(2, 3)
  is_packed_here: block_table is not None and layout == 'TND'
  out: cat([one[:, :n] for one, n in zip(joined, lens)], 1)[None] if is_packed_here else joined
---
define: hidden_keys(q_lens, kv_lens, queries, keys, packed, mask, sparse_mode, before, after)
description: >-
  What each query may not see, to broadcast over [B, N, queries, keys]. Modes 0 and 1 read the mask. The others stand for
  it: causal from the top left (2) or the bottom right (3), and a band from the bottom right (4)
golden:
  sequence: group_of_rows(q_lens, queries)[:, None] if packed else arange(len(q_lens)).view(-1, 1, 1, 1)
  row: (cat([arange(n) for n in q_lens]) if packed else arange(queries))[:, None]
  column: cat([arange(n) for n in kv_lens]) if packed else arange(keys)
  outside: >-
    sequence != group_of_rows(kv_lens, keys) if packed
    else (column >= tensor(kv_lens)[sequence]) | (row >= tensor(q_lens)[sequence])
  ahead: column - row - ((tensor(kv_lens) - tensor(q_lens))[sequence] if sparse_mode in [3, 4] else 0)
  off_band: (ahead > after) | (ahead < -before)
  marked: >-
    False if mask is None or sparse_mode > 1
    else (mask[:, None] if mask.dim() == 3 else mask)[..., :queries, :keys] != 0
  out: outside if mask is None else outside | marked | [off_band, False, ahead > 0, ahead > 0, off_band][sparse_mode]
---
define: >-
  attention_in_layout(query, key, value, layout, heads, kv_heads, scale, *, q_lens=None, kv_lens=None, block_table=None,
  mask=None, sparse_mode=0, before=inf, after=inf, bias=None, sink=None)
description: >-
  The result; where it is defined; and, as [B, N, S, 1], the log-sum-exp and where that is defined. A query that sees no
  key has no defined result. In TND lengths are running totals, except those of paged keys
golden:
  packed: layout == 'TND'
  q: heads_first(query, layout, heads)
  given_lens: None if kv_lens is None else group_sizes(kv_lens, not packed or block_table is not None)
  k: keys_of_sequences(key, layout, kv_heads or heads, block_table, given_lens)
  v: keys_of_sequences(value, layout, kv_heads or heads, block_table, given_lens)
  query_lens: "[q.shape[2]] if q_lens is None else group_sizes(q_lens, not packed)"
  key_lens: given_lens or [k.shape[2]]
  hidden: >-
    hidden_keys(query_lens if packed else (query_lens * len(q))[:len(q)],
    key_lens if packed else (key_lens * len(q))[:len(q)],
    q.shape[2], k.shape[2], packed, mask, sparse_mode, before, after)
  sees: ~hidden.all(-1, True)
  group: q.shape[1] // k.shape[1]
  scores: (plus(q @ k.repeat_interleave(group, 1).mT, bias) * scale).masked_fill(hidden & sees, -inf)
  rivals: scores if sink is None else cat([scores, sink.view(-1, 1, 1).expand(*scores.shape[:3], 1)], -1)
  result: softmax(rivals, -1)[..., :k.shape[2]] @ v.repeat_interleave(group, 1)
  lse: logsumexp(rivals, -1, True)
  parts: (in_layout(result, layout), in_layout(sees.expand(result.shape), layout), lse, sees.expand(lse.shape))
---
define: >-
  torch_npu.npu_fusion_attention(query, key, value, head_num, input_layout, pse=None, padding_mask=None, atten_mask=None,
  scale=1.0, keep_prob=1.0, pre_tockens=2147483647, next_tockens=2147483647, inner_precise=0, prefix=None,
  actual_seq_qlen=None, actual_seq_kvlen=None, sparse_mode=0, gen_mask_parallel=True, sync=False)
covers:
  - input_layout in ['BNSD', 'BSND', 'BSH', 'SBH', 'TND']
  - keep_prob == 1
  - padding_mask is None and prefix is None
  - sparse_mode <= 4
  - input_layout != 'TND' or (pse is None and (atten_mask is None or sparse_mode > 1))
  - input_layout == 'TND' or (actual_seq_qlen is None and actual_seq_kvlen is None)
  - pse is None or pse.shape[2] in [1, heads_first(query, input_layout, head_num).shape[2]]  # not compressed ALiBi
golden:
  parts: >-
    attention_in_layout(query, key, value, input_layout, head_num, head_num * key.shape[2] // query.shape[2], scale,
    q_lens=actual_seq_qlen, kv_lens=actual_seq_kvlen, mask=atten_mask, sparse_mode=sparse_mode, before=pre_tockens,
    after=next_tockens, bias=pse)
  out: parts[0]
outputs:
  out: {valid: "parts[1]"}
  row_max:  # only the two statistics together have one right value
    actual: (got.row_max + log(got.row_sum))[..., :1]
    expect: parts[2]
    valid: parts[3]
    dtype: fp32
    ignore: input_layout == 'TND'
  row_sum: ignore
  reserved: ignore
  seed: ignore
  offset: ignore
  mask_length: ignore
---
define: is_plain_inference(query, layout, mask, sparse_mode, before, after)
description: Whether attention_in_layout covers a call of the inference kernels, which treat a single query apart
golden:
  is_single: layout != 'TND' and query.shape[2 if layout == 'BNSD' else 1] == 1
  out: >-
    layout in ['BNSD', 'BSND', 'BSH', 'TND'] and sparse_mode <= 4 and (mask is not None or sparse_mode == 0)
    and (mask is None or layout != 'TND' or sparse_mode > 1)
    and (mask is None or not is_single or (sparse_mode == 0 and mask.dim() == 4 and min(before, after) >= mask.shape[3]))
---
define: >-
  torch_npu.npu_fused_infer_attention_score(query, key, value, *, atten_mask=None, actual_seq_lengths=None,
  actual_seq_lengths_kv=None, block_table=None, num_heads=1, scale=1.0, pre_tokens=2147483647, next_tokens=2147483647,
  input_layout='BSH', num_key_value_heads=0, sparse_mode=0, inner_precise=0, block_size=0, softmax_lse_flag=False)
description: Without quantisation, a position bias, a shared prefix, rotary terms or left padding
covers:
  - is_plain_inference(query, input_layout, atten_mask, sparse_mode, pre_tokens, next_tokens)
  - key.is_floating_point() and key.dim() <= 4
golden:
  parts: >-
    attention_in_layout(query, key, value, input_layout, num_heads, num_key_value_heads, scale,
    q_lens=actual_seq_lengths, kv_lens=actual_seq_lengths_kv, block_table=block_table, mask=atten_mask,
    sparse_mode=sparse_mode, before=pre_tokens, after=next_tokens)
  lse_layout: "'TND' if input_layout == 'TND' else 'BNSD'"
  out: parts[0]
  lse: in_layout(parts[2], lse_layout)
outputs:
  out: {valid: "parts[1]"}
  lse: {dtype: fp32, valid: "in_layout(parts[3], lse_layout)", ignore: not softmax_lse_flag}
---
define: >-
  torch_npu.npu_fused_infer_attention_score_v2(query, key, value, *, atten_mask=None, actual_seq_qlen=None,
  actual_seq_kvlen=None, block_table=None, learnable_sink=None, num_query_heads=1, num_key_value_heads=0,
  softmax_scale=1.0, pre_tokens=2147483647, next_tokens=2147483647, input_layout='BSH', sparse_mode=0, block_size=0,
  inner_precise=0, return_softmax_lse=False)
description: Without quantisation, a position bias or rotary terms
covers:
  - is_plain_inference(query, input_layout, atten_mask, sparse_mode, pre_tokens, next_tokens)
  - key.is_floating_point() and key.dim() <= 4
  - learnable_sink is None or not return_softmax_lse
golden:
  parts: >-
    attention_in_layout(query, key, value, input_layout, num_query_heads, num_key_value_heads, softmax_scale,
    q_lens=actual_seq_qlen, kv_lens=actual_seq_kvlen, block_table=block_table, mask=atten_mask, sparse_mode=sparse_mode,
    before=pre_tokens, after=next_tokens, sink=learnable_sink)
  lse_layout: "'TND' if input_layout == 'TND' else 'BNSD'"
  out: parts[0]
  lse: in_layout(parts[2], lse_layout)
outputs:
  out: {valid: "parts[1]"}
  lse: {dtype: fp32, valid: "in_layout(parts[3], lse_layout)", ignore: not return_softmax_lse}
---
define: >-
  torch_npu.npu_prompt_flash_attention(query, key, value, *, atten_mask=None, actual_seq_lengths=None, num_heads=1,
  scale_value=1.0, pre_tokens=2147483647, next_tokens=0, input_layout='BSH', num_key_value_heads=0,
  actual_seq_lengths_kv=None, sparse_mode=0)
description: Without quantisation or a position bias
covers:
  - is_plain_inference(query, input_layout, atten_mask, sparse_mode, pre_tokens, next_tokens)
  - key.is_floating_point()
golden:
  parts: >-
    attention_in_layout(query, key, value, input_layout, num_heads, num_key_value_heads, scale_value,
    q_lens=actual_seq_lengths, kv_lens=actual_seq_lengths_kv, mask=atten_mask, sparse_mode=sparse_mode,
    before=pre_tokens, after=next_tokens)
  out: parts[0]
outputs:
  out: {valid: "parts[1]"}
---
define: >-
  torch_npu.npu_incre_flash_attention(query, key, value, *, actual_seq_lengths=None, antiquant_scale=None,
  antiquant_offset=None, block_table=None, num_heads=1, scale_value=1.0, input_layout='BSH', num_key_value_heads=0,
  block_size=0, inner_precise=1)
description: Without a mask, a position bias, left padding or an int8 result
covers:
  - input_layout in ['BNSD', 'BSND', 'BSH']
  - inner_precise == 0  # the default trades precision for speed by no stated amount
  - key.is_floating_point() or (input_layout == 'BNSD' and key.dim() == 4 and antiquant_scale.dim() == 4)
golden:
  caches: >-
    [cache if antiquant_scale is None
    else plus(wide(cache), None if antiquant_offset is None else antiquant_offset[i]) * antiquant_scale[i]
    for i, cache in enumerate([key, value])]
  parts: >-
    attention_in_layout(query, caches[0], caches[1], input_layout, num_heads, num_key_value_heads, scale_value,
    kv_lens=actual_seq_lengths, block_table=block_table)
  out: parts[0]
outputs:
  out: {valid: "parts[1]"}
---
define: >-
  torch_npu._npu_paged_attention(query, key_cache, value_cache, num_kv_heads, num_heads, scale_value, block_table,
  context_lens, out)
covers:
  - key_cache.shape[2:] == (num_kv_heads, query.shape[2])  # not the NZ order
  - (context_lens > 0).all()
golden:
  result: >-
    attention_in_layout(query[:, :, None], key_cache.flatten(2), value_cache.flatten(2), 'BNSD', num_heads, num_kv_heads,
    scale_value, kv_lens=context_lens, block_table=block_table)[0][:, :, 0]
mutates: {out: result}
---
define: torch_npu.npu_attention_update(lse, local_out, update_type)
description: Joins the results of attention over parts of the keys
golden:
  lse_out: logsumexp(stack(lse), 0)
  out: (exp(stack(lse) - lse_out)[..., None] * stack(local_out)).sum(0)
outputs:
  out:
  lse_out: {dtype: fp32, ignore: update_type == 0}
