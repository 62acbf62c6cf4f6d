"""The NPU adapter on the real torch_npu wheel, over the pretend CANN, where only copies, casts and fills work.

Each machine is one process that runs several commands, because importing torch and torch_npu takes seconds.
"""

import importlib.metadata
import json
import os
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest
from pretend_cann.build import HERE, build

from runner.check.npu_schemas import listed_schemas
from runner.devices import npu
from runner.devices.base import CPU
from runner.load.definitions import bundled_definitions
from runner.tensors.torch_bridge import torch
from runner.tensors.torch_functions import HOST

WHEEL = os.environ.get("RUNNER_TEST_TORCH_NPU")
pytestmark = pytest.mark.skipif(not WHEEL, reason="RUNNER_TEST_TORCH_NPU does not name an unpacked torch_npu wheel")

COPY = "op: x.clone()\ninputs: {x: [4]}\n"
COMPILED = "mode: compile\ncompile: {backend: aot_eager}\n"
MATMUL = "op: probes.cube_math_type(a @ b)\ninputs: {a: [8, 64], b: [64, 8]}\n"
CONV = "op: probes.cube_math_type(conv2d(x, w))\ninputs: {x: [1, 8, 4, 4], w: [4, 8, 3, 3]}\n"
HF32 = "switches: {hf32: true}\n"
PASSING = {
    "copy": COPY,
    "gradient": "op: x.clone()\ninputs: {x: [64]}\ngrad: [x]",
    "aclnn": "op: aclnn.InplaceCopy(out, x.clone().T)\ninputs: {x: [5, 7]}\ngolden: x.T",
    "schemas": "op: probes.write_schemas(x)\ninputs: {x: [4]}\ngolden: x",
    "has-the-parameter": COPY + "requires: {functions: torch_npu.npu_swiglu.dim}",
    "factory": "op: ones(4)",
    "fp64": COPY + "dtype: fp64",
    "matmul": MATMUL + "golden: tensor(0)\nallow: {vacuous: 0 is the code of the mode}",
    "matmul-hf32": MATMUL + HF32 + "golden: tensor(3)",
    "conv": CONV + "golden: tensor(0)\nallow: {vacuous: 0 is the code of the mode}",
    "conv-hf32": CONV + HF32 + "golden: tensor(3)",
    "nz-copy": "op: x.clone()\ndtype: fp16\ninputs: {x: {shape: [17, 33], format: FRACTAL_NZ}}",
    "this-chip": COPY + "requires: {soc: Ascend910B}\nskip: {reason: old, when: cann_version < '8.2'}",
    "wrong-argument": "op: torch_npu.npu_rms_norm(x)\ninputs: {x: [4, 4]}\nraises: missing value",
    "array-written": COMPILED + "op: setitem(x, slice(2), y)\nmutates: [x]\n"
    "inputs: {x: {shape: [4], as: numpy}, y: {shape: [2], as: numpy}}",
}
SEEN = {  # strides, offset, format, JIT
    "strided": ("layout: strided", "", [12, 2, 0, 2, 0]),
    "offset": ("layout: offset", "", [6, 1, 3, 2, 0]),
    "broadcast": ("layout: {strides: [0, 1]}", "", [0, 1, 0, 2, 0]),
    "nz": ("format: FRACTAL_NZ, layout: transposed", "", [1, 4, 0, 29, 0]),
    "jit": ("layout: contiguous", "switches: {jit_compile: true}", [6, 1, 0, 2, 1]),
    "jit-is-off-again": ("layout: contiguous", "", [6, 1, 0, 2, 0]),
}
for name, (keys, more, seen) in SEEN.items():
    PASSING[name] = f"op: probes.describe(x)\ninputs: {{x: {{shape: [4, 6], {keys}}}}}\ngolden: tensor({seen})\n{more}"

NZ_VIEWS = {  # of a tensor in FRACTAL_NZ: its keys, the view, and the shape of its storage
    "transposed": ("shape: [17, 70]", "w.T", [5, 2, 16, 16]),
    "layout": ("shape: [17, 70], layout: transposed", "w", [2, 5, 16, 16]),
    "item": ("shape: [3, 17, 70], dtype: int8", "w[1]", [3, 3, 2, 16, 32]),
}
for name, (keys, view, stored) in NZ_VIEWS.items():
    PASSING[f"nz-{name}"] = (
        f"op: {{called: 'aclnn.Abs({view}, empty(1))', seen: probes.nz_storage(w)}}\n"
        f"inputs: {{w: {{{keys}, format: FRACTAL_NZ}}}}\ngolden: tensor({stored})"
    )
