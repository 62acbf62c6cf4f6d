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
define: npu_dtype(given, default=None)
description: >-
  The dtype that an argument names. torch_npu takes a dtype as a number too, and a captured call holds it so: torch's
  own number, or 256 plus CANN's
golden:
  numbered: >-
    [(0, uint8), (1, int8), (3, int32), (5, fp16), (6, fp32), (12, torch.qint8), (13, torch.quint8), (15, bf16),
    (16, torch.quint4x2), (23, float8_e5m2), (24, float8_e4m3fn), (44, e8m0), (45, fp4_e2m1), (291, float8_e5m2),
    (292, float8_e4m3fn), (293, e8m0), (296, fp4_e2m1)]
  out: default if given is None else ([kind for number, kind in numbered if given == number] + [given])[0]
---
define: is_small_float(kind)
golden: kind in [float8_e4m3fn, float8_e5m2, fp4_e2m1]
---
define: largest_code(kind)
description: The largest quantised value. It is that of int8 unless the kind is torch.quint4x2 or a small float
golden: >-
  7 if kind == torch.quint4x2 else 6 if kind == fp4_e2m1 else 448 if kind == float8_e4m3fn
  else 57344 if kind == float8_e5m2 else 127
---
define: saturated(x, kind=None)
description: The nearest quantised value. An int4 is held in an int8, and a small float stays widened
golden:
  largest: largest_code(kind)
  codes: >-
    round_to(x.clamp(-largest, largest), kind) if is_small_float(kind)
    else round(x).clamp(-largest - 1, largest).to(int8)
---
define: as_stored(codes, kind)
description: Quantised values as torch_npu holds them. Eight int4 go into an int32, and two fp4 into a byte
covers: kind != fp4_e2m1 or codes.shape[-1] % 2 == 0
golden: pack_int4(codes) if kind == torch.quint4x2 else encode(codes, kind) if kind == fp4_e2m1 else codes
---
define: as_codes(stored, kind)
description: The reverse of as_stored
golden: unpack_int4(stored) if kind == torch.quint4x2 else decode(stored, kind) if kind == fp4_e2m1 else stored
---
define: stored_dtype(kind)
description: The dtype in which torch_npu holds quantised values
golden: int32 if kind == torch.quint4x2 else uint8 if kind == fp4_e2m1 else kind if is_small_float(kind) else int8
---
define: codes_dtype(kind)
description: The dtype by which they are judged
golden: kind if is_small_float(kind) else int8
---
define: operand_values(x, depth=None)
description: >-
  An operand as floats. An int32 holds int4, and a uint8 holds fp4. They lie along the last axis, except in a weight
  that has fewer than `depth` rows, which is a transposed view of a packed one
golden:
  kind: torch.quint4x2 if x.dtype == int32 else fp4_e2m1 if x.dtype == uint8 else None
  out: wide(as_codes(x.mT, kind).mT if kind and depth and x.shape[-2] < depth else as_codes(x, kind))
---
define: is_readable_operand(x, tag)
description: Whether operand_values reads a tensor as the dtype does that a call states for it
golden:
  kind: npu_dtype(tag)
  out: kind == fp4_e2m1 if x.dtype == uint8 else kind in [None, x.dtype] or (x.is_floating_point() and is_small_float(kind))
---
define: quantised_rows(x, kind=None)
description: >-
  Each row in steps that take its largest magnitude to the largest code; those steps; and what the codes are judged
  against. For a small float that is the value before rounding, as for any float result
golden:
  step: x.abs().amax(-1) / largest_code(kind)
  scaled: x / where(step > 0, step, 1)[..., None]
  codes: saturated(scaled, kind)
  all_three: (codes, step, scaled if is_small_float(kind) else codes)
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
