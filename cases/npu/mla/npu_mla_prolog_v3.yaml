# yaml-language-server: $schema=../../../schemas/case.schema.json
op: >-
  torch_npu.npu_mla_prolog_v3(x, w_dq, w_uq_qr, w_uk, w_dkv_kr, gamma_q, gamma_kv, sine, cosine, latents, ropes,
  cache_index=slots, cache_mode=cache_mode, query_norm_flag=True, qc_qr_scale=0.75, kc_scale=1.25,
  weight_quant_mode=weights, kv_cache_quant_mode=2 if weights == 1 else 0,
  dequant_scale_x=x_step if weights == 2 else None, dequant_scale_w_dq=dq_step if weights == 2 else None,
  dequant_scale_w_dkv_kr=dkv_step if weights == 2 else None, dequant_scale_w_uq_qr=uq_step if weights else None,
  smooth_scales_cq=smooth if weights == 1 else None, quant_scale_ckv=latent_factor if weights == 1 else None,
  quant_scale_ckr=rope_factor if weights == 1 else None)
requires: {soc: [Ascend910B, Ascend910_93]}
dtype: bf16
matrix:
  form:
    - {weights: 0, tokens: [2, 3], cache_mode: PA_BSND}  # all in bf16
    - {weights: 1, tokens: [5], cache_mode: PA_NZ}  # w_uq_qr and both caches in int8
    - {weights: 2, tokens: [5], cache_mode: PA_BSND}  # x and three weights in int8
let: {H: 1024, N: 2}
inputs:
  x:
    shape: tokens + [H]
    dtype: int8 if weights == 2 else dtype
    values: integers(-127, 127) if weights == 2 else normal()
  w_dq: &down
    shape: [H, 1536]
    dtype: int8 if weights == 2 else dtype
    values: integers(-127, 127) if weights == 2 else normal(0, 0.03)
    format: FRACTAL_NZ
  w_dkv_kr: {<<: *down, shape: [H, 576]}
  w_uq_qr:
    shape: [1536, N * 192]
    dtype: int8 if weights else dtype
    values: integers(-127, 127) if weights else normal(0, 0.03)
    format: FRACTAL_NZ
  w_uk: {shape: [N, 128, 512], normal: [0, 0.09]}
  gamma_q: {shape: [1536], uniform: [0.5, 2]}
  gamma_kv: {shape: [512], uniform: [0.5, 2]}
  angle: {shape: "tokens + [64]", dtype: fp32, uniform: [-pi, pi]}
  sine: {values: angle.sin()}
  cosine: {values: angle.cos()}
  slots: {shape: tokens, dtype: int64, values: "distinct(0, 31)", special: [-1]}  # padding has no slot
  latents: {shape: [2, 16, 1, 512], dtype: int8 if weights == 1 else dtype, integers: [-128, 127]}
  ropes: {shape: [2, 16, 1, 64], dtype: int8 if weights == 1 else dtype, integers: [-128, 127]}
  x_step: {shape: [prod(tokens), 1], dtype: fp32, uniform: [0.01, 0.02]}
  dq_step: {shape: [1, 1536], dtype: fp32, uniform: [2e-4, 4e-4]}
  uq_step: {shape: [1, N * 192], dtype: fp32, uniform: [2e-4, 4e-4]}
  dkv_step: {shape: [1, 576], dtype: fp32, uniform: [2e-4, 4e-4]}
  smooth: {shape: [1, 1536], dtype: fp32, uniform: [0.5, 2]}
  latent_factor: {shape: [1, 512], dtype: fp32, uniform: [10, 25]}
  rope_factor: {shape: [1, 64], dtype: fp32, uniform: [10, 40]}
