import json

import pytest
from imported import documents, statuses, with_each_part_replaced


def tensor(name="", dtype="fp16", shape=(3, 5), values=(-4, 4), **more):
    return {"name": name, "type": "tensor", "dtype": dtype, "shape": shape, "range_values": values, **more}


def attr(name, dtype, values, kind="attr"):
    return {"name": name, "type": kind, "dtype": dtype, "shape": None, "range_values": values}


def case(name, *inputs, **more):
    return {"name": name, "aclnn_name": "Op", "api_type": "function", "inputs": inputs, **more}


@pytest.fixture
def atk(convert):
    def atk(cases, *flags, name="atk.json"):
        return convert(json.dumps([{"id": index} | one for index, one in enumerate(cases)]), *flags, name=name)

    return atk


def test_rows_that_differ_in_values_share_a_template(atk):
    cases = [
        case("torch.add", tensor(dtype=dtype, shape=[n]), tensor(dtype=dtype, shape=[n]), attr("alpha", "fp32", n))
        for n, dtype in ((2, "fp16"), (3, "bf16"))
    ]
    drawn = {"shape": "input_shape", "uniform": [-4, 4]}
    assert documents(atk(cases).out) == [
        {
            "name": "Op",
            "op": "torch.add(input, other, alpha=alpha)",
            "inputs": {"input": drawn, "other": drawn},
            "matrix": {
                "case": [
                    {"case": 0, "dtype": "fp16", "input_shape": [2], "alpha": 2.0},
                    {"case": 1, "dtype": "bf16", "input_shape": [3], "alpha": 3.0},
                ]
            },
        }
    ]


@pytest.mark.parametrize(
    ("dtype", "values", "drawn"),
    [
        ("int8", [-500, 5], {"integers": [-128, 5]}),
        ("bool", [True, False], {"integers": [0, 1]}),
        ("fp32", ["nan"], {"values": "nan"}),
        ("fp32", "-inf", {"values": "-inf"}),
        ("fp32", ["-inf", "inf"], {"values": "where(bernoulli(), inf, -inf)"}),
        ("int16", 3, {"integers": [3, 3]}),
        ("fp32", {"name": "nd", "mean": [2, 2], "std": [3, 3]}, {"normal": [2, 3]}),
        ("fp32", "default", {}),
    ],
)
def test_a_tensors_range(atk, dtype, values, drawn):
    [document] = documents(atk([case("torch.neg", tensor(dtype=dtype, values=values))]).out)
    assert {key: value for key, value in document["inputs"]["input"].items() if key not in ("shape", "dtype")} == drawn


def test_every_kind_of_argument_runs(atk, run_cases):
    lists = [[tensor(shape=[n, 2]) | {"type": "tensors"} for n in sizes] for sizes in ([1, 2], [3, 4, 5])]
    cases = [
        *(case("torch.cat", members, attr("dim", "int", [0])) for members in lists),
        case("torch.amax", tensor("input"), [attr("dim", "int", n, "attr_tuple") for n in (0, 1)]),
        case("torch.pow", attr("", "fp32", [1, 3], "scalar"), tensor(), attr("format", "non_param", "ND")),
        case("torch.sum", tensor(), attr("dim", "int64_t", [-1, 1]), attr("dtype", "torch_dtype", ["float32"])),
        case("torch.nan_to_num", tensor(values="nan"), attr("nan", "double", 2)),
        case("torch.nn.functional.gelu", tensor(), attr("approximate", "string", ["none", "tanh"])),
        case("torch.nn.functional.linear", tensor(), tensor(), tensor(values=[None], required=False)),
        case("torch.nn.functional.relu", tensor(), attr("inplace", "attr_bool", True)),
        case("torch.Tensor.mul_", tensor(), attr("", "int8", 2, "scalar"), standard={"acc": "md5"}),
        case("torch.sin", tensor(dtype="int32")),
        case("torch.tanh", tensor(dtype="fp32", backward=True), backward=True),
        case("torch.dot", tensor(), tensor(), expected_error_msg="1D tensors expected, but"),
    ]
    done = atk(cases)
    assert done.code == 0, done.err
    records = run_cases(done.out)
    assert [(record["id"], record["message"]) for record in records if record["status"] != "pass"] == []
    assert len(records) == len(cases) == len(documents(done.out)) + 1
    assert [output["name"] for output in records[-2]["outputs"]] == ["out", "grad.input"]
    assert "'format' is for ATK itself" in done.err
    assert done.out == atk(cases).out


