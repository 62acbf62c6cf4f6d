# yaml-language-server: $schema=../../schemas/plan.schema.json
description: CANN's acceptance procedure at level L2
extends: cann-l1
standard: cann-l2
repeat: 1000
cases: 30000
certificate:
  level: L2
  real_inputs: 0.5
