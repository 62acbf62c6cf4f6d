"""Model-labelled faults of the held-out set, in the form that entries.py describes."""

from entries import NARROW, times

MUTANTS = {
    "attention_residual": {
        "unbiased": ("tl.sum(v * v, axis=0) / D", "tl.sum(v * v, axis=0) / (D - 1)"),
        "padded_width": ("(sum_dk_v / D)", "(sum_dk_v / BLOCK_D)"),
        "dropped_weight": ("k_i = v_norm * w_norm", "k_i = v_norm"),
    },
    "distillation": {
        "last_column": ("tl.sum(tl.abs(diff),", "tl.sum(tl.where(offsets < n_cols - 1, tl.abs(diff), 0),"),
        "dropped_term": ("p * (sign - sigma)", "p * sign"),
        "narrow_lse": (
            "tl.store(student_lse_ptr + pid, student_lse)",
            "tl.store(student_lse_ptr + pid, student_lse.to(student_ptr.dtype.element_ty))",
            NARROW,
        ),
    },
    "llama4_rope": {
        "last_pair": ("mask_d = d_indices < head_dim_half", "mask_d = d_indices < head_dim_half - 1"),
        "factor": times("freqs_imag = freqs_imag * imag_sign", 1.02),
    },
    "modulated_norm": {
        "last_column": ("tl.sum(X_row * X_row,", "tl.sum(tl.where(col_offsets < n_cols - 1, X_row * X_row, 0),"),
        "projection": ("(-(1 / n_cols)", "(-(0.9 / n_cols)"),
        "narrow_sum": (
            "dW_row += dRms_row * X_norm.to(X_dtype)",
            "dW_row = (dW_row + dRms_row * X_norm.to(X_dtype)).to(X_dtype).to(tl.float32)",
            NARROW,
        ),
    },
    "mhc_coefficients": {
        "unbiased": ("tl.rsqrt(sumsq / K + eps)", "tl.rsqrt(sumsq / (K - 1) + eps)"),
        "eps": ("mat = e / row_sum[:, None] + sinkhorn_eps", "mat = e / row_sum[:, None] + sinkhorn_eps * 1000"),
        "dropped_term": ("gx = acc + x_f * factor[:, None]", "gx = acc"),
    },
    "mhc_merge": {
        "factor": times("acc += xs[None, :, :] * w[:, :, None]", 1.02),
        "last_column": ("tl.sum(go * f[None, :, :],", "tl.sum(tl.where(c3 < C - 1, go * f[None, :, :], 0),"),
    },
    "neighborhood_attention": {
        "window": ("center + half_kernel * dilation + 1", "center + half_kernel * dilation"),
        "scale": ("acc = acc * scale", "acc = acc * scale * 1.015"),
        "gradient_factor": times("acc += tl.dot(tl.trans(attn_chunk), grad_out_chunk)", 0.98),
    },
    "grpo": {
        "clip": ("tl.clamp(coef_1, 1 - EPS_LOW, 1 + EPS_HIGH)", "tl.clamp(coef_1, 1 / (1 + EPS_LOW), 1 + EPS_HIGH)"),
        "penalty": times("per_token_loss += BETA * kl", 1.05),
        "dropped_term": ("dlogp += BETA * -expm1(ref_logp - logp)", "dlogp += 0"),
    },
    "residual_layer_norm": {
        "padding": ("tl.where(m_d[None, :], b_x - b_mean[:, None], 0.0)", "b_x - b_mean[:, None]"),
        "gradient_mean": times("b_c2 = tl.sum(b_wdy, axis=1) / D", 0.9),
        "last_row": ("b_db += tl.where(m_o[:, None],", "b_db += tl.where((m_o & (o_t < Tg - 1))[:, None],"),
    },
    "sigmoidglu": {
        "clamp": ("b_z = tl.sigmoid(b_x) * b_y", "b_z = tl.sigmoid(tl.clamp(b_x, -5.0, 5.0)) * b_y"),
        "gradient_factor": times("b_dx = b_g * b_r * (b_inv * b_inv) * b_y", 1.02),
    },
    "swiglu_linear": {
        "slope": ("b_z = b_x * tl.sigmoid(b_x) * b_y", "b_z = b_x * tl.sigmoid(b_x * 1.05) * b_y"),
        "derivative": ("(1.0 + b_x * (1.0 - b_s))", "(1.0 + b_x * (0.98 - b_s))"),
        "recomputed_factor": times("b_z = b_xs * b_y", 1.02),
    },
    "linear_kl": {
        "last_column": ("tl.where((o_x < V) & (b_tp > 0.0),", "tl.where((o_x < V - 1) & (b_tp > 0.0),"),
        "threshold": ("(b_tp > 0.0)", "(b_tp > 5e-4)"),
        "gradient_factor": ("b_dl = -b_tp + b_sp", "b_dl = -b_tp + b_sp * 1.02"),
    },
    "dynamic_conv": {
        "first_token": ("((o_x >= 0) & (o_x < T))", "((o_x > 0) & (o_x < T))"),
        "derivative": ("(1 + b_y * (1 - b_s))", "(1 + b_y * (1 - b_s) * 0.95)"),
        "last_row": ("b_db += tl.sum(b_dw,", "b_db += tl.sum(tl.where((o_t < T - 1)[:, None], b_dw, 0),"),
    },
    "global_cumsum": {
        "carry": times("b_z += tl.sum(b_s, 0)", 0.995),
        "narrow_carry": (
            "b_z += tl.sum(b_s, 0)",
            "b_z = (b_z + tl.sum(b_s, 0)).to(s.dtype.element_ty).to(tl.float32)",
            NARROW,
        ),
    },
    "mean_pooling": {
        "full_last_chunk": ("tl.sum(b_x, axis=0) / min(BT, T - i_t * BT)", "tl.sum(b_x, axis=0) / BT"),
        "gradient_count": ("tl.full((BT,), min(BT, T - i_t * BT),", "tl.full((BT,), min(BT, T - i_t * BT + 1),"),
    },
    "solve_tril": {
        "factor": ("b_Ai_21 = -tl.dot(", "b_Ai_21 = -1.01 * tl.dot("),
        "first_row": ("range(BLOCK_OFFSET + 2,", "range(BLOCK_OFFSET + 3,"),
        "narrow_product": (
            "tl.dot(b_Ai_22, b_A_21, input_precision=DOT_PRECISION)",
            "tl.dot(b_Ai_22, b_A_21, input_precision=DOT_PRECISION).to(A.dtype.element_ty).to(tl.float32)",
            NARROW,
        ),
    },
    "logsumexp": {
        "padding": ("b_x = tl.where(m_d, b_x, -float('inf'))", "b_x = tl.where(m_d, b_x, 0.0)"),
        "last_column": ("m_d = o_d < D", "m_d = o_d < D - 1"),
    },
    "kda_gate": {
        "threshold": ("* softplus(b_g)", "* tl.where(b_g > 4, b_g, softplus(b_g))"),
        "gradient_factor": times("b_dA = tl.sum(tl.sum(b_dyg * b_yg, 1), 0)", 1.02),
        "last_row": ("b_dbias = tl.sum(b_dg, 0)", "b_dbias = tl.sum(tl.where((o_t < T - 1)[:, None], b_dg, 0), 0)"),
    },
    "rwkv4": {
        "decay": ("w_eps = w + eps", "w_eps = w * 1.03 + eps"),
        "eps": ("/ (e1a * beta + e2a)", "/ (e1a * beta + e2a + 1e-3)"),
        "gradient_factor": times("gu += guk", 0.97),
    },
    "rwkv6": {
        "bonus": ("(b_h + b_kv * b_u[:, None])", "(b_h + b_kv * b_u[:, None] * 1.02)"),
        "gradient_decay": ("b_dh *= exp(b_w)[:, None]", "b_dh *= exp(b_w * 1.05)[:, None]"),
        "narrow_state": (
            "b_h = b_h * exp(b_w)[:, None] + b_kv",
            "b_h = (b_h * exp(b_w)[:, None] + b_kv).to(k.dtype.element_ty).to(tl.float32)",
            NARROW,
        ),
    },
    "rwkv7": {
        "removal": times("b_b = b_kk * b_a", 0.97),
        "late_removal": ("tl.sum(b_act_a[:, None] * b_h, 0)", "tl.sum((b_act_a * exp(b_w))[:, None] * b_h, 0)"),
        "narrow_state": (
            "b_h += b_k[:, None] * b_v[None, :]",
            "b_h = (b_h + b_k[:, None] * b_v[None, :]).to(k.dtype.element_ty).to(tl.float32)",
            NARROW,
        ),
    },
    "based": {
        "constant": ("0.5 * b_s * b_s", "0.48 * b_s * b_s"),
        "dropped_term": ("(b_ds * (1 + b_s))", "(b_ds)"),
        "gradient_diagonal": ("m_s = o_k[:, None] <= o_q[None, :]", "m_s = o_k[:, None] < o_q[None, :]"),
    },
    "stick_breaking": {
        "log2_e": ("1.4426950216", "1.42"),
        "softplus_threshold": ("-softplus2(b_s)", "-tl.where(b_s < 4, softplus2(b_s), b_s)"),
        "gradient_factor": ("(b_dk * scale)", "(b_dk * scale * 1.02)"),
    },
    "chunk_gated_delta": {
        "decay_index": ("last_idx = min((i_t + 1) * BT, T) - 1", "last_idx = min((i_t + 1) * BT, T) - 2"),
        "natural_base": ("b_g_last = exp2(b_g_last)", "b_g_last = tl.exp(b_g_last)"),
        "gradient_factor": times("b_db += b_dbk", 0.95),
    },
}
