name: add-whole-blocks
op: libblocks.add(a, b, out, 67)
inputs: {a: [67], b: [67]}
golden: a + b
---
name: copy-whole-blocks
op: libblocks.copy(a, out, 67)
dtype: int32
inputs: {a: [67]}
golden: a
---
name: unmasked-last-block
op: strays.square_past_the_end(x)
dtype: [fp32, fp16]
inputs: {x: [8, 500]}
golden: x.square()
---
name: write-past-a-gradient
op: strays.poke_in_backward(x)
dtype: fp32
inputs: {x: [15]}
golden: 2 * x
grad: [x]
---
name: write-past-zeros
op: strays.double_and_poke(x, 'zeros_like')
dtype: fp32
inputs: {x: [15]}
golden: 2 * x
---
name: write-past-any-tensor-of-its-own
op: strays.poke_after_making(x, how)
matrix: {how: [ones_like, clone, square]}
inputs: {x: [15]}
golden: 2 * x
---
name: unmasked-last-block-in-place
op: strays.double_past_the_end(x)
dtype: [fp32, bf16, int32]
inputs: {x: [15]}
mutates: {x: 2 * x}
---
name: copy-past-a-given-buffer
op: strays.copy_past_the_end(x, y)
dtype: [fp16, int8]
inputs: {x: [15], y: [15]}
mutates: {y: x}
