# yaml-language-server: $schema=../../schemas/definition.schema.json
# What the operators of attention.yaml, atb_attention.yaml and mla.yaml share.
define: heads_first(x, layout, heads)
description: A tensor of one of torch_npu's layouts as [B, N, S, D]. H is N and D together; T becomes one batch
golden:
  split: x.unflatten(2, [heads, -1]) if 'H' in layout else x
  out: >-
    split if layout == 'BNSD' else split[None] if layout == 'NTD' else split.transpose(0, 1)[None] if layout == 'TND'
    else split.permute(1, 2, 0, 3) if layout == 'SBH' else split.transpose(1, 2)
---
define: in_layout(x, layout)
description: The reverse of heads_first
golden:
  split: >-
    x if layout == 'BNSD' else x[0] if layout == 'NTD' else x[0].transpose(0, 1) if layout == 'TND' else x.transpose(0,
    1) if layout == 'NBSD' else x.permute(2, 0, 1, 3) if layout == 'SBH' else x.transpose(1, 2)
  out: split.flatten(2) if 'H' in layout else split
---
define: keys_of_sequences(x, layout, heads, block_table, lens)
description: >-
  Keys or values as [B, N, S, D]. With a table, x is a cache of [pages, slots, H], [pages, N, slots, D] or, in the NZ
  order, [pages, N, strips, slots, strip]
golden:
  plain: x.transpose(2, 3).flatten(3) if x.dim() == 5 else x
  given: heads_first(plain, layout if block_table is None else 'BSH' if x.dim() == 3 else 'BNSD', heads)
  joined: given if block_table is None else given[block_table.clamp(0, len(x) - 1)].transpose(1, 2).flatten(2, 3)
  is_packed_here: block_table is not None and 'T' in layout
  out: cat([one[:, :n] for one, n in zip(joined, group_sizes(lens, True))], 1)[None] if is_packed_here else joined
---
define: dequantised_channels(x, scale, offset)
description: Keys or values of [B, N, S, D], with a scale and an offset that are given once, or for each channel of each head
golden:
  shape: "[x.shape[1], 1, x.shape[3]] if scale is not None and scale.numel() > 1 else [1]"
  out: x if scale is None else plus(wide(x), None if offset is None else offset.reshape(shape)) * scale.reshape(shape)
---
define: places_in_groups(sizes, rows)
description: The place of each of so many rows in its group, and -1 for those past the last group
golden: pad(cat([arange(n) for n in sizes]), [0, rows - sum(sizes)], value=-1)
---
define: is_triangle(mask)
description: Whether a mask marks just the places above its diagonal. Causal kernels read it as if it did
golden:
  marks: mask != 0
  out: mask.shape[-1] == mask.shape[-2] and marks.equal((marks | True).triu(1))
---
define: >-
  hidden_keys(q, k, layout, q_lens, kv_lens, is_paged, *, mask=None, sparse_mode=0, before=inf, after=inf)
description: >-
  What each query may not see, to broadcast over [B, N, queries, keys]. Modes 0 and 1 read the mask, and 0 adds a band
  to it. The others stand for it: causal from the top left (2) or the bottom right (3), and a band from the bottom right
  (4). With T in the layout, lengths are running totals, except those of paged keys, and a mask is [T, S]
golden:
  packed: "'T' in layout"
  queries: q.shape[2]
  keys: k.shape[2]
  given: >-
    [[queries] if q_lens is None else group_sizes(q_lens, not packed), [keys] if kv_lens is None else
    group_sizes(kv_lens, is_paged or not packed)]
  lens: given if packed else [(one * len(q))[:len(q)] for one in given]  # one length may stand for all
  sequence: group_of_rows(lens[0], queries)[:, None] if packed else arange(len(q)).view(-1, 1, 1, 1)
  row: (places_in_groups(lens[0], queries) if packed else arange(queries))[:, None]
  column: places_in_groups(lens[1], keys) if packed else arange(keys)
  outside: >-
    (sequence != group_of_rows(lens[1], keys)) | (column < 0) | (row < 0) if packed else (column >=
    tensor(lens[1])[sequence]) | (row >= tensor(lens[0])[sequence])
  ahead: column - row - ((tensor(lens[1]) - tensor(lens[0]))[sequence] if sparse_mode in [3, 4] else 0)
  off_band: (ahead > after) | (ahead < -before)
  marked: >-
    False if mask is None or sparse_mode > 1 else mask[:queries, column] != 0 if packed else (mask[:, None] if
    mask.dim() == 3 else mask)[..., :queries, :keys] != 0
  out: outside | marked | [mask is not None and off_band, False, ahead > 0, ahead > 0, off_band][sparse_mode]
---
define: unpicked_keys(hidden, picks, size)
description: >-
  The keys outside the blocks that each query picks among those that it may see, and whether a kernel reads all of its
  picks. One that is given more picks than there are such blocks reads only the first ones
golden:
  seen: (~hidden).expand(*picks.shape[:3], -1).cumsum(-1)
  blocks: ceil_div(hidden.shape[-1], size)
  table: zeros([*picks.shape[:3], blocks + 1], dtype=bool).scatter(-1, picks.long().clamp(-1, blocks) % (blocks + 1), True)
  are_all_read: (picks >= 0).sum(-1, True) <= ceil_div(seen[..., -1:], size)
  both: (~table.gather(-1, (seen - 1).clamp(min=0) // size), are_all_read)
---
define: >-
  attention_in_layout(query, key, value, layout, heads, kv_heads, scale, *, q_lens=None, kv_lens=None, block_table=None,
  mask=None, sparse_mode=0, before=inf, after=inf, bias=None, shift=None, sink=None, query_rope=None, key_rope=None,
  scales=[None, None], offsets=[None, None], picks=None, pick_size=1)
description: >-
  The result; where it is defined; and, as [B, N, S, 1], the log-sum-exp and where that is defined. A query that sees no
  key has no defined result. `bias` is added before the scale, and `shift` after it. A layout such as BNSD_BSND names
  that of the inputs and that of the result
golden:
  order: layout.split('_')
  q: cat([heads_first(one, order[0], heads) for one in [query, query_rope] if one is not None], -1)
  stored: >-
    [None if one is None else keys_of_sequences(one, order[0], kv_heads or heads, block_table, kv_lens) for one in [key,
    value, key_rope]]
  k: cat([one for one in [dequantised_channels(stored[0], scales[0], offsets[0]), stored[2]] if one is not None], -1)
  v: dequantised_channels(stored[1], scales[1], offsets[1])
  barred: >-
    hidden_keys(q, k, order[0], q_lens, kv_lens, block_table is not None, mask=mask, sparse_mode=sparse_mode,
    before=before, after=after)
  sparse: (False, True) if picks is None else unpicked_keys(barred, heads_first(picks, order[0], 1), pick_size)
  hidden: barred | sparse[0]
  sees: ~hidden.all(-1, True) & sparse[1]
  group: q.shape[1] // k.shape[1]
  scaled: plus(q @ k.repeat_interleave(group, 1).mT, bias) * scale
  scores: plus(scaled, None if shift is None else shift[..., :q.shape[2], :k.shape[2]]).masked_fill(hidden & sees, -inf)
  rivals: scores if sink is None else cat([scores, sink.view(-1, 1, 1).expand(*scores.shape[:3], 1)], -1)
  result: softmax(rivals, -1)[..., :k.shape[2]] @ v.repeat_interleave(group, 1)
  lse: logsumexp(rivals, -1, True)
  parts: (in_layout(result, order[-1]), in_layout(sees.expand(result.shape), order[-1]), lse, sees.expand(lse.shape))
