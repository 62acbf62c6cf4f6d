# yaml-language-server: $schema=../../schemas/definition.schema.json
# Multi-head latent attention: its prologue, and the indexer and attention of its sparse form.
# A `source` names wrappers and tests of op-plugin, and kernels of ops-transformer or of vllm-ascend.
define: >-
  mla_projections(x, w_dq, w_uq_qr, w_uk, w_dkv_kr, gamma_cq, gamma_ckv, sin, cos, x_step, dq_step, uq_step, dkv_step,
  ckv_factor, ckr_factor, smooth, epsilon_cq, epsilon_ckv)
description: >-
  The query, its rotary part and its steps; the rows of the two caches; and the query's latent and its steps. Before an
  int8 w_uq_qr the latent is quantised by token. If x and the cache are int8, the query is quantised by token and head,
  and its rotary part is put into the units of the int8 product that it will be added to
covers:
  - x.dtype in [bf16, int8] and w_uq_qr.dtype in [bf16, int8]
  - (x.dtype == int8) == (x_step is not None)
  - (w_uq_qr.dtype == int8) == (uq_step is not None)
  - uq_step is not None or smooth is None
golden:
  tokens: wide(x).flatten(0, -2)
  angles: "[one.flatten(0, -2)[:, None] for one in [cos, sin]]"
  down: times(times(tokens @ wide(w_dq), x_step), dq_step)
  cq: torch_npu.npu_rms_norm(down, gamma_cq, epsilon_cq)[0]
  latent: (cq, None) if uq_step is None else quantised_rows(times(cq, smooth))
  latent_step: None if uq_step is None else latent[1][:, None]
  up: times(times(wide(latent[0]) @ wide(w_uq_qr), latent_step), uq_step).unflatten(1, [len(w_uk), -1])
  absorbed: (up[..., :w_uk.shape[1]].transpose(0, 1) @ w_uk).transpose(0, 1)
  turned: torch_npu.npu_interleave_rope(up[..., w_uk.shape[1]:], angles[0], angles[1])
  is_whole: x_step is not None and ckv_factor is not None
  factor: ckv_factor.flatten()[0] if is_whole else ckv_factor  # of such a cache, the kernel reads the first alone
  query: quantised_rows(absorbed) if is_whole else (absorbed, None)
  query_step: query[1][..., None] if is_whole else None
  query_rope: turned * factor / query_step if is_whole else turned
  joint: times(times(tokens @ wide(w_dkv_kr), x_step), dkv_step)
  ckv: torch_npu.npu_rms_norm(joint[:, :len(gamma_ckv)], gamma_ckv, epsilon_ckv)[0]
  kr: torch_npu.npu_interleave_rope(joint[:, None, len(gamma_ckv):], angles[0], angles[1])[:, 0]
  parts: >-
    (query[0].unflatten(0, x.shape[:-1]), query_rope.unflatten(0, x.shape[:-1]), query_step, ckv if factor is None else
    saturated(ckv * factor), kr if ckr_factor is None else saturated(kr * ckr_factor), latent[0].unflatten(0,
    x.shape[:-1]), latent_step)
---
define: >-
  torch_npu.npu_mla_prolog_v2(token_x, weight_dq, weight_uq_qr, weight_uk, weight_dkv_kr, rmsnorm_gamma_cq,
  rmsnorm_gamma_ckv, rope_sin, rope_cos, cache_index, kv_cache, kr_cache, *, dequant_scale_x=None,
  dequant_scale_w_dq=None, dequant_scale_w_uq_qr=None, dequant_scale_w_dkv_kr=None, quant_scale_ckv=None,
  quant_scale_ckr=None, smooth_scales_cq=None, rmsnorm_epsilon_cq=1e-5, rmsnorm_epsilon_ckv=1e-5, cache_mode='PA_BSND')
