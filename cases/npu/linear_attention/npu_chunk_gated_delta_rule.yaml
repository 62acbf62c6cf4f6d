# yaml-language-server: $schema=../../../schemas/case.schema.json
op: >-
  torch_npu.npu_chunk_gated_delta_rule(q, k, v, beta=beta, initial_state=state, actual_seq_lengths=lengths,
  scale=D ** -0.5, g=g)
requires: {soc: [Ascend910B, Ascend910_93]}
dtype: bf16
matrix:
  lens: [[63], [65, 1]]  # on both sides of a chunk
let: {T: sum(lens), Nk: 2, Nv: 4, D: 32}
inputs:
  q: {shape: [T, Nk, D], values: "normalize(normal(), dim=-1)"}
  k: {shape: [T, Nk, D], values: "normalize(normal(), dim=-1)"}
  v: [T, Nv, D]
  state: [len(lens), Nv, D, D]
  beta: {shape: [T, Nv], uniform: [0.1, 0.9]}
  g: {shape: [T, Nv], dtype: fp32, uniform: [-0.1, 0]}
  lengths: {dtype: int32, values: lens}
