# yaml-language-server: $schema=../../schemas/definition.schema.json
define: restored_weight(values, scale, offset, group=0)
description: (values + offset) * scale, where `group` rows share a scale, or all of them if it is 0
golden:
  rows: arange(len(values)) // (group or len(values))
  out: plus(values, None if offset is None else atleast_2d(offset)[rows]) * atleast_2d(scale)[rows]
---
define: scale_values(scale)
description: A scale as floats. An int64, as npu_trans_quant_param makes it, has the top 19 bits of a float32 in its low half
golden: wide((scale >> 13 << 13).int().view(fp32)) if scale.dtype == int64 else scale
---
define: is_mx_scale(scale)
description: Whether a scale holds exponents, as bytes or as e8m0
golden: scale is not None and dtype_of(scale) in [uint8, e8m0]
---
define: is_mx_grouping(group_sizes)
description: Whether group_sizes says that 32 values along K share an exponent. A size of 0 is taken from the shapes
golden: not group_sizes or (max(group_sizes[:2]) <= 1 and group_sizes[2] in [0, 32])
---
define: grouped_products(x, weights, sizes)
description: Each group of rows times its own matrix. Rows past the last group give 0
golden: pad(cat([a @ w for a, w in zip(x[:sum(sizes)].split(sizes), weights)]), [0, 0, 0, len(x) - sum(sizes)])
---
define: scaled_grouped_products(x, weight, sizes, weight_scale, x_scale)
description: The same for quantised operands, which are MX, or come with a scale for each column of each matrix and one for each row
golden:
  rows: operand_values(x)
  matrices: operand_values(weight, rows.shape[1])
  out: >-
    grouped_products(mx_rows(rows, x_scale), mx_columns(matrices, weight_scale), sizes) if is_mx_scale(weight_scale)
    else times(grouped_products(rows, matrices, sizes) * weight_scale[group_of_rows(sizes, len(x))],
    None if x_scale is None else x_scale[:, None])
---
define: torch_npu.npu_convert_weight_to_int4pack(weight, inner_k_tiles=0)
description: For use inside a call of a matmul, as an NZ weight is also rearranged
source: ConvertWeightToINT4PackKernelNpuOpApi.cpp, which does the packing itself
covers: weight.dtype == int32
golden: pack_int4(weight)
---
define: >-
  torch_npu.npu_quant_matmul(x1, x2, scale, *, offset=None, pertoken_scale=None, bias=None, output_dtype=None,
  x1_dtype=None, x2_dtype=None, pertoken_scale_dtype=None, scale_dtype=None, group_sizes=None)
only_default: "*, y_scale=None"
description: int8 or int4 operands; on Ascend 950 also fp8 with a scale for each token, and MX
source: >-
  QuantMatmulKernelNpuOpApi.cpp; trans_quant_param_v2.h, quant_batch_matmul_v3_bf16.h and its _pertoken. For fp8 and MX,
  only the wrapper and vllm-ascend's calls
covers:
  - is_readable_operand(x1, x1_dtype) and is_readable_operand(x2, x2_dtype)
  - x2.dtype == x1.dtype if x1.dtype in [int8, int32] else pertoken_scale is not None and offset is None
  - is_mx_scale(scale) == is_mx_scale(pertoken_scale)
  - is_mx_grouping(group_sizes) if is_mx_scale(scale) else scale.dim() == 1 and not group_sizes
  - scale.dtype != int64 or npu_dtype(output_dtype) in [fp16, bf16]
  - npu_dtype(output_dtype) in [None, int8, int32, fp16, bf16, fp32]