EXECUTOR = case("torch.sub", tensor("self"), tensor("other"), attr("alpha", "fp32", -2, "scalar"), api_type="mine")


def test_an_executor_is_never_taken_for_the_call_that_it_is_named_after(atk):
    done = atk([EXECUTOR] * 3)
    assert done.code == 2
    assert "atk.json: item 1: case 0 is not converted: its golden is the Python executor 'mine'" in done.err
    assert "(the row's arguments: self, other, alpha) (also items 2-3)" in done.err
    assert "not converted, no golden: 3 rows" in done.err


def test_the_user_gives_the_golden_or_defines_it(atk, write):
    [given] = documents(atk([EXECUTOR], "--golden", "{name}").out)
    assert given["op"] == "aclnn.Op(self, other, -2.0, out)"
    assert given["golden"] == "torch.sub(self, other, alpha=-2.0)"
    write("goldens/op.yaml", "define: aclnn.Op(self, other, alpha, out)\ngolden: other - alpha * self")
    [defined] = documents(atk([EXECUTOR]).out)
    assert "golden" not in defined


def test_a_header_above_the_file_gives_the_outputs(atk, write):
    declared = "const aclTensor* x, aclTensor* values, aclTensor* places, uint64_t* size, aclOpExecutor** executor"
    write("op/op_api/aclnn_op.h", f"aclnnStatus aclnnOpGetWorkspaceSize({declared});")
    done = atk([case("torch.sort", tensor())], "--op", "aclnn", name="op/tests/st/aclnnOp/atk.json")
    [document] = documents(done.out)
    assert (document["op"], document["outputs"]) == ("aclnn.Op(input, out0, out1)", ["out0", "out1"])
    assert document["golden"] == "torch.sort(input)"


def test_a_header_orders_the_arguments_by_name_around_an_output(atk, write):
    declared = "aclTensor* x, int64_t dim, aclTensor* y, aclTensorList* out, int mode, uint64_t* n, aclOpExecutor** e"
    write("op/op_api/aclnn_op.h", f"aclnnStatus aclnnOpGetWorkspaceSize({declared});")
    named = [tensor("x", format="ND"), tensor("y"), attr("dim", "int", 1), attr("mode", "int", 2)]
    cases = [case("", *inputs, api_type="mine") for inputs in (named, [one | {"name": ""} for one in named])]
    done = atk(cases, "--golden", "x", name="op/tests/st/aclnnOp/atk.json")
    assert [document["op"] for document in documents(done.out)] == ["aclnn.Op(x, 1, y, out, 2)"]
    assert "case 1 is not converted: aclnnOp takes x, dim, y, out, mode" in done.err


def test_an_expression_sees_the_rows_arguments(atk, run_cases):
    def outcome(golden):
        return statuses(run_cases(atk([EXECUTOR], "--op", "{name}", "--golden", golden).out))

    assert outcome("self + alpha ** 2 * other / 2") == ["pass"]
    assert outcome("other - alpha * self") == ["fail"]


def test_text_stays_text_in_a_table(atk):
    words = ["a, b: #c", "Null", "1e3", "no", "行\n'\"", "\x85\0", "float16", "inf"]
    done = atk([case("torch.einsum", attr("", "string", word), tensor(), note=word) for word in words])
    found = documents(done.out)
    in_table = [row["equation"] for document in found for row in document.get("matrix", {}).get("case", ())]
    in_calls = [document["op"] for document in found if "matrix" not in document]
    assert all(word in in_table or f"torch.einsum({word!r}, tensors)" in in_calls for word in words), done.out


