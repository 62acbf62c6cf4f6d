import pytest

from runner.expr.allowlist import Place, Refused
from runner.expr.parse import Scope, parse


def checked(text, place):
    return parse(text, Scope(place, frozenset({"x"}), frozenset({"mine"})))


@pytest.mark.parametrize("place", Place)
@pytest.mark.parametrize(
    ("text", "word"),
    [
        ("lambda: x", "lambda"),
        ("(y := x)", ":="),
        ("f'{x}'", "f-string"),
        ("{'a': x}", "mapping"),
        ("{x}", "not allowed"),
        ("import os", "not an expression"),
        ("x; x", "not an expression"),
        ("x) + (x", "not an expression"),
        ("(yield x)", "not allowed"),
        ("x.sum(**x)", r"\*\*"),
        ("[0 for x[0] in x]", "plain names"),
        ("'%9d' % 1", "format"),
        ("x.__class__", "'_'"),
        ("x.sum()._base", "'_'"),
        ("torch._C", "'_'"),
        ("mine.__loader__(x)", "'_'"),
        ("__import__('os')", "'_'"),
        ("[_ for _ in x]", "'_'"),
        ("open('a')", "unknown function"),
        ("eval('1')", "unknown function"),
        ("getattr(x, 'T')", "unknown function"),
        ("os.getcwd()", "--import os"),
        ("torch", "unknown name"),
        ("torch.save(x, 'a')", "cannot reach files"),
        ("torch.load('a')", "cannot reach files"),
        ("torch.from_file('a')", "cannot reach files"),
        ("torch.hub.list('a')", "cannot reach files"),
        ("torch.os.getcwd()", "cannot reach files"),
        ("np.load('a')", "cannot reach files"),
        ("np.memmap('a')", "not a function"),
        ("torch.ops.aten.save(x, 'a')", "no files"),
        ("torch.ops.aten.from_file.default('a')", "no files"),
        ("torch.ops.load_library('a')", "no files"),
        ("torch_npu.npu.set_device(0)", "no files"),
        ("torch_npu.npu_gelu.op(x)", "no files"),
        ("torch_npu.npu_dump.out(x)", "no files"),
        ("x.tofile('a')", "not a tensor method"),
        ("x.untyped_storage()", "not a tensor method"),
        ("'{0.T}'.format(x)", "not a tensor method"),
        ("torch.set_default_dtype(fp16)", "not a function"),
        ("torch.manual_seed(0)", "not a function"),
        ("np.random.rand(3)", "random"),
        ("sofmax(x, 0)", "'softmax'"),
        ("torch.gelu(x)", "torch.nn.functional.gelu"),
        ("x.sofmax(0)", "'softmax'"),
        ("math.gamma(2)", "math has sqrt"),
        ("x * threshold", "not defined by this case"),
        ("[mean, 1]", "not defined by this case"),
        ("norm.sum()", "not defined by this case"),
        ("(x > 0).all", "call it"),
        ("x.abs.sum()", "call it"),
        ("x(1)", "hides the function"),
        ("got.out", "only by golden steps"),
        (" ", "empty"),
    ],
)
def test_refused_everywhere(text, word, place):
    with pytest.raises(Refused, match=word):
        checked(text, place)


@pytest.mark.parametrize(
    ("text", "places"),
    [
        ("torch_npu.npu_gelu(x)", {Place.OP}),
        ("torch.ops.aten.add.Tensor(x, x)", {Place.OP}),
        ("x.add_(1)", {Place.OP}),
        ("relu_(x)", {Place.OP}),
        ("torch.Tensor.add_(x, 1)", {Place.OP}),
        ("add(x, 1, out=x)", {Place.OP}),
        ("relu(x, inplace=True)", {Place.OP}),
        ("x.numpy()", {Place.OP}),
        ("empty_like(x)", {Place.OP}),
        ("randn(3)", {Place.OP}),
        ("torch.rand_like(x)", {Place.OP}),
        ("F.dropout(x)", {Place.OP}),
        ("x.uniform_()", {Place.OP}),
        ("torch.ops.aten.randn([3])", {Place.OP}),
        ("mine.kernel(x)", {Place.OP, Place.GOLDEN, Place.VALUES}),
        ("normal(0, 1)", {Place.OP, Place.VALUES}),
        ("partition(9)", {Place.VALUES}),
        ("softmax(x, -1) @ np.pi", set(Place)),
    ],
)
def test_allowed_only_in_its_places(text, places):
    for place in Place:
        if place in places:
            assert checked(text, place).text == text
        else:
            with pytest.raises(Refused, match=r"`op`|`values`"):
                checked(text, place)


def test_a_loop_variable_ends_with_its_comprehension():
    with pytest.raises(Refused, match="'t' is not defined"):
        checked("[t for t in x] + t", Place.GOLDEN)
