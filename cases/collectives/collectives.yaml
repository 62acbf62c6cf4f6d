# yaml-language-server: $schema=../../schemas/case.schema.json
name: all-reduce
op: torch.distributed.all_reduce(x)
ranks: [2, 4]
dtype: [fp16, bf16, fp32, int32]
matrix: {n: [3, 4099]}  # fewer elements than ranks, and a count that no chunk divides
inputs: {x: [n]}
mutates: [x]
golden: sum(ranks.x)
xfail:
  reason: Gloo's all-reduce ignores a tensor's strides, and so overwrites the memory between its elements
  when: device == 'cpu' and variant == 'x-strided'
---
name: all-reduce-max
op: torch.distributed.all_reduce(x, torch.distributed.ReduceOp.MAX)
ranks: [2, 4]
dtype: [bf16, fp32]
inputs: {x: [33, 17]}
mutates: [x]
golden: stack(ranks.x).amax(0)
xfail:
  reason: Gloo's all-reduce ignores a tensor's strides, and so overwrites the memory between its elements
  when: device == 'cpu' and variant in ('x-strided', 'x-pitched', 'x-far')
---
name: all-gather
op:
  rows: x.new_empty([world_size * len(x), x.shape[1]])
  call: torch.distributed.all_gather_into_tensor(rows, x)
  result: rows
ranks: [2, 4]
dtype: [fp16, fp32, int8]
inputs: {x: [5, 33]}
golden: cat(ranks.x)
---
name: reduce-scatter
op:
  share: x.new_empty([len(x) // world_size, x.shape[1]])
  call: torch.distributed.reduce_scatter_tensor(share, x)
  result: share
ranks: [2, 4]
dtype: [fp16, bf16, fp32]
let: {M: 5}
inputs: {x: [world_size * M, 33]}
golden: sum(ranks.x).chunk(world_size)[rank]
---
name: all-to-all
op:
  received: empty_like(x)
  call: torch.distributed.all_to_all_single(received, x)
  result: received
ranks: [2, 4]
dtype: [fp16, fp32, int32]
let: {M: 3}
inputs: {x: [world_size * M, 33]}
golden: cat([theirs.chunk(world_size)[rank] for theirs in ranks.x])
---
name: all-to-all-uneven
description: Each rank sends its own number of rows to each other one, as tokens go to experts. Some get none
op:
  received: x.new_empty([sum(arriving), x.shape[1]])
  call: torch.distributed.all_to_all_single(received, x, arriving, leaving)
  result: received
ranks: [2, 4]
dtype: bf16
let:
  counts: "[[(2 * sender + receiver) % 5 for receiver in range(world_size)] for sender in range(world_size)]"
  leaving: counts[rank]
  arriving: "[row[rank] for row in counts]"
inputs: {x: [sum(leaving), 33]}
golden: cat([theirs.split(row)[rank] for theirs, row in zip(ranks.x, counts)])
