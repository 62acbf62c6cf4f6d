# yaml-language-server: $schema=../schemas/standard.schema.json
description: Every error within a relative limit that doubles for long reductions
source: CATLASS, examples/common/golden/compare_data.hpp (general and bf16 comparisons)
departures:
  - NaN and Inf must match the golden. The original passed an all-NaN output.
  - No error may reach `signal` times the largest golden. Under the floor alone, zeros pass for any small tensor.
  - fp32 has limits of its own, 2**-13 as in cann-relative. The original gave it fp16's.
  - bf16's floor is the code's 2**-8; the manual says 1.
params:
  all: {long_from: 2048, signal: 0.25}
  fp16: {rtol: 2**-8, long_rtol: 2**-7, floor: 1}
  bf16: {rtol: 2**-7, long_rtol: 2**-6, floor: 2**-8}
  fp32: {rtol: 2**-13, long_rtol: 2**-12, floor: 1}
let:
  largest_golden: max(abs(golden))
checks:
  relative: max(ratio(error, maximum(floor, abs(golden)))) <= (rtol if k < long_from else long_rtol)
  signal: max(error) <= (maximum(signal * largest_golden, max(ulp)) if largest_golden > 0 else floor)
sentences:
  relative: the largest relative error is {value}, and the limit is {limit}
  signal: the largest error is {value}, and for a golden of this size the limit is {limit}
