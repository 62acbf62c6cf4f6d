"""The bundled NPU cases pass sound kernels, and fail the same kernels with one fault planted."""

import pytest
from npu_suite import FILES, KERNELS, STANDARDS, on_cpu, one_thread  # noqa: F401

# The operator, the cases to run, the text in loop_kernels.py, what replaces it, and what the failure must name.
FAULTS = {
    "epsilon-outside-the-root": ("rms_norm", "std=0.003", "+ epsilon).sqrt())", ").sqrt().add(epsilon))", "rstd"),
    "squares-in-fp16": ("add_rms_norm", "fp16 and std=300", "(x * x).flatten", "wide(x.half() ** 2).flatten", "y"),
    "truncation": ("add_rms_norm_quant", "H=1001", "t.round().clamp", "t.trunc().clamp", "farther"),
    "step-of-128": ("add_rms_norm_dynamic_quant", "fp16 and H=1001", "values / largest", "values / 128", "scale1"),
    "halves-swapped": ("swiglu", "dim=0", "gate, linear =", "linear, gate =", "out"),
    "tanh-for-erf": ("gelu", "none and reach=3 and not bf16", 'approximate == "tanh"', "True", "out"),
    "mask-too-weak": ("scaled_masked_softmax", "96] and scale=1.0", "mask, -10000,", "mask, -8,", "out"),
    "first-groups-scale": ("dequant_swiglu_quant", "T=67", "quant_scale[group]", "quant_scale[0]", "scale"),
    "nan-step-for-zeros": ("dynamic_quant", "zero-rows", "largest), step", "largest), step * step / step", "assert"),
    "nibbles-reversed": ("dynamic_quant", "int4", "& 15) << 4 * i", "& 15) << 4 * (7 - i)", "y"),
    "wraps-around": ("quantize", "multiply", "t.round().clamp(low, high)", "t.round().long()", "y"),
    "exponent-rounded-up": ("dynamic_mx_quant", "H=70", "frexp(peak)[1] - 1", "frexp(peak)[1]", "scale"),
    "fp4-ties-down": ("dynamic_mx_quant", "bf16 and fp4 and H=512", "[0, 2, 4, 6, 1, 3, 5, 7]", "range(8)", "y"),
    "turns-backwards": ("rotary_mul", "3,34]", "= -1, 1", "= 1, -1", "grad.x"),
    "key-not-overwritten": ("apply_rotary_pos_emb", "D=64", "key.copy_(", "(", "k"),
    "pairs-not-split": ("interleave_rope", "S=7", ".mT.flatten(-2)", ".flatten(-2)", "out"),
    "writes-a-spare-slot": (
        "kv_rmsnorm_rope_cache", "=PA, and B=9", "cache[block, within, 0] =",
        "cache[0, :, 0, 0] *= 1.01; cache[block, within, 0] =", "assert",
    ),
    "band-one-short": ("fusion_attention", "band and bf16", "- before)", "- before + 1)", "out"),
    "pse-not-scaled": ("fusion_attention", "random and bf16", "+ bias) * scale", "* scale + bias)", "row_max"),
    "backward-1%-off": ("fusion_attention", "band and fp16", "slope @ k * scale", "slope @ k * scale * 1.01", "grad.q"),
    "heads-interleaved": (
        "fused_infer_attention_score", "Nq=8 and 17", "head // (q.shape[1] // k.shape[1])", "head % k.shape[1]", "out",
    ),
    "wrong-diagonal": ("fused_infer_attention_score", "Skv=130", "else keys - queries", "else 0", "out"),
    "reads-one-key-more": ("incre_flash_attention", "padded", "t[b, :, :length]", "t[b, :, : length + 1]", "out"),
    "empty-groups-take-no-weight": (
        "grouped_matmul", "stacked and E=8", "pairwise([0, *ends])", "pairwise(sorted({0, *ends}))", "out",
    ),
    "int4-unsigned": ("grouped_matmul", "bits=4", "nibbles > 7", "nibbles > 15", "out"),
    "float-bias-scaled": ("quant_matmul", "bias_dtype=bf16", "else out + bias)", "else out + bias * scale)", "out"),
    "int32-off-by-one": ("quant_matmul", "target=int32", "return sums", "return sums + (sums % 997 == 0)", "out"),
    "offset-subtracted": ("weight_quant_batchmatmul", "shifted=true", "rows + shift[i]", "rows - shift[i]", "out"),
    "parts-reversed": ("transpose_batchmatmul", "parts=2", "split_factor, 1))", "split_factor, 1)[::-1])", "out"),
    "right-weights-wrong-experts": (
        "moe_gating_top_k_softmax", "E=256", "gather(1, expert)", "gather(1, expert); expert[:, -1] ^= 1", "expert",
    ),
    "finished-rows-unmarked": ("moe_gating_top_k_softmax", "=true", "if finished is not None", "if False", "assert"),
    "one-tied-expert-twice": (
        "moe_gating_top_k_softmax", "levels=20", "best(row, k) for", "[row.index(row[i]) for i in best(row, k)] for",
        "assert",
    ),
    "ranks-without-the-bias": ("moe_gating_top_k", "E=60", "in (p + bias).tolist()", "in p.tolist()", "expert"),
    "groups-by-their-best": ("moe_gating_top_k", "E=256", "if group_select_mode else", "if False else", "expert"),
    "weights-with-the-bias": ("moe_gating_top_k", "E=60", "p.gather(1, torch", "(p + bias).gather(1, torch", "weight"),
    "expert-out-of-range": ("moe_gating_top_k", "E=60", "(picks).int(),", "(picks).int() + 60,", "assert"),
    "unstable-sort": ("moe_init_routing", "T=333", "[]).append(pick)", "[]).insert(0, pick)", "place"),
    "smooths-by-global-id": ("moe_init_routing_v2", "lo=4 and true", "[expert - low]", "[expert % 8]", "scale"),
    "drops-the-first": ("moe_init_routing_v2", "C=3]", "[])[:capacity]", "[])[-capacity:]", "rows"),
    "dropped-picks-count": ("moe_finalize_routing", "dropped", "if place != -1", "if True", "out"),
    "updates-a-copy": ("scatter_nd_update_", "[17]", "    for place, up", "    x = x.clone()\n    for place, up", "x"),
    "ties-cut-at-k": ("top_k_top_p", "=k, and V=100", "if row[i] >= least])", "])[-int(k[b]) :]", "out"),
    "one-more-in-the-tail": ("top_k_top_p", "filters=p", "int(tail.sum()),", "int(tail.sum()) + 1,", "out"),
    "mean-over-rows": ("cross_entropy_loss", "forward and how=mean and N=19", "sum() / total", "mean()", "loss"),
}  # fmt: skip


