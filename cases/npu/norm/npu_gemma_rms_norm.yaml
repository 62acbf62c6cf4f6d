# yaml-language-server: $schema=../../../schemas/case.schema.json
op: torch_npu.npu_gemma_rms_norm(x, gamma, 1e-5)
requires: {soc: [Ascend910B, Ascend910_93]}
dtype: [fp16, bf16, fp32]
matrix:
  data:
    - {rows: [17], H: 2304, std: 1}
    - {rows: [2, 5], H: 1001, std: 300}  # squares overflow fp16
    - {rows: [9], H: 257, std: 0.003}  # epsilon matters
inputs:
  x: {shape: "rows + [H]", normal: [0, std]}
  gamma: {shape: [H], normal: [0, 0.3]}
