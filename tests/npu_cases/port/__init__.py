"""torch_npu's operators on the CPU, written from their pages and kernels. They share nothing with the definitions.

They work in float32, or in float64 where that is the default dtype, and `held` marks what a sound kernel may keep in
the input's dtype.
"""

from . import (
    activation,
    atb_attention,
    attention,
    cache,
    linear_attention,
    matmul,
    mla,
    moe,
    norm,
    quant,
    rotary,
    sampling,
    training,
)
from .mx import *  # noqa: F403  (with torch_npu's numbers for the small floats)

_ATTENTION = (attention, atb_attention, mla, linear_attention, cache, rotary)
for _family in (*_ATTENTION, activation, matmul, moe, norm, quant, sampling, training):
    globals().update({name: value for name, value in vars(_family).items() if callable(value)})
