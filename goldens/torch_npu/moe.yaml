# yaml-language-server: $schema=../../schemas/definition.schema.json
# No order is promised among equal scores, so picks are judged by the scores that they point to.
define: picked(scores, picks)
description: The scores that picks point to. One that is out of range reads the nearest, so assert that there is none
golden: scores.gather(-1, picks.long().clamp(0, scores.shape[-1] - 1))
---
define: are_distinct_picks(picks, count)
description: For each row, whether its picks are all different and below a count
golden: ((picks >= 0) & (picks < count)).all(-1) & (picks.sort(-1).values.diff() > 0).all(-1)
---
define: torch_npu.npu_moe_gating_top_k_softmax(x, finished=None, k=1)
source: MoeGatingTopKSoftmaxKernelNpuOpApi.cpp; moe_gating_top_k_softmax_e_k_fullload.h and its _perf
golden:
  p: softmax(x, -1)
  top: p.topk(k)
  live: ones(x.shape[:-1]) > 0 if finished is None else ~finished
  weight: top.values
  expert: where(live[..., None], top.indices, x.shape[-1]).int()
  row: arange(weight.numel()).view(k, -1).T.reshape(weight.shape).int()
outputs:
  weight: {valid: "live[..., None]"}
  expert: {actual: "picked(p, got.expert)", expect: weight, valid: "live[..., None]", dtype: int32, judge_as: fp32}
  row:
assert:
  - where(live, are_distinct_picks(got.expert, x.shape[-1]), (got.expert == x.shape[-1]).all(-1)).all()
---
define: gate_weights(p, picks, norm_type, factor, eps)
description: The weights of picked experts. Those of a sigmoid gate are made to add up to 1
golden:
  chosen: picked(p, picks)
  out: factor * (chosen / (chosen.sum(1, True) + eps) if norm_type == 1 else chosen)
---
define: >-
  torch_npu.npu_moe_gating_top_k(x, k, *, bias=None, k_group=1, group_count=1, group_select_mode=0, renorm=0,
  norm_type=0, out_flag=False, routed_scaling_factor=1.0, eps=1e-20)
only_default: "*, input_ids=None, tid2eid=None"
source: MoeGatingTopKKernelNpuOpApi.cpp; moe_gating_top_k_generalized.h and its _without_group and _e_k_fullload
covers: [renorm == 0, "norm_type in [0, 1]"]
golden:
  p: sigmoid(x) if norm_type == 1 else softmax(x, -1)
  score: plus(p, bias).detach().view(len(x), group_count, -1)
  merit: score.topk(group_select_mode + 1).values.sum(-1)
  best: pad(merit, [0, 1], value=-inf).topk(k_group + 1).values
  clear: best[:, k_group - 1] - best[:, k_group] > 1e-5  # the rows whose choice of groups is no toss-up
  ranked: score.masked_fill((merit < best[:, k_group - 1:k_group])[..., None], -inf).flatten(1)
  expert: ranked.topk(k).indices.int()
  weight: gate_weights(p, expert, norm_type, routed_scaling_factor, eps)
outputs:
  weight: {expect: "gate_weights(p, got.expert, norm_type, routed_scaling_factor, eps)"}
  expert:
    actual: picked(ranked, got.expert).sort(1, True).values
    expect: ranked.topk(k).values
    valid: clear[:, None]
    dtype: int32
    judge_as: fp32
  p: {dtype: fp32, ignore: not out_flag}
assert:
  - are_distinct_picks(got.expert, x.shape[1]).all()
---
define: torch_npu.npu_moe_init_routing(x, row_idx, expert_idx, active_num)
source: MoeInitRoutingKernelNpuOpApi.cpp; moe_init_routing_fullload.h, moe_src_to_dst_op.h
golden:
  order: expert_idx.flatten().argsort(stable=True)
  source: row_idx.flatten()[order]
  rows: x[source[:active_num * expert_idx.shape[1]] % len(x)]
  place: source.argsort().int()
  sorted_expert: expert_idx.flatten()[order]
outputs:
  rows: {standard: bitwise}
  place:
  sorted_expert:
