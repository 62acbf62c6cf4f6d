# yaml-language-server: $schema=../../schemas/definition.schema.json
# The MX formats of Ascend 950: a block of fp8 or fp4 values shares a power of two, which is held as 127 + its exponent.
# A row has an even count of blocks, and their exponents come in pairs.
define: is_mx_setting(kind, round_mode, scale_alg)
description: Whether the definitions cover these arguments of an MX quantiser
golden: >-
  round_mode in ['rint', 'round'] and not scale_alg if kind == fp4_e2m1
  else is_small_float(kind) and round_mode == 'rint' and scale_alg in [None, 0, 1]
---
define: mx_exponents(x, kind, scale_alg=0, block=32)
description: Algorithm 0 lets a block's largest value saturate, and algorithm 1 rounds the exponent up so that it fits
golden:
  peak: pad(x, [0, -x.shape[-1] % (2 * block)]).unflatten(-1, [-1, 2, block]).abs().amax(-1)
  largest: largest_code(kind)
  exponent: (peak / largest).log2().ceil() if scale_alg else peak.log2().floor() - floor(log2(largest))
  out: where(peak.isfinite(), exponent.clamp(min=-127) + 127, 255).to(uint8)
---
define: mx_blocks_in_use(x, block=32)
description: A mask of the exponents, without the one that only makes their count even
golden: arange(2 * ceil_div(x.shape[-1], 2 * block)).view(-1, 2) < ceil_div(x.shape[-1], block)
---
define: mx_factors(exponents, width, block=32)
description: The factor of each of so many columns, from exponents as bytes or as e8m0, whose pairs are flattened
golden:
  powers: wide(exponents) if exponents.is_floating_point() else exp2(wide(exponents) - 127)
  out: powers.repeat_interleave(block, -1)[..., :width]
---
define: mx_scaled(x, exponents, kind, block=32)
description: The values that go with these exponents, before rounding
golden: (x / mx_factors(exponents.flatten(-2), x.shape[-1], block)).clamp(-largest_code(kind), largest_code(kind))
---
define: mx_codes(x, exponents, kind, round_mode='rint', block=32)
description: The same after rounding
golden: round_to(mx_scaled(x, exponents, kind, block), kind, 'away' if round_mode == 'round' else 'even')
---
define: mx_rows(values, exponents)
description: What a left operand stands for. Its exponents are [..., K / 64, 2] or [..., K / 32]
covers: exponents.dim() <= values.dim() or exponents.shape[-1] == 2
golden: values * mx_factors(exponents.flatten(values.dim() - 1), values.shape[-1])
---
define: mx_columns(values, exponents)
description: What a right operand stands for. Its exponents are [..., K / 64, N, 2] or [..., K / 32, N]
golden: mx_rows(values.mT, exponents.transpose(values.dim() - 2, values.dim() - 1)).mT
---
define: >-
  torch_npu.npu_dynamic_mx_quant(input, *, axis=-1, round_mode='rint', dst_type=296, block_size=32, scale_alg=0)
only_default: "*, dst_type_max=0.0, max_low_bound=0.0"
description: >-
  Scaling by a power of two is exact, so both outputs have one right answer. A block with an infinity or a NaN gets the
  exponent 255, which makes all of it NaN whatever its values are
source: DynamicMxQuantKernelNpuOpApi.cpp; dynamic_mx_quant_tail_axis_fp8.h, and the casts of dynamic_mx_quant_tail_axis.h
covers:
  - axis in [-1, input.dim() - 1]
  - is_mx_setting(npu_dtype(dst_type), round_mode, scale_alg)
golden:
  kind: npu_dtype(dst_type)
  scale: mx_exponents(input, kind, scale_alg, block_size)
  is_finite: (scale < 255).flatten(-2).repeat_interleave(block_size, -1)[..., :input.shape[-1]]
  codes: mx_codes(where(is_finite, input, 0), scale, kind, round_mode, block_size)
  y: as_stored(codes, kind)
outputs:
  y:
    dtype: stored_dtype(kind)
    actual: as_codes(got.y, kind)
    expect: codes
    judge_as: kind
    valid: is_finite
    standard: exact
  scale: {valid: "mx_blocks_in_use(input, block_size)", standard: exact}
---
define: >-
  torch_npu.npu_rms_norm_dynamic_mx_quant(x, gamma, *, beta=None, epsilon=1e-6, scale_alg=0, round_mode='rint',
  dst_type=296)
description: >-
  An exponent near a boundary may go either way, so the values are judged against the op's own exponents. rstd is
  empty unless x needs a gradient
source: RmsNormDynamicMxQuantKernelNpuOpApi.cpp; rms_norm_dynamic_mx_quant_full_load.h
covers: is_mx_setting(npu_dtype(dst_type), round_mode, scale_alg)
golden:
  kind: npu_dtype(dst_type)
  normed: plus(x * inverse_rms(x, gamma, epsilon) * gamma, beta)
  scale: mx_exponents(normed, kind, scale_alg)
  y: as_stored(mx_codes(normed, scale, kind, round_mode), kind)
outputs:
  y:
    dtype: stored_dtype(kind)
    actual: as_codes(got.y, kind)
    expect: mx_scaled(normed, got.scale, kind)
    judge_as: kind
  scale: {valid: mx_blocks_in_use(x)}
  rstd: ignore
---
define: >-
  torch_npu.npu_add_rms_norm_dynamic_mx_quant(x1, x2, gamma, *, beta=None, epsilon=1e-6, scale_alg=0, round_mode='rint',
  dst_type=296)
description: As npu_rms_norm_dynamic_mx_quant, of a sum
source: AddRmsNormDynamicMxQuantKernelNpuOpApi.cpp; add_rms_norm_dynamic_mx_quant_fp8_r_full_load.h, for what it stores
covers: is_mx_setting(npu_dtype(dst_type), round_mode, scale_alg)
golden:
  kind: npu_dtype(dst_type)
  total: x1 + x2
  normed: plus(total * inverse_rms(total, gamma, epsilon) * gamma, beta)
  scale: mx_exponents(normed, kind, scale_alg)
  y: as_stored(mx_codes(normed, scale, kind, round_mode), kind)
outputs:
  y:
    dtype: stored_dtype(kind)
    actual: as_codes(got.y, kind)
    expect: mx_scaled(normed, got.scale, kind)
    judge_as: kind
  total: {standard: exact}
  scale: {valid: mx_blocks_in_use(x1)}
  rstd: ignore