PASSING["python-caller"] = "op: probes.checks_a_convolution(x)\ninputs: {x: [1]}\ngolden: tensor([0, 3])"

FELL_BACK = "error", "fell back to the CPU"
UNWRITTEN = "fail", "NaN"
NOT_PASSING = {  # the case, its status and words of its message
    "fused": ("op: torch_npu.npu_swiglu(x)\ninputs: {x: [4, 64]}\ngolden: silu(x[:, :32]) * x[:, 32:]", *UNWRITTEN),
    "aclnn-nz": (
        "op: aclnn.Abs(x, out)\ninputs: {x: {shape: [17, 33], format: FRACTAL_NZ}}\ngolden: x.abs()",
        *UNWRITTEN,
    ),
    "no-kernel": ("op: torch.fmin\ninputs: {a: [4], b: [4]}", *FELL_BACK),
    "no-kernel-is-not-the-expected-error": ("op: torch.fmin\ninputs: {a: [4], b: [4]}\nraises: support", *FELL_BACK),
    "own-cpu-path": ("op: torch.logit\nmatrix: {n: [4, 5]}\ninputs: {x: [n]}", *FELL_BACK),
    "own-cpu-path-again": ("op: x.logit()\nsequence: true\nmatrix: {n: [4, 5]}\ninputs: {x: [n]}", *FELL_BACK),
    "gaps": (
        "op: probes.scribble(x)\ninputs: {x: {shape: [4], layout: strided, values: 0}}\ngolden: x",
        "fail",
        "between the strides",
    ),
    "nz-view": (
        "op: torch.neg\ninputs: {x: {shape: [16, 16], format: FRACTAL_NZ, layout: strided}}",
        "error",
        "not FRACTAL_NZ",
    ),
    "saturation-only": (COPY + "switches: {inf_nan: false}", "skip", "saturation"),
    "old-cann": ("op: torch_npu.npu_gelu_quant(x)\ninputs: {x: [4, 4]}\ngolden: x", "skip", "has no aclnnGeluQuant"),
    "old-wheel": (
        COPY + "requires: {functions: torch_npu.npu_swiglu.new}",
        "skip",
        "npu_swiglu.new, which torch_npu 2",
    ),
    "eager-arrays": ("op: a * a\ninputs: {a: {shape: [33], as: numpy}}", "error", "not tested"),
    "other-chip": (COPY + "requires: {soc: Ascend950}", "skip", "Ascend950"),
    "sizes": (
        "op: x * x\nmatrix: {n: [1000, 150000, 300000]}\ninputs: {x: {shape: [n], values: 1}}\nstandard: exact",
        *UNWRITTEN,
    ),
    "arrays": (
        COMPILED + "op: a * a\nmatrix: {form: [numpy, tensor]}\ninputs: {a: {shape: [33], as: form}}",
        *UNWRITTEN,
    ),
    "graph-on-the-host": (COMPILED + "op: np.ones(4, dtype=np.float32) * 2", "error", "ran on the host"),
    "no-torchair": (COPY + "mode: compile\ncompile: {backend: probes.run_eagerly}", "error", "ran it eagerly"),
}

IN_TURN = """
import json, os, sys
from runner.cli import main
for name, variables, flags in json.loads(sys.argv[1]):
    os.environ.update(variables)
    print("command:", name, file=sys.stderr)
    print("code:", main([f"{name}.yaml", "--results", f"{name}.jsonl", *flags]), file=sys.stderr)
"""
HERE_WITH_PROBES = "--in-process", "--import", str(HERE / "probes.py")


def run_in_turn(folder, machine, **commands):
    """Each command is its cases, its flags and the variables to set first. Gives what came of each."""
    for name, (cases, _, _) in commands.items():
        (folder / f"{name}.yaml").write_text("\n---\n".join(f"name: {key}\n{text}" for key, text in cases.items()))
    listed = json.dumps([(name, variables, flags) for name, (_, flags, variables) in commands.items()])
    path = os.pathsep.join([str(Path(WHEEL).resolve()), str(HERE.parents[1])])
    variables = os.environ | machine | {"PYTHONPATH": path, "TORCH_NPU_WARNING_DISABLE": "1"}
    done = subprocess.run(
        [sys.executable, "-c", IN_TURN, listed], cwd=folder, env=variables, capture_output=True, text=True, timeout=600
    )
    assert done.returncode == 0, done.stderr
    outcomes = {}
    for name, said in zip(commands, done.stderr.split("command: ")[1:], strict=True):
        results = folder / f"{name}.jsonl"
        lines = [json.loads(line) for line in results.read_text().splitlines()] if results.exists() else []
        cases = [line for line in lines if line["type"] == "case"]
        code = int(said.rpartition("code: ")[2].split()[0])
        outcomes[name] = SimpleNamespace(code=code, said=said, header=lines[:1], cases=cases)
    return SimpleNamespace(folder=folder, **outcomes)