def test_all_thirty_operators_have_a_file_and_a_fault():
    assert len(FILES) == 30
    assert {f"npu_{fault[0]}" for fault in FAULTS.values()} == set(FILES)


@pytest.mark.parametrize("operator", FILES)
def test_a_sound_kernel_passes(operator, run_cases):
    records = run_cases(on_cpu(operator), "--import", KERNELS, "--standards", STANDARDS)
    assert records
    assert [(one["id"], one["message"]) for one in records if one["status"] != "pass"] == []
    assert [(one["id"], one["warnings"]) for one in records if one["warnings"]] == []


@pytest.mark.parametrize("name", FAULTS)
def test_a_planted_fault_fails(name, run_cases, write):
    operator, chosen, sound, faulty, blamed = FAULTS[name]
    source, module = KERNELS.read_text(), f"faulty_kernels_{list(FAULTS).index(name)}"
    assert source.count(sound) == 1
    kernels = write(f"{module}.py", source.replace(sound, faulty))
    filters = "-k", chosen, "-k", "not [dtype=fp32"  # a fault hides best in 16 bits
    records = run_cases(on_cpu(f"npu_{operator}", module), "--import", kernels, "--standards", STANDARDS, *filters)
    assert records
    for record in records:
        failed = [output["name"] for output in record["outputs"] if not output["passed"]]
        assert record["status"] == "fail", (record["id"], record["message"])
        assert blamed in failed or (blamed in ("assert", "farther") and blamed in record["message"]), record["message"]
