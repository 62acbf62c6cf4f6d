# One real run that has each kind of record which the page explains.
name: rounded
op: (x.float() * 1.1).half()
dtype: fp16
inputs: {x: [16, 16]}
golden: x * 1.1
---
name: wide
op: (x.float() @ w.float() + 1e-5 * noise.float()).half()
dtype: fp16
inputs: {x: [32, 64], w: [64, 32], noise: [32, 32]}
golden: x @ w + 0 * noise
---
name: stepwise
op: silu(a) * b
dtype: fp16
inputs: {a: [32, 64], b: [32, 64]}
golden: a * sigmoid(a) * b
---
name: whole
op: x + x
inputs: {x: {shape: [8, 8], dtype: int32}}
golden: 2 * x
standard: small-value
---
name: untraced
op: x.exp().log().exp()
inputs: {x: [32, 32]}
golden: np.exp(np.asarray(x))
---
name: scaled
op: softmax(q @ k.mT / 7.8, -1) @ v
inputs: {q: [16, 64], k: [16, 64], v: [16, 8]}
golden: {scores: q @ k.mT / 8, out: 'softmax(scores, -1) @ v'}
---
name: narrow
op: a.half().float() @ b.half().float()
inputs: {a: [32, 64], b: [64, 32]}
golden: a @ b
---
name: tied
op: 15 - x.flip(-1).argmax(-1)
inputs: {x: {shape: [32, 16], integers: [0, 3]}}
golden: x.argmax(-1)
---
name: flushed
op: where(x.exp() < 2**-126, 0, x.exp())
inputs: {x: {shape: [64], uniform: [-95, -80]}}
golden: x.exp()
