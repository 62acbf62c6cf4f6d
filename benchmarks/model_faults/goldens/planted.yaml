define: planted.activation_in_c(x, kind)
golden: silu(x) if kind == 'silu' else gelu(x) if kind == 'gelu' else relu(x)
