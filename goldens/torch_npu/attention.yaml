# yaml-language-server: $schema=../../schemas/definition.schema.json
# A `source` names the files that a definition was held against: wrappers and tests of op-plugin, and kernels of ops-transformer.
define: >-
  torch_npu.npu_fusion_attention(query, key, value, head_num, input_layout, pse=None, padding_mask=None,
  atten_mask=None, scale=1.0, keep_prob=1.0, pre_tockens=2147483647, next_tockens=2147483647, inner_precise=0,
  prefix=None, actual_seq_qlen=None, actual_seq_kvlen=None, sparse_mode=0, gen_mask_parallel=True, sync=False)
only_default: softmax_layout='', sink=None, dropout_mask=None, seed=0, offset=0
source: >-
  FlashAttentionKernelNpuOpApi.cpp; flash_attention_score_s1s2_bn2gs1.h, which adds pse before the scale;
  flash_attention_score_tiling_general.cpp, which ignores sparse_mode without a mask; and for what the backward pass
  stores, flash_attention_score_grad_s1s2_bn2gs1s2.h
covers:
  - input_layout in ['BNSD', 'BSND', 'BSH', 'SBH', 'TND']
  - keep_prob == 1
  - padding_mask is None and prefix is None
  - sparse_mode <= 4
  - atten_mask is None or sparse_mode <= 1 or is_triangle(atten_mask)
  - input_layout != 'TND' or (pse is None and (atten_mask is None or sparse_mode > 1))
  - input_layout == 'TND' or (actual_seq_qlen is None and actual_seq_kvlen is None)
  - pse is None or pse.shape[2] in [1, heads_first(query, input_layout, head_num).shape[2]]  # not compressed ALiBi
golden:
  parts: >-
    attention_in_layout(query, key, value, input_layout, head_num, head_num * key.shape[2] // query.shape[2], scale,
    q_lens=actual_seq_qlen, kv_lens=actual_seq_kvlen, mask=atten_mask, sparse_mode=0 if atten_mask is None else
    sparse_mode, before=pre_tockens, after=next_tockens, bias=pse)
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
define: >-
  inference_attention(query, key, value, layout, heads, kv_heads, scale, q_lens, kv_lens, mask, sparse_mode, before,
  after, shift, *, block_table=None, block_size=0, query_rope=None, key_rope=None, scales=[None, None], offsets=[None,
  None], sink=None)
description: >-
  attention_in_layout as the inference kernels have it. They treat a single query apart, add their position bias after
  the scale, and give the log-sum-exp of packed sequences as [T, N, 1]
covers:
  - layout.split('_')[0] in ['BNSD', 'BSND', 'BSH', 'TND', 'NTD']
  - sparse_mode in [0, 1, 2, 3, 4]
  - mask is not None or sparse_mode == 0
  - sparse_mode <= 1 or is_triangle(mask)
  - "'T' not in layout or (shift is None and (mask is None or sparse_mode > 1))"
  - >-
    mask is None or 'T' in layout or query.shape[2 if layout.startswith('BNSD') else 1] > 1
    or (sparse_mode == 3 and query_rope is not None)
    or (sparse_mode == 0 and mask.dim() == 4 and min(before, after) >= mask.shape[3])
  - query.dtype in [fp16, bf16, fp32]
  - key.dtype == query.dtype if scales[0] is None else key.dtype == int8 and query_rope is None
  - block_table is None or block_size == key.shape[-2]
golden:
  parts: >-
    attention_in_layout(query, key, value, layout, heads, kv_heads, scale, q_lens=q_lens, kv_lens=kv_lens,
    block_table=block_table, mask=mask, sparse_mode=sparse_mode, before=before, after=after, shift=shift, sink=sink,
    query_rope=query_rope, key_rope=key_rope, scales=scales, offsets=offsets)
  statistics: "[in_layout(one, 'TND' if 'T' in layout else 'BNSD') for one in parts[2:]]"
  out: (parts[0], parts[1], statistics[0], statistics[1])
