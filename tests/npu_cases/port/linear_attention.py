import itertools

import torch

from .common import held, spans, wide


def npu_recurrent_gated_delta_rule(q, k, v, state, *, beta, scale, actual_seq_lengths, g, **options):
    out, slots, accepted = torch.empty_like(v), options["ssm_state_indices"], options["num_accepted_tokens"]
    for (b, span), head in itertools.product(enumerate(spans(actual_seq_lengths, True)), range(v.shape[1])):
        memory = wide(state[slots[span.start + (0 if accepted is None else accepted[b] - 1)], head])
        for t in range(span.start, span.stop):
            query, key = (wide(x[t, head * x.shape[1] // v.shape[1]]) for x in (q, k))
            memory = memory * g[t, head].exp()
            memory = memory + torch.outer(wide(v[t, head]) - memory @ key, key * beta[t, head])
            state[slots[t], head], out[t, head] = memory, memory @ query * scale
    return out


def delta_rule_chunk(queries, keys, values, rate, decay, memory, scale, like):
    """What each token writes is the solution of a triangular system. Each product reads and writes 16 bits."""

    def kept(t):
        return held(t, like)

    between = (decay - decay.T).tril().exp().tril()
    system = torch.eye(len(keys)) + (rate * between * kept(keys @ keys.T)).tril(-1)
    half = min(32, len(keys))  # two blocks are inverted apart, and two products give the corner
    inverse = torch.block_diag(kept(system[:half, :half].inverse()), kept(system[half:, half:].inverse()))
    inverse[half:, :half] = kept(kept(inverse[half:, half:] @ kept(-system[half:, :half])) @ inverse[:half, :half])
    erasers = kept(inverse @ kept(-rate * decay.exp() * keys))
    written = kept(kept(inverse @ kept(rate * values)) + kept(erasers @ memory.T))
    recalled = kept(kept(queries * scale * decay.exp()) @ memory.T)
    out = recalled + kept(kept(kept(queries @ keys.T) * scale * between) @ written)
    return out, kept(kept(memory * decay[-1].exp()) + kept(written.T @ kept(keys * between[-1, :, None])))


def npu_chunk_gated_delta_rule(q, k, v, *, beta, initial_state, actual_seq_lengths, scale, g):
    out, final = torch.empty_like(v), torch.empty_like(initial_state)
    for (b, span), head in itertools.product(enumerate(spans(actual_seq_lengths, True)), range(v.shape[1])):
        memory = wide(initial_state[b, head])
        for start in range(span.start, span.stop, 64):
            chunk = slice(start, min(start + 64, span.stop))
            rows = [wide(x[chunk, head * x.shape[1] // v.shape[1]]) for x in (q, k, v)]
            rate, decay = wide(beta[chunk, head, None]), g[chunk, head, None].cumsum(0)
            out[chunk, head], memory = delta_rule_chunk(*rows, rate, decay, memory, scale, q)
        final[b, head] = memory
    return out, final
