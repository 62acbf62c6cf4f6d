# yaml-language-server: $schema=../../schemas/plan.schema.json
description: CANN's acceptance procedure at level L1
extends: cann-l0
standard: cann-l1
cases: 10000
per_dtype: 700
mix:
  tiny: {share: 0.1, uniform: [-0.001, 0.001]}
  uniform: {share: 0.3, uniform: [-5, 5]}
  normal: {share: 0.4, normal: [[-100, 100], [1, 25]]}
  outliers: {share: 0.2, uniform: [-5, 5], outliers: [0.001, 1000]}
certificate:
  level: L1
