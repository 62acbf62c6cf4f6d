# yaml-language-server: $schema=../../../schemas/case.schema.json
op: torch_npu.npu_add_rms_norm(x1, x2, gamma, eps)
requires: {soc: [Ascend910B, Ascend910_93, Ascend950]}
dtype: [fp16, bf16, fp32]
matrix:
  data:
    - {rows: [37], cols: [4096], std: 1, view: contiguous}
    - {rows: [2, 9], cols: [1001], std: 1, view: strided}
    - {rows: [17], cols: [4, 33], std: 1, view: contiguous}
    - {rows: [19], cols: [257], std: 0.003, view: contiguous}  # epsilon matters
    - {rows: [19], cols: [257], std: 300, view: contiguous}  # squares overflow fp16
let: {eps: 1e-5}
inputs:
  x1: {shape: rows + cols, normal: [0, std], layout: view}
  x2: {shape: rows + cols, normal: [0, std]}
  gamma: {shape: cols, uniform: [0.5, 2]}
