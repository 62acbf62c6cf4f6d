# yaml-language-server: $schema=../../schemas/definition.schema.json
define: smoothed_rows(x, smooth_scales, group_ends)
description: x times optional factors for its columns, of which each group of rows may have its own
golden: >-
  times(x, smooth_scales) if group_ends is None
  else x * smooth_scales[group_of_rows(group_sizes(group_ends, False), prod(x.shape[:-1]))].view(x.shape)
---
define: torch_npu.npu_quantize(input, scales, zero_points, dtype, axis=1, div_mode=True)
description: Without div_mode, any axis above -2 means the last, and so does the default
source: >-
  QuantizeKernelNpuOpApi.cpp; ascend_quant_v2_fp16.h. With div_mode, Ascend 950's quantize_per_channel_regbase.h, as A2's
  kernel is not published
covers:
  - npu_dtype(dtype) in [torch.qint8, torch.quint8, torch.quint4x2, int8, uint8]
  - scales.dim() == 1
golden:
  kind: npu_dtype(dtype)
  along: axis if div_mode or axis < -1 else -1
  moved: input.movedim(along, -1)
  scaled: plus(moved / scales if div_mode else moved * scales, zero_points).movedim(-1, along)
  codes: round(scaled).clamp(0, 255).to(uint8) if kind in [torch.quint8, uint8] else saturated(scaled, kind)
  y: as_stored(codes, kind)
outputs:
  y: {dtype: y.dtype, actual: "as_codes(got.y, kind)", expect: codes}
---
define: torch_npu.npu_group_quant(x, scale, group_index, *, offset=None, dst_dtype=None)
source: op_plugin_functions.yaml; group_quant_base.h
covers: npu_dtype(dst_dtype) in [None, int8, torch.qint8, torch.quint4x2]
golden:
  kind: npu_dtype(dst_dtype)
  codes: saturated(plus(smoothed_rows(x, scale, group_index), offset), kind)
  y: as_stored(codes, kind)
outputs:
  y: {dtype: stored_dtype(kind), actual: "as_codes(got.y, kind)", expect: codes}
---
define: torch_npu.npu_anti_quant(x, scale, *, offset=None, dst_dtype=None, src_dtype=None)
source: AntiQuantKernelNpuOpApi.cpp; Ascend 950's ascend_anti_quant_v2_per_channel_regbase.h. A2's is not published
covers: ["x.dtype in [int8, int32]", "npu_dtype(dst_dtype) in [None, fp16, bf16]"]
golden:
  out: plus(operand_values(x), offset) * scale
outputs:
  out: {dtype: "npu_dtype(dst_dtype, fp16)"}
---
define: torch_npu.npu_dynamic_quant(input, *, smooth_scales=None, group_index=None, dst_type=None)
only_default: "*, quant_mode='pertoken', dst_type_max=0.0"
description: A row of zeros divides 0 by 0. Whatever it gives must dequantise to zero
source: DynamicQuantKernelNpuOpApi.cpp; dynamic_quant.h and its _db, _multi_row and _single_row. For fp8, only the wrapper
covers: npu_dtype(dst_type) in [None, int8, torch.quint4x2, float8_e4m3fn, float8_e5m2]
golden:
  kind: npu_dtype(dst_type)
  quantised: quantised_rows(smoothed_rows(input, smooth_scales, group_index), kind)
  y: as_stored(quantised[0], kind)
  scale: quantised[1]
outputs:
  y: {dtype: stored_dtype(kind), actual: "as_codes(got.y, kind)", expect: "quantised[2]", valid: "scale[..., None] > 0"}
  scale: {dtype: fp32, valid: scale > 0}
assert:
  - ((got.y * got.scale[..., None])[scale == 0] == 0).all()
---
define: torch_npu.npu_dynamic_quant_asymmetric(input, *, smooth_scales=None, group_index=None, dst_type=None)
only_default: "*, quant_mode='pertoken', dst_type_max=0.0"
description: A row whose elements are all equal has no defined result
source: DynamicQuantKernelNpuOpApi.cpp; dynamic_quant.h, dynamic_quant_base.h
covers: npu_dtype(dst_type) in [None, int8, torch.quint4x2]
golden:
  kind: npu_dtype(dst_type)
  rows: smoothed_rows(input, smooth_scales, group_index)
  largest: largest_code(kind)
  scale: (rows.amax(-1) - rows.amin(-1)) / (2 * largest + 1)
  step: where(scale > 0, scale, 1)
  offset: largest - rows.amax(-1) / step
  codes: saturated(rows / step[..., None] + offset[..., None], kind)
  y: as_stored(codes, kind)
outputs:
  y: {dtype: stored_dtype(kind), actual: "as_codes(got.y, kind)", expect: codes, valid: "scale[..., None] > 0"}
  scale: {dtype: fp32, valid: scale > 0}
  offset: {dtype: fp32, valid: scale > 0}
---
define: torch_npu.npu_dynamic_block_quant(x, *, dst_type=1, col_block_size=128)
only_default: "*, min_scale=0.0, round_mode='rint', row_block_size=1, dst_type_max=0.0"
description: The scale is a block's step, though the page gives the reciprocal
source: DynamicBlockQuantNpuOpApi.cpp; dynamic_block_quant.h. For fp8, ops-nn's golden
covers: npu_dtype(dst_type) in [int8, float8_e4m3fn, float8_e5m2]
golden:
  kind: npu_dtype(dst_type)
  width: x.shape[-1]
  quantised: quantised_rows(pad(x, [0, -width % col_block_size]).unflatten(-1, [-1, col_block_size]), kind)
  y: quantised[0].flatten(-2)[..., :width]
  scale: quantised[1]
