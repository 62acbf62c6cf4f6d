# yaml-language-server: $schema=../../../schemas/case.schema.json
op: torch_npu.npu_top_k_top_p_sample(logits, k, p, q if sampled else None, is_need_logits=True)
requires: {soc: [Ascend910B, Ascend910_93]}
dtype: [fp16, bf16, fp32]
matrix:
  sampled: [true, false]
  size: [{B: 9, V: 4099}, {B: 33, V: 100}]
inputs:
  logits: {shape: [B, V], normal: [0, 2]}
  k: {shape: [B], dtype: int32, integers: [1, "min(V, 1024)"], special: [1]}
  p: {shape: [B], uniform: [0.1, 0.99], special: [1]}
  q: {shape: [B, V], dtype: fp32, values: "-log(uniform(1e-6, 1))"}
