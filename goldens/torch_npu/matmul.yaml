# yaml-language-server: $schema=../../schemas/definition.schema.json
define: restored_weight(weight, scale, offset, group=0)
description: (weight + offset) * scale, where `group` rows share a scale, or all of them if it is 0
golden:
  values: integer_matrix(weight)
  rows: arange(len(values)) // (group or len(values))
  out: plus(values, None if offset is None else atleast_2d(offset)[rows]) * atleast_2d(scale)[rows]
---
define: grouped_products(x, weights, sizes)
description: Each group of rows times its own matrix. Rows past the last group give 0
golden: pad(cat([a @ w for a, w in zip(x[:sum(sizes)].split(sizes), weights)]), [0, 0, 0, len(x) - sum(sizes)])
---
define: grouped_int8_products(x, weight, sizes, weight_scale, x_scale)
description: The same for int8 operands, with a scale for each column of each matrix, and one for each row
golden: >-
  grouped_products(wide(x), wide(weight), sizes) * weight_scale[group_of_rows(sizes, len(x))] * x_scale[:, None]
---
define: torch_npu.npu_convert_weight_to_int4pack(weight, inner_k_tiles=0)
description: For use inside a call of a matmul; the order within an int32 is taken to be that of npu_quantize
covers: weight.dtype == int32
golden: pack_int4(weight)
---
define: >-
  torch_npu.npu_quant_matmul(x1, x2, scale, *, offset=None, pertoken_scale=None, bias=None, output_dtype=None)
covers:
  - x1.dtype in [int8, int32] and x2.dtype == x1.dtype
  - scale.is_floating_point() and scale.dim() == 1
  - output_dtype in [None, int8, int32, fp16, bf16]
golden:
  is_early: bias is not None and bias.dtype == int32
  sums: plus(integer_matrix(x1) @ integer_matrix(x2), bias if is_early else None)
  # Without a scale for each token, torch_npu cuts a float32 scale to its top 19 bits, unless the result is bf16.
  factor: >-
    scale * pertoken_scale[:, None] if pertoken_scale is not None
    else scale if output_dtype == bf16 else round_to(scale, hifloat32, 'zero')
  scaled: plus(plus(sums * factor, None if is_early else bias), offset)
  out: >-
    plus(integer_matrix(x1).long() @ integer_matrix(x2).long(), bias).int() if output_dtype == int32
    else scaled if output_dtype in [fp16, bf16] else saturated(scaled)
outputs:
  out: {dtype: output_dtype or int8}
---
define: torch_npu.npu_quant_matmul_reduce_sum(x1, x2, *, x1_scale=None, x2_scale=None)
covers: x1_scale is not None and x2_scale is not None
golden:
  out: (wide(x1) @ wide(x2) * x1_scale[..., None] * x2_scale).sum(0)
outputs:
  out: {dtype: bf16}
---
define: >-
  torch_npu.npu_weight_quant_batchmatmul(x, weight, antiquant_scale, antiquant_offset=None, quant_scale=None,
  quant_offset=None, bias=None, antiquant_group_size=0, inner_precise=0)
covers:
  - weight.dtype in [int8, int32] and antiquant_scale.is_floating_point()
  - quant_scale is None and quant_offset is None
  - inner_precise == 0
golden: plus(x @ restored_weight(weight, antiquant_scale, antiquant_offset, antiquant_group_size), bias)
---
define: >-
  torch_npu.npu_transpose_batchmatmul(input, weight, *, bias=None, scale=None, perm_x1=None, perm_x2=None, perm_y=None,
  batch_split_factor=1)
covers: [bias is None, scale is None, "perm_y is None or list(perm_y) == [1, 0, 2]"]
golden:
  whole: (input.permute(perm_x1 or [0, 1, 2]) @ weight.permute(perm_x2 or [0, 1, 2])).transpose(0, 1)
  out: whole if batch_split_factor == 1 else whole.reshape(len(whole), batch_split_factor, -1).transpose(0, 1)
---
define: >-
  torch_npu.npu_grouped_matmul(x, weight, *, bias=None, scale=None, antiquant_scale=None, antiquant_offset=None,
  per_token_scale=None, group_list=None, split_item=0, group_type=None, group_list_type=0, act_type=0,
  tuning_config=None, output_dtype=None)
