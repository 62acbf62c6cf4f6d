# yaml-language-server: $schema=../../schemas/plan.schema.json
description: The data, sizes and second calls on which real kernels go wrong, the simplest first
each_input:
  vast: {scale: 8192}  # exp overflows, or a square or a sum in fp16; a finite mask is outweighed
  tiny: {scale: 0.0009765625}  # an epsilon matters, and fp16 products are subnormal
  subnormal: {scale: 0.0000152587890625}  # fp16 inputs are flushed to zero
  vanishing: {scale: 9.313225746154785e-10}  # 2**-30, below the epsilons of float32 code
  large-mean: {shift: 100}  # a variance cancels, and a narrow sum stalls
  negative-mean: {shift: -100}  # a padding of 0 wins a maximum
  edges: {edges: 64}  # a dropped tail, or a mask that is off by one, becomes gross
  coarse: {bits: 3}  # exact ties and halves; an index at the edge of a tile
  constant: {fill: constant}  # a variance of 0; one index many times
  zero-rows: {fill: zero, share: 0.25, at: rows}  # padding tokens
  low: {fill: low}
  low-start: {fill: low, share: 0.75, at: start}  # a mask's first blocks are empty
  high: {fill: high}
  sentinels: {plant: sentinel, share: 0.25}
  only-sentinels: {plant: sentinel}
  nan: {fill: nan, at: one}  # a maximum loses it, or it leaks into the row before
  masked: {fill: -inf, share: 0.5, at: start}  # a running maximum starts at -inf
  transposed: {layout: transposed}
  permuted: {layout: permuted}  # only the innermost stride is checked
  pitched: {layout: pitched}  # likewise, in two dimensions
  channels-last: {layout: channels_last}
  strided: {layout: strided}
  far: {layout: far}  # a 32-bit offset wraps
all_inputs:  # not large or shifted: sound kernels cancel where every factor has a large mean
  tiny: {scale: 0.0009765625}
  subnormal: {scale: 0.0000152587890625}
  coarse: {bits: 3}
  zero: {fill: zero}
  some-zeros: {fill: zero, share: 0.25}
  low: {fill: low}  # -128 times -128
  high: {fill: high}
  same: {same: true}  # a distance or an angle of 0
  inf: {fill: inf, at: one}
  unread: {unread: true}
  offset: {layout: offset}
each_size:
  one: 1
  few: 3  # one term counts
  realigned: n - 1 if n % 8 == 0 else n // 64 * 64 or n // 8 * 8  # a tail where there was none, and none where there was one
  past-a-block: 2 ** max(ceil(log2(n)), floor(log2(n * min(16, 2**16 / elements)))) + 1
second_call:
  again: []  # a stale packed weight, a cached result, a replayed graph
  grown: [n // 2]  # a program or a workspace that was made for a smaller shape
  regrouped: [2 * n, n // 2]  # one that is looked up by the count of elements