---
define: wholly_defined(parts)
description: The result of attention, for an operator that writes it into an argument, where no part can be left unjudged
covers: parts[1].all()  # every query sees a key
golden: parts[0]
---
define: >-
  torch_npu.npu_fused_infer_attention_score(query, key, value, *, pse_shift=None, atten_mask=None,
  actual_seq_lengths=None, actual_seq_lengths_kv=None, key_antiquant_scale=None, key_antiquant_offset=None,
  value_antiquant_scale=None, value_antiquant_offset=None, block_table=None, query_rope=None, key_rope=None,
  num_heads=1, scale=1.0, pre_tokens=2147483647, next_tokens=2147483647, input_layout='BSH', num_key_value_heads=0,
  sparse_mode=0, inner_precise=0, block_size=0, softmax_lse_flag=False)
only_default: >-
  *, dequant_scale1=None, quant_scale1=None, dequant_scale2=None, quant_scale2=None, quant_offset2=None,
  antiquant_scale=None, antiquant_offset=None, query_padding_size=None, kv_padding_size=None, key_shared_prefix=None,
  value_shared_prefix=None, actual_shared_prefix_len=None, key_rope_antiquant_scale=None, antiquant_mode=0,
  key_antiquant_mode=0, value_antiquant_mode=0
description: For the calls that inference_attention covers
source: >-
  FusedInferAttentionScoreKernelNpuOpApi.cpp, and the kernels of npu_prompt_flash_attention and
  npu_incre_flash_attention. For the NZ order, the rotary terms and the masks of a single query, op-plugin's page and
  the calls in vllm-ascend
golden:
  parts: >-
    inference_attention(query, key, value, input_layout, num_heads, num_key_value_heads, scale, actual_seq_lengths,
    actual_seq_lengths_kv, atten_mask, sparse_mode, pre_tokens, next_tokens, pse_shift, block_table=block_table,
    block_size=block_size, query_rope=query_rope, key_rope=key_rope, scales=[key_antiquant_scale,
    value_antiquant_scale], offsets=[key_antiquant_offset, value_antiquant_offset])
  out: parts[0]
  lse: parts[2]
outputs:
  out: {valid: "parts[1]"}
  lse: {dtype: fp32, valid: "parts[3]", ignore: not softmax_lse_flag}
---
define: >-
  torch_npu.npu_fused_infer_attention_score.out(query, key, value, *, pse_shift=None, atten_mask=None,
  actual_seq_lengths=None, actual_seq_lengths_kv=None, key_antiquant_scale=None, key_antiquant_offset=None,
  value_antiquant_scale=None, value_antiquant_offset=None, block_table=None, query_rope=None, key_rope=None,
  num_heads=1, scale=1.0, pre_tokens=2147483647, next_tokens=2147483647, input_layout='BSH', num_key_value_heads=0,
  sparse_mode=0, inner_precise=0, block_size=0, softmax_lse_flag=False, workspace=None, out)
only_default: >-
  *, dequant_scale1=None, quant_scale1=None, dequant_scale2=None, quant_scale2=None, quant_offset2=None,
  antiquant_scale=None, antiquant_offset=None, query_padding_size=None, kv_padding_size=None, key_shared_prefix=None,
  value_shared_prefix=None, actual_shared_prefix_len=None, key_rope_antiquant_scale=None, antiquant_mode=0,
  key_antiquant_mode=0, value_antiquant_mode=0
description: The same, written into the two tensors of `out`, where every query sees a key
source: That of npu_fused_infer_attention_score
golden:
  parts: >-
    inference_attention(query, key, value, input_layout, num_heads, num_key_value_heads, scale, actual_seq_lengths,
    actual_seq_lengths_kv, atten_mask, sparse_mode, pre_tokens, next_tokens, pse_shift, block_table=block_table,
    block_size=block_size, query_rope=query_rope, key_rope=key_rope, scales=[key_antiquant_scale,
    value_antiquant_scale], offsets=[key_antiquant_offset, value_antiquant_offset])
  result: wholly_defined(parts)
  lse: parts[2] if softmax_lse_flag else out[1]
