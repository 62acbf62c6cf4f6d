# yaml-language-server: $schema=../../schemas/case.schema.json
name: fused-norm
description: Inductor generates this kernel. It needs a C++ compiler on a CPU, and Triton on a GPU
tags: [inductor]
requires: {device: [cpu, cuda]}
op: (x.float() * rsqrt(x.float().square().mean(-1, True) + 1e-5) * weight).to(dtype)
dtype: bf16
mode: compile
compile: {backend: inductor, graphs: 1}
inputs:
  x: [9, 259]
  weight: [259]
golden: x * rsqrt(x.square().mean(-1, True) + 1e-5) * weight
reduction: 259