golden:
  kind: npu_dtype(output_dtype, int8)
  left: operand_values(x1)
  right: operand_values(x2, left.shape[-1])
  is_early: bias is not None and bias.dtype == int32
  sums: >-
    mx_rows(left, pertoken_scale) @ mx_columns(right, scale) if is_mx_scale(scale)
    else plus(left @ right, bias if is_early else None)
  # Without a scale for each token, torch_npu cuts a float32 scale to its top 19 bits, unless the result is bf16.
  factor: >-
    None if is_mx_scale(scale) else scale * pertoken_scale[:, None] if pertoken_scale is not None
    else scale_values(scale) if kind == bf16 or scale.dtype == int64 else round_to(scale, hifloat32, 'zero')
  scaled: plus(times(sums, factor), None if is_early else bias)
  # For an int8 result, the product and the offset are each rounded to an integer of 9 bits, and then added.
  out: >-
    plus(left.long() @ right.long(), bias).int() if kind == int32 else scaled if kind != int8
    else saturated(scaled) if offset is None
    else (round(scaled).clamp(-256, 255).int() + offset.round().clamp(-256, 255).int()).clamp(-128, 127).to(int8)
outputs:
  out: {dtype: kind}
---
define: torch_npu.npu_quant_matmul_reduce_sum(x1, x2, *, x1_scale=None, x2_scale=None)
description: A2's kernel adds each batch onto the bf16 result, so its error grows with their count
source: QuantMatmulReduceSumKernelNpuOpApi.cpp; quant_matmul_reduce_sum_mixcore.h
covers: x1_scale is not None and x2_scale is not None
golden:
  out: (wide(x1) @ wide(x2) * x1_scale[..., None] * x2_scale).sum(0)
outputs:
  out: {dtype: bf16}
---
define: >-
  torch_npu.npu_weight_quant_batchmatmul(x, weight, antiquant_scale, antiquant_offset=None, quant_scale=None,
  quant_offset=None, bias=None, antiquant_group_size=0)
only_default: inner_precise=0, weight_dtype=None
source: WeightQuantBatchMatmulV2KernelNpuOpApi.cpp; weight_quant_batch_matmul_v2_msd_multicore.h, one of its kernels
covers:
  - weight.dtype in [int8, int32] and antiquant_scale.is_floating_point()
  - quant_scale is None and quant_offset is None
golden:
  restored: restored_weight(operand_values(weight, x.shape[-1]), antiquant_scale, antiquant_offset, antiquant_group_size)
  out: plus(x @ restored, bias)
---
define: >-
  torch_npu.npu_transpose_batchmatmul(input, weight, *, perm_x1=None, perm_x2=None, perm_y=None, batch_split_factor=1)
only_default: "*, bias=None, scale=None"
source: TransposeBatchMatMulKernelNpuOpApi.cpp; transpose_batch_mat_mul_block.h
covers: perm_y is None or list(perm_y) == [1, 0, 2]
golden:
  whole: (input.permute(perm_x1 or [0, 1, 2]) @ weight.permute(perm_x2 or [0, 1, 2])).transpose(0, 1)
  out: whole if batch_split_factor == 1 else whole.reshape(len(whole), batch_split_factor, -1).transpose(0, 1)
---
define: >-
  torch_npu.npu_transpose_quant_batchmatmul(x1, x2, dtype, *, x1_scale=None, x2_scale=None, group_sizes=None,
  perm_x1=None, perm_x2=None, perm_y=None)
only_default: "*, bias=None, batch_split_factor=1, x1_dtype=None, x2_dtype=None"
description: Ascend 950. fp8 [M, B, K] times [B, K, N] gives [M, B, N], with MX scales or one for each row and column
source: >-
  TransposeQuantBatchMatMulKernelNpuOpApi.cpp; transpose_quant_batch_mat_mul_asw_kernel_advanced.h. For MX, only the
  wrapper and the aclnn page
covers:
  - x1.is_floating_point() and x2.is_floating_point() and x1_scale is not None and x2_scale is not None
  - npu_dtype(dtype) in [fp16, bf16] and is_mx_grouping(group_sizes)
  - list(perm_x1 or [1, 0, 2]) == list(perm_y or [1, 0, 2]) == [1, 0, 2]
  - list(perm_x2 or [0, 1, 2]) == [0, 1, 2]
