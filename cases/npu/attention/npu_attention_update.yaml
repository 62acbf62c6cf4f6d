# yaml-language-server: $schema=../../../schemas/case.schema.json
op: torch_npu.npu_attention_update(lse, partial, update_type)
requires: {soc: [Ascend910B, Ascend910_93]}
dtype: [fp16, bf16, fp32]
matrix:
  size:
    - {parts: 2, T: 130, D: 128, update_type: 0}
    - {parts: 5, T: 33, D: 72, update_type: 1}
let:
  mean: 100 if dtype == fp32 else 0  # at 100, exp overflows unless the largest is taken off
inputs:
  lse:
    for: {i: range(parts)}
    shape: [T]
    dtype: fp32
    values: where((arange(T) % 7 == 0) & (i == 1), inf, normal(mean, 2))  # attention over no key gives +inf
  partial: {for: {i: range(parts)}, shape: [T, D]}
