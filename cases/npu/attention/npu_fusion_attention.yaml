# yaml-language-server: $schema=../../../schemas/case.schema.json
name: batched
op: >-
  torch_npu.npu_fusion_attention(q, k, v, Nq, input_layout, pse=bias if masking == 'random' else None,
  atten_mask=None if masking == 'none' else mask, scale=D ** -0.5, sparse_mode=sparse_mode,
  pre_tockens=window if masking == 'band' else 2147483647, next_tockens=0 if masking == 'band' else 2147483647)
requires: {soc: [Ascend910B, Ascend910_93, Ascend950]}
dtype: [fp16, bf16, fp32]
matrix:
  problem:
    - {input_layout: BNSD, Nq: 2, Nkv: 2, Sq: 128, Skv: 128, D: 64, masking: none, sparse_mode: 0}
    - {input_layout: BNSD, Nq: 4, Nkv: 2, Sq: 33, Skv: 257, D: 128, masking: random, sparse_mode: 1}
    - {input_layout: BSND, Nq: 4, Nkv: 1, Sq: 37, Skv: 70, D: 80, masking: top-left, sparse_mode: 2}
    - {input_layout: BSH, Nq: 4, Nkv: 2, Sq: 37, Skv: 130, D: 64, masking: bottom-right, sparse_mode: 3}
    - {input_layout: SBH, Nq: 2, Nkv: 2, Sq: 67, Skv: 67, D: 64, masking: band, sparse_mode: 4}
let:
  B: 2
  window: 20
  # Where B, N, S and D stand in the layout. H is N and D together.
  order: "[0, 1, 2, 3] if input_layout == 'BNSD' else [1, 2, 0, 3] if input_layout == 'SBH' else [0, 2, 1, 3]"
  back: "[order.index(axis) for axis in range(4)]"
  q_axes: "[[B, Nq, Sq, D][axis] for axis in back]"
  kv_axes: "[[B, Nkv, Skv, D][axis] for axis in back]"
inputs:
  q: "q_axes if 'D' in input_layout else q_axes[:2] + [Nq * D]"
  k: "kv_axes if 'D' in input_layout else kv_axes[:2] + [Nkv * D]"
  v: "kv_axes if 'D' in input_layout else kv_axes[:2] + [Nkv * D]"
  bias: "[1, Nq, Sq, Skv]"
  mask:  # modes 2 to 4 take one fixed triangle, whatever the lengths
    shape: "[2048, 2048] if sparse_mode > 1 else [B, 1, Sq, Skv]"
    dtype: bool
    values: "arange(2048) > arange(2048)[:, None] if sparse_mode > 1 else bernoulli(0.5) & (arange(Skv) > 0)"
grad: {wrt: [q, k, v], of: out}
---
name: packed
op: >-
  torch_npu.npu_fusion_attention(q, k, v, Nq, 'TND', atten_mask=mask if causal else None, scale=D ** -0.5,
  actual_seq_qlen=running_sum(q_lens), actual_seq_kvlen=running_sum(kv_lens), sparse_mode=3 if causal else 0)
requires: {soc: [Ascend910B, Ascend910_93, Ascend950]}
dtype: [fp16, bf16]
matrix:
  lens:
    - {q_lens: [5, 64, 17], kv_lens: [5, 64, 17], causal: true}
    - {q_lens: [3, 20], kv_lens: [140, 33], causal: true}
    - {q_lens: [9, 0, 31], kv_lens: [20, 0, 7], causal: false}
let: {Nq: 4, Nkv: 2, D: 64}
inputs:
  q: [sum(q_lens), Nq, D]
  k: [sum(kv_lens), Nkv, D]
  v: [sum(kv_lens), Nkv, D]
  mask: {dtype: bool, values: "arange(2048) > arange(2048)[:, None]"}
grad: {wrt: [q, k, v], of: out}
