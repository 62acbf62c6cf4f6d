# yaml-language-server: $schema=../../../schemas/case.schema.json
op: torch_npu.npu_top_k_top_p(logits, p if 'p' in filters else None, k if 'k' in filters else None)
requires: {soc: [Ascend910B, Ascend910_93, Ascend950]}
dtype: [fp16, bf16, fp32]
matrix:
  filters: [k, p, kp]
  data:
    - {B: 9, V: 4099, levels: 0}
    - {B: 17, V: 100, levels: 12}  # few distinct logits: ties at both cuts
inputs:
  logits: {shape: [B, V], values: "integers(0, levels) / 4 if levels else normal(0, 2)"}
  p: {shape: [B], values: "integers(1, 63) / 64", special: [1]}  # so that 1 - p is exact in every dtype
  k: {shape: [B], dtype: int32, integers: [1, "min(V, 1024)"], special: [1, "min(V, 1024)"]}
golden:
  rising: logits.sort(stable=True)
  least: rising.values.gather(1, V - k[:, None].long()) if 'k' in filters else -inf
  top: rising.values.masked_fill(rising.values < least, -inf)
  margin: softmax(top, -1).cumsum(-1) - (1 - p[:, None])
  at_stake: top.isfinite() & (arange(V) < V - 1) & ('p' in filters)
  back: rising.indices.argsort()
  out: top.masked_fill(at_stake & (margin <= 0), -inf).gather(1, back)
  toss_up: (at_stake & (margin.abs() < 2e-5 * (1 - p[:, None]))).gather(1, back)
outputs:
  out: {valid: ~toss_up}
assert:
  - ((got.out == logits) | got.out.isneginf()).all()
standard: exact
