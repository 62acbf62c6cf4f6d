# yaml-language-server: $schema=../../../schemas/case.schema.json
op: >-
  torch_npu.npu_prompt_flash_attention(q, k, v, atten_mask=mask, pse_shift=bias if sparse_mode == 11 else None,
  num_heads=Nq, num_key_value_heads=Nkv, scale_value=D ** -0.5, input_layout='BNSD', sparse_mode=sparse_mode,
  pre_tokens=before, next_tokens=0)
requires: {soc: [Ascend910B, Ascend910_93]}
dtype: [fp16, bf16]
matrix:
  problem:
    - {Nq: 2, Nkv: 2, Sq: 33, Skv: 160, D: 64, sparse_mode: 1, before: 2147483647}
    - {Nq: 4, Nkv: 2, Sq: 37, Skv: 130, D: 128, sparse_mode: 3, before: 2147483647}
    - {Nq: 4, Nkv: 1, Sq: 67, Skv: 67, D: 64, sparse_mode: 4, before: 20}
    - {Nq: 2, Nkv: 1, Sq: 17, Skv: 64, D: 64, sparse_mode: 11, before: 2147483647}  # mode 1, in high precision
inputs:
  q: [2, Nq, Sq, D]
  k: [2, Nkv, Skv, D]
  v: [2, Nkv, Skv, D]
  bias: [1, Nq, Sq, Skv]
  mask:
    shape: "[2048, 2048] if sparse_mode % 10 > 1 else [2, 1, Sq, Skv]"
    dtype: bool
    values: "arange(2048) > arange(2048)[:, None] if sparse_mode % 10 > 1 else bernoulli(0.5) & (arange(Skv) > 0)"
