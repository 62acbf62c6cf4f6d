"""`check --deep` against the real torch_npu wheel, unpacked in the folder that RUNNER_TEST_TORCH_NPU names."""

import os
import re
import subprocess
from pathlib import Path

import pytest
import warm_start
from npu_suite import ALL_FILES, CASES, one_of_each_template, with_path

WHEEL = os.environ.get("RUNNER_TEST_TORCH_NPU")
pytestmark = pytest.mark.skipif(not WHEEL, reason="RUNNER_TEST_TORCH_NPU does not name an unpacked torch_npu wheel")

NORM = "golden: [x, 'x[:, :1]']\noutputs: {y: {}, rstd: {dtype: fp32}}"
ADAM = "0.4, 0.9, 1e-3, 0.01, 0.9, 0.999, 1e-8, x, None, False, False"
NEWER = "golden: x\nrequires: {functions: torch_npu.npu_gelu.new}"
BY_META = "warning: by the meta kernel,"
SIGNATURE = "\n    npu_rms_norm(Tensor input, Tensor gamma, float epsilon=1e-06) -> (Tensor, Tensor)\n"

# The op, the rest of the case, and how the first line about it starts.
CALLS = {
    "keyword": ("torch_npu.npu_rms_norm(x, g, eps=0.1)", NORM, "npu_rms_norm: unknown argument 'eps' (did you mean"),
    "missing": ("torch_npu.npu_rms_norm(x)", NORM, "npu_rms_norm: 'gamma' is missing"),
    "twice": ("torch_npu.npu_rms_norm(x, g, gamma=g)", NORM, "npu_rms_norm: 'gamma' is given twice"),
    "type": ("torch_npu.npu_rms_norm(x, g, 'small')", NORM, "npu_rms_norm: expected a value of type 'float'"),
    "spread": ("torch_npu.npu_rms_norm(*[x])", NORM, "npu_rms_norm: is missing value for argument 'gamma'"),
    "torch-ops": ("torch.ops.npu.npu_rms_norm.default(x, g, eps=0.1)", NORM, "npu_rms_norm: unknown argument"),
    "overload": ("torch.ops.npu.npu_rms_norm.outt(x, g)", NORM, "npu_rms_norm has no overload 'outt'"),
    "by-position": ("torch_npu.npu_gelu(x, 'tanh')", "golden: x", "npu_gelu: it takes 1 argument(s) by position"),
    "needs-none": ("torch_npu.npu_quantize(x, g, dtype=int8)", "golden: x", "npu_quantize: 'zero_points' is missing"),
    "not-a-list": ("torch_npu.npu_grouped_matmul(x, [x])", "golden: x", "npu_grouped_matmul: expected a value of type"),
    "other-branch": ("x if True else torch_npu.npu_gelu(x, form=1)", "golden: x", "npu_gelu: unknown argument 'form'"),
    "unknown-op": ("torch_npu.npu_swigl(x)", NORM, "torch_npu X has no 'npu_swigl'; did you mean 'npu_swiglu'?"),
    "unknown-dtype": ("torch_npu.npu_dtype_cast(x, torch_npu.hifloat9)", NORM, "torch_npu X has no 'hifloat9'"),
    "baseline": ("gelu(x)", "baseline: {op: 'torch_npu.npu_gelu(x, 1)', on: device}", "npu_gelu: it takes 1"),
    "count": ("torch_npu.npu_rms_norm(x, g)", "golden: x", f"{BY_META} there are 2 result(s)"),
    "named-count": ("torch_npu.npu_gelu(x)", NORM, f"{BY_META} there are 1 result(s)"),
    "shape": ("torch_npu.npu_swiglu(x)", "golden: x", f"{BY_META} for 'out' the shape is [4, 4]"),
    "dtype": ("torch_npu.npu_rms_norm(x, g)", "golden: [x, 'x[:, :1]']", f"{BY_META} for 'out1' the dtype"),
    "meta-raises": (
        "torch_npu.npu_quant_matmul(x.char(), x.char(), g.float())", NORM, "warning: the meta kernel of npu_quant",
    ),
    "python": ("torch_npu.matmul_checksum(x, x, x)", "golden: x", "not checked: torch_npu defines matmul_checksum in"),
    "no-meta": ("torch_npu.npu_format_cast(x, torch_npu.Format.ND)", "golden: x", "not checked: torch_npu has no meta"),
    "sound": ("torch.ops.npu.npu_rms_norm(x[:int(g.isfinite().sum())], gamma=g)", NORM, None),
    "self-is-input": ("torch_npu.npu_gelu(input=x)", "golden: x", None),
    "self": ("torch_npu.npu_gelu(self=x)", "golden: x", "npu_gelu: unknown argument 'self'"),
    "several-outs": (f"torch_npu.npu_apply_adam_w({ADAM}, out=(x, x, x))", "golden: [x, x, x]", None),
    "outs-by-name": (f"torch_npu.npu_apply_adam_w({ADAM}, var=x, m=x, v=x)", "golden: x", "npu_apply_adam_w: unknown"),
    "old-wheel": ("torch_npu.npu_gelu(x, new=1)", NEWER, "not checked: the case is skipped: needs torch_npu."),
    "expected-error": ("torch_npu.npu_rms_norm(x)", "raises: missing value", None),
}  # fmt: skip


