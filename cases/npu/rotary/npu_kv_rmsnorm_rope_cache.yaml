# yaml-language-server: $schema=../../../schemas/case.schema.json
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
