# yaml-language-server: $schema=../../../schemas/case.schema.json
op: torch_npu._npu_flash_attention_unpad_v2(q, k, v, lengths.cpu(), 0.125, 4, 2, kernel_type=0, out=result)
requires: {soc: Ascend310P}
dtype: fp16
let: {lens: [5, 33, 17], T: sum(lens)}
inputs:
  q: [T, 4, 64]
  k: [T, 2, 64]
  v: [T, 2, 64]
  lengths: {dtype: int32, values: lens}
  result: [T, 4, 64]
