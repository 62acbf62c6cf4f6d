op: x * 1.5
dtype: bf16
inputs: {x: {shape: [2, 3], layout: transposed}}
golden: x
grad: [x]
standard: torch
