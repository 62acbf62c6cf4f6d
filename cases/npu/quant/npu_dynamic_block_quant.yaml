# yaml-language-server: $schema=../../../schemas/case.schema.json
op: torch_npu.npu_dynamic_block_quant(x)
requires: {soc: [Ascend910B, Ascend910_93]}
dtype: [fp16, bf16]
matrix:
  shape: [[33, 1024], [17, 200], [3, 5, 128]]
inputs:
  x: {shape: shape, values: "outliers(normal(0, 1), 0.002, 20)"}
---
name: fp8
op: torch_npu.npu_dynamic_block_quant(x, dst_type=target)
requires: {soc: Ascend950}
dtype: [fp16, bf16]
matrix:
  target: [float8_e4m3fn, float8_e5m2]
inputs:
  x: [9, 200]