outputs:
  y:
    dtype: kind
    expect: quantised[2].flatten(-2)[..., :width]
    valid: (scale > 0).repeat_interleave(col_block_size, -1)[..., :width]
  scale: {dtype: fp32, valid: scale > 0}
---
define: torch_npu.npu_kronecker_quant(x, kronecker_p1, kronecker_p2, clip_ratio=None, dst_dtype=None, dst_type_max=None)
description: >-
  FlatQuant. Each token is a matrix, which is turned from both sides and quantised to int4, or on Ascend 950 to MX fp4.
  There the product is stored in bf16 whatever the input's dtype, and clip_ratio has no effect
source: >-
  KroneckerQuantKernelNpuOpApi.cpp; flat_quant_cube.h, flat_quant_vec.h, flat_quant_high.h, block_flat_quant.h,
  block_epilogue_flat_quant.h. op-plugin's test divides by clip_ratio, but the kernels multiply
covers: ["npu_dtype(dst_dtype) in [None, int32, fp4_e2m1]", not dst_type_max]
golden:
  is_mx: npu_dtype(dst_dtype) == fp4_e2m1
  kind: fp4_e2m1 if is_mx else torch.quint4x2
  product: kronecker_p1 @ (x @ kronecker_p2)
  rows: round_to(product.flatten(1), bf16) if is_mx else product.flatten(1)
  scale: mx_exponents(rows, kind) if is_mx else rows.abs().amax(1) * ((clip_ratio or 1) / 7)
  codes: mx_codes(rows, scale, kind) if is_mx else saturated(product / where(scale > 0, scale, 1)[:, None, None], kind)
  y: as_stored(codes, kind)
outputs:
  y:
    dtype: stored_dtype(kind)
    actual: as_codes(got.y, kind)
    expect: mx_scaled(rows, got.scale, kind) if is_mx else codes
    judge_as: codes_dtype(kind)
  scale: {dtype: uint8 if is_mx else fp32, valid: mx_blocks_in_use(rows) if is_mx else True}
---
define: >-
  torch_npu.npu_swiglu_quant(x, *, smooth_scales=None, offsets=None, group_index=None, activate_left=False, quant_mode=0,
  group_list_type=0, dst_type=None)
description: The dynamic scale is the factor that was applied, so it is 1 over the step
source: SwigluquantKernelNpuOpApi.cpp; swi_glu_quant.h, swi_glu_quant_static.h
covers:
  - x.dim() == 2 and smooth_scales is not None
  - npu_dtype(dst_type) in [None, int8]
  - quant_mode == 1 or offsets is not None
golden:
  sizes: "[len(x)] if group_index is None else group_sizes(group_index, group_list_type)"
  group: group_of_rows(sizes, len(x))
  rows: gated_halves(x, activate_left) * smooth_scales.view(len(sizes), -1)[group]
  scale: 127 / rows.abs().amax(-1)
  y: saturated(rows * scale[:, None] if quant_mode == 1 else rows + offsets.view(len(sizes), -1)[group])
  used: arange(len(x)) < sum(sizes)
outputs:
  y: {valid: "used[:, None]"}
  scale: {dtype: fp32, valid: used, ignore: quant_mode == 0}
---
define: >-
  torch_npu.npu_dequant_swiglu_quant(x, *, weight_scale=None, activation_scale=None, bias=None, quant_scale=None,
  quant_offset=None, group_index=None, activate_left=False, quant_mode=0, dst_type=None)
only_default: "*, round_mode=None, activate_dim=None, swiglu_mode=0, clamp_limit=7.0, glu_alpha=1.702, glu_bias=1.0"
description: The static mode, 0, divides by quant_scale. The dynamic mode, 1, multiplies by it
source: DequantSwigluQuantOpApi.cpp; dequant_swiglu_quant.h, dequant_swiglu_quant_dynamic_base.hpp and its _static_base
covers:
  - x.dim() == 2 and npu_dtype(dst_type) in [None, int8]
  - quant_mode == 1 or (quant_mode == 0 and quant_scale is not None and quant_offset is not None)
  - bias is None or x.dtype == int32
golden:
  sizes: "[len(x)] if group_index is None else group_sizes(group_index, True)"
  group: group_of_rows(sizes, len(x))
  biases: None if bias is None else bias.view(len(sizes), -1)[group]
  is_early: bias is not None and bias.dtype == int32
  restored: >-
    x if x.is_floating_point()
    else plus(times(wide(plus(x, biases if is_early else None)) * weight_scale.view(len(sizes), -1)[group],
    None if activation_scale is None else activation_scale.view(-1, 1)), None if is_early else biases)
  smooth: None if quant_scale is None else quant_scale.view(len(sizes), -1)[group]
  gated: gated_halves(restored, activate_left)
  quantised: quantised_rows(times(gated, smooth)) if quant_mode else None
  y: quantised[0] if quant_mode else saturated(gated / smooth + quant_offset.view(len(sizes), -1)[group])
  scale: quantised[1] if quant_mode else None
  used: arange(len(x)) < sum(sizes)
outputs:
  y: {valid: "used[:, None]"}
  scale: {dtype: fp32, valid: used, ignore: quant_mode == 0}
