# yaml-language-server: $schema=../../../schemas/case.schema.json
op: torch_npu.npu_scatter_pa_cache(key, slots, key_cache=cache)
requires: {soc: Ascend950}
dtype: [fp16, bf16, fp32]
inputs:
  key: [37, 2, 48]
  cache: [4, 16, 2, 48]
  slots: {shape: [37], dtype: int32, values: "where(arange(37) == 5, -1, distinct(0, 62))"}  # -1 is padding, and not the last slot
