# yaml-language-server: $schema=../schemas/standard.schema.json
description: As close as a kernel that works in float32 and rounds at the end; needs no per-op tolerance
source: The project's own. docs/calibrated.md explains it
params:
  all:
    unit: 2**-24  # the relative rounding of the kernel's own arithmetic
    own_units: 4  # the noise of a short formula or of a library function
    growth: 0.25  # the noise of a sum, in units, over the square root of its terms
    assumed_terms: 4096  # where there is no formula to probe and no `reduction`
    baseline_cap: 512  # the most noise, in units, that a float32 baseline can vouch for
    max_noise: 8  # the bounds on the largest and on the usual error, in units of `noise`
    rms_noise: 2
    max_ulps: 1.5  # and in ulps of the output: two roundings to its dtype
    rms_ulps: 0.55
    bias_ulps: 0.2
    spare_ulps: 1.25  # more for the largest error, where many elements show a further rounding
  fp64: {unit: 2**-53, own_units: 6, growth: 0.35}  # the golden is no better than the kernel
  hifloat32: {unit: 2**-12, own_units: 1, growth: 0, baseline_cap: 1}  # products of rounded operands
  # In these formats an ulp is a large share of the value, so only a slight earlier rounding is excused.
  float8_e4m3fn: &coarse {max_ulps: 0.65, spare_ulps: 0}
  float8_e4m3fnuz: *coarse
  float8_e5m2: *coarse
  float8_e5m2fnuz: *coarse
  hifloat8: *coarse
  e8m0: &coarsest {max_ulps: 0.5, spare_ulps: 0}
  fp4_e2m1: *coarsest
  fp4_e1m2: *coarsest
