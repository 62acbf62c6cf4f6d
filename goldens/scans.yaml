# yaml-language-server: $schema=../schemas/definition.schema.json
define: gated_delta_rule(q, k, v, g, beta, state)
description: >-
  Gated DeltaNet's recurrence, token by token. q and k are [..., T, K], v is [..., T, V], the log decay g and beta are
  [..., T], and state is [..., K, V]. q is not scaled
golden:
  rows:
    for: {query: "q.split(1, -2)", key: "k.split(1, -2)", value: "v.split(1, -2)", decay: exp(g).unbind(-1), rate: beta.unbind(-1)}
    do:
      decayed: state * decay[..., None, None]
      correction: (value - key @ decayed) * rate[..., None, None]
      state: decayed + key.mT * correction
      row: query @ state
  out: cat(rows, -2)
outputs:
  out:
  state: {dtype: fp32}
---
define: selective_scan(x, delta, a, b, c, d, state)
description: >-
  Mamba's state-space scan, token by token. x and the step delta are [..., T, D], a is [D, N], b and c are [..., T, N],
  d is [D], and state is [..., D, N]
golden:
  rows:
    for: {value: x.unbind(-2), step: delta.unbind(-2), into: "b.split(1, -2)", read: "c.split(1, -2)"}
    do:
      state: exp(step[..., None] * a) * state + (step * value)[..., None] * into
      row: (state * read).sum(-1)
  out: stack(rows, -2) + d * x
outputs:
  out:
  state: {dtype: fp32}
