# yaml-language-server: $schema=../../../schemas/case.schema.json
# The picks are judged by their scores, and the weights against the op's own picks, so that ties cannot fail it.
name: forward
op: >-
  torch_npu.npu_moe_gating_top_k(x, k, bias=bias, k_group=keep, group_count=groups, group_select_mode=best_of - 1,
  norm_type=int(gate == 'sigmoid'), out_flag=True, routed_scaling_factor=2.5)
requires: {soc: [Ascend910B, Ascend910_93]}
dtype: [fp16, bf16, fp32]
matrix:
  routing:
    - {T: 333, E: 256, groups: 8, keep: 4, k: 8, best_of: 2, gate: sigmoid, spread: 0.1}
    - {T: 37, E: 60, groups: 4, keep: 2, k: 5, best_of: 1, gate: sigmoid, spread: 0.1}
    - {T: 37, E: 64, groups: 8, keep: 3, k: 6, best_of: 2, gate: softmax, spread: 0.01}
    - {T: 37, E: 384, groups: 1, keep: 1, k: 8, best_of: 1, gate: sigmoid, spread: 0}  # no bias, so ties in 16 bits
inputs:
  x: {shape: [T, E], uniform: [-2, 2]}
  bias: {shape: [E], uniform: [-spread, spread]}
golden:
  p: sigmoid(x) if gate == 'sigmoid' else softmax(x, -1)
  score: (p + bias).view(T, groups, -1)
  merit: score.topk(best_of).values.sum(-1)
  best: pad(merit, [0, 1], value=-inf).topk(keep + 1).values
  clear: best[:, keep - 1] - best[:, keep] > 1e-5  # the rows whose choice of groups is no toss-up
  ranked: score.masked_fill((merit < best[:, keep - 1:keep])[..., None], -inf).flatten(1)
  picks: got.expert.long().clamp(0, E - 1)
  picked: p.gather(1, picks)
  weight: 2.5 * (picked / picked.sum(1, True) if gate == 'sigmoid' else picked)
reduction: E if gate == 'softmax' else k
outputs:
  weight:
  expert:
    actual: ranked.gather(1, picks).sort(1, True).values
    expect: ranked.topk(k).values
    valid: clear[:, None]
    dtype: int32
    judge_as: fp32
  p: {dtype: fp32}
assert:
  - (got.expert == picks).all()
  - (got.expert.sort(1).values.diff() > 0).all()
---
name: backward
op: torch_npu.npu_moe_gating_top_k(x, k, norm_type=1, out_flag=True, routed_scaling_factor=2.5)
requires: {soc: [Ascend910B, Ascend910_93]}
dtype: [fp16, bf16, fp32]
let: {T: 37, E: 64, k: 6}
inputs:
  x: {shape: [T, E], values: "distinct(-100, 100, along=-1) / 64"}  # no ties, in any dtype
golden:
  p: sigmoid(x)
  top: p.topk(k)
  weight: 2.5 * top.values / top.values.sum(1, True)
reduction: k
grad: {wrt: [x], of: weight}
outputs:
  weight:
  expert: {expect: top.indices, dtype: int32}
  p: {dtype: fp32}
