"""Lists the rule for each aten call, by name. To cover another call, add its name to a row, or add a row.

A call that is not here is treated as a library function if torch tags it pointwise. Any other is decomposed, by
`decompositions` or by torch; failing that it is sampled, and the record names it.

A rule takes an `AtenCall` and returns the variance of each result's error; `arithmetic` explains the terms.
"""

from runner.noise import algebra, moves, pointwise, products, resizing, softmax, sums
from runner.noise.call import Rule
from runner.noise.decompositions import LINEAR_RESIZING


def exact(call: object) -> None:
    """Covers a call whose result does not depend on its operands' values, or only on whether they are finite."""


_ROWS: list[tuple[Rule, str]] = [
    (
        exact,
        """empty empty_like empty_strided eye full full_like new_empty new_empty_strided new_full
        new_ones new_zeros ones ones_like scalar_tensor zeros zeros_like zero isnan isinf isposinf isneginf nonzero
        tril_indices triu_indices""",
    ),
    (
        moves.move,
        """cat stack clone repeat flip roll rot90 tril triu index _unsafe_index index_select gather take embedding
        where masked_fill masked_select masked_scatter index_fill index_copy fill constant_pad_nd reflection_pad1d
        reflection_pad2d reflection_pad3d replication_pad1d replication_pad2d replication_pad3d im2col
        select_scatter slice_scatter diagonal_scatter as_strided_scatter select_backward slice_backward
        diagonal_backward diag_embed pixel_shuffle pixel_unshuffle channel_shuffle upsample_nearest1d
        upsample_nearest2d upsample_nearest3d _upsample_nearest_exact1d _upsample_nearest_exact2d
        _upsample_nearest_exact3d max_unpool2d max_unpool3d lift_fresh_copy""",
    ),
    (
        moves.ordered,
        """amax amin aminmax max min argmax argmin sort topk kthvalue median nanmedian cummax cummin
        max_pool2d_with_indices max_pool3d_with_indices adaptive_max_pool2d adaptive_max_pool3d""",
    ),
    (
        sums.summed,
        """sum cumsum trace index_add scatter_add scatter index_put _unsafe_index_put _index_put_impl put col2im
        embedding_dense_backward unfold_backward reflection_pad1d_backward reflection_pad2d_backward
        reflection_pad3d_backward replication_pad1d_backward replication_pad2d_backward replication_pad3d_backward
        upsample_nearest1d_backward upsample_nearest2d_backward upsample_nearest3d_backward
        _upsample_nearest_exact1d_backward _upsample_nearest_exact2d_backward _upsample_nearest_exact3d_backward
        max_pool2d_with_indices_backward max_pool3d_with_indices_backward adaptive_max_pool2d_backward
        adaptive_max_pool3d_backward""",
    ),
    (
        sums.weighted,
        """avg_pool2d avg_pool3d _adaptive_avg_pool2d _adaptive_avg_pool3d avg_pool2d_backward avg_pool3d_backward
        _adaptive_avg_pool2d_backward _adaptive_avg_pool3d_backward upsample_linear1d_backward
        upsample_bilinear2d_backward upsample_trilinear3d_backward""",
    ),
    (products.matrix_product, "mm bmm mv dot vdot"),
    (sums.bags, "_embedding_bag _embedding_bag_forward_only"),
    (products.convolution, "convolution"),
    (products.convolution_backward, "convolution_backward"),
    (products.running_product, "prod cumprod"),
    (softmax.softmax, "_softmax _safe_softmax _log_softmax"),
    (pointwise.evenly_spaced, "arange linspace"),
    (algebra.add, "add sub rsub"),
    (algebra.multiply, "mul"),
    (algebra.divide, "div"),
    (algebra.power, "pow"),
    (pointwise.remainder, "remainder fmod"),
    (pointwise.cast, "_to_copy"),
    (pointwise.unchanged, "neg abs conj_physical _conj_physical nan_to_num"),
    (pointwise.selecting, "relu maximum minimum fmax fmin clamp clamp_min clamp_max hardtanh"),
    (pointwise.to_whole, "floor ceil round trunc"),
    (pointwise.comparison, "eq ne lt le gt ge"),
    (
        pointwise.piecewise,
        """sign signbit frac copysign heaviside nextafter threshold hardshrink threshold_backward hardtanh_backward
        hardshrink_backward softshrink_backward complex frexp""",
    ),
    (pointwise.near_one, "tanh sigmoid erf erfc expm1 log1p softplus elu celu sinh asinh atanh log_sigmoid_forward"),
    (pointwise.gated, "gelu gelu_backward silu silu_backward mish mish_backward"),
    (
        pointwise.jumping,
        """leaky_relu leaky_relu_backward elu_backward hardswish_backward hardsigmoid_backward softshrink
        _prelu_kernel sgn""",
    ),
    (pointwise.series, "i0 special_i0e special_i1 special_i1e special_modified_bessel_i0 special_modified_bessel_i1"),
    (pointwise.library, "softplus_backward log_sigmoid_backward hardswish hardsigmoid polar"),
]

RULES: dict[str, Rule] = {name: rule for rule, names in _ROWS for name in names.split()}
RULES |= {name: pointwise.with_slope(slope) for name, slope in pointwise.SLOPES.items()}
MOVING = frozenset(name for name, rule in RULES.items() if rule in (moves.move, pointwise.cast, pointwise.unchanged))
ROUNDING_NOTHING = MOVING | {
    name
    for name, rule in RULES.items()
    if rule
    in (exact, moves.ordered, pointwise.selecting, pointwise.comparison, pointwise.piecewise, pointwise.to_whole)
}

_RESIZING = """upsample_linear1d_backward upsample_bilinear2d_backward upsample_trilinear3d_backward
upsample_bicubic2d_backward _upsample_bilinear2d_aa _upsample_bilinear2d_aa_backward _upsample_bicubic2d_aa
_upsample_bicubic2d_aa_backward _upsample_lanczos2d_aa _upsample_lanczos2d_aa_backward"""
# These give what a call gains beside the noise of its rule or its steps. They see only its arguments.
BESIDE_STEPS: dict[str, Rule] = {
    "_softmax_backward_data": softmax.from_stored_result,
    **dict.fromkeys(_RESIZING.split(), resizing.of_coordinates),
    **dict.fromkeys(LINEAR_RESIZING, resizing.of_corners),
    **dict.fromkeys(resizing.NEAREST, resizing.of_nearest),
}