def named(outcome, name):
    found = [case for case in outcome.cases if case["id"].partition("[")[0] == name]
    assert found, outcome.said
    return found


@pytest.fixture(scope="module")
def cann(tmp_path_factory):
    if any(Path(sys.prefix).glob("conda-meta/pytorch-*")):
        pytest.skip("torch_npu crashes on conda-forge's torch, which has another version of pybind11")
    return build(WHEEL, tmp_path_factory.mktemp("cann"))


@pytest.fixture(scope="module")
def a2(cann, tmp_path_factory):
    cases = PASSING | {name: text for name, (text, _, _) in NOT_PASSING.items()}
    compilers = {name: COPY + f"mode: compile\ncompile: {{backend: {name}}}" for name in ("inductor", "npu")}
    compilers["loaded"] = "op: probes.loaded_compilers(x)\ninputs: {x: [1]}\ngolden: tensor([True, True])"
    return run_in_turn(
        tmp_path_factory.mktemp("a2"),
        cann,
        no_cards=({"one": COPY}, ("--in-process",), {"PRETEND_CARDS": "0"}),
        fifth_card=({"one": COPY}, ("--in-process", "--device", "npu:4"), {"PRETEND_CARDS": "4"}),
        misspelt_package=({"one": COPY}, ("--in-process",), {"ASCEND_CUSTOM_OPP_PATH": "/no/such/package"}),
        main=(cases, HERE_WITH_PROBES, {"ASCEND_CUSTOM_OPP_PATH": ""}),
        compilers=(compilers, HERE_WITH_PROBES, {}),
    )


@pytest.mark.parametrize("name", PASSING)
def test_passes(a2, name):
    assert [(case["status"], case["message"]) for case in named(a2.main, name)] == [("pass", "")]


@pytest.mark.parametrize("name", NOT_PASSING)
def test_does_not_pass(a2, name):
    _, status, words = NOT_PASSING[name]
    for case in named(a2.main, name):
        assert (case["status"], words in case["message"]) == (status, True), case["message"]


def test_a_misspelt_package_stops_the_run(a2):
    assert (a2.misspelt_package.code, a2.misspelt_package.cases) == (2, [])
    assert "ASCEND_CUSTOM_OPP_PATH names '/no/such/package'" in a2.misspelt_package.said


def test_the_chip_and_its_switches_are_recorded(a2):
    environment = a2.main.header[0]["environment"]
    assert [environment[key] for key in ("device", "soc", "cann_version")] == ["npu:0", "Ascend910B3", "8.5.0"]
    off = dict.fromkeys(("hf32", "jit_compile", "internal_format", "deterministic"), False)
    assert environment["switches"] == off | {"inf_nan": True}
    assert named(a2.main, "conv-hf32")[0]["switches"]["hf32"] is True


def test_the_guards_apply_but_for_margins(a2):
    guards = named(a2.main, "copy")[0]["guards"]
    assert (guards["inputs"], guards["unwritten"], guards["bounds"][:7]) == ("ok", "ok", "skipped")


def test_an_unwritten_result_is_seen_in_both_of_the_allocators_pools(a2):
    assert [case["guards"]["unwritten"] for case in named(a2.main, "sizes")] == ["broken"] * 3


@pytest.fixture(scope="module")
def registered(a2):
    """The schemas in the wheel's binaries, by name and overload."""
    schemas = map(torch._C.parse_schema, (a2.folder / "schemas.txt").read_text().splitlines())
    return {(schema.name.partition("::")[2], schema.overload_name): schema for schema in schemas}


def test_check_deep_reads_each_schema_as_the_wheel_registers_it(registered):
    for text in listed_schemas(Path(WHEEL, "torch_npu")):
        schema = torch._C.parse_schema(f"npu::{text}")
        assert str(schema) == str(registered[schema.name.removeprefix("npu::"), schema.overload_name])


