# yaml-language-server: $schema=../schemas/standard.schema.json
description: A small share of elements may miss both an absolute and a relative limit
source: Ascend/pytorch, torch_npu/testing/testcase.py (assertRtolEqual)
departures:
  - An element is good if it meets either limit. The original asked one limit of the whole tensor.
  - Equal infinities pass, and integers are exact.
params:
  fp64: &wide {prec: 1e-4, minimum: 1e-9, share: 1e-4, allclose: false}
  fp32: *wide
  fp16: {prec: 1e-3, minimum: 6e-8, share: 1e-3, allclose: false}
  bf16: {prec: 1e-3, minimum: 0, share: 0, allclose: true}
let:
  difference: abs(actual - rounded)
  either: maximum(prec, prec * (maximum(abs(actual), abs(rounded)) + minimum))
  allowed: prec + prec * abs(rounded) if allclose else either
checks:
  mismatches: count(difference > allowed) <= share * n
sentences:
  mismatches: >-
    at most {limit} may miss the tolerance, and the worst error is {max(ratio(difference, allowed))} times that tolerance
