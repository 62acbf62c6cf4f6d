import numpy as np
import torch


def one_by_one(x):
    return torch.from_numpy(np.cumsum(x.float().numpy(), -1, dtype=np.float32)[..., -1].copy())
