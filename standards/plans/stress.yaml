# yaml-language-server: $schema=../../schemas/plan.schema.json
description: The data on which real kernels go wrong, one input at a time
each_input:
  large: {scale: 32}  # exp overflows
  huge: {scale: 1024}  # a square overflows fp16
  tiny: {scale: 0.0009765625}  # an epsilon matters, and fp16 products are subnormal
  subnormal: {scale: 0.0000152587890625}  # fp16 inputs are flushed to zero
  large-mean: {shift: 100}  # a variance cancels, and a narrow sum stalls
  negative-mean: {shift: -100}  # a padding of 0 wins a maximum
  constant: {fill: constant}  # a variance of 0; one index many times
  zero: {fill: zero}
  some-zeros: {fill: zero, share: 0.25}
  low: {fill: low}
  high: {fill: high}
  ends: {fill: ends}
  transposed: {layout: transposed}
  permuted: {layout: permuted}  # only the innermost stride is checked
  strided: {layout: strided}
  offset: {layout: offset}
all_inputs:
  unread: {unread: true}
