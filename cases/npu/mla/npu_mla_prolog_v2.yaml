# yaml-language-server: $schema=../../../schemas/case.schema.json
description: All in int8, as vllm-ascend calls it. This version takes no smaller hidden size
op: >-
  torch_npu.npu_mla_prolog_v2(x, w_dq, w_uq_qr, w_uk, w_dkv_kr, gamma_q, gamma_kv, sine, cosine, slots, latents, ropes,
  dequant_scale_x=x_step, dequant_scale_w_dq=dq_step, dequant_scale_w_uq_qr=uq_step, dequant_scale_w_dkv_kr=dkv_step,
  quant_scale_ckv=factor, cache_mode='PA_NZ')
requires: {soc: [Ascend910B, Ascend910_93]}
dtype: bf16
let: {tokens: [4], H: 7168, N: 1}
inputs:
  x: {shape: "tokens + [H]", dtype: int8, integers: [-127, 127]}
  w_dq: {shape: [H, 1536], dtype: int8, integers: [-127, 127], format: FRACTAL_NZ}
  w_uq_qr: {shape: [1536, N * 192], dtype: int8, integers: [-127, 127], format: FRACTAL_NZ}
  w_dkv_kr: {shape: [H, 576], dtype: int8, integers: [-127, 127], format: FRACTAL_NZ}
  w_uk: {shape: [N, 128, 512], normal: [0, 0.09]}
  gamma_q: {shape: [1536], uniform: [0.5, 2]}
  gamma_kv: {shape: [512], uniform: [0.5, 2]}
  angle: {shape: "tokens + [64]", dtype: fp32, uniform: [-pi, pi]}
  sine: {values: angle.sin()}
  cosine: {values: angle.cos()}
  slots: {shape: tokens, dtype: int64, values: "distinct(0, 31)", special: [-1]}  # padding has no slot
  latents: {shape: [2, 16, 1, 512], dtype: int8, integers: [-128, 127]}
  ropes: [2, 16, 1, 64]
  x_step: {shape: [prod(tokens), 1], dtype: fp32, uniform: [0.01, 0.02]}
  dq_step: {shape: [1, 1536], dtype: fp32, uniform: [1e-4, 2e-4]}
  uq_step: {shape: [1, N * 192], dtype: fp32, uniform: [2e-4, 4e-4]}
  dkv_step: {shape: [1, 576], dtype: fp32, uniform: [1e-4, 2e-4]}
  factor: {shape: [1, 512], dtype: fp32, values: 25}
