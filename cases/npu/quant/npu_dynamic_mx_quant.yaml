# yaml-language-server: $schema=../../../schemas/case.schema.json
op: torch_npu.npu_dynamic_mx_quant(x, dst_type=code, block_size=block)
requires: {soc: Ascend950}
dtype: [fp16, bf16, fp32]
matrix:
  format:
    - {target: float8_e4m3fn, code: 292}
    - {target: float8_e5m2, code: 291}
    - {target: fp4_e2m1, code: 296}
  size:
    - {T: 17, H: 512, block: 32}
    - {T: 5, H: 70, block: 32}  # a short last block, and an odd count of blocks
    - {T: 5, H: 320, block: 64}
where: dtype != fp32 or block == 32
inputs:
  x: {shape: [T, H], values: "normal(0, 1) * 2.0 ** (arange(T) % 5 * 3 - 6)[:, None] * (arange(T) != 1)[:, None]"}
---
name: options
op: >-
  torch_npu.npu_dynamic_mx_quant(x, dst_type=float8_e4m3fn if bits == 8 else torch_npu.float4_e2m1fn_x2,
  round_mode=rounding, scale_alg=algorithm)
requires: {soc: Ascend950}
dtype: [fp16, bf16]
matrix:
  form: [{bits: 8, rounding: rint, algorithm: 1}, {bits: 4, rounding: round, algorithm: 0}]
inputs:
  x: [2, 9, 128]
---
name: not-finite
op: torch_npu.npu_dynamic_mx_quant(x, dst_type=float8_e4m3fn)
requires: {soc: Ascend950}
dtype: bf16
inputs:
  x: {shape: [3, 128], values: "where(arange(128) == 5, inf, where(arange(128) == 70, nan, normal(0, 1)))"}
