"""The entry points of the first set's kernels."""

from entries import first, fla, liger

OPERATORS = {
    "geglu": liger("geglu", "GELUMul"),
    "gate_up": liger("swiglu", "FusedGateUpSiLUMul"),
    "relu_squared": liger("relu_squared", "ReLUSquared"),
    "dyt": liger("dyt", "DyT"),
    "group_norm": liger("group_norm", "GroupNorm"),
    "gemma_norm": liger("rms_norm", "RMSNorm"),
    "add_rms_norm": liger("fused_add_rms_norm", "FusedAddRMSNorm"),
    "poly_norm": liger("poly_norm", "PolyNorm"),
    "sparsemax": liger("sparsemax", "Sparsemax"),
    "mrope": liger("qwen2vl_mrope", "Qwen2VLMRope"),
    "tvd": liger("tvd", "TVDLoss"),
    "jsd": liger("jsd", "JSD"),
    "capped_loss": liger("cross_entropy", "CrossEntropy"),
    "z_loss": first(fla("modules.fused_cross_entropy.ops", "cross_entropy_loss")),
    "logsigmoid": fla("modules.activations.ops", "logsigmoid"),
    "powglu": fla("modules.activations.ops", "powglu"),
    "gated_rms_norm": fla("modules.norm.fused_norm_gate", "rms_norm_gated"),
    "gated_group_norm": fla("modules.norm.layernorm_gated", "layernorm_fn"),
    "window_attention": fla("ops.attn.parallel", "parallel_attn"),
    "forgetting_attention": fla("ops.forgetting_attn.parallel", "parallel_forgetting_attn"),
    "retention": fla("ops.retention.chunk", "chunk_retention"),
    "recurrent_hgrn": fla("ops.hgrn.fused_recurrent", "fused_recurrent_hgrn"),
    "recurrent_gla": fla("ops.gla.fused_recurrent", "fused_recurrent_gla"),
    "recurrent_delta": fla("ops.delta_rule.fused_recurrent", "fused_recurrent_delta_rule"),
}
