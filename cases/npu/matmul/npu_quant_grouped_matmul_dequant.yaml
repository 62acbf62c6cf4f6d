# yaml-language-server: $schema=../../../schemas/case.schema.json
op: torch_npu.npu_quant_grouped_matmul_dequant(x, weight, scale, ends, quant_mode='pertoken')
requires: {soc: Ascend310P}
dtype: fp16
let: {M: 21, K: 128, N: 64, E: 4}
inputs:
  x: [M, K]
  weight: {shape: [E, N, K], dtype: int8, integers: [-128, 127]}
  scale: {shape: [E, N], dtype: fp32, uniform: [0.001, 0.004]}
  ends: {shape: [E], dtype: int64, values: running_sum(partition(M))}
