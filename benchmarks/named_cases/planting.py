"""Plants model-labelled mistakes in fused operators that compute in float32. Each set has a folder of its own.

A kernel's variables have the names of its golden's steps. `store` rounds a step to the case's dtype. A mistake replaces
one text in its kernel's source, and lists the steps that count as right, of which the first holds it. Others are
listed only where the same kind of mistake there gives the same results, as when a factor passes through a product.
"""

import inspect
from functools import cache
from typing import NamedTuple


class Mistake(NamedTuple):
    steps: str
    old: str
    new: str


KERNELS, MISTAKES = {}, {}


def kernel(**mistakes):
    def register(function):
        KERNELS[function.__name__] = function
        MISTAKES[function.__name__] = {name: Mistake(*mistake) for name, mistake in mistakes.items()}
        return function

    return register


@cache
def planted(operator, mistake):
    if mistake == "sound":
        return KERNELS[operator]
    source = inspect.getsource(KERNELS[operator])
    source = source[source.index(f"def {operator}(") :]
    _, old, new = MISTAKES[operator][mistake]
    if source.count(old) != 1:
        raise ValueError(f"{operator} must hold {old!r} exactly once")
    names = {}
    exec(source.replace(old, new), KERNELS[operator].__globals__, names)
    return names[operator]


def run(operator, mistake, *inputs):
    dtype = inputs[0].dtype
    wide = [one.float() if one.is_floating_point() else one for one in inputs]
    results = planted(operator, mistake)(lambda step: step.to(dtype).float(), *wide)
    return tuple(one.to(dtype) for one in results) if isinstance(results, tuple) else results.to(dtype)
