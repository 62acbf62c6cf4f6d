# yaml-language-server: $schema=../../../schemas/case.schema.json
op: torch_npu.npu_moe_gating_top_k_softmax(x, finished if some_finished else None, k)
requires: {soc: [Ascend910B, Ascend910_93]}
dtype: [fp16, bf16, fp32]
matrix:
  data:
    - {rows: [333], E: 256, k: 8, levels: 0, some_finished: false}
    - {rows: [37], E: 61, k: 5, levels: 0, some_finished: true}
    - {rows: [2, 9], E: 8, k: 8, levels: 0, some_finished: false}
    - {rows: [37], E: 64, k: 6, levels: 20, some_finished: false}  # few distinct logits: ties in every row
inputs:
  x: {shape: "rows + [E]", values: "integers(0, levels) / 4 if levels else uniform(-2, 2)"}
  finished: {shape: rows, dtype: bool, values: "bernoulli(0.3) & (arange(rows[-1]) > 0) & some_finished"}
