# yaml-language-server: $schema=../../../schemas/case.schema.json
op: >-
  torch_npu.npu_add_rms_norm_dynamic_mx_quant(x1, x2, gamma, epsilon=1e-5,
  dst_type=float8_e4m3fn if bits == 8 else torch_npu.float4_e2m1fn_x2)
requires: {soc: Ascend950}
dtype: [fp16, bf16]
matrix:
  form: [{bits: 8, H: 512}, {bits: 4, H: 96}]
inputs:
  x1: [17, H]
  x2: [17, H]
  gamma: {shape: [H], uniform: [0.5, 2]}
