# yaml-language-server: $schema=../../schemas/definition.schema.json
define: delta_rule_states(start, key, value, beta, g, first, count)
description: >-
  The state, [N, Dv, Dk], after each of `count` tokens from `first` on. It decays by exp(g), and then moves what it holds
  for the token's key towards the token's value, by the share beta
golden:
  keys: key.repeat_interleave(value.shape[1] // key.shape[1], 1)
  state: start
  states:
    for: {t: "range(first, first + count)"}
    do:
      decayed: state if g is None else state * exp(g[t])[:, None, None]
      change: beta[t][:, None] * (value[t] - (decayed * keys[t][:, None]).sum(-1))
      state: decayed + change[..., None] * keys[t][:, None]
  out: stack(states)
---
define: read_states(states, query, scale)
description: What each token's state holds for its query
golden: (states * (query * scale).repeat_interleave(states.shape[1] // query.shape[1], 1)[:, :, None]).sum(-1)
---
define: >-
  torch_npu.npu_recurrent_gated_delta_rule(query, key, value, state, *, beta=None, scale=None, actual_seq_lengths=None,
  ssm_state_indices=None, num_accepted_tokens=None, g=None)
only_default: "*, gk=None"
source: >-
  op-plugin's RecurrentGatedDeltaRuleKernelNpuOpApi.cpp and test_npu_recurrent_gated_delta_rule.py, and for the arithmetic
  vllm-ascend's recurrent_gated_delta_rule.h
covers:
  - beta is not None and scale is not None and actual_seq_lengths is not None and ssm_state_indices is not None
  - len(ssm_state_indices.unique()) == len(query)
golden:
  firsts: running_sum(actual_seq_lengths) - actual_seq_lengths
  starts: state[ssm_state_indices[firsts if num_accepted_tokens is None else firsts + num_accepted_tokens - 1]]
  states: >-
    cat([delta_rule_states(start, key, value, beta, g, first, count)
    for start, first, count in zip(starts, firsts.tolist(), actual_seq_lengths.tolist())])
  new_state: state.index_copy(0, ssm_state_indices.long(), states)
  out: read_states(states, query, scale)
outputs:
  out: {dtype: bf16}
mutates: {state: new_state}
---
define: >-
  torch_npu.npu_chunk_gated_delta_rule(query, key, value, *, beta=None, initial_state=None, actual_seq_lengths=None,
  scale=None, g=None)
description: Atlas A2 takes 64 tokens at a time, and keeps the operands and the result of each product in bf16
source: op-plugin's ChunkGatedDeltaRuleKernelNpuOpApi.cpp, and ops-transformer's chunk_gated_delta_rule_stage1_arch22.h to stage 3
covers:
  - beta is not None and scale is not None and initial_state is not None and actual_seq_lengths is not None
  - (actual_seq_lengths > 0).all()
golden:
  ends: running_sum(actual_seq_lengths)
  states: >-
    cat([delta_rule_states(start, key, value, beta, g, end - count, count)
    for start, end, count in zip(initial_state, ends.tolist(), actual_seq_lengths.tolist())])
  out: read_states(states, query, scale)
  final_state: states[ends - 1]
outputs:
  out: {dtype: bf16}
  final_state: {dtype: initial_state.dtype}
