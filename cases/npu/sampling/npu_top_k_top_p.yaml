# yaml-language-server: $schema=../../../schemas/case.schema.json
op: torch_npu.npu_top_k_top_p(logits, p if 'p' in filters else None, k if 'k' in filters else None)
requires: {soc: [Ascend910B, Ascend910_93, Ascend950]}
dtype: [fp16, bf16, fp32]
matrix:
  filters: [k, p, kp]
  data:
    - {B: 9, V: 4099, levels: 0}
    - {B: 17, V: 100, levels: 12}  # few distinct logits: ties at both cuts
inputs:
  logits: {shape: [B, V], values: "integers(0, levels) / 4 if levels else normal(0, 2)"}
  p: {shape: [B], values: "integers(1, 63) / 64", special: [1]}  # so that 1 - p is exact in every dtype
  k: {shape: [B], dtype: int32, integers: [1, "min(V, 1024)"], special: [1, "min(V, 1024)"]}
