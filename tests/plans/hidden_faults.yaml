name: exp-overflow
op: hidden_faults.softcap(x, faulty)
matrix: {faulty: [true, false]}
dtype: bf16
inputs: {x: [8, 33]}
golden: tanh(x)
---
name: padding-wins-the-maximum
op: hidden_faults.softmax(x, faulty)
matrix: {faulty: [true, false]}
inputs: {x: [8, 33]}
golden: softmax(x, -1)
---
name: square-overflows
op: hidden_faults.rms_norm(x, faulty)
matrix: {faulty: [true, false]}
dtype: fp16
inputs: {x: [8, 33]}
golden: rms_norm(x, [33], None, 1e-6)
---
name: misplaced-epsilon
op: hidden_faults.misplaced_epsilon(x, faulty)
matrix: {faulty: [true, false]}
dtype: bf16
inputs: {x: [8, 33]}
golden: rms_norm(x, [33], None, 1e-6)
---
name: one-pass-variance
op: hidden_faults.variance(x, faulty)
matrix: {faulty: [true, false]}
inputs: {x: [8, 33]}
golden: x.var(-1, False)
---
name: flush-to-zero
op: hidden_faults.flushing_scale(x, faulty)
matrix: {faulty: [true, false]}
dtype: fp16
inputs: {x: [8, 33]}
golden: x * 512
---
name: inner-stride-only
op: hidden_faults.inner_stride_only(x, faulty)
matrix: {faulty: [true, false]}
inputs: {x: [3, 4, 5]}
golden: x * 2
---
name: offset-ignored
op: hidden_faults.ignores_offset(x, faulty)
matrix: {faulty: [true, false]}
inputs: {x: [33]}
golden: x * 2
---
name: one-index-many-times
op: hidden_faults.embedding_gradient(rows, index, faulty)
matrix: {faulty: [true, false]}
inputs: {rows: [300, 4], index: {shape: [300], dtype: int64, integers: [0, 49]}}
golden: zeros(50, 4).index_add(0, index, rows) / bincount(index, minlength=50).clamp(min=1)[:, None]
---
name: empty-segment
op: hidden_faults.segment_sums(x, lens, faulty)
matrix: {faulty: [true, false]}
inputs: {x: [200], lens: {shape: [3], dtype: int64, values: partition(200)}}
golden: stack([part.sum() for part in x.split(lens.tolist())])
---
name: padding-times-zero
op: hidden_faults.masked_mean(x, 20, faulty)
matrix: {faulty: [true, false]}
inputs: {x: [33]}
golden: x[:20].mean()
---
name: zero-norm
op: hidden_faults.normalise(x, faulty)
matrix: {faulty: [true, false]}
inputs: {x: [8, 33]}
golden: normalize(x, dim=-1)
---
name: strided-upstream
op: hidden_faults.strided_upstream(x, faulty)
matrix: {faulty: [true, false]}
inputs: {x: [8, 33]}
golden: x * 2
grad: [x]
---
name: row-pitch
op: hidden_faults.row_pitch_ignored(x, faulty)
matrix: {faulty: [true, false]}
inputs: {x: [8, 33]}
golden: x * 2
---
name: channels-last
op: hidden_faults.channels_last_as_planes(x, faulty)
matrix: {faulty: [true, false]}
inputs: {x: [2, 3, 4, 5]}
golden: x.amax((2, 3))
---
name: left-padding
op: hidden_faults.masked_logsumexp(x, keep, faulty)
matrix: {faulty: [true, false]}
inputs: {x: [96], keep: {shape: [96], dtype: bool, values: bernoulli(0.8)}}
golden: logsumexp(x[keep], 0).nan_to_num(neginf=nan)
---
name: halves
op: hidden_faults.quantise(x, faulty)
matrix: {faulty: [true, false]}
inputs: {x: [8, 33]}
golden: round(x * 16).clamp(-127, 127).to(int8)
---
name: equal-inputs
op: hidden_faults.distance(a, b, faulty)
matrix: {faulty: [true, false]}
dtype: bf16
inputs: {a: [32, 64], b: [32, 64]}
golden: (a - b).square().sum(-1).sqrt()
