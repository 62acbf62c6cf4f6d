# yaml-language-server: $schema=../schemas/standard.schema.json
description: Rounding explains the error, as worked out from the golden's own steps; needs no tolerance and no hint
source: The project's own. docs/derived.md explains it and gives its measured rates
arithmetic: [rounded, wide, steps]  # the checks are tried with the `noise` of each, and the first to pass is recorded
fallback: calibrated  # for a golden whose noise cannot be followed
params:
  all:
    max_deviations: 7  # chance passes 6 once in 500 million elements
    max_rms: 1.5  # the usual error is 1 deviation if the noise is estimated just right, and it is an estimate
    max_bias: 0.3  # rounding to nearest leans neither way; truncation alone leans by 1.7
    chance: 3  # standard errors, by which a mean over few values may stray
    nearly_all: 0.98  # of truncated results lie in the one ulp below the golden; a shared factor cannot keep them there
    evidence: 16  # misrounded values, which all go toward zero by chance once in 65,536 times
    least_spread: 0.15  # ulps; truncation spreads errors by 0.29, while nearly equal results all err alike
    max_directed: 7  # deviations along the likeliest of some thousands of directions, where chance reaches 5
    common_error: 0.25  # fp16 epsilons by which all the values of a quick exp or tanh may be off together
    least_error: 2**-19  # of the result's RMS; float32 kernels that take another algebra differ by this much anyway
    max_harm: 2  # times what rounding the inputs costs; a step that costs more than its function must is unstable
    max_excess: 1.4  # a kernel that stores every step of the golden has 1, and others have a few steps more
let:
  slight: plain or rms(maximum(error - ulp / 2, 0)) <= least_error * rms(golden)
  plain: max(ratio(error, ulp / 2)) <= 1 + 2**-12  # rounded once, directly or by way of float32; then little is computed
  deviation: sqrt(noise**2 + ulp**2 / 12)  # with the result's own rounding
  misrounded: error > ulp / 2
  usual: 0 if plain else rms(ratio(misrounded * error, deviation))
  signed: ratio(misrounded * (actual - rounded), deviation)
  lean: 0 if plain else maximum(abs(mean(signed)), abs(mean(signed * sign(golden))))
  few: 0 if plain else chance / sqrt(minimum(n_distinct, n))
  shared: rms(ratio(minimum(shared_noise, noise), deviation))  # what does not average out; asked last, as it costs a trace
  cut: mean(abs(actual) < abs(golden) and error < ulp, where=rounded != golden) >= nearly_all
  cuts: 0 if plain else cut * count(misrounded) * minimum(n_distinct / n, 1)
  alike: rms(error / ulp - mean(error / ulp, where=error < ulp), where=error < ulp) < least_spread
  narrow: rms(abs(golden) / ulp * eps - mean(abs(golden) / ulp * eps)) < least_spread  # a shared factor moves them all alike
checks:
  largest: max(ratio(maximum(error - ulp / 2, 0), noise + ulp / 2**16)) <= max_deviations
  rms: usual <= max_rms + few or usual <= sqrt((max_rms + few)**2 + (chance * shared)**2)
  bias: lean <= max_bias + few or lean <= max_bias + sqrt(few**2 + (chance * shared)**2)
  shape: (0 if slight else directed) <= max_directed
  stored_step: (0 if slight else harm) <= max_harm
  stored_steps: (0 if slight else excess) <= max_excess + 2 * few
  truncation: cuts < evidence or alike or (lean <= shared and (narrow or cuts < 4 * evidence))
sentences:
  largest: >-
    the largest error is {max(ratio(error, ulp / 2 + max_deviations * (noise + ulp / 2**16)))} times what rounding can explain
  rms: the typical error is {times} times what rounding can explain
  bias: the errors lean to one side, {times} times as far as rounding can explain
  shape: the errors are small, but they form a pattern that is {times} times as strong as rounding can explain
  stored_step: the kernel seems to keep a step in 16 bits, which costs {value} times as much as rounding its inputs
  stored_steps: the error is {value} times as large as keeping every step in 16 bits would make it
  truncation: the results are cut off toward zero, where they should be rounded to the nearest value
