# yaml-language-server: $schema=../../schemas/definition.schema.json
# Functions that several families of operators share.
define: plus(x, term)
description: x + term, where the term is optional
golden: x if term is None else x + term
---
define: times(x, factor)
description: x * factor, where the factor is optional
golden: x if factor is None else x * factor
---
define: saturated(x, kind=None)
description: The nearest int8, or with torch.quint4x2 the nearest int4, held in an int8
golden:
  largest: 7 if kind == torch.quint4x2 else 127
  codes: round(x).clamp(-largest - 1, largest).to(int8)
---
define: as_stored(codes, kind)
description: Quantised values as torch_npu holds them; eight int4 go into an int32
golden: pack_int4(codes) if kind == torch.quint4x2 else codes
---
define: as_codes(stored, kind)
description: The reverse of as_stored
golden: unpack_int4(stored) if kind == torch.quint4x2 else stored
---
define: integer_matrix(x)
description: The values of an int8 operand, or of an int32 one that holds int4, as floats
golden: wide(unpack_int4(x) if x.dtype == int32 else x)
---
define: quantised_rows(x, kind=None)
description: Each row in steps that take its largest magnitude to the largest code; and those steps
golden:
  step: x.abs().amax(-1) / (7 if kind == torch.quint4x2 else 127)
  both: (saturated(x / where(step > 0, step, 1)[..., None], kind), step)
---
define: group_sizes(groups, are_counts)
description: A list of sizes, from a tensor or list of sizes or of their running totals
golden:
  given: as_tensor(groups).long()
  sizes: (given if are_counts else pad(given, [1, 0]).diff()).tolist()
---
define: group_of_rows(sizes, rows)
description: The group of each of so many rows, and 0 for those past the last group
golden: pad(arange(len(sizes)).repeat_interleave(tensor(sizes)), [0, rows - sum(sizes)])
---
define: gated_halves(x, activate_left=True, dim=-1)
description: SwiGLU of a tensor's two halves
golden:
  halves: x.chunk(2, dim)
  out: silu(halves[0]) * halves[1] if activate_left else silu(halves[1]) * halves[0]
