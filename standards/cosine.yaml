# yaml-language-server: $schema=../schemas/standard.schema.json
description: Cosine similarity. It cannot see a wrong scale, so list it beside another standard
source: TTK, ttk/core_modules/comparison (cosine)
departures:
  - A correctly rounded result passes, two zero tensors too, and NaN and Inf must match the golden.
  - Arithmetic is float64, so nothing overflows. Integers are exact.
params:
  all: {distance: 0.01}
let:
  cosine: mean(ratio(actual, rms(actual)) * ratio(golden, rms(golden)))
checks:
  distance: (0 if count(actual != rounded) == 0 else 1 - cosine) <= distance
sentences:
  distance: the cosine similarity to the golden falls short of 1 by {value}, and the limit is {limit}