def test_no_field_ends_in_a_traceback_or_an_invalid_case(convert, cli):
    normal = {"name": "nd", "mean": [0, 1], "std": 1}
    inputs = [tensor("input", values=normal, format=["ND"]), [attr("dim", "int", [0, 1], "attrs")]]
    whole = json.loads(json.dumps(case("torch.sum", *inputs, id=0, standard={"acc": {"bm": {"max_re_ratio": 2}}})))
    cases = list(with_each_part_replaced(whole, [None, -1, 1e400, 10**400, "\0x\0", [], [[]], {}]))
    assert f" of {len(cases):,} rows" in convert(json.dumps(cases), "-o", "out.yaml", name="atk.json").err
    assert cli("check", "out.yaml").code == 0


def test_broken_json_is_named_with_its_line(convert):
    done = convert('[\n{"name": "torch.abs",\n"inputs": [}]', name="atk.json")
    assert (done.code, "atk.json:3: not valid JSON" in done.err) == (2, True)


def upsampling(api):
    """A row that lists both the function's arguments and the operator's, for an executor to sort."""
    sizes = [[attr(name, "int", 6, "attrs")] for name in ("outputSize_int", "size")]
    inputs = [tensor("input", shape=[1, 2, 4], backward=True), *sizes, attr("mode", "string", "linear")]
    inputs.append(attr("format", "string", "NCL"))
    return case("torch.nn.functional.interpolate", *inputs, api_type="mine", aclnn_name=api)


@pytest.mark.parametrize("flags", [(), ("--golden", "{name}")])
def test_a_row_with_arguments_for_its_executor_tests_the_torch_call_and_says_so(atk, run_cases, flags):
    done = atk([upsampling("Up"), upsampling("UpBackward")], *flags)
    forward, backward = documents(done.out)
    assert forward["name"].startswith("Up-via-torch")
    assert forward["op"] == "torch.nn.functional.interpolate(input, size=[6], mode='linear')"
    assert ("grad" in forward, backward["grad"]) == (False, ["input"])
    assert "no parameter for: outputSize_int, format" in done.err
    assert statuses(run_cases(done.out)) == ["pass", "pass"]


def test_a_golden_of_the_users_own_is_for_the_aclnn_operator(atk):
    assert documents(atk([upsampling("Up")], "--golden", "input").out)[0]["op"].startswith("aclnn.Up(")


def test_only_a_flag_that_works_is_advised(atk):
    def refusal(name, *inputs):
        return atk([case(name, *inputs, api_type="mine")]).err

    assert "give --golden '{name}'" in refusal("torch.abs", tensor())
    assert "--op '{name}', give --golden, or" in refusal("torch.ops.aten.abs", tensor())
    assert "{name}" not in refusal("torch.mm", tensor(), tensor())
    assert (
        "torch.mm cannot take this row" in atk([case("", tensor(), tensor(), api_type="x")], "--golden", "torch.mm").err
    )


def test_what_a_function_overwrites_is_found(atk, run_cases):
    each = tensor(dtype="fp32", shape=[5], values=[1, 2])
    norm = [tensor(dtype="fp32"), each, each, each, each, attr("training", "attr_bool", True)]
    relu = [tensor(backward=True), attr("inplace", "attr_bool", True)]
    done = atk([case("torch.nn.functional.batch_norm", *norm), case("torch.nn.functional.relu", *relu, backward=True)])
    found = [(document["mutates"], document.get("grad")) for document in documents(done.out)]
    assert found == [(["running_mean", "running_var"], None), (["input"], ["input"])]
    assert statuses(run_cases(done.out)) == ["pass", "pass"]


def test_a_golden_is_tried_on_the_wide_inputs_that_it_will_get(atk):
    mixed = case("torch.mm", tensor(), tensor(dtype="fp32", shape=[5, 2]), api_type="mine")
    assert documents(atk([mixed], "--golden", "{name}").out)[0]["golden"] == "torch.mm(input, mat2)"
