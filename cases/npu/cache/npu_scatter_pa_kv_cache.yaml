# yaml-language-server: $schema=../../../schemas/case.schema.json
op: torch_npu.npu_scatter_pa_kv_cache(key, value, key_cache, value_cache, slots, cache_mode=cache_mode)
requires: {soc: [Ascend910B, Ascend910_93], functions: torch_npu.npu_scatter_pa_kv_cache.cache_mode}
dtype: [fp16, bf16, int8]
matrix:
  cache_mode: [Norm, PA_NZ]
  size: [{T: 37, N: 2, Dk: 128, Dv: 128, page: 16}, {T: 1, N: 1, Dk: 192, Dv: 64, page: 128}]
let:
  strip: 32 if dtype == int8 else 16
  caches: "[[4, page, N, D] if cache_mode == 'Norm' else [4, N * D // strip, page, strip] for D in [Dk, Dv]]"
inputs:
  key: [T, N, Dk]
  value: [T, N, Dv]
  key_cache: caches[0]
  value_cache: caches[1]
  slots: {shape: [T], dtype: int32, values: "where(arange(T) == 5, -1, distinct(0, 4 * page - 1))"}  # -1 is padding
