# yaml-language-server: $schema=../../schemas/definition.schema.json
# A matmul fused with a collective. Each needs a case with `ranks`, whose `group_name` is passed as `hcom`.
define: dequantised_product(left, right, bias, column_scale, row_scale)
description: (left @ right + bias) times a scale for each column and one for each row, all three of which are optional
golden:
  sums: plus(wide(left) @ wide(right), bias)
  by_column: times(sums, None if column_scale is None else scale_values(column_scale))
  out: times(by_column, None if row_scale is None else row_scale.reshape(*left.shape[:-1], 1))
---
define: fused_collective_dtype(input, x2_scale, output_dtype)
description: The dtype of the product in npu_all_gather_base_mm and npu_mm_reduce_scatter_base
golden: dtype_of(input) if x2_scale is None else fp16 if x2_scale.dtype == int64 else npu_dtype(output_dtype, bf16)
---
define: >-
  torch_npu.npu_mm_all_reduce_base(x1, x2, hcom, *, bias=None, antiquant_scale=None, antiquant_offset=None, x3=None,
  dequant_scale=None, pertoken_scale=None, antiquant_group_size=0, comm_mode=None)
only_default: >-
  *, reduce_op='sum', comm_quant_scale_1=None, comm_quant_scale_2=None, comm_turn=0, group_sizes=None, y_dtype=None,
  x1_dtype=None, x2_dtype=None, dequant_scale_dtype=None, pertoken_scale_dtype=None, comm_quant_mode=0
description: The sum over the ranks of x1 @ x2 + bias + x3. Each rank adds its own bias and x3 before that sum
source: The wheel's page and meta kernel, and the README of matmul_all_reduce in ops-transformer; the kernel was not read
covers:
  - x1.dtype in [fp16, bf16, int8] and x2.dtype in [x1.dtype, int8]
  - (dequant_scale is not None) == (x1.dtype == int8) and (pertoken_scale is None or x1.dtype == int8)
  - (antiquant_scale is not None) == (x1.dtype != x2.dtype) and (antiquant_offset is None or x1.dtype != x2.dtype)
golden:
  weight: x2 if antiquant_scale is None else restored_weight(wide(x2), antiquant_scale, antiquant_offset, antiquant_group_size)
  part: plus(dequantised_product(x1, weight, bias, dequant_scale, pertoken_scale), x3)
  out: sum(ranks.part)
outputs:
  out: {dtype: x1.dtype if dequant_scale is None else bf16 if dequant_scale.dtype == bf16 else fp16}
---
define: >-
  torch_npu.npu_all_gather_base_mm(input, x2, hcom, world_size, *, bias=None, x1_scale=None, x2_scale=None,
  gather_output=True, output_dtype=None, comm_mode=None)
only_default: "*, gather_index=0, comm_turn=0"
description: All the ranks' rows times this rank's x2, and those rows themselves
source: The wheel's page and meta kernel; the kernel was not read
covers:
  - input.dtype in [fp16, bf16, int8] and x2.dtype == input.dtype
  - (x2_scale is not None) == (input.dtype == int8) and (x1_scale is None or input.dtype == int8)
  - world_size == len(ranks.world_size)
golden:
  gather_out: cat(ranks.input)
  out: dequantised_product(gather_out, x2, bias, x2_scale, None if x1_scale is None else cat(ranks.x1_scale))
outputs:
  out: {dtype: "fused_collective_dtype(input, x2_scale, output_dtype)"}
  gather_out: {dtype: input.dtype, ignore: not gather_output}
---
define: >-
  torch_npu.npu_mm_reduce_scatter_base(input, x2, hcom, world_size, *, bias=None, x1_scale=None, x2_scale=None,
  output_dtype=None, comm_mode=None)
only_default: "*, reduce_op='sum', comm_turn=0"
description: This rank's share of the rows of the sum over the ranks of input @ x2 + bias
source: op-plugin's page and the wheel's meta kernel; the kernel was not read
covers:
  - input.dtype in [fp16, bf16, int8] and x2.dtype == input.dtype
  - (x2_scale is not None) == (input.dtype == int8) and (x1_scale is None or input.dtype == int8)
  - world_size == len(ranks.world_size) and len(input) % world_size == 0
golden:
  part: dequantised_product(input, x2, bias, x2_scale, x1_scale)
  out: sum([each.chunk(world_size)[rank] for each in ranks.part])
outputs:
  out: {dtype: "fused_collective_dtype(input, x2_scale, output_dtype)"}
