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
  torch_npu.npu_moe_init_routing_v2(x, expert_idx, *, scale=None, offset=None, active_num=-1, expert_capacity=-1,
  expert_num=-1, drop_pad_mode=0, expert_tokens_num_type=0, expert_tokens_num_flag=False, quant_mode=-1,
  active_expert_range=[], row_idx_type=0)
description: Rows and scales past the picks that are in range are not defined
covers:
  - offset is None and quant_mode in [-1, 1]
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
  smooth: None if scale is None or quant_mode == -1 else scale[flat[order].clamp(0, len(scale) - 1)]
  quantised: quantised_rows(times(x[token], smooth)) if quant_mode == 1 else None
  rows: >-
    x.new_zeros(experts * expert_capacity, x.shape[1])
    .index_copy(0, place[kept].long(), x.repeat_interleave(expert_idx.shape[1], 0)[kept])
    .view(experts, expert_capacity, -1) if drop_pad_mode else quantised[0] if quantised else x[token]
  tokens: counts if expert_tokens_num_type else counts.cumsum(0)
  row_scale: quantised[1] if quantised else None if scale is None else scale[token]
outputs:
  rows: {valid: "live[:1] | True if drop_pad_mode else live[:, None]"}
  place: {valid: live | (row_idx_type == 0)}
  tokens: {ignore: not expert_tokens_num_flag}
  row_scale: {dtype: fp32, valid: live, ignore: row_scale is None}
assert:  # what is only copied keeps its very values
  - quant_mode == 1 or ((got.rows == rows).all(-1) | (False if drop_pad_mode else ~live)).all()
---
define: >-
  torch_npu.npu_moe_finalize_routing(expanded_permuted_rows, skip1, skip2, bias, scales, expanded_src_to_dst_row,
  export_for_source_row, drop_pad_mode=0)
covers:
  - scales is not None
  - bias is None or (expanded_src_to_dst_row >= 0).all()  # whether a dropped pick keeps its bias is not documented
golden:
  source: >-
    expanded_src_to_dst_row.view(scales.shape) if drop_pad_mode > 1
    else expanded_src_to_dst_row.view(-1, len(scales)).T
  rows: plus(expanded_permuted_rows.flatten(0, -2)[source], None if bias is None else bias[export_for_source_row])
  out: plus(plus(where(source[..., None] >= 0, scales[..., None] * rows, 0).sum(1), skip1), skip2)
---
define: torch_npu.npu_moe_token_permute(tokens, indices, num_out_tokens=None, padded_mode=False)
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
covers: [not padded_mode, len(sorted_indices) == len(permuted_tokens)]
golden:
  rows: permuted_tokens[sorted_indices]
  out: rows if probs is None else (rows.unflatten(0, probs.shape) * probs[..., None]).sum(1)
---
define: torch_npu.npu_moe_compute_expert_tokens(sorted_expert_for_source_row, num_expert)
covers: (sorted_expert_for_source_row.diff() >= 0).all()
golden: (sorted_expert_for_source_row <= arange(num_expert)[:, None]).sum(1).int()
---
define: >-
  torch_npu.npu_moe_re_routing(tokens, expert_token_num_per_rank, *, per_token_scales=None, expert_token_num_type=1,
  idx_type=0)
description: Tokens that came in by rank, put in order of their experts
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