description: It overwrites both caches, though its schema does not say so
source: >-
  MlaPrologV2KernelNpuOpApi.cpp, test_mla_prolog_v2.py, kernel_mla_prolog_split_n.h, mla_prolog_comm.h,
  service_dynamic_quant_qn_mul_qr.h and service_scatter_cache.h
covers: cache_mode in ['PA_BSND', 'PA_NZ']
sentinels: {cache_index: -1}
golden:
  parts: >-
    mla_projections(token_x, weight_dq, weight_uq_qr, weight_uk, weight_dkv_kr, rmsnorm_gamma_cq, rmsnorm_gamma_ckv,
    rope_sin, rope_cos, dequant_scale_x, dequant_scale_w_dq, dequant_scale_w_uq_qr, dequant_scale_w_dkv_kr,
    quant_scale_ckv, quant_scale_ckr, smooth_scales_cq, rmsnorm_epsilon_cq, rmsnorm_epsilon_ckv)
  query: parts[0]
  query_rope: parts[1]
  query_step: parts[2]
  kv: with_tokens(kv_cache, cache_index.flatten(), parts[3], kv_cache.shape[1], cache_mode == 'PA_NZ')
  kr: with_tokens(kr_cache, cache_index.flatten(), parts[4], kr_cache.shape[1], cache_mode == 'PA_NZ')
  kv_out: kv[0]
  kr_out: kr[0]
mutates: {kv_cache: kv_out, kr_cache: kr_out}
outputs:
  query: {dtype: int8 if token_x.dtype == int8 and quant_scale_ckv is not None else bf16}
  query_rope: {dtype: bf16}
  kv_out: {valid: "kv[1]", dtype: kv_cache.dtype}
  kr_out: {valid: "kr[1]", dtype: kr_cache.dtype}
  query_step: {dtype: fp32, ignore: token_x.dtype != int8 or quant_scale_ckv is None}
  kv_cache: {valid: "kv[1]"}
  kr_cache: {valid: "kr[1]"}
assert:  # the other slots keep their very values
  - ((got.kv_cache == kv_cache) & (got.kv_out == kv_cache) | kv[1]).all()
  - ((got.kr_cache == kr_cache) & (got.kr_out == kr_cache) | kr[1]).all()
---
define: >-
  torch_npu.npu_mla_prolog_v3(token_x, weight_dq, weight_uq_qr, weight_uk, weight_dkv_kr, rmsnorm_gamma_cq,
  rmsnorm_gamma_ckv, rope_sin, rope_cos, kv_cache, kr_cache, *, cache_index=None, dequant_scale_x=None,
  dequant_scale_w_dq=None, dequant_scale_w_uq_qr=None, dequant_scale_w_dkv_kr=None, quant_scale_ckv=None,
  quant_scale_ckr=None, smooth_scales_cq=None, rmsnorm_epsilon_cq=1e-5, rmsnorm_epsilon_ckv=1e-5, cache_mode='PA_BSND',
  query_norm_flag=False, weight_quant_mode=0, kv_cache_quant_mode=0, query_quant_mode=0, qc_qr_scale=1.0, kc_scale=1.0)
only_default: >-
  *, actual_seq_len=None, k_nope_clip_alpha=None, ckvkr_repo_mode=0, quant_scale_repo_mode=0, tile_size=128,
  token_x_dtype=None, weight_dq_dtype=None, weight_uq_qr_dtype=None, weight_dkv_kr_dtype=None, kv_cache_dtype=None
description: In bf16 and int8, without the 8-bit floats of Ascend 950 or a cache that is quantised in tiles
source: MlaPrologV3KernelNpuOpApi.cpp, test_mla_prolog_v3.py, and the kernel of npu_mla_prolog_v2, which it shares
sentinels: {cache_index: -1}
covers:
  - cache_mode in ['PA_BSND', 'PA_NZ'] and cache_index is not None
  - (weight_quant_mode, kv_cache_quant_mode, query_quant_mode) in [(0, 0, 0), (1, 0, 0), (1, 2, 0), (2, 0, 0), (2, 1, 1)]
  - weight_quant_mode == (token_x.dtype == int8) + (weight_uq_qr.dtype == int8)
  - (kv_cache_quant_mode > 0, kv_cache_quant_mode == 2) == (quant_scale_ckv is not None, quant_scale_ckr is not None)
golden:
  parts: >-
    mla_projections(token_x, weight_dq, weight_uq_qr, weight_uk, weight_dkv_kr, rmsnorm_gamma_cq * qc_qr_scale,
    rmsnorm_gamma_ckv * kc_scale, rope_sin, rope_cos, dequant_scale_x, dequant_scale_w_dq, dequant_scale_w_uq_qr,
    dequant_scale_w_dkv_kr, quant_scale_ckv, quant_scale_ckr, smooth_scales_cq, rmsnorm_epsilon_cq, rmsnorm_epsilon_ckv)
  query: parts[0]
  query_rope: parts[1]
  query_step: parts[2]
  kv: with_tokens(kv_cache, cache_index.flatten(), parts[3], kv_cache.shape[1], cache_mode == 'PA_NZ')
  kr: with_tokens(kr_cache, cache_index.flatten(), parts[4], kr_cache.shape[1], cache_mode == 'PA_NZ')
  query_norm: parts[5]
  query_norm_step: parts[6]
mutates: {kv_cache: "kv[0]", kr_cache: "kr[0]"}
outputs:
  query: {dtype: int8 if query_quant_mode else bf16}
  query_rope: {dtype: bf16}
  query_step: {dtype: fp32, ignore: not query_quant_mode}
  query_norm: {dtype: weight_uq_qr.dtype, ignore: not query_norm_flag}
  query_norm_step: {dtype: fp32, ignore: not (query_norm_flag and weight_quant_mode)}
  kv_cache: {valid: "kv[1]"}
  kr_cache: {valid: "kr[1]"}
assert:  # the other slots keep their very values
  - ((got.kv_cache == kv_cache) | kv[1]).all()
  - ((got.kr_cache == kr_cache) | kr[1]).all()
---
define: without_head_axis(key, block_table)
description: A cache of [pages, slots, 1, D] as keys_of_sequences takes it. Keys that are not paged stay as they are
golden: key if key is None or block_table is None else key.flatten(2)
---
define: index_scores(query, key, weights, key_steps, layout, q_lens, kv_lens, block_table, sparse_mode)
description: >-
  Each query's score for each key that it may see, from the first on, and -inf after them; and how many those are. A
  score is the weighted sum over the heads of the positive products
golden:
  q: heads_first(wide(query), layout, 1)
  k: keys_of_sequences(without_head_axis(wide(key), block_table), layout, 1, block_table, kv_lens)
  steps: >-
    None if key_steps is None else keys_of_sequences(without_head_axis(key_steps[..., None], block_table), layout, 1,
    block_table, kv_lens).mT
  scores: times((relu(q @ k.mT) * heads_first(weights[..., None], layout, 1)).sum(1, True), steps)
  shown: ~hidden_keys(q, k, layout, q_lens, kv_lens, block_table is not None, sparse_mode=sparse_mode).expand(scores.shape)
  place: shown.int().argmax(-1, True) + arange(k.shape[2])
  count: shown.sum(-1, True)
  own: scores.gather(-1, place.clamp(max=k.shape[2] - 1)).masked_fill(arange(k.shape[2]) >= count, -inf)
  both: (in_layout(own, layout), in_layout(count, layout))
---
define: best_scores(scores, count)
description: The highest scores of each row in order, and -inf where it has too few
golden: pad(scores, [0, max(0, count - scores.shape[-1])], value=-inf).topk(count).values
---
define: scores_of_picks(scores, picks)
description: The scores that picks point to, from the highest down. A pick of -1 has -inf
golden: picked(scores, picks).masked_fill(picks < 0, -inf).sort(-1, True).values
---
define: are_padded_picks(picks)
description: Whether each row's picks all differ, and come before the -1s that pad it
golden:
  ordered: picks.sort(-1).values
  out: (picks >= -1).all() & ((picks < 0).int().diff() >= 0).all() & ((ordered.diff() > 0) | (ordered[..., 1:] < 0)).all()
