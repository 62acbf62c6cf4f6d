# yaml-language-server: $schema=../../schemas/plan.schema.json
description: The data on which real kernels go wrong, one input at a time and then all together
each_input:
  large: {scale: 32}  # exp overflows
  huge: {scale: 1024}  # a square overflows fp16
  vast: {scale: 8192}  # near the top of fp16: a finite mask is outweighed, and a product saturates
  tiny: {scale: 0.0009765625}  # an epsilon matters, and fp16 products are subnormal
  subnormal: {scale: 0.0000152587890625}  # fp16 inputs are flushed to zero
  vanishing: {scale: 9.313225746154785e-10}  # 2**-30, below the epsilons of float32 code
  large-mean: {shift: 100}  # a variance cancels, and a narrow sum stalls
  negative-mean: {shift: -100}  # a padding of 0 wins a maximum
  outliers: {outliers: [0.01, 100]}  # a few values saturate, or swamp the rest
  coarse: {bits: 3}  # exact ties and halves; an index at the edge of a tile
  constant: {fill: constant}  # a variance of 0; one index many times
  zero: {fill: zero}
  some-zeros: {fill: zero, share: 0.25}
  zero-rows: {fill: zero, share: 0.25, at: rows}  # padding tokens
  low: {fill: low}
  low-start: {fill: low, share: 0.75, at: start}  # a mask's first blocks are empty
  low-end: {fill: low, share: 0.75, at: end}
  high: {fill: high}
  ends: {fill: ends}
  transposed: {layout: transposed}
  permuted: {layout: permuted}  # only the innermost stride is checked
  pitched: {layout: pitched}  # likewise, in two dimensions
  channels-last: {layout: channels_last}
  strided: {layout: strided}
  offset: {layout: offset}
all_inputs:  # not large or shifted: sound kernels cancel where every factor has a large mean
  tiny: {scale: 0.0009765625}
  subnormal: {scale: 0.0000152587890625}
  coarse: {bits: 3}
  zero: {fill: zero}
  some-zeros: {fill: zero, share: 0.25}
  low: {fill: low}  # -128 times -128
  high: {fill: high}
  same: {same: true}  # a distance or an angle of 0
  unread: {unread: true}