def check_deeply(folder, *flags):
    command = [*warm_start.arguments("runner"), "check", "--deep", ".", *flags]
    return subprocess.run(command, cwd=folder, env=with_path(WHEEL), capture_output=True, text=True)


@pytest.fixture(scope="module")
def checked(tmp_path_factory):
    folder = tmp_path_factory.mktemp("calls")
    for name, (op, rest, _) in CALLS.items():
        (folder / f"{name}.yaml").write_text(f'op: "{op}"\n{rest}\ndtype: fp16\ninputs: {{x: [4, 8], g: [8]}}\n')
    return check_deeply(folder)


@pytest.mark.parametrize("name", CALLS)
def test_what_is_said_about_a_call(name, checked):
    text = re.sub(r"torch_npu \d\S*", "torch_npu X", checked.stderr)
    text = re.sub(".*no meta kernel for npu_apply_adam_w.*", "", text)  # in older wheels
    said, start = re.findall(rf"^{name}\.yaml:[12]: (.*)", text, re.MULTILINE), CALLS[name][2]
    assert [line[: len(start or "")] for line in said] == ([start] if start else []), said


def test_a_wrong_call_makes_the_file_invalid_and_shows_the_real_signature(checked):
    assert checked.returncode == 2
    assert f"(in keyword[dtype=fp16]){SIGNATURE}" in checked.stderr
    assert "Traceback" not in checked.stderr


def test_the_bundled_cases_agree_with_the_wheel():
    chosen = [word for operator in ALL_FILES for case in one_of_each_template(operator) for word in ("--id", case.id)]
    done = check_deeply(CASES, *chosen)
    assert done.returncode == 0, done.stderr
    if not any(Path(WHEEL).glob("torch_npu-2.13.*")):  # older ones lack operators, and their meta kernels have faults
        return
    assert re.match(r"goldens: (\S+) of \1 ran\nNPU calls: of \1 cases, ", done.stdout), done.stdout
    # The wheel's own gaps, which docs/npu-operators.md lists.
    gaps = ("npu_top_k_top_p", "npu_convert_weight_to_int4pack", "npu_scatter_pa_cache", ".out", "the ATB library")
    wrong_meta = re.compile(
        r"moe/npu_moe_init_routing_v2.* 'row_scale' the dtype is e8m0, but should be uint8"
        r"|norm/npu_add_layer_norm.* but should be fp32 \(in mixed"
    )
    said = [line for line in done.stderr.splitlines() if not wrong_meta.match(line)]
    assert [line for line in said if ": not checked: " not in line or not any(gap in line for gap in gaps)] == []
    for name, path in ALL_FILES.items():
        assert f"torch_npu.{name}(" in path.read_text()
        assert not re.search("^(golden|outputs|baseline|reduction|standard):", path.read_text(), re.MULTILINE)
