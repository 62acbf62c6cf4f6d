# yaml-language-server: $schema=../../../schemas/case.schema.json
op: torch_npu.npu_deep_norm(x, gx, beta, gamma, alpha)
requires: {soc: [Ascend910B, Ascend910_93]}
dtype: [fp16, bf16, fp32]
matrix:
  data:
    - {rows: [17], cols: [4096], alpha: 0.3}
    - {rows: [9], cols: [2, 129], alpha: 2.5}
inputs:
  x: rows + cols
  gx: {shape: rows + cols, normal: [1, 1]}
  beta: cols
  gamma: {shape: cols, uniform: [0.5, 2]}
