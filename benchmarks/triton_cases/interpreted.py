"""Makes Triton's interpreter compute as a card would, and edits the text of kernels as it reads them.

Import this before any kernel. Sums and products are NumPy's, so there is no TF32 and no card's order of addition.
"""

import ast
import contextlib
import os
import warnings

os.environ["TRITON_INTERPRET"] = "1"

import numpy as np
import torch
import triton.language as tl
from triton.language.extra import libdevice
from triton.runtime import autotuner, interpreter
from triton.runtime.interpreter import InterpreterBuilder, TensorHandle


def widened(value):
    """The interpreter holds bf16 as integer codes, and would do arithmetic on those."""
    if not isinstance(value, TensorHandle) or value.dtype.scalar != tl.bfloat16:
        return value
    return TensorHandle((value.data.astype(np.uint32) << 16).view(np.float32), tl.float32)


def narrowed(handle):
    rounded = torch.from_numpy(np.array(handle.data, dtype=np.float32)).bfloat16()
    return TensorHandle(rounded.view(torch.uint16).numpy(), tl.bfloat16)


def arithmetic(original):
    def method(self, first, *rest):
        result = original(self, widened(first), *map(widened, rest))
        if result.data.dtype == np.bool_:
            return TensorHandle(result.data, tl.int1)
        return narrowed(result) if first.dtype.scalar == tl.bfloat16 else result

    return method


def cast(original):
    def method(self, source, target, *_):
        return narrowed(widened(source)) if target.scalar == tl.bfloat16 else original(self, widened(source), target)

    return method


def product(original):
    return lambda self, *operands: original(self, *map(widened, operands))


def atomic(original):
    def method(self, operation, pointers, value, mask, *rest):
        if value.dtype.scalar != tl.bfloat16:
            return original(self, operation, pointers, value, mask, *rest)
        if "ADD" not in str(operation) or pointers.data.size > 1:
            raise NotImplementedError("the only atomic operation in bf16 is the addition of one value")
        codes = interpreter._interpreter.load(pointers.data, mask.data, value.data, np.dtype(np.uint16))
        before = TensorHandle(codes, tl.bfloat16)
        interpreter._interpreter.store(pointers.data, self.binary_op(before, value, np.add).data, mask.data)
        return before

    return method


def reduction(original):
    def converted(tensor, convert):
        handle = convert(tensor.handle)
        return tl.tensor(handle, tl.block_type(handle.dtype, tensor.shape) if tensor.type.is_block() else handle.dtype)

    def method(self, operands):
        if len(operands) > 1 or operands[0].dtype != tl.bfloat16:
            return original(self, operands)
        result = original(self, (converted(operands[0], widened),))
        return converted(result, narrowed) if isinstance(result, tl.tensor) else [converted(result[0], narrowed)]

    return method


def argument(original):
    """A card takes a Python float as a float32 scalar."""

    def convert(value):
        if isinstance(value, float):
            return tl.tensor(TensorHandle(np.array([value], np.float32), tl.float32), tl.float32)
        return original(value)

    return convert


def visit_loop(self, loop):
    """A loop's index is a tensor on a card, and the interpreter makes one of whatever is assigned."""
    if isinstance(loop.target, ast.Name) and ast.unparse(loop.iter).split("(")[0] in ("range", "tl.range"):
        loop.body[:0] = ast.parse(f"{loop.target.id} = {loop.target.id}").body
    return self.generic_visit(loop)


def library(function):
    def call(x):
        values = function(x.handle.data.astype(np.float64)).astype(x.handle.data.dtype)
        return tl.tensor(TensorHandle(values, x.handle.dtype), x.type)

    return call


def first_config(original):
    return lambda self, arguments: original(self, arguments)[:1]


def edited(original):
    return lambda self, lines: original(self, lines).replace(*current_edit)


current_edit = ["", ""]


def edit_kernels(old="", new=""):
    """From now on, replace this text in every kernel that runs. With no arguments, kernels run as they are written."""
    if current_edit != [old, new]:
        current_edit[:] = old, new
        interpreter.InterpretedFunction.rewritten_fn.clear()


for owner, name, wrap in [
    (InterpreterBuilder, "binary_op", arithmetic),
    (InterpreterBuilder, "unary_op", arithmetic),
    (InterpreterBuilder, "cast_impl", cast),
    (InterpreterBuilder, "create_dot", product),
    (InterpreterBuilder, "create_atomic_rmw", atomic),
    (interpreter.ReduceOps, "apply_impl", reduction),
    (interpreter.ScanOps, "apply_impl", reduction),
    (interpreter, "_implicit_cvt", argument),
    (interpreter.FunctionRewriter, "_prepare_source", edited),
    (autotuner.Autotuner, "prune_configs", first_config),
]:
    setattr(owner, name, wrap(getattr(owner, name)))
InterpreterBuilder.create_fp_to_fp = InterpreterBuilder.cast_impl
InterpreterBuilder.get_bf16 = lambda self, value: narrowed(TensorHandle(np.array([value]), tl.float64))
interpreter.ASTTransformer.visit_For = visit_loop
object.__setattr__(interpreter.interpreter_builder.options, "sanitize_overflow", False)
autotuner.Autotuner._bench = lambda *args, **kwargs: [0.0] * 3
autotuner.Autotuner.check_disk_cache = lambda self, key, configs, benchmark: benchmark()
for name in ("tanh", "exp", "exp2", "log", "log1p", "expm1"):
    setattr(libdevice, name, library(getattr(np, name)))
libdevice.rsqrt = library(lambda x: x**-0.5)

# The packages ask for these on any device.
torch.cpu.device = lambda index: contextlib.nullcontext()
torch.hip = torch.cuda
warnings.simplefilter("ignore")
np.seterr(all="ignore")
