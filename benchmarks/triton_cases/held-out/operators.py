"""The entry points of the held-out set's kernels. No name may also be in the first set."""

from entries import first, fla, liger

OPERATORS = {
    "attention_residual": liger("attn_res", "AttnRes"),
    "distillation": liger("fused_ce_tvd", "FusedCETVD"),
    "llama4_rope": liger("llama4_rope", "Llama4Rope"),
    "modulated_norm": liger("modulated_rms_norm", "ModulatedRMSNorm"),
    "mhc_coefficients": liger("mhc", "MHCCoeffs"),
    "mhc_merge": liger("mhc", "MHCPostRes"),
    "neighborhood_attention": liger("fused_neighborhood_attention", "FusedNeighborhoodAttention"),
    "grpo": first(liger("grpo_loss", "GrpoLoss", prefix="")),
    "residual_layer_norm": fla("modules.norm.layernorm", "layer_norm"),
    "sigmoidglu": fla("modules.activations.ops", "sigmoidglu"),
    "swiglu_linear": fla("modules.activations.ops", "swiglu_linear"),
    "linear_kl": fla("modules.fused_kl_div.ops", "fused_kl_div_loss"),
    "dynamic_conv": fla("modules.dynamic_conv.ops", "dynamic_conv1d"),
    "global_cumsum": fla("ops.utils.cumsum", "chunk_global_cumsum"),
    "mean_pooling": fla("ops.utils.pooling", "mean_pooling"),
    "solve_tril": fla("ops.utils.solve_tril", "solve_tril"),
    "logsumexp": fla("ops.utils.logsumexp", "logsumexp_fwd"),
    "kda_gate": fla("ops.kda.gate", "fused_kda_gate"),
    "rwkv4": first(fla("ops.rwkv4.fused_recurrent", "fused_recurrent_rwkv4")),
    "rwkv6": fla("ops.rwkv6.fused_recurrent", "fused_recurrent_rwkv6"),
    "rwkv7": fla("ops.rwkv7.fused_recurrent", "fused_mul_recurrent_rwkv7"),
    "based": fla("ops.based.parallel", "parallel_based"),
    "stick_breaking": fla("ops.stickbreaking_attn.parallel", "parallel_stickbreaking_attn"),
    "chunk_gated_delta": fla("ops.gated_delta_rule.chunk", "chunk_gated_delta_rule"),
}
