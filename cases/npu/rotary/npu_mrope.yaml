# yaml-language-server: $schema=../../../schemas/case.schema.json
op: >-
  torch_npu.npu_mrope(positions, q, k, cache, D, mrope_section=sections, rotary_mode=rotary_mode, cache_mode=cache_mode)
requires: {soc: [Ascend910B, Ascend910_93], functions: torch_npu.npu_mrope.cache_mode}
dtype: [fp16, bf16, fp32]
matrix:
  rotary_mode: ["half", "interleave"]
  form:
    - {sections: [0, 0, 0], D: 128, turned: 64, cache_mode: default}  # plain RoPE, on half of each head
    - {sections: [16, 24, 24], D: 128, turned: 128, cache_mode: default}
    - {sections: [24, 20, 20], D: 128, turned: 128, cache_mode: interleave}
skip:
  reason: needs CANN 9.0.0 or later for the interleaved cache
  when: device == 'npu' and cann_version < '9.0' and cache_mode == 'interleave'
inputs:
  positions: {shape: "[3, 19] if sum(sections) else [19]", dtype: int64, integers: [0, 99]}
  q: [19, 4 * D]
  k: [19, D]
  angle: {shape: [100, turned // 2], dtype: fp32, uniform: [-pi, pi]}
  cache: {values: "cat([angle.cos(), angle.sin()], -1)"}
