# yaml-language-server: $schema=../schemas/standard.schema.json
description: 99 % of elements within atol + rtol * |golden|, and none beyond a cap (table B)
source: hicann/opbase, docs/zh/ops_precision_standard/mixed_tolerance_standard.md. It lets a long reduction double rtol and atol
extends: cann-mixed
params:
  fp64: &fp32 {rtol: 2**-13, atol: 2**-13, cap: 0.01}
  fp32: *fp32
  fp16: {rtol: 2**-10, atol: 2**-10, cap: 0.1}
  bf16: {rtol: 2**-7, atol: 2**-7, cap: 0.1}
  hifloat32: {rtol: 2**-10, atol: 2**-10, cap: 0.1}
  float8_e4m3fn: &e4m3 {rtol: 2**-3, atol: 2**-3, cap: 1}
  float8_e4m3fnuz: *e4m3
  float8_e5m2: &e5m2 {rtol: 2**-2, atol: 2**-2, cap: 1}
  float8_e5m2fnuz: *e5m2
