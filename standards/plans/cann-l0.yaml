# yaml-language-server: $schema=../../schemas/plan.schema.json
description: CANN's acceptance procedure at level L0
source: hicann/opbase at 3e62966, docs/zh/ops_precision_standard/commercial_standard.md
standard: cann-l0
repeat: 50
cases: 5000
per_dtype: 200
spare: 0.02
mix:
  uniform: {share: 0.5, uniform: [-5, 5]}
  normal: {share: 0.5, normal: [[-100, 100], [1, 25]]}
scenarios:
  empty: {each_size: 0}
  lower-bound: {all_sizes: 1}
  upper-bound: {each_size: 2147483648, all_sizes: 1}
  nan: {fill: nan, shapes: 4}
  inf: {fill: inf, shapes: 4}
  minus-inf: {fill: -inf, shapes: 4}
  both-infs: {fill: both-infs, shapes: 4}
certificate:
  level: L0
  ranks: [1, 8]
  output_elements: 1000000
  invalid_arguments: true
  real_inputs: 0
  recheck: {seeds: 1000, least_seeds: 200, resamples: 2000, quantile: 0.025, bound: 1.0, checks: [mare, mere, rmse]}
  unchecked:
    - The cases cover every dtype, format and class of attribute that the operator supports.
    - A backward operator that uses saved results is tested chained to its own forward operator.
    - The arguments that it refuses are documented.
