# yaml-language-server: $schema=../../schemas/definition.schema.json
define: smoothed_rows(x, smooth_scales, group_ends)
description: x times optional factors for its columns, of which each group of rows may have its own
golden: >-
  times(x, smooth_scales) if group_ends is None
  else x * smooth_scales[group_of_rows(group_sizes(group_ends, False), prod(x.shape[:-1]))].view(x.shape)
---
define: torch_npu.npu_quantize(input, scales, zero_points, dtype, axis=1, div_mode=True)
covers:
  - dtype in [torch.qint8, torch.quint8, torch.quint4x2, int8, uint8]
  - scales.dim() == 1
golden:
  moved: input.movedim(axis, -1)
  scaled: plus(moved / scales if div_mode else moved * scales, zero_points).movedim(-1, axis)
  codes: round(scaled).clamp(0, 255).to(uint8) if dtype in [torch.quint8, uint8] else saturated(scaled, dtype)
  y: as_stored(codes, dtype)
outputs:
  y: {dtype: y.dtype, actual: "as_codes(got.y, dtype)", expect: codes}
---
define: torch_npu.npu_group_quant(x, scale, group_index, *, offset=None, dst_dtype=None)
covers: dst_dtype in [None, int8, torch.qint8, torch.quint4x2]
golden:
  codes: saturated(plus(smoothed_rows(x, scale, group_index), offset), dst_dtype)
  y: as_stored(codes, dst_dtype)
outputs:
  y: {dtype: y.dtype, actual: "as_codes(got.y, dst_dtype)", expect: codes}
---
define: torch_npu.npu_anti_quant(x, scale, *, offset=None, dst_dtype=None, src_dtype=None)
covers: ["x.dtype in [int8, int32]", "dst_dtype in [None, fp16, bf16]"]
golden:
  out: plus(integer_matrix(x), offset) * scale
outputs:
  out: {dtype: dst_dtype or fp16}
---
define: torch_npu.npu_dynamic_quant(input, *, smooth_scales=None, group_index=None, dst_type=None, quant_mode='pertoken')
description: A row of zeros divides 0 by 0. Whatever it gives must dequantise to zero
covers: ["dst_type in [None, int8, torch.quint4x2]", quant_mode == 'pertoken']
golden:
  quantised: quantised_rows(smoothed_rows(input, smooth_scales, group_index), dst_type)
  y: as_stored(quantised[0], dst_type)
  scale: quantised[1]
outputs:
  y: {dtype: y.dtype, actual: "as_codes(got.y, dst_type)", expect: "quantised[0]", valid: "scale[..., None] > 0"}
  scale: {dtype: fp32, valid: scale > 0}
assert:
  - ((got.y * got.scale[..., None])[scale == 0] == 0).all()
---
define: >-
  torch_npu.npu_dynamic_quant_asymmetric(input, *, smooth_scales=None, group_index=None, dst_type=None,
  quant_mode='pertoken')
description: A row whose elements are all equal has no defined result
covers: ["dst_type in [None, int8, torch.quint4x2]", quant_mode == 'pertoken']
golden:
  rows: smoothed_rows(input, smooth_scales, group_index)
  largest: 7 if dst_type == torch.quint4x2 else 127
  scale: (rows.amax(-1) - rows.amin(-1)) / (2 * largest + 1)
  step: where(scale > 0, scale, 1)
  offset: largest - rows.amax(-1) / step
  codes: saturated(rows / step[..., None] + offset[..., None], dst_type)
  y: as_stored(codes, dst_type)
outputs:
  y: {dtype: y.dtype, actual: "as_codes(got.y, dst_type)", expect: codes, valid: "scale[..., None] > 0"}
  scale: {dtype: fp32, valid: scale > 0}
  offset: {dtype: fp32, valid: scale > 0}
---
define: >-
  torch_npu.npu_dynamic_block_quant(x, *, min_scale=0.0, round_mode='rint', dst_type=1, row_block_size=1,
  col_block_size=128)
description: The scale is a block's step, as in op-plugin's test; its page gives the reciprocal
covers: [min_scale == 0, round_mode == 'rint', "dst_type in [1, int8]", row_block_size == 1]
golden:
  width: x.shape[-1]
  quantised: quantised_rows(pad(x, [0, -width % col_block_size]).unflatten(-1, [-1, col_block_size]))
  y: quantised[0].flatten(-2)[..., :width]
  scale: quantised[1]
outputs:
  y: {valid: "(scale > 0).repeat_interleave(col_block_size, -1)[..., :width]"}
  scale: {dtype: fp32, valid: scale > 0}
---
define: torch_npu.npu_dynamic_mx_quant(input, *, axis=-1, round_mode='rint', dst_type=296, block_size=32, scale_alg=0)
description: >-
  Scaling by a power of two is exact, so both outputs have one right answer. 291, 292 and 296 are torch_npu's numbers
  for e5m2, e4m3fn and fp4 e2m1
covers:
  - axis in [-1, input.dim() - 1]
  - round_mode == 'rint' and scale_alg == 0
  - dst_type in [291, 292, 296, float8_e5m2, float8_e4m3fn, fp4_e2m1]
golden:
  is_fp4: dst_type in [296, fp4_e2m1]
  is_e5m2: dst_type in [291, float8_e5m2]
  target: fp4_e2m1 if is_fp4 else float8_e5m2 if is_e5m2 else float8_e4m3fn
  largest: 6 if is_fp4 else 57344 if is_e5m2 else 448
  width: input.shape[-1]
  blocks: pad(input, [0, -width % (2 * block_size)]).unflatten(-1, [-1, block_size])  # an even count of them
  exponent: (blocks.abs().amax(-1).log2().floor() - floor(log2(largest))).clamp(min=-127)
  values: round_to((blocks / 2 ** exponent[..., None]).clamp(-largest, largest), target).flatten(-2)[..., :width]
  y: encode(values, target) if is_fp4 else values
  scale: (exponent + 127).unflatten(-1, [-1, 2]).to(uint8)
outputs:
  y:
    dtype: uint8 if is_fp4 else target
    actual: decode(got.y, target) if is_fp4 else got.y
    expect: values
    judge_as: target
    standard: exact
  scale: {valid: "arange(exponent.shape[-1]).view(-1, 2) < ceil_div(width, block_size)"}
---
define: >-
  torch_npu.npu_swiglu_quant(x, *, smooth_scales=None, offsets=None, group_index=None, activate_left=False, quant_mode=0,
  group_list_type=0, dst_type=None)
description: The dynamic scale is the factor that was applied, as in op-plugin's test, so it is 1 over the step
covers: [x.dim() == 2, smooth_scales is not None, "dst_type in [None, int8]", quant_mode == 1 or offsets is not None]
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
  quant_offset=None, group_index=None, activate_left=False, quant_mode=0, swiglu_mode=0)
covers: [x.dim() == 2, bias is None, quant_offset is None, quant_mode == 1, swiglu_mode == 0]
golden:
  sizes: "[len(x)] if group_index is None else group_sizes(group_index, True)"
  group: group_of_rows(sizes, len(x))
  restored: >-
    x if x.is_floating_point() else times(wide(x) * weight_scale.view(len(sizes), -1)[group],
    None if activation_scale is None else activation_scale.view(-1, 1))
  smooth: None if quant_scale is None else quant_scale.view(len(sizes), -1)[group]
  quantised: quantised_rows(times(gated_halves(restored, activate_left), smooth))
  y: quantised[0]
  scale: quantised[1]
  used: arange(len(x)) < sum(sizes)
outputs:
  y: {valid: "used[:, None]"}
  scale: {dtype: fp32, valid: used}
