# yaml-language-server: $schema=../../../schemas/case.schema.json
op: >-
  torch_npu.npu_rms_norm_dynamic_mx_quant(x, gamma, beta=beta if shifted else None, epsilon=1e-5, scale_alg=algorithm,
  dst_type=float8_e4m3fn if bits == 8 else torch_npu.float4_e2m1fn_x2)
requires: {soc: Ascend950}
dtype: [fp16, bf16]
matrix:
  form:
    - {bits: 8, algorithm: 0, H: 512, shifted: false}
    - {bits: 8, algorithm: 1, H: 70, shifted: true}
    - {bits: 4, algorithm: 0, H: 256, shifted: true}
inputs:
  x: [17, H]
  gamma: {shape: [H], uniform: [0.5, 2]}
  beta: [H]
