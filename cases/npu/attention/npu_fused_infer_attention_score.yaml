# yaml-language-server: $schema=../../../schemas/case.schema.json
name: paged-decode
op: >-
  torch_npu.npu_fused_infer_attention_score(q, k_cache, v_cache, block_table=table, block_size=page,
  actual_seq_lengths_kv=lens, num_heads=Nq, num_key_value_heads=Nkv, input_layout='BNSD', scale=D ** -0.5,
  softmax_lse_flag=True)
requires: {soc: [Ascend910B, Ascend910_93]}
dtype: [fp16, bf16]
matrix:
  heads: [{Nq: 8, Nkv: 2, D: 128}, {Nq: 3, Nkv: 3, D: 64}]
  lens: [[1, 128, 129], [300, 17]]
let:
  page: 128
  B: len(lens)
  per_seq: ceil_div(max(lens), page)
  pages: B * per_seq + 2
inputs:
  q: [B, Nq, 1, D]
  k_cache: [pages, Nkv, page, D]
  v_cache: [pages, Nkv, page, D]
  table: {shape: [B, per_seq], dtype: int32, values: "distinct(0, pages - 1)"}
golden:
  keys: k_cache[table].transpose(1, 2).flatten(2, 3).repeat_interleave(Nq // Nkv, 1)
  values: v_cache[table].transpose(1, 2).flatten(2, 3).repeat_interleave(Nq // Nkv, 1)
  past_end: arange(per_seq * page) >= tensor(lens).view(B, 1, 1, 1)
  scores: (q @ keys.mT * D ** -0.5).masked_fill(past_end, -inf)
  weights: softmax(scores, -1)
  out: weights @ values
  lse: logsumexp(scores, -1, True)
baseline: {round: [weights]}
reduction: max(lens)
outputs:
  out:
  lse: {dtype: fp32, judge_as: dtype}
---
name: prefill
op: >-
  torch_npu.npu_fused_infer_attention_score(q, k, v, atten_mask=mask if sparse_mode else None, num_heads=Nq,
  num_key_value_heads=Nkv, input_layout='BSND', scale=D ** -0.5, sparse_mode=sparse_mode)
requires: {soc: [Ascend910B, Ascend910_93]}
dtype: [fp16, bf16]
matrix:
  problem:
    - {Nq: 2, Nkv: 2, Sq: 33, Skv: 257, D: 64, std: 1, sparse_mode: 0}
    - {Nq: 4, Nkv: 1, Sq: 37, Skv: 70, D: 128, std: 1, sparse_mode: 2}
    - {Nq: 4, Nkv: 2, Sq: 37, Skv: 130, D: 128, std: 1, sparse_mode: 3}
    - {Nq: 2, Nkv: 2, Sq: 65, Skv: 65, D: 64, std: 6, sparse_mode: 3}  # exp overflows unless the largest is taken off
inputs:
  q: {shape: [2, Sq, Nq, D], normal: [0, std]}
  k: {shape: [2, Skv, Nkv, D], normal: [0, std]}
  v: [2, Skv, Nkv, D]
  mask: {dtype: bool, values: "arange(2048) > arange(2048)[:, None]"}
golden:
  keys: k.transpose(1, 2).repeat_interleave(Nq // Nkv, 1)
  values: v.transpose(1, 2).repeat_interleave(Nq // Nkv, 1)
  lead: Skv if sparse_mode == 0 else 0 if sparse_mode == 2 else Skv - Sq
  scores: (q.transpose(1, 2) @ keys.mT * D ** -0.5).masked_fill(arange(Skv) > arange(Sq)[:, None] + lead, -inf)
  weights: softmax(scores, -1)
  out: (weights @ values).transpose(1, 2)
baseline: {round: [weights]}
reduction: Skv
outputs:
  out:
  lse: ignore
---
name: packed-prefill
op: >-
  torch_npu.npu_fused_infer_attention_score(q, k, v, atten_mask=mask, actual_seq_lengths=running_sum(q_lens),
  actual_seq_lengths_kv=running_sum(kv_lens), num_heads=Nq, num_key_value_heads=Nkv, input_layout='TND',
  scale=D ** -0.5, sparse_mode=3, softmax_lse_flag=True)
requires: {soc: [Ascend910B, Ascend910_93]}
dtype: [fp16, bf16]
matrix:
  lens: [{q_lens: [5, 64, 17], kv_lens: [5, 64, 17]}, {q_lens: [1, 20], kv_lens: [140, 33]}]
let: {Nq: 4, Nkv: 2, D: 128}
inputs:
  q: [sum(q_lens), Nq, D]
  k: [sum(kv_lens), Nkv, D]
  v: [sum(kv_lens), Nkv, D]
  mask: {dtype: bool, values: "arange(2048) > arange(2048)[:, None]"}
golden:
  keys: k.transpose(0, 1).repeat_interleave(Nq // Nkv, 0)
  values: v.transpose(0, 1).repeat_interleave(Nq // Nkv, 0)
  seen: block_diag(*[ones(m, n).tril(n - m) for m, n in zip(q_lens, kv_lens)])
  scores: (q.transpose(0, 1) @ keys.mT * D ** -0.5).masked_fill(seen == 0, -inf)
  weights: softmax(scores, -1)
  out: (weights @ values).transpose(0, 1)
  lse: logsumexp(scores, -1, True).transpose(0, 1)
baseline: {round: [weights]}
reduction: max(kv_lens)
outputs:
  out:
  lse: {dtype: fp32, judge_as: dtype}
