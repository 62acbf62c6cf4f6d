"""A small language model of torch's own layers, forward and backward in bf16. It prints a digest of its results."""

import hashlib

import torch
from torch import nn


class LanguageModel(nn.Module):
    def __init__(self, words=96, width=32, layers=2):
        super().__init__()
        self.embedding = nn.Embedding(words, width)
        layer = nn.TransformerEncoderLayer(width, 4, 4 * width, 0.0, "gelu", batch_first=True, norm_first=True)
        self.layers = nn.TransformerEncoder(layer, layers, enable_nested_tensor=False)
        self.head = nn.Linear(width, words)

    def forward(self, tokens):
        x = self.embedding(tokens[:, :-1])
        mask = nn.Transformer.generate_square_subsequent_mask(x.shape[1], dtype=x.dtype)
        logits = self.head(self.layers(x, mask, is_causal=True))
        return nn.functional.cross_entropy(logits.float().flatten(0, 1), tokens[:, 1:].flatten())


def step():
    torch.manual_seed(0)
    model = LanguageModel().bfloat16()
    loss = model(torch.randint(96, (2, 21)))
    loss.backward()
    results = [loss.detach(), *(parameter.grad for parameter in model.parameters()), torch.rand(1)]
    return hashlib.sha256(b"".join(result.float().numpy().tobytes() for result in results)).hexdigest()


if __name__ == "__main__":
    print(step())