---
define: >-
  torch_npu.npu_moe_init_routing_v2(x, expert_idx, *, scale=None, active_num=-1, expert_capacity=-1, expert_num=-1,
  drop_pad_mode=0, expert_tokens_num_type=0, expert_tokens_num_flag=False, quant_mode=-1, active_expert_range=[],
  row_idx_type=0, x_dtype=None)
only_default: "*, offset=None"
description: >-
  Rows and scales past the picks that are in range are not defined. quant_mode -1 copies, 1 gives int8, and 2, 3 and 9
  give MX e5m2, e4m3fn and fp4. Atlas inference cards (310P) give other outputs
source: >-
  MoeInitRoutingV2KernelNpuOpApi.cpp; moe_v3_gather_dynamic_quant.h, moe_v3_expert_tokens_count.h and
  moe_v3_row_idx_gather.h. Those refuse a capacity, running totals and MX, which follow the code on op-plugin's page
covers:
  - quant_mode in [-1, 1] or (quant_mode in [2, 3, 9] and scale is None)
  - active_num <= 0 or active_num >= expert_idx.numel()
  - expert_tokens_num_type in [0, 1]
  - active_expert_range or expert_num > 0
  - drop_pad_mode == 0 or (quant_mode == -1 and scale is None and row_idx_type == 0)
golden:
  span: active_expert_range or [0, expert_num]
  flat: expert_idx.flatten().long() - span[0]
  experts: span[1] - span[0]
  mine: (flat >= 0) & (flat < experts)
  order: where(mine, flat, experts).argsort(stable=True)
  token: order // expert_idx.shape[1]
  live: arange(len(flat)) < mine.sum()
  counts: bincount(flat[mine], minlength=experts)
  # With a capacity each expert has that many rows, and drops the picks that come later.
  rank: order.argsort() - (counts.cumsum(0) - counts)[flat.clamp(0, experts - 1)]
  kept: mine & (rank < expert_capacity)
  place: >-
    (where(kept, flat * expert_capacity + rank, -1) if drop_pad_mode
    else order if row_idx_type else where(mine, order.argsort(), -1)).int()
  kind: fp4_e2m1 if quant_mode == 9 else [float8_e5m2, float8_e4m3fn][quant_mode - 2] if quant_mode > 1 else None
  exponents: mx_exponents(x[token], kind) if quant_mode > 1 else None
  smooth: None if scale is None or quant_mode == -1 else scale[flat[order].clamp(0, len(scale) - 1)]
  quantised: >-
    quantised_rows(times(x[token], smooth)) if quant_mode == 1 else None if quant_mode == -1
    else (mx_codes(x[token], exponents, kind), exponents if quant_mode == 9 else exp2(wide(exponents) - 127).flatten(1))
  codes: >-
    x.new_zeros(experts * expert_capacity, x.shape[1])
    .index_copy(0, place[kept].long(), x.repeat_interleave(expert_idx.shape[1], 0)[kept])
    .view(experts, expert_capacity, -1) if drop_pad_mode else quantised[0] if quantised else x[token]
  rows: as_stored(codes, kind)
  tokens: counts if expert_tokens_num_type else counts.cumsum(0)
  row_scale: quantised[1] if quantised else None if scale is None else scale[token]
  has_scale: >-
    live if row_scale is None or row_scale.dim() == 1 else live[:, None, None] if quant_mode == -1
    else (live[:, None, None] & mx_blocks_in_use(x)).view(row_scale.shape)
outputs:
  rows:
    dtype: x.dtype if quant_mode == -1 else stored_dtype(kind)
    actual: as_codes(got.rows, kind)
    expect: codes
    judge_as: x.dtype if quant_mode == -1 else codes_dtype(kind)
    valid: live[:1] | True if drop_pad_mode else live[:, None]
  place: {valid: live | (row_idx_type == 0)}
  tokens: {ignore: not expert_tokens_num_flag}
  row_scale:
    dtype: e8m0 if quant_mode in [2, 3] else fp32 if has_scale.dim() == 1 else uint8
    valid: has_scale
    ignore: row_scale is None
assert:  # what is only copied, or scaled by a power of two, has one right answer
  - quant_mode == 1 or ((as_codes(got.rows, kind) == codes).all(-1) | (False if drop_pad_mode else ~live)).all()
---
define: >-
  torch_npu.npu_moe_finalize_routing(expanded_permuted_rows, skip1, skip2, bias, scales, expanded_src_to_dst_row,
  export_for_source_row, drop_pad_mode=0, k=1)