---
define: picks_all_it_can(picks, count)
description: Whether each row picks different keys below its count, as many as it has room for
golden: >-
  are_padded_picks(picks) & (picks < count).all() & ((picks >= 0).sum(-1, True) ==
  count.clamp(max=picks.shape[-1])).all()
---
define: >-
  torch_npu.npu_lightning_indexer(query, key, weights, *, actual_seq_lengths_query=None, actual_seq_lengths_key=None,
  block_table=None, layout_query='BSND', layout_key='BSND', sparse_count=2048, sparse_mode=3)
only_default: "*, pre_tokens=9223372036854775807, next_tokens=9223372036854775807, return_value=False"
description: The keys with the highest scores, in any order, and then -1 if a query sees too few
source: >-
  LightningIndexerKernelNpuOpApi.cpp, test_npu_lightning_indexer.py, and for the -1 lightning_indexer_vector.h and
  lightning_indexer_service_vector.h of vllm-ascend
covers:
  - layout_query in ['BSND', 'TND'] and layout_key in [layout_query, 'PA_BSND']
  - (block_table is not None) == (layout_key == 'PA_BSND')
  - sparse_mode in [0, 3]
  - key.shape[-2] == 1
golden:
  scored: >-
    index_scores(query, key, weights, None, layout_query, actual_seq_lengths_query, actual_seq_lengths_key, block_table,
    sparse_mode)
  best: best_scores(scored[0], sparse_count)
outputs:
  picks: {actual: "scores_of_picks(scored[0], got.picks)", expect: best, valid: best > -inf, dtype: int32, judge_as: fp32}
  values: ignore
assert: picks_all_it_can(got.picks, scored[1])
---
define: >-
  torch_npu.npu_quant_lightning_indexer(query, key, weights, query_dequant_scale, key_dequant_scale, query_quant_mode,
  key_quant_mode, *, actual_seq_lengths_query=None, actual_seq_lengths_key=None, block_table=None, layout_query='BSND',
  layout_key='BSND', sparse_count=2048, sparse_mode=3)
only_default: "*, pre_tokens=9223372036854775807, next_tokens=9223372036854775807, query_dtype=None, key_dtype=None"
description: npu_lightning_indexer for int8, with a step for each token and head. It keeps the products and weights in fp16
source: >-
  QuantLightningIndexerKernelNpuOpApi.cpp, test_npu_quant_lightning_indexer.py, and
  quant_lightning_indexer_service_cube.h and quant_lightning_indexer_service_vector.h of vllm-ascend
covers:
  - layout_query in ['BSND', 'TND'] and layout_key in [layout_query, 'PA_BSND']
  - (block_table is not None) == (layout_key == 'PA_BSND')
  - sparse_mode in [0, 3]
  - key.shape[-2] == 1
  - query_quant_mode == 0 and key_quant_mode == 0
  - query.dtype == int8
golden:
  scored: >-
    index_scores(query, key, weights * query_dequant_scale, key_dequant_scale / 1024, layout_query,
    actual_seq_lengths_query, actual_seq_lengths_key, block_table, sparse_mode)
  best: best_scores(scored[0], sparse_count)
outputs:
  picks: {actual: "scores_of_picks(scored[0], got.picks)", expect: best, valid: best > -inf, dtype: int32, judge_as: fp16}
assert: picks_all_it_can(got.picks, scored[1])
---
define: >-
  sparse_attention(query, query_rope, key, key_rope, picks, pick_size, scale, layout, q_lens, kv_lens, block_table,
  sparse_mode)
