"""Model-labelled faults of the first set, in the form that entries.py describes."""

from entries import NARROW, times

MUTANTS = {
    "geglu": {
        "constant": ("0.044715 * a_cubed", "0.04 * a_cubed"),
        "derivative": ("1 + 3 * 0.044715", "1 + 2 * 0.044715"),
    },
    "gate_up": {
        "factor": times("c = silu(gate) * up.to(tl.float32)", 1.01),
        "gradient_factor": times("d_up = dc * silu_gate", 0.98),
    },
    "relu_squared": {
        "threshold": ("tl.maximum(x_row, 0)", "tl.where(x_row > 0.05, x_row, 0)"),
        "gradient_factor": ("dy_row * 2 * relu_x", "dy_row * 2.03125 * relu_x"),
    },
    "dyt": {
        "alpha": ("tanh(alpha * x)", "tanh(alpha * x * 1.01)"),
        "last_row": ("dg += dy * tanh_x", "dg += tl.where(row_id < M - 1, dy * tanh_x, 0)"),
        "narrow_sum": ("dg += dy * tanh_x", "dg = (dg + dy * tanh_x).to(DX.dtype.element_ty).to(tl.float32)", NARROW),
    },
    "group_norm": {
        "unbiased": ("(squared_sum / hidden_size)", "(squared_sum / (hidden_size - 1))"),
        "no_mean_square": ("- (m * m)", ""),
        "dropped_term": ("(x_hat * c1 + c2)", "(x_hat * c1)"),
    },
    "gemma_norm": {
        "last_column": ("tl.sum(X_row * X_row,", "tl.sum(tl.where(col_offsets < n_cols - 1, X_row * X_row, 0),"),
        "eps": ("eps = tl.cast(eps, tl.float32)", "eps = tl.cast(eps, tl.float32) * 10"),
        "narrow_sum": (
            "dW_row += dY_row * (X_row * rstd_row)\n",
            "dW_row = (dW_row + dY_row * (X_row * rstd_row)).to(X_dtype).to(tl.float32)\n",
            NARROW,
        ),
    },
    "add_rms_norm": {
        "padded_width": ("axis=0) / n_cols", "axis=0) / BLOCK_SIZE"),
        "projection": ("c = -(1.0 / n_cols)", "c = -(0.95 / n_cols)"),
        "narrow_sum": (
            "dW_row += dY_row * (X_row * rstd_row).to(X_dtype)",
            "dW_row = (dW_row + dY_row * (X_row * rstd_row).to(X_dtype)).to(X_dtype).to(tl.float32)",
            NARROW,
        ),
    },
    "poly_norm": {
        "factor": times("norm_x2 = X_pow2 * rstd_2", 1.02),
        "wrong_scale": ("dW1_acc += rstd_2 * S_2", "dW1_acc += rstd_1 * S_2"),
    },
    "sparsemax": {
        "threshold": ("(x_block - z_max) - tau", "(x_block - z_max) - tau * 1.01"),
        "gradient_mean": times("go_sum += tl.sum(tl.where(supp, go_val, 0.0))", 0.97),
    },
    "mrope": {
        "section": ("t_end = mrope_section_t", "t_end = mrope_section_t + 1"),
        "factor": times("new_k_tile_2 = k_tile_2 * cos_row + k_tile_1 * sin_row", 1.02),
    },
    "tvd": {
        "factor": ("0.5 * tl.abs(p - q)", "0.505 * tl.abs(p - q)"),
        "last_column": ("tl.sum(tv_loss,", "tl.sum(tl.where(offsets < n_cols - 1, tv_loss, 0),"),
    },
    "jsd": {
        "beta": ("beta_P = beta * P", "beta_P = beta * P * 1.02"),
        "gradient_factor": times("dX = dX * scale", 1.01),
    },
    "capped_loss": {
        "uncapped_target": ("ori_X_y = softcap * tanh(ori_X_y / softcap)", "ori_X_y = ori_X_y"),
        "cap_derivative": ("X_block = X_block * (1 - intermediate * intermediate)", "X_block = X_block"),
        "smoothing": times("smooth_loss = scaled_x_sum + label_smoothing * lse", 0.9),
    },
    "z_loss": {
        "z_derivative": ("2.0 * lse_square_scale", "1.0 * lse_square_scale"),
        "z_factor": times("b_z_loss = lse_square_scale * b_lse * b_lse", 1.05),
    },
    "logsigmoid": {
        "exponent": ("z = exp(-tl.abs(x))", "z = exp(-tl.abs(x) * 1.005)"),
        "gradient_factor": times("/ (1. + z) / temperature", 1.01),
    },
    "powglu": {
        "constant": ("m / (b_sqrt + 1.0)", "m / (b_sqrt + 1.02)"),
        "dropped_term": ("b_pprime * b_ln + b_p / b_xp", "b_p / b_xp"),
    },
    "gated_rms_norm": {
        "unbiased": ("tl.sum(b_xbar * b_xbar, axis=1) / D", "tl.sum(b_xbar * b_xbar, axis=1) / (D - 1)"),
        "projection": times("b_c1 = tl.sum(b_xhat * b_wdy, axis=1) / D", 0.9),
    },
    "gated_group_norm": {
        "last_column": ("b_mean = tl.sum(b_x,", "b_mean = tl.sum(tl.where(o_d < D - 1, b_x, 0),"),
        "padding": ("tl.where(o_d < D, b_x - b_mean, 0.)", "b_x - b_mean"),
        "narrow_sum": (
            "b_dw += b_dy * b_xhat",
            "b_dw = (b_dw + b_dy * b_xhat).to(x.dtype.element_ty).to(tl.float32)",
            NARROW,
        ),
    },
    "window_attention": {
        "window": ("< W)", "<= W)"),
        "log2_e": ("1.4426950216", "1.43"),
        "gradient_factor": times("b_dq *= scale", 1.02),
    },
    "forgetting_attention": {
        "denominator": times("b_acc = b_acc * b_r + tl.sum(b_p, 1)", 1.01),
        "delta": times("b_delta = tl.sum(b_o * b_do)", 0.97),
    },
    "retention": {
        "decay_index": ("b_g = b_gamma * (tl.arange(0, BT) + 1)", "b_g = b_gamma * tl.arange(0, BT)"),
        "state_factor": ("b_o = b_o * scale + tl.dot(", "b_o = b_o * scale * 1.02 + tl.dot("),
        "full_last_chunk": ("b_gamma * min(BT, T - i_t_int64 * BT)", "b_gamma * BT"),
    },
    "recurrent_hgrn": {
        "decay": ("exp(b_g) * b_h + b_x", "exp(b_g * 1.02) * b_h + b_x"),
        "narrow_state": (
            "b_h = exp(b_g) * b_h + b_x",
            "b_h = (exp(b_g) * b_h + b_x).to(x.dtype.element_ty).to(tl.float32)",
            NARROW,
        ),
    },
    "recurrent_gla": {
        "gradient_decay": ("b_dh *= exp(b_gk)[:, None]", "b_dh *= exp(b_gk * 1.05)[:, None]"),
        "narrow_state": (
            "b_h += b_k[:, None] * b_v[None, :]",
            "b_h = (b_h + b_k[:, None] * b_v[None, :]).to(k.dtype.element_ty).to(tl.float32)",
            NARROW,
        ),
    },
    "recurrent_delta": {
        "correction": times("b_v_minus = tl.sum(b_h * b_k[None, :], axis=1)", 0.97),
        "dropped_term": ("b_dk -= tl.sum(b_dv[None, :] * b_h, axis=1)", "b_dk += 0"),
    },
}
