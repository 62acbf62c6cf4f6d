# yaml-language-server: $schema=../../../schemas/case.schema.json
op: >-
  torch_npu.npu_sparse_flash_attention(q, latent, latent, picks, 576 ** -0.5, query_rope=q_rope, key_rope=k_rope,
  actual_seq_lengths_query=q_lengths, actual_seq_lengths_kv=k_lengths, sparse_block_size=block, attention_mode=2,
  block_table=table if paged else None, layout_query='TND' if paged else 'BSND',
  layout_kv='PA_BSND' if paged else 'BSND', sparse_mode=sparse_mode)
requires: {soc: [Ascend910B, Ascend910_93]}
dtype: [fp16, bf16]
matrix:
  form:
    - {paged: true, sparse_mode: 3, block: 1}
    - {paged: true, sparse_mode: 3, block: 4}
    - {paged: false, sparse_mode: 0, block: 4}
let:
  lens: [70, 10]
  rows: "[6] if paged else [2, 3]"
  slots: "[10, 16] if paged else [2, 70]"
inputs:
  q: rows + [4, 512]
  q_rope: rows + [4, 64]
  latent: slots + [1, 512]
  k_rope: slots + [1, 64]
  table: {shape: [2, 5], dtype: int32, values: "distinct(0, 9)"}
  q_lengths: {dtype: int32, values: "[2, 6] if paged else [3, 3]"}
  k_lengths: {dtype: int32, values: lens}
  # The first sequence picks among its first 64 keys. The second picks its first blocks, of which the last may be cut
  # short by the mask or by its end, and -1 pads its rows.
  order: {shape: "rows + [1, 64 // block]", dtype: int64, values: "distinct(0, 64 // block - 1, along=-1)"}
  first: {dtype: int64, values: "where(arange(12) < (7 if paged else 10) / block, arange(12), -1)"}
  picks:
    dtype: int32
    values: where((arange(6) < (2 if paged else 3)).view(rows + [1, 1]), order[..., :12], first)
