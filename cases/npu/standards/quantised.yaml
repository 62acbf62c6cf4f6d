# yaml-language-server: $schema=../../../schemas/standard.schema.json
description: An integer next to the unrounded golden, and nearly always the nearer one
source: The project's own. One step alone would pass a kernel that truncates, as half of its results are one step off
extends: one-step
params:
  all: {share: 0.03}  # may take the farther integer, as a value that passes through fp16 sometimes does
checks:
  farther: count(error > 0.5) <= share * n + 4 * sqrt(share * n) + 1
