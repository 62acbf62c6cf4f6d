# yaml-language-server: $schema=../schemas/standard.schema.json
description: As derived, but a kernel may store only the steps that its case names in 16 bits
source: The project's own
extends: derived
arithmetic: [rounded, wide]
wide_allowance: fallback  # a formula that cancels excuses no kernel, if the function itself is well conditioned
