name: sound
op: shards.matmul_all_reduce(x, w)
ranks: 2
dtype: [bf16, fp32]
inputs: {x: [33, 64], w: [64, 17]}
golden: cat(ranks.x, 1) @ cat(ranks.w)
---
name: wrong
op: shards.matmul_all_reduce(x, w, fault)
ranks: 2
dtype: fp16
matrix: {fault: [scale, scribble]}
inputs: {x: [33, 64], w: [64, 17]}
golden: sum([a @ b for a, b in zip(ranks.x, ranks.w)])
---
name: known-fault
op: shards.matmul_all_reduce(x, w, 'scale')
ranks: 2
inputs: {x: [33, 64], w: [64, 17]}
golden: {part: x @ w, out: sum(ranks.part)}
xfail: rank 1 scales its result
---
name: hole
op: shards.with_a_hole(x)
ranks: 2
inputs: {x: [100]}
golden: sum(ranks.x)
---
name: kept
op: shards.noting_its_process(x)
ranks: 2
matrix: {n: [100, 101, 102]}
inputs: {x: [n]}
golden: sum(ranks.x)
---
name: replicated
op: shards.summed(x)
ranks: 2
inputs: {x: {shape: [100], replicated: true}}
golden: world_size * x
---
name: not-replicated
op: shards.summed(x)
ranks: 2
inputs: {x: [100]}
golden: world_size * x
---
name: list
op: shards.gathered(x)
ranks: n
let: {n: 2}
inputs: {x: [9]}
golden: ranks.x
---
name: root-only
op: torch.distributed.reduce(x, 0)
ranks: 2
inputs: {x: [100]}
mutates: [x]
golden: sum(ranks.x)
outputs: {x: {ignore: rank != 0}}
---
name: invariant
op: shards.summed(x)
ranks: 2
inputs: {x: [8, 33]}
golden: sum(ranks.x)
batch: {x: 0, out: 0}
invariant: true
repeat: 2
---
name: collective-in-the-golden
op: shards.summed(x)
ranks: 2
inputs: {x: [100]}
golden: shards.reference_with_a_collective(x)
---
name: refused
op: shards.refusing(x)
ranks: 2
inputs: {x: [100]}
raises: unsupported shape
---
name: lost
op: shards.matmul_all_reduce(x, w, fault)
ranks: 2
matrix: {fault: [crash, raise, none]}
inputs: {x: [33, 64], w: [64, 17]}
golden: sum([a @ b for a, b in zip(ranks.x, ranks.w)])
---
name: late
op: shards.matmul_all_reduce(x, w, fault)
ranks: 2
timeout: 1
matrix: {fault: [hang, absent]}
inputs: {x: [33, 64], w: [64, 17]}
golden: sum([a @ b for a, b in zip(ranks.x, ranks.w)])
