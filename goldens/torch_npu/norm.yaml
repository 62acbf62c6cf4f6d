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
source: RmsNormKernelOpApi.cpp; rms_norm.h, rms_norm_merge_n.h
golden:
  rstd: inverse_rms(input, gamma, epsilon)
  y: input * rstd * gamma
outputs:
  y:
  rstd: {dtype: fp32}
---
define: torch_npu.npu_gemma_rms_norm(input, gamma, epsilon=1e-6)
source: GemmaRmsNormKernelOpApi.cpp; rms_norm.h
golden:
  rstd: inverse_rms(input, gamma, epsilon)
  y: input * rstd * (1 + gamma)
outputs:
  y:
  rstd: {dtype: fp32}
---
define: torch_npu.npu_add_rms_norm(x1, x2, gamma, epsilon=1e-6)
source: op_plugin_functions.yaml; add_rms_norm.h, add_rms_norm_single_n.h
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
source: op_plugin_functions.yaml; add_rms_norm_cast.h, add_rms_norm_cast_single_n.h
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
description: It divides by the scale, as op-plugin's test does too, though torch_npu's page multiplies
source: RmsNormQuantKernelOpApi.cpp; aclnn_rms_norm_quant.cpp, rms_norm_quant.cpp, rms_norm_quant.h
covers: npu_dtype(dst_dtype) in [None, int8, torch.quint4x2]
golden:
  kind: npu_dtype(dst_dtype)
  normed: x * inverse_rms(x, gamma.flatten(), epsilon) * gamma.flatten() + beta.flatten()
  codes: saturated(normed / scale + offset, kind)
  y: as_stored(codes, kind)
outputs:
  y: {dtype: stored_dtype(kind), actual: "as_codes(got.y, kind)", expect: codes}
---
define: >-
  torch_npu.npu_add_rms_norm_quant(x1, x2, gamma, scales1, zero_points1, beta=None, scales2=None, zero_points2=None, *,
  axis=-1, epsilon=1e-6, div_mode=True, dst_type=None)
source: AddRmsNormQuantKernelOpApi.cpp; add_rms_norm_quant.h, add_rms_norm_quant_base.h
covers: [scales2 is None, axis == -1, div_mode, "npu_dtype(dst_type) in [None, int8]"]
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
source: AddRmsNormDynamicQuantKernelNpuOpApi.cpp; add_rms_norm_dynamic_quant_normal_kernel.h
covers: ["output_mask is None or output_mask[0]", "npu_dtype(y_dtype) in [None, int8]"]
golden:
  total: x1 + x2
  normed: plus(total * inverse_rms(total, gamma, epsilon) * gamma, beta)
  first: quantised_rows(times(normed, smooth_scale1))
  second: quantised_rows(times(normed, smooth_scale2))
  has_second: output_mask[1] if output_mask else smooth_scale1 is not None and smooth_scale2 is not None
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
description: Two inputs of different dtypes give float32
source: AddLayerNormKernelNpuOpApi.cpp; add_layer_norm_kernel.h
covers: gamma.dim() == 1  # the wrapper gives the statistics one last dimension, whatever gamma has
golden:
  total: x1 + x2
  statistics: layer_statistics(total, gamma, epsilon)
  mean: statistics[0]
  rstd: statistics[1]
  y: (total - mean) * rstd * gamma + beta
outputs:
  y: {dtype: x1.dtype if x1.dtype == x2.dtype else fp32}
  mean: {dtype: fp32}
  rstd: {dtype: fp32}
  total: {dtype: x1.dtype if x1.dtype == x2.dtype else fp32, standard: exact, ignore: not additional_output}
---
define: torch_npu.npu_deep_norm(x, gx, beta, gamma, alpha=0.3, epsilon=1e-6)
source: DeepNormKernelOpApi.cpp; deep_norm.cpp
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
source: op_plugin_functions.yaml; group_norm_silu_b32.h, group_norm_silu_small_b32.h
golden:
  groups: input.reshape(len(input), group, -1)
  mean: groups.mean(-1)
  centred: groups - mean[..., None]
  rstd: rsqrt(centred.square().mean(-1) + eps)
  channels_last: (centred * rstd[..., None]).view(input.shape).movedim(1, -1)
  y: silu(plus(times(channels_last, weight), bias)).movedim(-1, 1)
outputs: [y, mean, rstd]
