# yaml-language-server: $schema=../../schemas/definition.schema.json
define: inverse_rms(x, gamma, epsilon)
description: 1 over the root mean square, taken over as many last dimensions as gamma has
golden: rsqrt(x.square().mean(range(-gamma.dim(), 0), True) + epsilon)
---
define: layer_statistics(x, gamma, epsilon)
description: The mean, and 1 over the standard deviation, of as many last dimensions as gamma has
golden:
  centre: x.mean(range(-gamma.dim(), 0), True)
  both: (centre, inverse_rms(x - centre, gamma, epsilon))
---
define: torch_npu.npu_rms_norm(input, gamma, epsilon=1e-6)
golden:
  rstd: inverse_rms(input, gamma, epsilon)
  y: input * rstd * gamma
outputs:
  y:
  rstd: {dtype: fp32}
---
define: torch_npu.npu_gemma_rms_norm(input, gamma, epsilon=1e-6)
golden:
  rstd: inverse_rms(input, gamma, epsilon)
  y: input * rstd * (1 + gamma)
outputs:
  y:
  rstd: {dtype: fp32}
---
define: torch_npu.npu_add_rms_norm(x1, x2, gamma, epsilon=1e-6)
golden:
  total: x1 + x2
  rstd: inverse_rms(total, gamma, epsilon)
  y: total * rstd * gamma
outputs:
  y:
  rstd: {dtype: fp32}
  total: {standard: exact}
---
define: torch_npu.npu_add_rms_norm_cast(x1, x2, gamma, epsilon=1e-6)
golden:
  total: x1 + x2
  rstd: inverse_rms(total, gamma, epsilon)
  y: total * rstd * gamma
  y_fp32: y
outputs:
  y_fp32: {dtype: fp32}
  y:
  rstd: {dtype: fp32}
  total: {standard: exact}
---
define: torch_npu.npu_rms_norm_quant(x, gamma, beta, scale, offset, epsilon=1e-6, *, dst_dtype=None)
covers: dst_dtype in [None, int8, torch.quint4x2]
golden:
  normed: x * inverse_rms(x, gamma.flatten(), epsilon) * gamma.flatten() + beta.flatten()
  codes: saturated(normed * scale + offset, dst_dtype)
  y: as_stored(codes, dst_dtype)
outputs:
  y: {dtype: y.dtype, actual: "as_codes(got.y, dst_dtype)", expect: codes}
---
define: >-
  torch_npu.npu_add_rms_norm_quant(x1, x2, gamma, scales1, zero_points1, beta=None, scales2=None, zero_points2=None, *,
  axis=-1, epsilon=1e-6, div_mode=True, dst_type=None)
covers: [scales2 is None, axis == -1, div_mode, "dst_type in [None, int8]"]
golden:
  total: x1 + x2
  normed: total * inverse_rms(total, gamma, epsilon) * gamma
  y1: saturated(plus(plus(normed, beta) / scales1, zero_points1))
outputs:
  y1:
  y2: ignore
  total: {standard: exact}
---
define: >-
  torch_npu.npu_add_rms_norm_dynamic_quant(x1, x2, gamma, *, smooth_scale1=None, smooth_scale2=None, beta=None,
  epsilon=1e-6, output_mask=None, y_dtype=None)
covers: ["output_mask is None or output_mask[0]", "y_dtype in [None, int8]"]
golden:
  total: x1 + x2
  normed: plus(total * inverse_rms(total, gamma, epsilon) * gamma, beta)
  first: quantised_rows(times(normed, smooth_scale1))
  second: quantised_rows(times(normed, smooth_scale2))
  has_second: smooth_scale2 is not None and (output_mask is None or output_mask[1])
  y1: first[0]
  scale1: first[1]
  y2: second[0]
  scale2: second[1]
outputs:
  y1:
  y2: {ignore: not has_second}
  total: {standard: exact}
  scale1: {dtype: fp32}
  scale2: {dtype: fp32, ignore: not has_second}
---
define: torch_npu.npu_add_layer_norm(x1, x2, gamma, beta, epsilon=1e-5, additional_output=False)
golden:
  total: x1 + x2
  statistics: layer_statistics(total, gamma, epsilon)
  mean: statistics[0]
  rstd: statistics[1]
  y: (total - mean) * rstd * gamma + beta
outputs:
  y:
  mean: {dtype: fp32}
  rstd: {dtype: fp32}
  total: {standard: exact, ignore: not additional_output}
---
define: torch_npu.npu_deep_norm(x, gx, beta, gamma, alpha=0.3, epsilon=1e-6)
golden:
  total: alpha * x + gx
  statistics: layer_statistics(total, gamma, epsilon)
  mean: statistics[0]
  rstd: statistics[1]
  y: (total - mean) * rstd * gamma + beta
outputs:
  mean: {dtype: fp32}
  rstd: {dtype: fp32}
  y:
---
define: torch_npu.npu_group_norm_silu(input, weight, bias, group, eps=1e-5)
golden:
  groups: input.reshape(len(input), group, -1)
  mean: groups.mean(-1)
  centred: groups - mean[..., None]
  rstd: rsqrt(centred.square().mean(-1) + eps)
  channels_last: (centred * rstd[..., None]).view(input.shape).movedim(1, -1)
  y: silu(plus(times(channels_last, weight), bias)).movedim(-1, 1)
outputs: [y, mean, rstd]
