# yaml-language-server: $schema=../../../schemas/case.schema.json
name: float-cache
op: >-
  torch_npu.npu_kv_rmsnorm_rope_cache(kv, gamma, cos, sin, index, k_cache, ckv_cache, epsilon=eps,
  cache_mode=cache_mode, is_output_kv=paged)
requires: {soc: [Ascend910B, Ascend910_93]}
dtype: [fp16, bf16]
matrix:
  cache_mode: [Norm, PA, PA_NZ]
  size: [{B: 9, S: 1, page: 16}, {B: 2, S: 37, page: 128}]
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
    values: distinct(0, B * page - 1) if paged else distinct(0, page - 1, along=-1)
  k_cache: slots + [64]
  ckv_cache: slots + [512]
golden:
  normed: rms_norm(kv[..., :512], [512], eps=eps)
  latent: normed * gamma
  straight: cat([kv[..., 512::2], kv[..., 513::2]], -1) * cos
  crossed: cat([-kv[..., 513::2], kv[..., 512::2]], -1) * sin
  key: straight + crossed
  slot: index if paged else (index + arange(B)[:, None] * page).flatten()
  # Where each token's elements lie. In PA_NZ a page is stored as strips of 16 columns.
  places: >-
    [arange(B * page * D).view(B, -1, page, 16 if cache_mode == 'PA_NZ' else D).transpose(1, 2).reshape(-1, D)[slot]
    for D in [64, 512]]
  k_out: k_cache.put(places[0], key)
  ckv_out: ckv_cache.put(places[1], latent)
  k_written: zeros_like(k_cache).put(places[0], ones_like(key)) > 0
  ckv_written: zeros_like(ckv_cache).put(places[1], ones_like(latent)) > 0
baseline: {round: [normed, straight, crossed]}
mutates: {k_cache: k_out, ckv_cache: ckv_out}  # the schema does not say so
outputs:
  k_out: {valid: k_written}
  ckv_out: {valid: ckv_written, reduction: 512}
  key: {ignore: not paged}
  latent: {ignore: not paged, reduction: 512}
  k_cache: {valid: k_written}
  ckv_cache: {valid: ckv_written, reduction: 512}
assert:
  - ((got.k_cache == k_cache) & (got.k_out == k_cache) | k_written).all()
  - ((got.ckv_cache == ckv_cache) & (got.ckv_out == ckv_cache) | ckv_written).all()
---
name: int8-cache
op: >-
  torch_npu.npu_kv_rmsnorm_rope_cache(kv, gamma, cos, sin, index, k_cache, ckv_cache, k_rope_scale=k_scale,
  c_kv_scale=ckv_scale, epsilon=eps, cache_mode=cache_mode, is_output_kv=False)
requires: {soc: [Ascend910B, Ascend910_93]}
dtype: [fp16, bf16]
matrix:
  cache_mode: [PA, PA_NZ]
let: {B: 2, S: 37, page: 128, eps: 1e-5}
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
golden:
  latent: rms_norm(kv[..., :512], [512], gamma, eps)
  key: cat([kv[..., 512::2], kv[..., 513::2]], -1) * cos + cat([-kv[..., 513::2], kv[..., 512::2]], -1) * sin
  places: >-
    [arange(B * page * D).view(B, -1, page, 32 if cache_mode == 'PA_NZ' else D).transpose(1, 2).reshape(-1, D)[index]
    for D in [64, 512]]
  k_out: wide(k_cache).put(places[0], (key * k_scale).clamp(-128, 127))
  ckv_out: wide(ckv_cache).put(places[1], (latent * ckv_scale).clamp(-128, 127))
  k_written: zeros(k_cache.shape).put(places[0], ones_like(key)) > 0
  ckv_written: zeros(ckv_cache.shape).put(places[1], ones_like(latent)) > 0
mutates: {k_cache: k_out, ckv_cache: ckv_out}
standard: {quantised: {share: 0.1}}  # the values may be rounded to bf16 first
outputs:
  k_out: {dtype: int8, valid: k_written}
  ckv_out: {dtype: int8, valid: ckv_written}
  key: ignore
  latent: ignore
  k_cache: {valid: k_written}
  ckv_cache: {valid: ckv_written}
assert:
  - ((got.k_cache == k_cache) & (got.k_out == k_cache) | k_written).all()
  - ((got.ckv_cache == ckv_cache) & (got.ckv_out == ckv_cache) | ckv_written).all()
