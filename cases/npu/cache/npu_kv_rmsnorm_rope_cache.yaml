# yaml-language-server: $schema=../../../schemas/case.schema.json
name: float-cache
op: >-
  torch_npu.npu_kv_rmsnorm_rope_cache(kv, gamma, cos, sin, index, k_cache, ckv_cache, epsilon=eps,
  cache_mode=cache_mode, is_output_kv=paged)
requires: {soc: [Ascend910B, Ascend910_93]}
dtype: [fp16, bf16]
matrix:
  cache_mode: [Norm, PA, PA_NZ]
  size: [{B: 9, S: 1, page: 16}, {B: 2, S: 37, page: 64}]
let:
  eps: 1e-5
  paged: cache_mode != 'Norm'
  slots: "[B, page, 1] if paged else [B, 1, page]"
inputs:
  kv: [B, 1, S, 576]
  gamma: {shape: [512], uniform: [0.5, 2]}
  angle: {shape: [B, 1, S, 64], dtype: fp32, uniform: [-pi, pi]}
  cos: {values: angle.cos()}
  sin: {values: angle.sin()}
  index:
    shape: "[B * S] if paged else [B, S]"
    dtype: int64
    values: where(arange(B * S) == 5, -1, distinct(0, B * page - 1)) if paged else distinct(0, page - 1, along=-1)  # -1 is padding
  k_cache: slots + [64]
  ckv_cache: slots + [512]
---
name: int8-cache
op: >-
  torch_npu.npu_kv_rmsnorm_rope_cache(kv, gamma, cos, sin, index, k_cache, ckv_cache, k_rope_scale=k_scale,
  c_kv_scale=ckv_scale, epsilon=eps, cache_mode=cache_mode, is_output_kv=False)
requires: {soc: [Ascend910B, Ascend910_93]}
dtype: [fp16, bf16]
matrix:
  cache_mode: [PA, PA_NZ]
let: {B: 2, S: 37, page: 64, eps: 1e-5}
inputs:
  kv: [B, 1, S, 576]
  gamma: {shape: [512], uniform: [0.5, 2]}
  angle: {shape: [B, 1, S, 64], dtype: fp32, uniform: [-pi, pi]}
  cos: {values: angle.cos()}
  sin: {values: angle.sin()}
  index: {shape: [B * S], dtype: int64, values: "distinct(0, B * page - 1)"}
  k_cache: {shape: [B, page, 1, 64], dtype: int8, integers: [-128, 127]}
  ckv_cache: {shape: [B, page, 1, 512], dtype: int8, integers: [-128, 127]}
  k_scale: {shape: [64], dtype: fp32, uniform: [10, 40]}
  ckv_scale: {shape: [512], dtype: fp32, uniform: [10, 30]}
