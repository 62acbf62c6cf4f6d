# yaml-language-server: $schema=../../../schemas/case.schema.json
op: >-
  torch_npu.npu_recurrent_gated_delta_rule(q, k, v, state, beta=beta, scale=Dk ** -0.5, actual_seq_lengths=lengths,
  ssm_state_indices=slots, num_accepted_tokens=accepted if speculative else None, g=g)
requires: {soc: [Ascend910B, Ascend910_93]}
dtype: bf16
matrix:
  problem:
    - {lens: [1, 1, 1], Dk: 128, Dv: 128, speculative: false}
    - {lens: [4, 2, 3], Dk: 64, Dv: 32, speculative: true}
let: {T: sum(lens), Nk: 1, Nv: 2}
inputs:
  q: {shape: [T, Nk, Dk], values: "normalize(normal(), dim=-1)"}
  k: {shape: [T, Nk, Dk], values: "normalize(normal(), dim=-1)"}
  v: [T, Nv, Dv]
  state: [T + 2, Nv, Dv, Dk]
  beta: {shape: [T, Nv], uniform: [0.1, 0.9]}
  g: {shape: [T, Nv], dtype: fp32, uniform: [-1, 0]}
  lengths: {dtype: int32, values: lens}
  slots: {shape: [T], dtype: int32, values: "distinct(0, T + 1)"}
  accepted: {dtype: int32, values: lengths // 2 + 1}