golden:
  out: >-
    (mx_rows(x1, x1_scale).transpose(0, 1) @ mx_columns(x2, x2_scale) if x1_scale.dim() > 1
    else x1.transpose(0, 1) @ x2 * x1_scale[:, None] * x2_scale).transpose(0, 1)
outputs:
  out: {dtype: npu_dtype(dtype)}
---
define: torch_npu._npu_matmul_add_fp32(x, weight, C)
description: Adds a weight's gradient to a float32 total
source: LinearAtb.cpp and op-plugin's test; the ATB kernel was not read
golden:
  C: C + x.T @ weight
mutates: [C]
---
define: int8_by_int4_product(x, weight, scale, assist)
description: >-
  A2 multiplies the two halves of each int8 by the int4 weight, and some of its kernels add up the groups of K in fp16.
  The low half goes in less 8, which the caller makes up for by passing assist = 8 * (weight * scale).sum(0)
golden:
  size: len(weight) // len(scale)
  high: floor(x / 16)
  sums: >-
    [sum([a @ w * s for a, w, s in zip(half.split(size, 1), weight.split(size), scale)])
    for half in (high, x - 16 * high - 8)]
  out: 16 * sums[0] + sums[1] + assist
---
define: expert_product(x, weight, bias, scale, antiquant_scale, antiquant_offset, x_scale)
description: One group of npu_grouped_matmul, before its activation
golden:
  rows: operand_values(x)
  values: operand_values(weight, rows.shape[-1])
  weight_scale: antiquant_scale if scale is None else scale_values(scale)
  left: mx_rows(rows, x_scale) if is_mx_scale(x_scale) else rows
  right: >-
    mx_columns(values, weight_scale) if is_mx_scale(weight_scale) else values if antiquant_scale is None
    else restored_weight(values, antiquant_scale, antiquant_offset, len(values) // len(atleast_2d(antiquant_scale)))
  is_w4a8: x.dtype == int8 and weight.dtype == int32
  is_early: is_w4a8 or (bias is not None and bias.dtype == int32)
  product: >-
    int8_by_int4_product(rows, values, atleast_2d(weight_scale), bias) if is_w4a8
    else times(plus(left @ right, bias if is_early else None), None if scale is None or is_mx_scale(scale) else weight_scale)
  out: plus(times(product, None if x_scale is None or is_mx_scale(x_scale) else x_scale[:, None]), None if is_early else bias)
---
define: of_each_group(tensors, count, is_stacked)
description: A list with one item for each group, from an optional list of their tensors or of one stack of them
golden: "[None] * count if not tensors else tensors[0].unbind() if is_stacked else tensors"
---
define: activated(y, act_type)
golden: >-
  relu(y) if act_type == 1 else gelu(y, approximate='tanh') if act_type == 2
  else torch_npu.npu_fast_gelu(y) if act_type == 4 else silu(y) if act_type == 5 else y
---
define: >-
  torch_npu.npu_grouped_matmul(x, weight, *, bias=None, scale=None, antiquant_scale=None, antiquant_offset=None,
  per_token_scale=None, group_list=None, split_item=0, group_type=None, group_list_type=0, act_type=0,
  tuning_config=None, output_dtype=None, x_dtype=None, weight_dtype=None, scale_dtype=None, per_token_scale_dtype=None)
only_default: "*, offset=None, activation_input=None, activation_quant_scale=None, activation_quant_offset=None"
description: >-
  Separate pairs of float matrices, or groups of one matrix's rows. Rows past the groups, as expert parallelism leaves
  them, are not written
source: >-
  GroupedMatmulKernelNpuOpApi.cpp; grouped_matmul_quant_mixcore.h, grouped_matmul_antiquant.h and its _a8w4_msd. For fp8
  and MX, only the wrapper, op-plugin's test and vllm-ascend's calls
covers:
  - (group_type == -1 and split_item in [0, 1]) or (group_type == 0 and split_item in [2, 3] and len(x) == 1)
  - group_type == 0 or (x[0].is_floating_point() and weight[0].is_floating_point() and not (act_type or scale or per_token_scale))
  - group_type == -1 or (group_list_type in [0, 1] and sum(group_sizes(group_list, group_list_type)) <= len(x[0]))
  - is_readable_operand(x[0], x_dtype) and is_readable_operand(weight[0], weight_dtype)
  - weight[0].dtype != fp32 or x[0].dtype == fp32  # otherwise each float32 holds eight fp4
  - x[0].dtype != int32 and npu_dtype(output_dtype, x[0].dtype) in [fp16, bf16, fp32, int32]
  - npu_dtype(output_dtype) != int32 or not (scale or per_token_scale or act_type)
  - not scale or per_token_scale or x[0].dtype == int8
  # Of A2's kernels for int8 by int4, some cut a scale to 19 bits and some do not.
  - x[0].dtype != int8 or weight[0].dtype == int8 or (bool(bias) and all([(one % 8192 == 0).all() for one in scale]))
  - act_type in [0, 1, 2, 4, 5]
golden:
  sizes: "[len(a) for a in x] if group_type == -1 else group_sizes(group_list, group_list_type)"
  used: sum(sizes)
  is_stacked: weight[0].dim() == 3
  rows: x if group_type == -1 else x[0][:used].split(sizes)
  row_scales: per_token_scale[0][:used].split(sizes) if per_token_scale else [None] * len(sizes)
  tensors: "[of_each_group(one, len(sizes), is_stacked) for one in (weight, bias, scale, antiquant_scale, antiquant_offset)]"
  parts: "[expert_product(*one) for one in zip(rows, *tensors, row_scales)]"
  y: None if group_type == -1 else pad(activated(cat(parts), act_type), [0, 0, 0, len(x[0]) - used])
  results: parts if group_type == -1 else [y.int() if npu_dtype(output_dtype) == int32 else y]
each_output:
  dtype: npu_dtype(output_dtype, x[0].dtype)
  valid: group_type == -1 or arange(len(x[0]))[:, None] < used
---
define: torch_npu.npu_quant_grouped_matmul_dequant(x, quantized_weight, weight_scale, group_list)
only_default: "*, bias=None, x_scale=None, x_offset=None, smooth_scale=None, quant_mode='pertoken'"
description: Atlas inference cards (310P). Quantises each row of x to int8, and multiplies by a weight of [E, N, K]
source: QuantGroupedMatmulDequantNpuOpApi.cpp and op-plugin's test; the kernel was not found
covers: weight_scale.is_floating_point()
golden:
  sizes: group_sizes(group_list, False)
  quantised: quantised_rows(x)
  out: scaled_grouped_products(quantised[0], quantized_weight.mT, sizes, weight_scale, quantised[1])
outputs:
  out: {dtype: x.dtype, valid: "arange(len(x))[:, None] < sum(sizes)"}
---
define: >-
  torch_npu.npu_grouped_matmul_add_(input, x, weight, group_list, *, transpose_x=True, transpose_weight=False,
  group_type=2, group_list_type=0)
description: >-
  Adds each group's weight gradient to a float32 total. Before Ascend 950 the wrapper drops group_list_type, so counts
  are read as running totals there, and such a case fails
source: GroupedMatmulAddNpuOpApi.cpp; grouped_matmul_add.cpp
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
only_default: "*, bias=None, offset=None"
description: A2's kernel casts to int8 by way of fp16
source: GroupedMatmulSwigluQuantNpuOpapi.cpp; grouped_matmul_swiglu_quant.h, grouped_matmul_swiglu_quant_utils.h
covers: x.dtype == int8 and weight.dtype == int8 and weight.dim() == 3
golden:
  sizes: group_sizes(group_list, False)
  quantised: quantised_rows(gated_halves(scaled_grouped_products(x, weight, sizes, weight_scale, x_scale)))
  y: quantised[0]
  scale: quantised[1]
  used: arange(len(x)) < sum(sizes)
outputs:
  y: {valid: "used[:, None]"}
  scale: {dtype: fp32, valid: used}
  offset: ignore
---
define: >-
  torch_npu.npu_grouped_matmul_swiglu_quant_v2(x, weight, weight_scale, x_scale, group_list, *, dequant_mode=0,
  dequant_dtype=6, quant_mode=0, quant_dtype=1, group_list_type=0, tuning_config=None, x_dtype=None, weight_dtype=None,
  weight_scale_dtype=None, x_scale_dtype=None)
only_default: "*, smooth_scale=None, weight_assist_matrix=None, bias=None"
description: int8 operands; on Ascend 950 also fp8, and MX in mode 2, which stores the activation in bf16
source: >-
  GroupedMatmulSwigluQuantV2NpuOpapi.cpp; for MX, cgmct_block_epilogue_swiglu_mx_quant.h. For int8, the casts in
  vllm-ascend's copy of the kernel, which goes by way of fp16 on some paths. Otherwise it follows the first version
covers:
  - len(weight) == 1 and weight[0].dim() == 3 and weight[0].dtype != int32
  - is_readable_operand(x, x_dtype) and is_readable_operand(weight[0], weight_dtype)
  - dequant_mode == quant_mode == (2 if is_mx_scale(x_scale) else 0)
  - dequant_dtype == 0 or npu_dtype(dequant_dtype) == fp32  # 0 is CANN's number for it
  - is_small_float(npu_dtype(quant_dtype)) or (npu_dtype(quant_dtype) == int8 and quant_mode == 0)
golden:
  kind: npu_dtype(quant_dtype)
  is_mx: quant_mode == 2
  sizes: group_sizes(group_list, group_list_type)
  gated: gated_halves(scaled_grouped_products(x, weight[0], sizes, weight_scale[0], x_scale))
  rows: round_to(gated, bf16) if is_mx else gated
  quantised: None if is_mx else quantised_rows(rows, kind)
  scale: mx_exponents(rows, kind) if is_mx else quantised[1]
  y: as_stored(mx_codes(rows, scale, kind), kind) if is_mx else quantised[0]
  used: arange(len(x)) < sum(sizes)
outputs:
  y:
    dtype: stored_dtype(kind)
    actual: as_codes(got.y, kind)
    expect: mx_scaled(rows, got.scale, kind) if is_mx else quantised[2]
    judge_as: codes_dtype(kind)
    valid: used[:, None]
  scale: {dtype: uint8 if is_mx else fp32, valid: "used[:, None, None] & mx_blocks_in_use(rows) if is_mx else used"}
---
define: >-
  torch_npu.npu_grouped_matmul_finalize_routing(x, w, group_list, *, scale=None, pertoken_scale=None, shared_input=None,
  logit=None, row_index=None, dtype=None, shared_input_weight=1.0, shared_input_offset=0, output_bs=0, group_list_type=1,
  tuning_config=None)
only_default: "*, bias=None, offset=None, x_dtype=None, w_dtype=None, scale_dtype=None, pertoken_scale_dtype=None"
description: An output_bs of 0 means as many rows as x has. Rows past the groups are not read
source: GroupedMatmulFinalizeRoutingKernelNpuOpApi.cpp; grouped_matmul_finalize_routing.h
covers:
  - x.dtype == int8 and w.dtype == int8 and w.dim() == 3 and npu_dtype(dtype) in [None, fp32]
  - scale is not None and logit is not None and row_index is not None
golden:
  sizes: group_sizes(group_list, group_list_type)
  used: sum(sizes)
  tokens: output_bs or len(x)
  products: scaled_grouped_products(x[:used], w, sizes, scale, None if pertoken_scale is None else pertoken_scale[:used])
  shared: >-
    zeros(tokens, w.shape[2]) if shared_input is None else pad(shared_input * shared_input_weight,
    [0, 0, shared_input_offset, tokens - shared_input_offset - len(shared_input)])
  out: shared.index_add(0, row_index[:used], products * logit[:used, None])
outputs:
  out: {dtype: fp32}
