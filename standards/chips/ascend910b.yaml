# yaml-language-server: $schema=../../schemas/chip.schema.json
description: Ascend's Atlas A2 and A3. All of this was read from source and documents, and no card has confirmed it
extends: ascend
matches: [Ascend910B, Ascend910_93]
casts:
  - to: [int8, uint8, int4]
    through: fp16
    source: asc-devkit's ascend_quant_pre_impl.h, and grouped_matmul_swiglu_quant_utils.h in ops-transformer
known_limits:
  - calls: [rsqrt, reciprocal, sqrt]
    dtypes: [fp16, fp32]
    relative: 4e-3
    text: The Rsqrt and Reciprocal instructions miss 1e-3 in fp16 and 1e-4 in fp32, which Sqrt and Div do not
    source: asc-devkit's pages on Rsqrt and Reciprocal. They give no upper bound, so this one, 8 bits, is assumed
  - calls: [npu_weight_quant_batchmatmul]
    dtypes: [fp16, bf16]
    relative: 2e-2
    text: With int8 weights and few rows, x is split into int8 parts and kept to 1.5e-5 of its row's peak, so an outlier blurs the rest
    source: weight_quant_batch_matmul_v2_msd_multicore.h in ops-nn. The bound is assumed
  - calls: [npu_group_norm_silu]
    dtypes: [fp32]
    relative: 1e-3
    text: The variance is the mean of the squares less the square of the mean, which cancels if the mean is large
    source: group_norm_silu_b32.h in ops-nn. The bound is assumed
  - calls: [npu_quant_matmul_reduce_sum]
    dtypes: [bf16]
    relative: 5e-2
    text: The sum over the batch is kept in bf16
    source: quant_matmul_reduce_sum_mixcore.h in ops-nn. The bound is assumed
