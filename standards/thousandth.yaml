# yaml-language-server: $schema=../schemas/standard.schema.json
description: 99.9 % of elements within a relative error of 0.001
source: Ascend/msprobe, api_accuracy_checker/precision_standard (thousandth)
departures:
  - NaN and Inf must match the golden.
params:
  all: {rtol: 0.001, share: 0.999, guard: 2**-52}
  bf16: {guard: 2**-8}
checks:
  matched: count(error / (abs(golden) + guard) < rtol) >= share * n
sentences:
  matched: at least {limit} must have a relative error below {rtol}, and the worst has {max(error / (abs(golden) + guard))}
