# yaml-language-server: $schema=../../../schemas/case.schema.json
op: torch_npu._npu_matmul_add_fp32(x, slope, total)
requires: {soc: Ascend910B}
dtype: [fp16, bf16]
inputs:
  x: [67, 33]
  slope: [67, 80]
  total: {shape: [33, 80], dtype: fp32}
