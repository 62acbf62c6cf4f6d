# yaml-language-server: $schema=../../schemas/chip.schema.json
description: What Ascend's chips share. Nothing is published on how the cube unit adds, so `runner probe` has to measure that
known_limits:
  - calls: [asin, acos]
    dtypes: [fp32]
    absolute: 1e-4
    text: Ascend C's Asin and Acos are off by up to 6e-5
    source: The series in asc-devkit's impl/adv_api/detail/math, retold in torch
  - calls: [atan]
    dtypes: [fp32]
    absolute: 1e-5
    text: Ascend C's Atan is off by up to 5e-6
    source: The series in asc-devkit's impl/adv_api/detail/math, retold in torch
  - calls: [tanh]
    dtypes: [fp32, bf16]
    absolute: 1.2e-7
    text: Ascend C's Tanh is off by some 3e-8, however small its argument is
    source: The formula in asc-devkit's impl/adv_api/detail/math, retold in torch
  - calls: [pow]
    dtypes: [fp32]
    relative: 2e-5
    text: Ascend C's Power is exp(y * ln(x)), whose error grows with the size of that product
    source: The formula in asc-devkit's impl/adv_api/detail/math. The bound is for the largest product that float32 takes
  - calls: [sigmoid, silu, gelu]
    dtypes: [fp16]
    absolute: 2e-4
    text: Ascend C's fp16 Sigmoid, Silu and FasterGelu take exp(-x) in fp16, which overflows below -11.09
    source: asc-devkit's impl/adv_api/detail/activation