description: attention_in_layout over the blocks of keys that each query picks, where the keys are the values too
covers: are_padded_picks(picks)
golden:
  latent: without_head_axis(key, block_table)
  parts: >-
    attention_in_layout(query, latent, latent, layout, query.shape[-2], 1, scale, q_lens=q_lens, kv_lens=kv_lens,
    block_table=block_table, sparse_mode=sparse_mode, query_rope=query_rope, key_rope=without_head_axis(key_rope,
    block_table), picks=picks, pick_size=pick_size)
---
define: >-
  torch_npu.npu_sparse_flash_attention(query, key, value, sparse_indices, scale_value, *, block_table=None,
  actual_seq_lengths_query=None, actual_seq_lengths_kv=None, query_rope=None, key_rope=None, sparse_block_size=1,
  layout_query='BSND', layout_kv='BSND', sparse_mode=3, attention_mode=0)
only_default: "*, pre_tokens=9223372036854775807, next_tokens=9223372036854775807, return_softmax_lse=False, sinks=None"
source: >-
  SparseFlashAttentionKernelNpuOpApi.cpp, test_npu_sparse_flash_attention.py, and sparse_flash_attention_kernel_mla.h
  and sparse_flash_attention_service_vector_mla.h of vllm-ascend
covers:
  - layout_query in ['BSND', 'TND'] and layout_kv in [layout_query, 'PA_BSND']
  - (block_table is not None) == (layout_kv == 'PA_BSND')
  - sparse_mode in [0, 3]
  - key.shape[-2] == 1
  - attention_mode in [0, 2]
  - value.equal(key)  # with small blocks the kernel reads the keys for both
golden:
  parts: >-
    sparse_attention(query, query_rope, key, key_rope, sparse_indices, sparse_block_size, scale_value, layout_query,
    actual_seq_lengths_query, actual_seq_lengths_kv, block_table, sparse_mode)
  out: parts[0]
outputs:
  out: {valid: "parts[1]"}
  row_max: ignore
  row_sum: ignore
---
define: >-
  torch_npu.npu_kv_quant_sparse_flash_attention(query, key, value, sparse_indices, scale_value, key_quant_mode,
  value_quant_mode, *, block_table=None, actual_seq_lengths_query=None, actual_seq_lengths_kv=None, sparse_block_size=1,
  layout_query='BSND', layout_kv='BSND', sparse_mode=3, attention_mode=0, tile_size=128, rope_head_dim=64)
only_default: >-
  *, key_dequant_scale=None, value_dequant_scale=None, pre_tokens=9223372036854775807, next_tokens=9223372036854775807,
  quant_scale_repo_mode=1, key_dtype=None, value_dtype=None
description: >-
  The query ends in its rotary part. The bytes of a key are its int8 codes, its rotary part in the query's dtype, and a
  float32 step for each tile of codes
source: >-
  KvQuantSparseFlashAttentionKernelNpuOpApi.cpp, test_npu_kv_quant_sparse_flash_attention.py, and
  kv_quant_sparse_flash_attention_service_vector_mla.h of vllm-ascend
covers:
  - layout_query in ['BSND', 'TND'] and layout_kv in [layout_query, 'PA_BSND']
  - (block_table is not None) == (layout_kv == 'PA_BSND')
  - sparse_mode in [0, 3]
  - key.shape[-2] == 1
  - attention_mode in [0, 2]
  - key_quant_mode == 2 and value_quant_mode == 2
  - key.dtype == int8
  - value.equal(key[..., :value.shape[-1]])
golden:
  width: query.shape[-1] - rope_head_dim
  key_rope: wide(key[..., width:width + 2 * rope_head_dim].contiguous().view(dtype_of(query)))
  steps: wide(key[..., width + 2 * rope_head_dim:].contiguous().view(fp32))
  latent: wide(key[..., :width]) * steps.repeat_interleave(tile_size, -1)
  parts: >-
    sparse_attention(query[..., :width], query[..., width:], latent, key_rope, sparse_indices, sparse_block_size,
    scale_value, layout_query, actual_seq_lengths_query, actual_seq_lengths_kv, block_table, sparse_mode)
  out: parts[0]
outputs:
  out: {valid: "parts[1]"}