def test_each_definition_has_its_operators_parameters_and_defaults(registered):
    finder = bundled_definitions()
    names = [name for name in finder.names() if name.startswith("torch_npu.")]
    assert len(names) >= 60
    for name in names:
        parameters = finder.find([name]).signature.parameters
        short = name.removeprefix("torch_npu.").removesuffix(".out")
        overloads = {overload: schema for (operator, overload), schema in registered.items() if operator == short}
        wanted = "out" if "out" in parameters and "out" in overloads else min(overloads)  # the plain one sorts first
        arguments = {one.name: one for one in overloads[wanted].arguments}
        assert set(parameters) == set(arguments), name  # so that no call is refused for spelling out a default
        by_position = [key for key, one in parameters.items() if one.kind is not one.KEYWORD_ONLY]
        assert by_position == [key for key, one in arguments.items() if not one.kwarg_only], name
        for key, one in parameters.items():
            default = "no default" if one.default is one.empty else HOST.evaluate(one.default, {})
            real = arguments[key].default_value if arguments[key].has_default_value() else "no default"
            assert default == real, (name, key)


def test_torch_npu_is_let_to_load_its_compilers(a2):
    """Neither can compile here, and neither may pass without having done so."""
    assert [case["status"] for case in a2.compilers.cases] == ["error", "error", "pass"], a2.compilers.cases


@pytest.mark.parametrize(("name", "words"), [("no_cards", "finds no NPU"), ("fifth_card", "has 4")])
def test_a_missing_card_never_becomes_a_cpu_run(a2, name, words):
    outcome = getattr(a2, name)
    assert (outcome.code, outcome.cases) == (3, [])
    assert words in outcome.said
    assert "--device cpu" in outcome.said


def test_workers_share_several_cards_and_one_is_replaced_after_a_queued_error(cann, tmp_path):
    cases = {"queued-error": "op: torch.erfinv\ninputs: {x: [4]}", "many": COPY + "seeds: 20\nguards: false"}
    machine = cann | {"PRETEND_CARDS": "4", "PRETEND_SOC": "Ascend910A", "INF_NAN_MODE_ENABLE": "0"}
    cases["saturation-only"] = COPY + "switches: {inf_nan: false}"
    run = run_in_turn(tmp_path, machine, run=(cases, ("--device", "npu:1,3", "-j", "2"), {})).run
    assert run.header[0]["environment"]["device"] == "npu:1,3"
    (failed,) = named(run, "queued-error")
    assert (failed["status"], "aclnnErfinv" in failed["message"]) == ("error", True), failed["message"]
    assert [case["status"] for case in run.cases if case is not failed] == ["pass"] * 21
    assert {case["device"] for case in run.cases} <= {"npu:1", "npu:3"}


def test_without_cann_only_the_cpu_works(write, cli, monkeypatch):
    write("a.yaml", COPY)
    monkeypatch.setattr(sys, "path", [str(Path(WHEEL).resolve()), *sys.path])  # only workers import it
    done = cli("a.yaml")
    assert done.code == 3
    assert all(words in done.err for words in ("libhccl", "set_env.sh", "--device cpu")), done.err
    assert cli("a.yaml", "--device", "cpu").code == 0


@pytest.mark.parametrize(
    ("wheel", "cuda", "advice"),
    [
        ("2.9.0.post2", "12.8", "refuses a CUDA build of torch. Run `pip install torch==2.9.0+cpu --index-url"),
        ("2.7.1.post8", None, "built for torch 2.7.1, not 2.9.0. Run `pip install torch==2.7.1+cpu --index-url"),
    ],
)
def test_the_wrong_torch_is_named_as_the_cause(monkeypatch, wheel, cuda, advice):
    monkeypatch.setitem(sys.modules, "torch_npu", None)
    monkeypatch.setattr(os, "environ", dict(os.environ))
    monkeypatch.setattr(importlib.metadata, "version", lambda name: wheel)
    monkeypatch.setattr(torch, "__version__", "2.9.0+local")
    monkeypatch.setattr(torch.version, "cuda", cuda)
    with pytest.raises(npu.Unavailable) as raised:
        npu.Npu.count()
    assert advice in str(raised.value)


def test_a_function_that_the_wheel_lacks_is_a_reason_to_skip(monkeypatch):
    monkeypatch.setitem(sys.modules, "torch_npu", SimpleNamespace(__version__="2.7.1", npu_old=print))
    assert CPU.lacks(["torch_npu.npu_old"]) is None
    said = CPU.lacks(["torch_npu.npu_old", "torch_npu.npu_new"])
    assert said == "needs torch_npu.npu_new, which torch_npu 2.7.1 lacks"