mutates: {out: "[result, lse]", workspace: workspace}
outputs:
  result:
  lse: {dtype: fp32, ignore: not softmax_lse_flag}
  workspace: ignore
---
define: >-
  torch_npu.npu_fused_infer_attention_score_v2(query, key, value, *, query_rope=None, key_rope=None, pse_shift=None,
  atten_mask=None, actual_seq_qlen=None, actual_seq_kvlen=None, block_table=None, dequant_scale_key=None,
  dequant_offset_key=None, dequant_scale_value=None, dequant_offset_value=None, learnable_sink=None, num_query_heads=1,
  num_key_value_heads=0, softmax_scale=1.0, pre_tokens=2147483647, next_tokens=2147483647, input_layout='BSH',
  sparse_mode=0, block_size=0, inner_precise=0, return_softmax_lse=False)
only_default: >-
  *, dequant_scale_query=None, dequant_scale_key_rope=None, quant_scale_out=None, quant_offset_out=None,
  quant_scale_p=None, query_quant_mode=0, key_quant_mode=0, value_quant_mode=0, query_dtype=None, key_dtype=None,
  value_dtype=None, query_rope_dtype=None, key_rope_dtype=None, key_shared_prefix_dtype=None,
  value_shared_prefix_dtype=None, dequant_scale_query_dtype=None, dequant_scale_key_dtype=None,
  dequant_scale_value_dtype=None, dequant_scale_key_rope_dtype=None, out_dtype=None
description: For the calls that inference_attention covers
source: >-
  FusedInferAttentionScoreV2KernelNpuOpApi.cpp, and the sources of npu_fused_infer_attention_score. For the sink,
  fused_block_epilogue_online_softmax_sink.inc.hpp. An int8 query is left out, as incre_flash_attention_preload_mla.h
  then rounds the weights to int8 tile by tile
covers: learnable_sink is None or not return_softmax_lse
golden:
  parts: >-
    inference_attention(query, key, value, input_layout, num_query_heads, num_key_value_heads, softmax_scale,
    actual_seq_qlen, actual_seq_kvlen, atten_mask, sparse_mode, pre_tokens, next_tokens, pse_shift,
    block_table=block_table, block_size=block_size, query_rope=query_rope, key_rope=key_rope, scales=[dequant_scale_key,
    dequant_scale_value], offsets=[dequant_offset_key, dequant_offset_value], sink=learnable_sink)
  out: parts[0]
  lse: parts[2]
outputs:
  out: {valid: "parts[1]"}
  lse: {dtype: fp32, valid: "parts[3]", ignore: not return_softmax_lse}
---
define: >-
  torch_npu.npu_fused_infer_attention_score_v2.out(query, key, value, *, query_rope=None, key_rope=None, pse_shift=None,
  atten_mask=None, actual_seq_qlen=None, actual_seq_kvlen=None, block_table=None, dequant_scale_key=None,
  dequant_offset_key=None, dequant_scale_value=None, dequant_offset_value=None, learnable_sink=None, num_query_heads=1,
  num_key_value_heads=0, softmax_scale=1.0, pre_tokens=2147483647, next_tokens=2147483647, input_layout='BSH',
  sparse_mode=0, block_size=0, inner_precise=0, return_softmax_lse=False, workspace=None, out)
only_default: >-
  *, dequant_scale_query=None, dequant_scale_key_rope=None, quant_scale_out=None, quant_offset_out=None,
  quant_scale_p=None, query_quant_mode=0, key_quant_mode=0, value_quant_mode=0, query_dtype=None, key_dtype=None,
  value_dtype=None, query_rope_dtype=None, key_rope_dtype=None, key_shared_prefix_dtype=None,
  value_shared_prefix_dtype=None, dequant_scale_query_dtype=None, dequant_scale_key_dtype=None,
  dequant_scale_value_dtype=None, dequant_scale_key_rope_dtype=None, out_dtype=None