baseline: advisory
let:
  # Two short cuts. A result that is correctly rounded, or nearly, needs neither the sensitivity nor the baseline.
  plain: max(ratio(error, ulp / 2 + rms_noise * own_units * unit * abs(golden))) <= 1
  golden_middle: 2 ** mean(log2(abs(golden)), where=golden != 0)
  golden_higher: 2 ** mean(log2(abs(golden)), where=abs(golden) >= golden_middle / 2)
  golden_upper: 2 ** mean(log2(abs(golden)), where=abs(golden) >= golden_higher / 2)
  golden_scale: maximum(abs(golden), rms(golden, where=abs(golden) <= 16 * golden_upper))
  least_noise: unit * maximum(own_units, growth * sqrt(k)) * golden_scale
  share_of_top: abs(golden) / max(abs(golden))
  unbroken: any(1 / 1024 < share_of_top < 1 / 8) or not any(0 < share_of_top <= 1 / 1024)
  calm: plain or unbroken and max(ratio(error, ulp / 2 + rms_noise * least_noise)) <= 1
  calm_noise: own_units * unit * abs(golden) if plain else least_noise

  # The size of what each element is made from. The typical size is a floor, for cancellation inside the op.
  probed: fan_in < inf
  size: maximum(sensitivity, abs(golden))
  middle: 2 ** mean(log2(size), where=size > 0)
  higher: 2 ** mean(log2(size), where=size >= middle / 2)  # a long tail of tiny sizes pulls `middle` far down
  upper: 2 ** mean(log2(size), where=size >= higher / 2)
  filled: not any(1 / 1024 < size / max(size) < 1 / 8) and count(0 < size <= max(size) / 1024) >= 2  # as by a mask
  typical: rms(size, where=size <= minimum(16 * upper, max(size) / 1024 if filled else inf))
  scale: maximum(size, typical)

  # With no formula, a constant golden may be a sum of equal terms, and a lone element may be small by chance.
  terms: maximum(k, fan_in) if probed else k if k > 1 else assumed_terms
  guessed_drift: terms / 8 if n_distinct == 1 and n > 1 else 4 * sqrt(terms) / n
  sum_units: growth * maximum(sqrt(terms), 2 * (drift if probed else guessed_drift))

  # What the baseline shows beyond its final rounding. Where it is wrong, it excuses nothing.
  narrow: baseline_eps > 256 * unit and unit > 2**-53
  cap: baseline_eps if narrow else baseline_cap * unit * (1 if probed else 8)
  credible: baseline_error <= ulp + 4 * max_noise * cap * scale
  shown: ratio(baseline_error, scale)**2 - ratio(rounded - golden, scale)**2
  peak: max(ratio(baseline_error - abs(rounded - golden), scale), where=credible)
  shown_noise: maximum(sqrt(maximum(mean(shown, where=credible), 0)), peak / 4)
  trusted: shown_noise <= 4 * cap and count(credible) >= 0.9 * n
  by_chance: minimum(cap / 8 / n, 64 * shown_noise + eps)  # a few elements may show less than there is
  unseen: by_chance if narrow else 0 if probed else 3 * shown_noise  # the last for another order of summation
  baseline_noise: minimum(shown_noise + unseen, cap) if trusted else 0

  relative_noise: sqrt(unit**2 * (own_units**2 + sum_units**2) + baseline_noise**2)
  noise: scale * relative_noise

  # Elements that share a sum err together, and so do equal ones: both make fewer independent errors.
  samples: clamp(n_distinct, 1, maximum(n, 1))
  usual: rms_noise * (1 + 1 / sqrt(maximum(samples / terms, 1))) * noise
  beyond: error > ulp / 2 + usual
  strays: count(beyond) * samples / n
  spare: spare_ulps if strays >= maximum(8, samples / 5) else 0

  # The signed error, as a mean and as a vote. One rounded factor shifts a whole row, so a few rows may lean a little.
  rows: n / terms if n >= 0.9 * terms else inf
  lean: ratio(actual - rounded, ulp + usual / bias_ulps)
  lean_limit: bias_ulps + maximum(1.5 / sqrt(samples), 0.3 / sqrt(rows))
  voters: beyond if rows >= 12 else error > usual and actual != 0
  side: sign(actual - golden)
  vote: maximum(abs(mean(side * sign(golden), where=voters)), abs(mean(side, where=voters)))
  few_strays: strays < 16 or count(beyond) < count(actual != rounded, where=scale == size or usual < ulp) / 10

  # Cancellation spoils the smallest elements first. So fail a gross error if 100 times as many smaller ones are right.
  suspect: error > 3 * ulp + 64 * own_units * unit * abs(golden)
  suspects_are_smallest: 100 * count(suspect) > count(0 < abs(golden) < min(abs(golden), where=suspect))
  own_limit: 3 * ulp + 64 * relative_noise * size
  gross: error > own_limit
  smaller: count(size > 0 and actual != 0 and own_limit < min(own_limit, where=gross))
  stands_out: >-
    not plain and any(suspect) and not suspects_are_smallest and probed and any(gross) and smaller / count(gross) >= 100

  # Subnormal results that are zero, in a result that holds no subnormal and has lost no normal value.
  lost: actual == 0 and abs(golden) >= 2 * ulp and abs(golden) > max_noise * relative_noise * sensitivity
  flushes: count(lost) > 0 and not any(lost and abs(golden) >= tiny) and not any(0 < abs(actual) < tiny)
  nearly_normal: abs(golden) >= tiny / 2
  witnessed: >-
    baseline != 0 and (nearly_normal or tiny < unit**2) if has_baseline
    else nearly_normal and any(tiny <= abs(actual) < 16 * tiny)
checks:
  largest: >-
    max(ratio(error, max_ulps * ulp + max_noise * calm_noise)) <= 1 if calm
    else max(ratio(error, (max_ulps + spare) * ulp + max_noise * noise)) <= 1
  rms: >-
    rms(ratio(error, rms_ulps * ulp + rms_noise * calm_noise)) <= 1 if calm
    else rms(ratio(error, rms_ulps * ulp + usual)) <= 1 + 2 / sqrt(samples)
  bias: 0 <= bias_ulps if calm else maximum(abs(mean(lean * sign(golden))), abs(mean(lean))) <= lean_limit
  one_sided: (0 if calm or few_strays else vote) <= 0.95
  isolated: count(gross) == 0 if stands_out else 0 == 0
  flushed: count(lost and witnessed) == 0 if not plain and any(actual == 0 and rounded != 0) and flushes else 0 == 0
sentences:
  largest: the largest error is {times} times what rounding can explain
  rms: the typical error is {times} times what rounding can explain
  bias: the errors lean to one side, {times} times as far as rounding can explain
  one_sided: nearly all of the larger errors go the same way, while those of rounding go both ways
  isolated: their errors are far beyond rounding, although many smaller elements are right
  flushed: they are zero where the golden is a subnormal number, so the kernel seems to flush those