description: Separate pairs of float matrices, or groups of one matrix's rows
covers:
  - (group_type == -1 and split_item in [0, 1]) or (group_type == 0 and split_item in [2, 3] and len(x) == 1)
  - group_type == 0 or (x[0].is_floating_point() and weight[0].is_floating_point() and act_type == 0)
  - group_type == -1 or (group_list_type in [0, 1] and sum(group_sizes(group_list, group_list_type)) == len(x[0]))
  - group_type == -1 or (len(weight) == 1 and weight[0].dim() == 3)
  - x[0].is_floating_point() or (x[0].dtype == int8 and weight[0].dtype == int8 and output_dtype in [fp16, bf16])
  - scale is None or (scale[0].is_floating_point() and x[0].dtype == int8 and (bias is None or bias[0].dtype == int32))
  - act_type in [0, 1, 2, 4, 5]
golden:
  sizes: "[len(a) for a in x] if group_type == -1 else group_sizes(group_list, group_list_type)"
  rows: x if group_type == -1 else wide(x[0]).split(sizes)
  matrices: >-
    weight if group_type == -1 else wide(weight[0]) if antiquant_scale is None
    else [restored_weight(w, s, None if antiquant_offset is None else antiquant_offset[0][i], len(w) // len(atleast_2d(s)))
    for i, (w, s) in enumerate(zip(weight[0], antiquant_scale[0]))]
  biases: "[None] * len(sizes) if bias is None else bias if group_type == -1 else bias[0]"
  parts: "[plus(a @ w, b) for a, w, b in zip(rows, matrices, biases)]"
  y: >-
    None if group_type == -1 else times(cat(parts if scale is None else [p * s for p, s in zip(parts, scale[0])]),
    None if per_token_scale is None else per_token_scale[0][:, None])
  results: >-
    parts if group_type == -1 else [relu(y) if act_type == 1 else gelu(y, approximate='tanh') if act_type == 2
    else torch_npu.npu_fast_gelu(y) if act_type == 4 else silu(y) if act_type == 5 else y]
---
define: >-
  torch_npu.npu_grouped_matmul_add_(input, x, weight, group_list, *, transpose_x=True, transpose_weight=False,
  group_type=2, group_list_type=0)
description: Adds each group's weight gradient to a float32 total
covers: [transpose_x, not transpose_weight, group_type == 2, "group_list_type in [0, 1]"]
golden:
  sizes: group_sizes(group_list, group_list_type)
  products: "[a.T @ b for a, b in zip(x[:sum(sizes)].split(sizes), weight[:sum(sizes)].split(sizes))]"
  out: input + stack(products).view(input.shape)
outputs:
  out: {dtype: fp32}
mutates: {input: out}
---
define: torch_npu.npu_grouped_matmul_swiglu_quant(x, weight, group_list, weight_scale, x_scale)
covers: x.dtype == int8 and weight.dtype == int8 and weight.dim() == 3
golden:
  sizes: group_sizes(group_list, False)
  quantised: quantised_rows(gated_halves(grouped_int8_products(x, weight, sizes, weight_scale, x_scale)))
  y: quantised[0]
  scale: quantised[1]
  used: arange(len(x)) < sum(sizes)
outputs:
  y: {valid: "used[:, None]"}
  scale: {dtype: fp32, valid: used}
  offset: ignore
---
define: >-
  torch_npu.npu_grouped_matmul_swiglu_quant_v2(x, weight, weight_scale, x_scale, group_list, *, dequant_dtype=6,
  group_list_type=0, tuning_config=None)
description: int8 operands only
covers: ["x.dtype == int8 and weight[0].dtype == int8 and weight[0].dim() == 3", "dequant_dtype in [6, fp32]"]  # 6 is its number in torch
golden:
  sizes: group_sizes(group_list, group_list_type)
  quantised: quantised_rows(gated_halves(grouped_int8_products(x, weight[0], sizes, weight_scale[0], x_scale)))
  y: quantised[0]
  scale: quantised[1]
  used: arange(len(x)) < sum(sizes)
outputs:
  y: {valid: "used[:, None]"}
  scale: {dtype: fp32, valid: used}
---
define: >-
  torch_npu.npu_grouped_matmul_finalize_routing(x, w, group_list, *, scale=None, pertoken_scale=None, shared_input=None,
  logit=None, row_index=None, shared_input_weight=1.0, shared_input_offset=0, output_bs=0, group_list_type=1)
covers:
  - x.dtype == int8 and w.dtype == int8 and w.dim() == 3
  - scale is not None and pertoken_scale is not None and logit is not None and row_index is not None
  - output_bs > 0
golden:
  products: grouped_int8_products(x, w, group_sizes(group_list, group_list_type), scale, pertoken_scale)
  shared: >-
    zeros(output_bs, w.shape[2]) if shared_input is None else pad(shared_input * shared_input_weight,
    [0, 0, shared_input_offset, output_bs - shared_input_offset - len(shared_input)])
  out: shared.index_add(0, row_index, products * logit[:, None])
outputs:
  out: {dtype: fp32}