description: The same, written into the two tensors of `out`, where every query sees a key
source: That of npu_fused_infer_attention_score_v2
covers: learnable_sink is None or not return_softmax_lse
golden:
  parts: >-
    inference_attention(query, key, value, input_layout, num_query_heads, num_key_value_heads, softmax_scale,
    actual_seq_qlen, actual_seq_kvlen, atten_mask, sparse_mode, pre_tokens, next_tokens, pse_shift,
    block_table=block_table, block_size=block_size, query_rope=query_rope, key_rope=key_rope, scales=[dequant_scale_key,
    dequant_scale_value], offsets=[dequant_offset_key, dequant_offset_value], sink=learnable_sink)
  result: wholly_defined(parts)
  lse: parts[2] if return_softmax_lse else out[1]
mutates: {out: "[result, lse]", workspace: workspace}
outputs:
  result:
  lse: {dtype: fp32, ignore: not return_softmax_lse}
  workspace: ignore
---
define: >-
  torch_npu.npu_prompt_flash_attention(query, key, value, *, atten_mask=None, pse_shift=None, actual_seq_lengths=None,
  num_heads=1, scale_value=1.0, pre_tokens=2147483647, next_tokens=0, input_layout='BSH', num_key_value_heads=0,
  actual_seq_lengths_kv=None, sparse_mode=0)
only_default: >-
  *, padding_mask=None, deq_scale1=None, quant_scale1=None, deq_scale2=None, quant_scale2=None, quant_offset2=None
description: >-
  For the calls that inference_attention covers. In fp16 it keeps the scores and the running result in fp16, unless 10
  is added to sparse_mode or there is a pse_shift
source: FlashAttentionKernelNpuOpApi.cpp, prompt_flash_attention_tiling.cpp and prompt_flash_attention_s1s2_bns1_x910.h
golden:
  parts: >-
    inference_attention(query, key, value, input_layout, num_heads, num_key_value_heads, scale_value,
    actual_seq_lengths, actual_seq_lengths_kv, atten_mask, sparse_mode - 10 if sparse_mode >= 10 else sparse_mode,
    pre_tokens, next_tokens, pse_shift)
  out: parts[0]
outputs:
  out: {valid: "parts[1]"}
---
define: >-
  torch_npu.npu_incre_flash_attention(query, key, value, *, atten_mask=None, pse_shift=None, actual_seq_lengths=None,
  antiquant_scale=None, antiquant_offset=None, block_table=None, num_heads=1, scale_value=1.0, input_layout='BSH',
  num_key_value_heads=0, block_size=0, inner_precise=1)
only_default: >-
  *, padding_mask=None, dequant_scale1=None, quant_scale1=None, dequant_scale2=None, quant_scale2=None,
  quant_offset2=None, kv_padding_size=None
description: >-
  For the calls that inference_attention covers. inner_precise matters only with an int8 cache, where the query and the
  weights are split into two int8 terms, or with 0 into three
source: FlashAttentionKernelNpuOpApi.cpp, incre_flash_attention_tiling.cpp and incre_flash_attention_split_Bbn2s2_Us2.h
covers: input_layout in ['BNSD', 'BSND', 'BSH']
golden:
  parts: >-
    inference_attention(query, key, value, input_layout, num_heads, num_key_value_heads, scale_value, None,
    actual_seq_lengths, atten_mask, 0, inf, inf, pse_shift, block_table=block_table, block_size=block_size,
    scales=[None, None] if antiquant_scale is None else antiquant_scale, offsets=[None, None] if antiquant_offset is
    None else antiquant_offset)
  out: parts[0]
outputs:
  out: {valid: "parts[1]"}
---
define: torch_npu.npu_attention_update(lse, local_out, update_type)
description: Joins the results of attention over parts of the keys. A log-sum-exp of +inf marks a part with no key
source: AttentionUpdateKernelNpuOpApi.cpp and decode_update.h
golden:
  given: stack(lse)
  parts: given.masked_fill(given == inf, -inf)
  lse_out: logsumexp(parts, 0)
  out: (exp(parts - lse_out)[..., None] * stack(local_out)).sum(0)
outputs:
  out:
  lse_out: {dtype: fp32, ignore: update_type != 1}