description: >-
  In fp16 the kernel starts from the residuals and adds each pick in fp16; otherwise it adds in float32. A dropped pick
  takes its bias with it, though op-plugin's test keeps that. k counts a token's picks where there are no scales
source: MoeFinalizeRoutingV2KernelNpuOpApi.cpp; moe_finalize_routing_v2_fp_db.h and its _fp_cutk and _bf16
covers: drop_pad_mode in [1, 3] or (expanded_src_to_dst_row >= 0).all()  # the other modes do not look for -1
sentinels: {expanded_src_to_dst_row: -1}
golden:
  picks: k or 1 if scales is None else scales.shape[1]
  source: >-
    expanded_src_to_dst_row.view(-1, picks) if drop_pad_mode in [2, 3] else expanded_src_to_dst_row.view(picks, -1).T
  rows: plus(expanded_permuted_rows.flatten(0, -2)[source], None if bias is None else bias[export_for_source_row])
  terms: where(source[..., None] >= 0, times(rows, None if scales is None else scales[..., None]), 0)
  residual: skip2 if skip1 is None else plus(skip1, skip2)
  out: >-
    sum([plus(terms[:, 0], residual), *terms.unbind(1)[1:]]) if dtype_of(expanded_permuted_rows) == fp16
    else plus(terms.sum(1), residual)
outputs:
  out: {dtype: expanded_permuted_rows.dtype}
---
define: torch_npu.npu_moe_token_permute(tokens, indices, num_out_tokens=None, padded_mode=False)
source: op_plugin_functions.yaml; moe_token_permute's moe_sort_one_core.h and moe_index_copy.h
covers: not padded_mode
golden:
  order: indices.flatten().argsort(stable=True)
  rows: tokens[order[:num_out_tokens or None] // (indices.numel() // len(tokens))]
  place: order.argsort().int()
outputs:
  rows: {standard: bitwise}
  place:
---
define: >-
  torch_npu.npu_moe_token_unpermute(permuted_tokens, sorted_indices, probs=None, padded_mode=False, restore_shape=None)
description: >-
  A pick adds nothing if its place is past the rows or its weight is 0. The kernel does not read that row, which expert
  parallelism leaves unwritten
source: MoeTokenUnpermuteKernelNpuOpApi.cpp; moe_token_unpermute.h
covers: [not padded_mode, (sorted_indices >= 0).all()]
golden:
  given: permuted_tokens[sorted_indices.clamp(max=len(permuted_tokens) - 1)]
  counts: given.isfinite() | (True if probs is None else probs.reshape(-1, 1) != 0)  # a weight of 0 has a gradient too
  rows: where(counts & (sorted_indices[:, None] < len(permuted_tokens)), given, 0)
  out: rows if probs is None else (rows.unflatten(0, probs.shape) * probs[..., None]).sum(1)
outputs:
  out: {dtype: permuted_tokens.dtype}
---
define: torch_npu.npu_moe_compute_expert_tokens(sorted_expert_for_source_row, num_expert)
source: op_plugin_functions.yaml; moe_compute_expert_tokens_int32_ss.h
covers: (sorted_expert_for_source_row.diff() >= 0).all()
golden: (sorted_expert_for_source_row <= arange(num_expert)[:, None]).sum(1).int()
---
define: >-
  torch_npu.npu_moe_re_routing(tokens, expert_token_num_per_rank, *, per_token_scales=None, expert_token_num_type=1,
  idx_type=0)
only_default: "*, tokens_dtype=None"
description: Tokens that came in by rank, put in order of their experts
source: MoeReRoutingOpApi.cpp; moe_re_routing.h
covers: [expert_token_num_type == 1, idx_type == 0]
golden:
  counts: expert_token_num_per_rank
  expert: group_of_rows(counts.flatten().tolist(), len(tokens)) % counts.shape[1]
  source: expert.argsort(stable=True).int()
  rows: tokens[source]
  row_scale: None if per_token_scales is None else per_token_scales[source]
  totals: counts.sum(0).to(counts.dtype)
outputs:
  rows: {standard: bitwise}
  row_scale: {dtype: fp32, ignore: per_token_scales is None, standard: bitwise}
  source:
  totals:
