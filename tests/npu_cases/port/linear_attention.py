import itertools

import torch

from .common import spans, wide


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


def npu_chunk_gated_delta_rule(q, k, v, *, beta, initial_state, actual_seq_lengths, scale, g):
    """64 tokens at a time: what each one writes is the solution of a triangular system."""
    out, final = torch.empty_like(v), torch.empty_like(initial_state)
    for (b, span), head in itertools.product(enumerate(spans(actual_seq_lengths, True)), range(v.shape[1])):
        memory = wide(initial_state[b, head])
        for start in range(span.start, span.stop, 64):
            chunk = slice(start, min(start + 64, span.stop))
            queries, keys, values = (wide(x[chunk, head * x.shape[1] // v.shape[1]]) for x in (q, k, v))
            rate, decay = wide(beta[chunk, head, None]), g[chunk, head, None].cumsum(0)
            between = (decay - decay.T).exp().tril()
            system = torch.eye(len(keys)) + (rate * between * (keys @ keys.T)).tril(-1)
            written = torch.linalg.solve_triangular(
                system, rate * (values - decay.exp() * keys @ memory.T), upper=False
            )
            out[chunk, head] = (decay.exp() * queries @ memory.T + (between * (queries @ keys.T)) @ written) * scale
            memory = memory * decay[-1].exp() + (written * between[-1, :, None]).T @ keys
        final[b, head] = memory
    return out, final
