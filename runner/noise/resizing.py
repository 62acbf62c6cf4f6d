"""What a call that resizes an image gains from rounding its coordinates, where no decomposition spells those out."""

from runner.noise.arithmetic import Variance, finite, square
from runner.noise.call import Call

_ROUNDINGS = 3  # of a coordinate: its scale, the product, and the shift by half a pixel


def of_coordinates(call: Call) -> Variance:
    """An error in a coordinate changes each weight by as much, however small the weight is."""
    data = call.args[0]
    if not data.is_floating_point() or not data.numel():
        return None
    squares = finite(square(data))
    nearby = call.replacing(data, squares).abs()
    source = nearby if call.name.endswith("_backward") else data
    each = _ROUNDINGS * call.arithmetic.rounding(squares.new_tensor(source.shape[2:])).sum()
    variance: Variance = (nearby + squares.mean(list(range(2, data.dim())), True)) * each
    return variance
